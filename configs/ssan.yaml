# SSAN-R at its published settings. For a GPU.
model:
  class_path: lightning_fas.modules.SSAN
data:
  batch_size: 16
  sampler:
    class_path: data_modules.loading.samplers.BalancedSampler
    init_args: {by: []}
  augmentation:
    transforms:
      - class_path: kornia.augmentation.RandomAffine
        init_args: {degrees: 0, scale: [0.93, 1.3], padding_mode: reflection, p: 1}
      - class_path: kornia.augmentation.RandomHorizontalFlip
trainer:
  max_epochs: 1200
