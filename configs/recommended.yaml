# Linear heads on frozen CLIP ViT-B/16: the most accurate recipe that we have measured.
model:
  class_path: lightning_fas.modules.LinearProbe
  init_args:
    backbone: vit_base_patch16_clip_quickgelu_224.openai
    layers: [8, 9, 10]
    crop_weights: [1.0, 2.0]
    head_decay: 1.0
data:
  batch_size: 128
  epoch_steps: 300
  flip: 0
  rotation: 0
  jitter: 0
trainer:
  max_steps: 300
