# FLIP-IT, sized to train in a few minutes on two cores.
model:
  class_path: lightning_fas.modules.FlipIT
  init_args:
    crop_size: 96
    frames: 2
    frozen_blocks: 9
    tune_text: false
    learning_rate: 2.0e-5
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
