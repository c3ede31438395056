# FLIP-MCL at its published settings. For a GPU.
model:
  class_path: lightning_fas.modules.FlipMCL
data:
  batch_size: 24
  epoch_steps: 100
  augmentation:
    transforms:
      - class_path: kornia.augmentation.RandomHorizontalFlip
      - class_path: kornia.augmentation.RandomSaturation
        init_args: {saturation: [0.8, 1.2], p: 0.5}
trainer:
  max_steps: 4000
  precision: 32-true
