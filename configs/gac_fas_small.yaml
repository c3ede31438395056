# GAC-FAS, sized to train in a few minutes on two cores.
model:
  class_path: lightning_fas.modules.GACFAS
  init_args:
    crop_size: 96
    frames: 4
    head_alone: 0.05
    plain_steps: 0.7
data:
  batch_size: 16
  epoch_steps: 20
  sampler:
    class_path: data_modules.loading.samplers.BalancedSampler
    init_args: {by: []}
  augmentation:
    transforms:
      - class_path: kornia.augmentation.RandomResizedCrop
        init_args: {size: [96, 96], scale: [0.08, 1.0], cropping_mode: resample}
      - class_path: kornia.augmentation.RandomHorizontalFlip
      - class_path: kornia.augmentation.RandomRotation
        init_args: {degrees: 180, p: 1}
      - class_path: kornia.augmentation.RandomErasing
        init_args: {value: 0.45, p: 0.5}
trainer:
  max_steps: 80
