# GD-FAS at its published settings. For a GPU.
model:
  class_path: lightning_fas.modules.GDFAS
data:
  batch_size: 96
  epoch_steps: 10
  augmentation:
    transforms:
      - class_path: kornia.augmentation.RandomRotation
        init_args: {degrees: 180, p: 1}
      - class_path: kornia.augmentation.RandomResizedCrop
        init_args: {size: [224, 224], scale: [0.9, 0.9], ratio: [1.0, 1.0], cropping_mode: resample}
      - class_path: kornia.augmentation.RandomHorizontalFlip
trainer:
  max_steps: 400
