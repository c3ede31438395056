# The two smallest sources, as SSAN reports them. Both cells share one training.
recipes: [recommended]
seeds: [0]
cells:
  - {name: MI_to_C, sources: [M, I], target: C}
  - {name: MI_to_O, sources: [M, I], target: O}
