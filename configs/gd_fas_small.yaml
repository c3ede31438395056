# GD-FAS, sized to train in a few minutes on two cores.
model:
  class_path: lightning_fas.modules.GDFAS
  init_args:
    crop_size: 96
    frames: 2
    frozen_blocks: 9
    tune_text: false
    hidden: 512
    decomposed_weight: 0.15 # That loss is divided by the batch size, which is a fifth here.
    learning_rate: 2.0e-5
    lower_rate_at: [0.75]
data:
  batch_size: 18
  epoch_steps: 25
  augmentation:
    transforms:
      - class_path: kornia.augmentation.RandomRotation
        init_args: {degrees: 180, p: 1}
      - class_path: kornia.augmentation.RandomResizedCrop
        init_args: {size: [96, 96], scale: [0.9, 0.9], ratio: [1.0, 1.0], cropping_mode: resample}
      - class_path: kornia.augmentation.RandomHorizontalFlip
trainer:
  max_steps: 75
