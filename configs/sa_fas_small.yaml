# SA-FAS, sized to train in a few minutes on two cores.
model:
  class_path: lightning_fas.modules.SAFAS
  init_args:
    crop_size: 96
    frames: 4
    align_rate: 0.05
data:
  batch_size: 24
  epoch_steps: 40
  sampler:
    class_path: data_modules.loading.samplers.BalancedSampler
    init_args: {by: []}
  augmentation:
    transforms:
      - class_path: kornia.augmentation.RandomRotation
        init_args: {degrees: 180, p: 1}
      - class_path: kornia.augmentation.RandomResizedCrop
        init_args: {size: [96, 96], scale: [0.2, 1.0], ratio: [1.0, 1.0], cropping_mode: resample}
      - class_path: kornia.augmentation.RandomHorizontalFlip
trainer:
  max_steps: 160
