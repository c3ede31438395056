# CDCN++ at its published settings. For a GPU.
model:
  class_path: lightning_fas.modules.CDCN
data:
  batch_size: 7
  sampler:
    class_path: data_modules.loading.samplers.BalancedSampler
    init_args: {by: []}
  augmentation:
    transforms:
      - class_path: kornia.augmentation.RandomAffine
        init_args: {degrees: 0, scale: [0.93, 1.08], padding_mode: reflection, p: 1}
      - class_path: kornia.augmentation.RandomRGBShift
        init_args: {r_shift_limit: 0.157, g_shift_limit: 0.157, b_shift_limit: 0.157, p: 1}
      - class_path: kornia.augmentation.RandomGamma
        init_args: {gamma: [0.5, 1.5]}
      - class_path: kornia.augmentation.RandomErasing
        init_args: {scale: [0.01, 0.05], value: 0.5, p: 0.5}
      - class_path: kornia.augmentation.RandomErasing
        init_args: {scale: [0.001, 0.038], ratio: [1.0, 1.0], value: 0.5, p: 1}
      - class_path: kornia.augmentation.RandomHorizontalFlip
trainer:
  max_epochs: 1400
