# SA-FAS at its published settings. For a GPU.
model:
  class_path: lightning_fas.modules.SAFAS
data:
  batch_size: 96
  sampler:
    class_path: data_modules.loading.samplers.BalancedSampler
    init_args: {by: []}
  augmentation:
    transforms:
      - class_path: kornia.augmentation.RandomRotation
        init_args: {degrees: 180, p: 1}
      - class_path: kornia.augmentation.RandomResizedCrop
        init_args: {size: [256, 256], scale: [0.2, 1.0], ratio: [1.0, 1.0], cropping_mode: resample}
      - class_path: kornia.augmentation.RandomHorizontalFlip
trainer:
  max_epochs: 100
