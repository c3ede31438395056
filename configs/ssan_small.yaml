# SSAN-R, sized to train in a few minutes on two cores.
model:
  class_path: lightning_fas.modules.SSAN
  init_args:
    crop_size: 96
    frames: 4
data:
  batch_size: 16
  epoch_steps: 75
  sampler:
    class_path: data_modules.loading.samplers.BalancedSampler
    init_args: {by: []}
  augmentation:
    transforms:
      - class_path: kornia.augmentation.RandomAffine
        init_args: {degrees: 0, scale: [0.93, 1.3], padding_mode: reflection, p: 1}
      - class_path: kornia.augmentation.RandomHorizontalFlip
trainer:
  max_steps: 300
