# SSDG-R, sized to train in a few minutes on two cores.
model:
  class_path: lightning_fas.modules.SSDG
  init_args:
    crop_size: 96
    frames: 4
    learning_rate: 0.01
    lower_rate_at: [0.75]
data:
  batch_size: 30
  epoch_steps: 50
  augmentation:
    transforms:
      - class_path: kornia.augmentation.RandomHorizontalFlip
trainer:
  max_steps: 200
