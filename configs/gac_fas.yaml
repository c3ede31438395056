# GAC-FAS at its published settings. For a GPU.
model:
  class_path: lightning_fas.modules.GACFAS
data:
  batch_size: 96
  sampler:
    class_path: data_modules.loading.samplers.BalancedSampler
    init_args: {by: []}
  augmentation:
    transforms:
      - class_path: kornia.augmentation.RandomResizedCrop
        init_args: {size: [256, 256], scale: [0.08, 1.0], cropping_mode: resample}
      - class_path: kornia.augmentation.RandomHorizontalFlip
      - class_path: kornia.augmentation.RandomRotation
        init_args: {degrees: 180, p: 1}
      - class_path: kornia.augmentation.RandomErasing
        init_args: {value: 0.45, p: 0.5}
trainer:
  max_epochs: 150
