# Linear heads on frozen DINOv2-S, whose weights are under the Apache licence: the model's defaults.
model:
  class_path: lightning_fas.modules.LinearProbe
data:
  batch_size: 128
  epoch_steps: 300
  flip: 0
  rotation: 0
  jitter: 0
trainer:
  max_steps: 300
