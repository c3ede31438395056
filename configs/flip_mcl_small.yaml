# FLIP-MCL, sized to train in a few minutes on two cores.
model:
  class_path: lightning_fas.modules.FlipMCL
  init_args:
    crop_size: 96
    frames: 2
    frozen_blocks: 9
    tune_text: false
    hidden: 512
    learning_rate: 2.0e-5
data:
  batch_size: 12
  epoch_steps: 25
  augmentation:
    transforms:
      - class_path: kornia.augmentation.RandomHorizontalFlip
      - class_path: kornia.augmentation.RandomSaturation
        init_args: {saturation: [0.8, 1.2], p: 0.5}
trainer:
  max_steps: 50
