# WCS: leave one of WMCA, CeFA and CASIA-SURF out, on FLIP's RGB frames.
# As in FLIP, CelebA-Spoof is a further source, and only the target's test folder is scored.
recipes: [flip_v, flip_it, flip_mcl]
seeds: [0]
cells:
  - {name: CS+CelebA_to_W, sources: [flip_cefa, flip_surf, flip_celeb], target: flip_wmca}
  - {name: SW+CelebA_to_C, sources: [flip_surf, flip_wmca, flip_celeb], target: flip_cefa}
  - {name: CW+CelebA_to_S, sources: [flip_cefa, flip_wmca, flip_celeb], target: flip_surf}
data:
  target_split: test
