# SSDG-R at its published settings. For a GPU.
model:
  class_path: lightning_fas.modules.SSDG
data:
  batch_size: 60
  epoch_steps: 100
  augmentation:
    transforms:
      - class_path: kornia.augmentation.RandomHorizontalFlip
trainer:
  max_steps: 4000
