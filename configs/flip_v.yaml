# CLIP ViT-B/16, fully tuned at 1e-6 on crops with a 30% margin: the model's defaults. For a GPU.
model:
  class_path: lightning_fas.modules.BackboneClassifier
  init_args:
    patience: 10
data:
  batch_size: 24
  epoch_steps: 100
trainer:
  max_steps: 4000
