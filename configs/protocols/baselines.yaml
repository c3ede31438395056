# Protocol B with the field's baselines, beside our three models.
recipes: [ssdg, ssan, sa_fas, gac_fas, cdcn, flip_v, flip_it, flip_mcl, gd_fas,
  multi_branch, ensemble, recommended]
seeds: [0]
cells:
  - {name: OCI_to_M, sources: [O, C, I], target: M}
  - {name: OMI_to_C, sources: [O, M, I], target: C}
  - {name: OCM_to_I, sources: [O, C, M], target: I}
  - {name: ICM_to_O, sources: [I, C, M], target: O}
