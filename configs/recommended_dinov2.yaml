# DINOv2 ViT-B/14, fully tuned at 1e-6. Its weights are under the Apache licence.
model:
  class_path: lightning_fas.modules.BackboneClassifier
  init_args:
    backbone: vit_base_patch14_reg4_dinov2.lvd142m
    patience: 10
data:
  batch_size: 24
  epoch_steps: 100
trainer:
  max_steps: 4000
