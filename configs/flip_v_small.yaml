# FLIP-V, sized to train in a few minutes on two cores.
model:
  class_path: lightning_fas.modules.FlipV
  init_args:
    crop_size: 96
    frames: 2
    frozen_blocks: 9
    learning_rate: 1.0e-4
data:
  batch_size: 18
  epoch_steps: 40
  augmentation:
    transforms:
      - class_path: kornia.augmentation.RandomHorizontalFlip
      - class_path: kornia.augmentation.RandomSaturation
        init_args: {saturation: [0.8, 1.2], p: 0.5}
trainer:
  max_steps: 80
