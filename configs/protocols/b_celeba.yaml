# Protocol B with CelebA-Spoof as a further source, as FLIP and GD-FAS report it.
recipes: [flip_v, flip_it, flip_mcl, gd_fas]
seeds: [0]
cells:
  - {name: OCI+CelebA_to_M, sources: [O, C, I, celeba_spoof], target: M}
  - {name: OMI+CelebA_to_C, sources: [O, M, I, celeba_spoof], target: C}
  - {name: OCM+CelebA_to_I, sources: [O, C, M, celeba_spoof], target: I}
  - {name: ICM+CelebA_to_O, sources: [I, C, M, celeba_spoof], target: O}
