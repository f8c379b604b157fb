# The rows of `ovsgt tables`. docs/reproducing.md says more.
# A row's params are params.yaml, then the preset and any `set` beside it, then the command's -S, then its own `set`.

preset: presets/paper.txt

tables:
  1: Scene graph generation
  2: Scene graph generation, in short
  3: Graph construction, positional embedding and predicate weighting
  4: Loss components and the text embeddings
  ovsgtr: Zero-shot on OvSGTR's split of VG150
  results: Our defaults
  departures: Our defaults, with one departure from the paper undone
  choices: Our defaults, with one choice of size or training changed
  photos: Our defaults, with one departure that concerns photos undone
  encoders: Our defaults, with other encoders
  once: Our defaults, with one seed
  shares: Our defaults, trained with a part of the photos
  held-out: Predicates that training never saw
  vrd-held-out: A fixed list of VRD's predicates that training never saw
  tuning: Starting from the shipped model

rows:
  full:           {label: OV-SGT, tables: [1, 2, 3, 4], seeds: 3}
  no-tde:         {label: OV-SGT without TDE, tables: [1, 2], set: [evaluate.tde=false]}
  zero-shot:      {label: Zero-shot, tables: [1, 2], set: [train.holdout=0.2]}
  k10:            {label: k-NN with k = 10, tables: [3], set: [graph.k=10]}
  no-pruning:     {label: No pruning, tables: [3], set: [graph.k=null]}
  coordinates:    {label: Scaled coordinates, tables: [3], set: [graph.eigenvectors=0]}
  no-weighting:   {label: No weighting, tables: [3], set: [loss.predicate_weighting=false]}
  no-contrastive: {label: Without the contrastive loss, tables: [4], set: [loss.contrastive=0]}
  no-semantic:    {label: Without the semantic loss, tables: [4], set: [loss.semantic=0]}
  no-triplet:     {label: Without the triplet loss, tables: [4], set: [loss.triplet=0]}
  tuned-text:     {label: Fine-tuned text embeddings, tables: [4], set: [train.tune_predicates=true]}
  defaults:       {label: Our defaults, tables: [1, 2, 3, 4], preset: false}
  frequency:      {label: Frequency baseline, tables: [1, 2, 3, 4], baseline_of: full}
  ovsgtr:
    label: Zero-shot
    tables: [ovsgtr]
    set: &ovsgtr
      - train.holdout=[belonging_to,part_of,riding,walking_in,in,of,painted_on,playing,for,walking_on,says,attached_to,eating,on,wears]
  ovsgtr-defaults: {label: "Zero-shot, our defaults", tables: [ovsgtr], preset: false, set: *ovsgtr}

  # The tables of docs/results.md. They start from params.yaml alone.
  ours:            {label: Our defaults, tables: [results, departures, photos, encoders, shares], preset: false, seeds: 3}
  ours-frequency:  {label: Frequency baseline, tables: [results], baseline_of: ours}
  once:            {label: Our defaults, tables: [once, choices], preset: false}
  once-frequency:  {label: Frequency baseline, tables: [once], baseline_of: once}
  five-nearest:    {label: Five nearest centres, tables: [departures], preset: false, set: [graph.k=5, graph.overlap=0]}
  bare-words:      {label: Bare words for prompts, tables: [departures, choices], preset: false, set: ["text.predicate_prompts=['{}']"]}
  no-messages:     {label: No message passing, tables: [departures, choices], preset: false, set: [model.layers=0]}
  two-layers:      {label: Two layers, tables: [choices], preset: false, set: [model.layers=2]}
  wide:            {label: Twice as wide, tables: [choices], preset: false, set: [model.width=256]}
  six-layers:      {label: Six layers, tables: [departures], preset: false, set: [model.layers=6]}
  plain-geometry:  {label: IoU and centres only, tables: [departures], preset: false, set: [model.rich_geometry=false]}
  uncentred:       {label: Text not centred, tables: [departures], preset: false, set: [model.centre_text=false]}
  no-prior:        {label: No frequency prior, tables: [departures], preset: false, set: [model.frequency_prior=false]}
  linear-head:     {label: A linear head, tables: [departures, choices], preset: false, set: [model.head=linear]}
  no-relatedness:  {label: No relatedness output, tables: [departures], preset: false, set: [loss.relatedness=0]}
  no-average:      {label: No weight averaging, tables: [departures], preset: false, set: [train.average=false]}
  adamw:           {label: AdamW with a strong decay, tables: [choices], preset: false, set: [train.optimiser=adamw, train.weight_decay=0.05]}
  no-counts:       {label: No share from train's counts, tables: [departures, choices], preset: false, set: [evaluate.frequency_share=0]}
  no-balance:      {label: No balance, tables: [departures], preset: false, set: [evaluate.balance=0]}
  ours-tde:        {label: TDE in place of balance, tables: [departures], preset: false, set: [evaluate.balance=0, evaluate.tde=true]}
  half:            {label: Half of the photos, tables: [shares], preset: false, set: [data.photo_share=0.5]}
  quarter:         {label: A quarter of the photos, tables: [shares], preset: false, set: [data.photo_share=0.25]}
  no-head:         {label: DETR's boxes alone, tables: [photos], preset: false, set: [box_head.enabled=false]}
  linear-namer:    {label: A linear namer, tables: [photos], preset: false, set: [naming.width=0]}
  all-boxes:       {label: Trained on graphs of all boxes, tables: [photos], preset: false, set: [train.chosen_graphs=false]}
  no-context:      {label: No context for names, tables: [photos], preset: false, set: [naming.context_rounds=0]}
  one-name:        {label: One name for each of 100 boxes, tables: [photos], preset: false, set: [evaluate.names_per_box=1, evaluate.max_objects=100]}
  near-copies:     {label: Near-copies kept, tables: [photos], preset: false, set: [graph.duplicate_iou=1]}
  detr:            {label: DETR as the encoder, tables: [encoders], preset: false, set: ["encode.encoders=[detr]"]}
  unmasked:        {label: Plain means over the box, tables: [encoders], preset: false, set: ["encode.encoders=[dinov2,clip]"]}
  list-0:          {label: Random list 0, tables: [held-out], preset: false, set: [train.holdout=0.2, train.holdout_seed=0], seen: true}
  list-0-off:      {label: Random list 0 not offered, tables: [held-out], preset: false, set: [train.holdout=0.2, train.holdout_seed=0, evaluate.novelty=-99], seen: true}
  list-1:          {label: Random list 1, tables: [held-out], preset: false, set: [train.holdout=0.2, train.holdout_seed=1], seen: true}
  list-1-off:      {label: Random list 1 not offered, tables: [held-out], preset: false, set: [train.holdout=0.2, train.holdout_seed=1, evaluate.novelty=-99], seen: true}
  list-2:          {label: Random list 2, tables: [held-out], preset: false, set: [train.holdout=0.2, train.holdout_seed=2], seen: true}
  list-2-off:      {label: Random list 2 not offered, tables: [held-out], preset: false, set: [train.holdout=0.2, train.holdout_seed=2, evaluate.novelty=-99], seen: true}
  fixed-list:
    label: The fixed list
    tables: [vrd-held-out]
    preset: false
    seen: true
    set:
      - &fixed train.holdout=[next_to,stand_under,near,walk_past,over,with,look,at,adjacent_to,across,contain,face,sleep_on,outside_of]
  fixed-list-off:  {label: The fixed list not offered, tables: [vrd-held-out], preset: false, set: [*fixed, evaluate.novelty=-99], seen: true}
  scratch:         {label: From random weights, tables: [tuning], preset: false, seeds: 3}
  tuned:           {label: From the shipped model, tables: [tuning], preset: false, set: [train.init=ovsgt/pretrained], seeds: 3}
  tuning-frequency: {label: Frequency baseline, tables: [tuning], baseline_of: scratch}
