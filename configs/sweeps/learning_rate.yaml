# A Weights & Biases sweep: wandb sweep configs/sweeps/learning_rate.yaml, then wandb agent ID.
# Put your own datasets into the command. It names no target, so none can steer the search.
method: bayes
run_cap: 20
metric:
  name: dev/final_loss # Class-balanced cross-entropy, which still falls once dev EER is zero.
  goal: minimize
parameters:
  model.learning_rate: {distribution: log_uniform_values, min: 0.00003, max: 0.003}
  model.smcl_weight: {values: [0.0, 0.1, 0.3]}
command:
  - ${env}
  - ${interpreter}
  - -m
  - lightning_fas
  - fit
  - --config=multi_branch_small
  - --data.root=data/demo
  - --data.sources=[O,C,I]
  - ${args}
program: lightning_fas
