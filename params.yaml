# Override any of these with `dvc exp run -S section.name=value`. docs/params.md says more.
# "Paper:" marks a departure from the paper; presets/paper.txt restores those.

data:
  root: data/demo                 # A folder in any format of docs/data.md.
  missing_photos: error           # Or allow: such images train from names and boxes alone.
  carved_share: 0.1               # Of train, at most 5,000 images, for a split that the data lacks.
  split_seed: 0
  max_images: null                # Keep N of each split, for a quick try; null keeps all.
  max_names: null                 # Keep the N most frequent in train; null keeps all.
  max_predicates: null
  min_uses: null                  # Leave out rarer words. null is 10 for raw Visual Genome, else 0.
  exclude_predicates: []
  photo_share: 1.0                # Of train's photos. The other images train without theirs.

detector:
  kind: detr                      # The box source: a module of ovsgt/detection/sources.
  model: facebook/detr-resnet-50
  short_side: 480                 # In pixels. DETR's own default is 800.
  precision: auto                 # fp32, bf16, fp16, or auto: bf16 where the hardware has it.

box_head:                         # Learns the data's own boxes, and adds them to the detector's.
  enabled: true                   # Paper: false.
  model: facebook/dinov2-small    # The frozen ViT that it reads.
  short_side: 336
  precision: auto
  width: 128
  grid: 28                        # Cells along each side of a photo. Each proposes three boxes.
  sure_detection: 0.85            # The detector's boxes from this score on come first.
  nms_iou: 0.6                    # Drop a box of the head that overlaps an earlier one more.
  epochs: 7
  min_steps: 300                  # A few photos get more epochs.
  batch_size: 4
  learning_rate: 0.002
  weight_decay: 0.05
  crop: 0.25                      # The most of a side that a random crop cuts off.
  flip: 0.5

encode:                           # Modules of ovsgt/encoders/regions, each as kind or kind:model.
  encoders: [dinov2_masked, clip_masked]  # Their vectors are joined. Paper: [detr].
  short_side: 256                 # But detr and dinov2_masked share the detector's and the head's model.
  precision: auto

graph:
  k: 20                           # Neighbours of each box; null is the complete graph. Paper: 5.
  overlap: 1.0                    # How much nearer a box is to one that it lies in. Paper: 0.
  eigenvectors: 5                 # Eq. 6. With 0, scaled box coordinates take their place.
  duplicate_iou: 0.85             # Drop a detection that repeats a surer one. Paper: 1, never.
  match_alpha: 0.7                # α of Eq. 3.
  match_min_iou: 0.5

text:
  model: google/siglip-base-patch16-224   # Paper: openai/clip-vit-base-patch32.
  name_prompts: ["a photo of a {}"]
  predicate_prompts:              # Their embeddings are averaged. Paper: the bare word, ["{}"].
    - a dog {} a car
    - a person {} a table
    - a box {} a tree
    - something {} something
    - a man {} a horse

model:
  width: 128
  layers: 1                       # With 0, a pair sees no other box: a baseline. Paper: 6.
  heads: 8
  dropout: 0.2
  rich_geometry: true             # Sizes, containment and corner offsets too. Paper: false.
  centre_text: true               # Subtract the vocabulary's mean embedding. Paper: false.
  frequency_prior: true           # Add τ log p(predicate) to each cosine. Paper: false.
  head: mlp                       # A ReLU between Eq. 7 and the projection. Paper: linear.
  edge_features: []               # More of them, by their names in ovsgt/model/geometry.py.

naming:
  width: 256                      # With 0, the namer is linear.
  dropout: 0.6                    # The share of a photo's features that a step hides.
  epochs: 12
  min_steps: 300
  batch_size: 16
  learning_rate: 0.002
  weight_decay: 2.0               # For a run of 1,000 steps. A longer one gets less.
  context_rounds: 2               # Of refining names by their neighbours'. Paper: 0.
  context_epochs: 14

loss:
  contrastive: 1.0                # The four λ of Eq. 8.
  semantic: 0.1
  triplet: 0.5
  focal: 0.3
  relatedness: 1.0                # A separate "related at all?" output. Paper: 0.
  temperature: 0.07               # τ of Eq. 9.
  margin: 0.3                     # m of Eq. 11.
  focal_temperature: 0.1          # τ′, γ and α of Eq. 12.
  focal_gamma: 2.0
  focal_alpha: 0.25
  predicate_weighting: true       # Eq. 13.
  max_weight: 10
  held_out_negatives: false       # Held-out predicates serve as negatives (§3.2). Paper: true.

train:
  epochs: 20                      # Paper: 45.
  epoch_size: 10000               # The most images that an epoch draws. Paper: null, all.
  batch_size: 32                  # Images a step, over all processes.
  seed: 0
  optimiser: adam                 # Or adamw.
  learning_rate: 0.003
  weight_decay: 0.00001
  schedule: constant              # Or cosine, after a short warm-up.
  average: true                   # Keep a running mean of the weights. Paper: false.
  clip_norm: 1.0
  precision: auto                 # Paper: fp16.
  flip: 0.5                       # The chance of mirroring a graph.
  flip_eigenvectors: 0.5          # The chance of negating each eigenvector.
  hide_features: 0.5              # The chance of hiding a graph's visual features.
  predicted_names: 0.5            # The chance that the namer's names replace the true ones.
  chosen_graphs: true             # Learn from detected graphs as SGDet builds them. Paper: false.
  holdout: 0                      # A share of the predicates, or a list, that training never sees.
  holdout_seed: 0
  tune_predicates: false          # Table 4's "fine-tuned CLIP".
  init: presets/untrained         # Or a model folder to start from; the shipped one is ovsgt/pretrained.
  store_half: false               # Store the weights in fp16, at half the size.
  compile: false                  # For deep models on one thread; see docs/performance.md.

calibrate:                        # What the scores of `predict` mean, and what it shows.
  root: null                      # Data whose absent relations are false. null is your own validation.
  words: null                     # A folder with the names.txt and predicates.txt to offer by default.
  min_score: 0.075                # Of a relation that is shown,
  min_object_score: 0.2           # and of an object.

evaluate:
  balance: 0.8                    # Higher trades R for mR, with no retraining. Paper: 0.
  sgcls_factor: 2.5               # Times balance, where names must be predicted,
  sgdet_factor: 1.5               # and where boxes must be too.
  frequency_share: 0.3            # Of each probability, from train's name counts. Paper: 0.
  converse_weight: 0              # "A behind B" also counts for "B in front of A". It suits other data.
  tde: false                      # §3.6. Paper: true.
  new_words: regression           # How unseen predicates are scored. Paper: cosine.
  novelty: 1.6                    # Added to their log scores, to trade seen-R for novel-R. Paper: 0.
  max_objects: 64                 # Named detections that SGDet relates. Paper: all 100.
  names_per_box: 3                # That a detection may stand under. Paper: 1.
  same_name_iou: 0.3              # Two boxes of one name that overlap more are one object.
  vote_iou: 0.4                   # An object's box is a mean of those that overlap it more. Paper: 1.
  related_names: true             # SGCls names boxes together, for their relations. Paper: false.
  export: false                   # Write truth and predictions as JSONL to data/export.

finetune:                         # Only for `ovsgt finetune`.
  model: facebook/detr-resnet-50  # The detector to start from.
  short_side: 480
  epochs: 20
  batch_size: 16
  seed: 0
  optimiser: adamw
  learning_rate: 0.0001
  backbone_rate: 0.1              # The backbone's share of the learning rate; 0 freezes it.
  weight_decay: 0.0001
  schedule: cosine
  clip_norm: 0.1
  precision: auto
  flip: 0.5
