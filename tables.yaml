# The rows of `ovsgt tables`. docs/reproducing.md says more.
# A row's params are params.yaml, then the preset and `set`, then the command's -S, then its own `set`.

preset: presets/paper.txt
set: [evaluate.tde=false]   # TDE as printed erases what the ablations differ in. It has its own row.

tables:
  1: Scene graph generation
  2: Scene graph generation, in short
  3: Graph construction, positional embedding and predicate weighting
  4: Loss components and the text embeddings
  ovsgtr: Zero-shot on OvSGTR's split of VG150

rows:
  full:           {label: OV-SGT, tables: [1, 2, 3, 4], seeds: 3}
  tde:            {label: OV-SGT with TDE, tables: [1, 2], set: [evaluate.tde=true]}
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
