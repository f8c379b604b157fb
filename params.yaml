data:
  root: data/demo
  missing_photos: error
  carved_share: 0.1
  split_seed: 0
  max_names: null
  max_predicates: null
  exclude_predicates: []
detector:
  model: facebook/detr-resnet-50
  short_side: 480
  precision: auto
graph:
  k: 16
  overlap: 1.0
  eigenvectors: 5
  match_alpha: 0.7
  match_min_iou: 0.5
text:
  model: google/siglip-base-patch16-224
  name_prompts: ["a photo of a {}"]
  predicate_prompts: ["a dog {} a car", "a person {} a table", "a box {} a tree"]
model:
  width: 128
  layers: 2
  heads: 8
  dropout: 0.1
  rich_geometry: true
  centre_text: true
  frequency_prior: true
  head: mlp
naming:
  shrinkage: 15000
  context_rounds: 2
  context_epochs: 6
loss:
  contrastive: 1.0
  semantic: 0.1
  triplet: 0.5
  focal: 0.3
  relatedness: 1.0
  temperature: 0.07
  margin: 0.3
  focal_temperature: 0.1
  focal_bias: 0
  focal_gamma: 2.0
  focal_alpha: 0.25
  predicate_weighting: true
  max_weight: 10
  held_out_negatives: false
train:
  epochs: 14
  batch_size: 32
  seed: 0
  optimiser: adamw
  learning_rate: 0.002
  weight_decay: 0.05
  schedule: cosine
  clip_norm: 1.0
  precision: auto
  flip: 0.5
  flip_eigenvectors: 0.5
  jitter: 0.05
  name_dropout: 0.05
  hide_features: 0.5
  predicted_names: 0.5
  holdout: 0
  holdout_seed: 0
  tune_predicates: false
evaluate:
  balance: 0.1
  tde: false
  export: false
