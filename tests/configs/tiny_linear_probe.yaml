model:
  class_path: lightning_fas.modules.LinearProbe
  init_args:
    backbone: test_vit
    pretrained: false
    crop_size: 32
    layers: [0, 1]
    frames: 2
    camera_copies: 1
    attack_copies: 1
    learning_rate: 0.02
data:
  batch_size: 24
  epoch_steps: 20
  flip: 0
  rotation: 0
  jitter: 0
trainer:
  accelerator: cpu
  precision: 32-true
  max_steps: 20
