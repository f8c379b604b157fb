# This file is yours to edit: `ovsgt init .` merges later releases into it.
# Each stage depends on the modules that it imports and no others, so that an edit to a loss never
# reruns the detector. `python -m ovsgt.project.deps` rewrites those lists.
# DVC's run cache skips a stage with `cache: false` under `outs`, but not under `plots` or `metrics`.
stages:
  release:
    desc: After an upgrade, ask for `ovsgt init .` if the stages have changed.
    cmd: python -m stages.release
    deps: [stages]

  watch:
    desc: Link to folders that DVC would overlook, and keep data out of git.
    cmd: python -m stages.watch data/watched "${data.root}" "${detector.model}" "${box_head.model}" "${text.model}" "${train.init}" ${encode} ${calibrate}
    outs:
      - data/watched: {cache: false}

  prepare:
    desc: Read the data set, check it, and split it.
    cmd:
      - python -m stages.watch data/watched
      - python -m stages.prepare
    params: [data]
    deps:
      - ${data.root}
      - data/watched/data-1
      - data/watched/data-2
      - data/watched/data-3
      - data/watched/data-4
      - ovsgt/core/boxes.py
      - ovsgt/core/params.py
      - ovsgt/core/ragged.py
      - ovsgt/core/scenes.py
      - ovsgt/core/words.py
      - ovsgt/data/formats
      - ovsgt/data/photo_list.py
      - ovsgt/data/photos.py
      - ovsgt/data/prepare.py
      - ovsgt/project/params.py
      - ovsgt/runtime/cache.py
      - ovsgt/runtime/files.py
      - stages/common.py
      - stages/prepare.py
    outs: [data/annotations.h5, data/photos.h5]

  box_head:
    desc: Learn to find the data's own kind of boxes.
    cmd:
      - python -m stages.watch data/watched
      - python -m stages.preflight
      - python -m stages.box_head
    params: [box_head, train.seed, train.init]
    deps:
      - ${train.init}
      - data/annotations.h5
      - data/photos.h5
      - data/watched/box-head-1
      - ovsgt/core/boxes.py
      - ovsgt/core/params.py
      - ovsgt/core/ragged.py
      - ovsgt/core/scenes.py
      - ovsgt/core/words.py
      - ovsgt/data/photo_list.py
      - ovsgt/data/photos.py
      - ovsgt/detection/detr.py
      - ovsgt/detection/dinov2.py
      - ovsgt/detection/head.py
      - ovsgt/detection/joined.py
      - ovsgt/detection/passes.py
      - ovsgt/detection/source.py
      - ovsgt/detection/store.py
      - ovsgt/project/params.py
      - ovsgt/runtime/backbone.py
      - ovsgt/runtime/cache.py
      - ovsgt/runtime/code.py
      - ovsgt/runtime/device.py
      - ovsgt/runtime/distributed.py
      - ovsgt/runtime/files.py
      - ovsgt/runtime/hub.py
      - ovsgt/training/box_head.py
      - ovsgt/training/head_start.py
      - ovsgt/training/loop.py
      - stages/box_head.py
      - stages/common.py
      - stages/photos.py
    outs: [data/box_head.h5]

  detect:
    desc: Find boxes in the photos.
    cmd:
      - python -m stages.watch data/watched
      - python -m stages.share_passes
      - python -m stages.detect
    params: [detector]
    deps:
      - data/photos.h5
      - data/box_head.h5
      - data/watched/box-head-1
      - data/watched/detector-1
      - ovsgt/core/boxes.py
      - ovsgt/core/params.py
      - ovsgt/core/ragged.py
      - ovsgt/core/scenes.py
      - ovsgt/core/words.py
      - ovsgt/data/photo_list.py
      - ovsgt/data/photos.py
      - ovsgt/detection/detr.py
      - ovsgt/detection/dinov2.py
      - ovsgt/detection/head.py
      - ovsgt/detection/joined.py
      - ovsgt/detection/passes.py
      - ovsgt/detection/run.py
      - ovsgt/detection/source.py
      - ovsgt/detection/sources
      - ovsgt/detection/store.py
      - ovsgt/project/params.py
      - ovsgt/runtime/backbone.py
      - ovsgt/runtime/cache.py
      - ovsgt/runtime/code.py
      - ovsgt/runtime/device.py
      - ovsgt/runtime/distributed.py
      - ovsgt/runtime/files.py
      - ovsgt/runtime/hub.py
      - ovsgt/runtime/plugins.py
      - stages/common.py
      - stages/detect.py
      - stages/photos.py
    outs: [data/detections.h5]

  encode:
    desc: Describe each annotated and each detected box with a vector.
    cmd:
      - python -m stages.watch data/watched
      - python -m stages.encode
    params: [detector, box_head.model, box_head.short_side, box_head.precision, encode]
    deps:
      - data/annotations.h5
      - data/photos.h5
      - data/detections.h5
      - data/watched/box-head-1
      - data/watched/detector-1
      - data/watched/encoder-1
      - data/watched/encoder-2
      - data/watched/encoder-3
      - ovsgt/core/boxes.py
      - ovsgt/core/params.py
      - ovsgt/core/ragged.py
      - ovsgt/core/scenes.py
      - ovsgt/core/words.py
      - ovsgt/data/photo_list.py
      - ovsgt/data/photos.py
      - ovsgt/detection/detr.py
      - ovsgt/detection/dinov2.py
      - ovsgt/detection/passes.py
      - ovsgt/detection/run.py
      - ovsgt/detection/source.py
      - ovsgt/detection/store.py
      - ovsgt/encoders/image_tower.py
      - ovsgt/encoders/pooling.py
      - ovsgt/encoders/region.py
      - ovsgt/encoders/regions
      - ovsgt/encoders/run.py
      - ovsgt/encoders/storage.py
      - ovsgt/encoders/store.py
      - ovsgt/project/params.py
      - ovsgt/runtime/backbone.py
      - ovsgt/runtime/cache.py
      - ovsgt/runtime/code.py
      - ovsgt/runtime/device.py
      - ovsgt/runtime/distributed.py
      - ovsgt/runtime/files.py
      - ovsgt/runtime/hub.py
      - ovsgt/runtime/plugins.py
      - stages/common.py
      - stages/encode.py
      - stages/photos.py
    outs: [data/features.h5]

  graphs:
    desc: Prune, encode positions (Eq. 4-6), and match detections to annotations (Eq. 3).
    cmd: python -m stages.graphs
    params: [graph]
    deps:
      - data/annotations.h5
      - data/detections.h5
      - ovsgt/core/boxes.py
      - ovsgt/core/params.py
      - ovsgt/core/ragged.py
      - ovsgt/core/scenes.py
      - ovsgt/core/words.py
      - ovsgt/detection/store.py
      - ovsgt/graphs/build.py
      - ovsgt/graphs/matching.py
      - ovsgt/graphs/structure.py
      - ovsgt/project/params.py
      - ovsgt/runtime/cache.py
      - ovsgt/runtime/files.py
      - stages/common.py
      - stages/graphs.py
    outs: [data/graphs.h5]

  embed:
    desc: Embed predicates and object names.
    cmd:
      - python -m stages.watch data/watched
      - python -m stages.embed
    params: [text, train.init]
    deps:
      - ${train.init}
      - data/annotations.h5
      - data/watched/text-1
      - ovsgt/core/params.py
      - ovsgt/core/ragged.py
      - ovsgt/core/scenes.py
      - ovsgt/core/words.py
      - ovsgt/encoders/text.py
      - ovsgt/encoders/word_cache.py
      - ovsgt/project/params.py
      - ovsgt/runtime/cache.py
      - ovsgt/runtime/code.py
      - ovsgt/runtime/device.py
      - ovsgt/runtime/files.py
      - ovsgt/runtime/hub.py
      - stages/common.py
      - stages/embed.py
    outs: [data/text.h5]

  train:
    desc: Fit the namer and the graph transformer.
    cmd:
      - python -m stages.watch data/watched
      - python -m stages.train
    params: [model, naming, loss, train]
    deps:
      - data/annotations.h5
      - data/photos.h5
      - data/box_head.h5
      - data/detections.h5
      - data/features.h5
      - data/graphs.h5
      - data/text.h5
      - ${train.init}
      - ovsgt/core/boxes.py
      - ovsgt/core/params.py
      - ovsgt/core/ragged.py
      - ovsgt/core/scenes.py
      - ovsgt/core/words.py
      - ovsgt/data/photo_list.py
      - ovsgt/data/photos.py
      - ovsgt/data/seen.py
      - ovsgt/detection/head.py
      - ovsgt/detection/passes.py
      - ovsgt/detection/source.py
      - ovsgt/detection/store.py
      - ovsgt/encoders/storage.py
      - ovsgt/encoders/store.py
      - ovsgt/encoders/text.py
      - ovsgt/evaluation/ceilings.py
      - ovsgt/evaluation/loop.py
      - ovsgt/evaluation/metrics.py
      - ovsgt/graphs/batch.py
      - ovsgt/graphs/build.py
      - ovsgt/graphs/choice.py
      - ovsgt/graphs/dataset.py
      - ovsgt/graphs/matching.py
      - ovsgt/graphs/ranking.py
      - ovsgt/graphs/structure.py
      - ovsgt/model/card.py
      - ovsgt/model/context.py
      - ovsgt/model/folder.py
      - ovsgt/model/geometry.py
      - ovsgt/model/kept.py
      - ovsgt/model/namer.py
      - ovsgt/model/network.py
      - ovsgt/model/reader.py
      - ovsgt/model/transformer.py
      - ovsgt/model/unimp.py
      - ovsgt/project/curves.py
      - ovsgt/project/params.py
      - ovsgt/runtime/backbone.py
      - ovsgt/runtime/cache.py
      - ovsgt/runtime/code.py
      - ovsgt/runtime/device.py
      - ovsgt/runtime/distributed.py
      - ovsgt/runtime/files.py
      - ovsgt/runtime/hub.py
      - ovsgt/training/chosen.py
      - ovsgt/training/context.py
      - ovsgt/training/examples.py
      - ovsgt/training/leaks.py
      - ovsgt/training/loop.py
      - ovsgt/training/losses.py
      - ovsgt/training/namer.py
      - ovsgt/training/objective.py
      - ovsgt/training/reuse.py
      - ovsgt/training/run.py
      - ovsgt/training/start.py
      - ovsgt/training/validation.py
      - stages/common.py
      - stages/train.py
    outs:  # All of the model's folder but evaluation.json, which other params change.
      - data/model/model.json
      - data/model/model.safetensors
      - data/model/pretrained
      - data/model/seen.npy
    plots:
      - metrics/training.csv: {cache: false, title: Training loss, x: epoch, y: loss}
      - metrics/live/plots: {cache: false, x: step, x_label: epoch}  # Written as training goes on.

  evaluate:
    desc: Calibrate the model, and score it and the frequency baseline on validation and test.
    cmd:
      - python -m stages.watch data/watched
      - python -m stages.evaluate
    params: [calibrate, evaluate, data.root]
    deps:
      - data/watched/calibration-1
      - data/watched/calibration-2
      - data/watched/words-1
      - data/annotations.h5
      - data/photos.h5
      - data/detections.h5
      - data/features.h5
      - data/graphs.h5
      - data/text.h5
      - data/model/model.json
      - data/model/model.safetensors
      - data/model/seen.npy
      - ovsgt/core/boxes.py
      - ovsgt/core/grammar.py
      - ovsgt/core/params.py
      - ovsgt/core/ragged.py
      - ovsgt/core/scenes.py
      - ovsgt/core/words.py
      - ovsgt/data/formats
      - ovsgt/data/photo_list.py
      - ovsgt/data/photos.py
      - ovsgt/data/seen.py
      - ovsgt/data/word_lists.py
      - ovsgt/decoding/counts.py
      - ovsgt/decoding/credit.py
      - ovsgt/decoding/decoder.py
      - ovsgt/decoding/joint_names.py
      - ovsgt/decoding/layout.py
      - ovsgt/decoding/names.py
      - ovsgt/decoding/objects.py
      - ovsgt/decoding/params.py
      - ovsgt/decoding/repeats.py
      - ovsgt/decoding/scores.py
      - ovsgt/decoding/settings.py
      - ovsgt/detection/blank.py
      - ovsgt/detection/detr.py
      - ovsgt/detection/dinov2.py
      - ovsgt/detection/head.py
      - ovsgt/detection/joined.py
      - ovsgt/detection/passes.py
      - ovsgt/detection/source.py
      - ovsgt/detection/sources
      - ovsgt/detection/store.py
      - ovsgt/encoders/image_tower.py
      - ovsgt/encoders/pooling.py
      - ovsgt/encoders/region.py
      - ovsgt/encoders/regions
      - ovsgt/encoders/storage.py
      - ovsgt/encoders/store.py
      - ovsgt/encoders/text.py
      - ovsgt/encoders/word_cache.py
      - ovsgt/evaluation/baseline.py
      - ovsgt/evaluation/calibration.py
      - ovsgt/evaluation/causes.py
      - ovsgt/evaluation/ceilings.py
      - ovsgt/evaluation/export.py
      - ovsgt/evaluation/fitting.py
      - ovsgt/evaluation/gallery.py
      - ovsgt/evaluation/labels.py
      - ovsgt/evaluation/loop.py
      - ovsgt/evaluation/metrics.py
      - ovsgt/evaluation/outcomes.py
      - ovsgt/evaluation/report.py
      - ovsgt/evaluation/run.py
      - ovsgt/evaluation/tasks.py
      - ovsgt/graphs/batch.py
      - ovsgt/graphs/build.py
      - ovsgt/graphs/choice.py
      - ovsgt/graphs/dataset.py
      - ovsgt/graphs/matching.py
      - ovsgt/graphs/ranking.py
      - ovsgt/graphs/structure.py
      - ovsgt/model/card.py
      - ovsgt/model/context.py
      - ovsgt/model/folder.py
      - ovsgt/model/geometry.py
      - ovsgt/model/kept.py
      - ovsgt/model/namer.py
      - ovsgt/model/network.py
      - ovsgt/model/reader.py
      - ovsgt/model/transformer.py
      - ovsgt/model/unimp.py
      - ovsgt/prediction/frozen.py
      - ovsgt/prediction/samples.py
      - ovsgt/prediction/vocabulary.py
      - ovsgt/project/params.py
      - ovsgt/runtime/backbone.py
      - ovsgt/runtime/cache.py
      - ovsgt/runtime/code.py
      - ovsgt/runtime/device.py
      - ovsgt/runtime/distributed.py
      - ovsgt/runtime/files.py
      - ovsgt/runtime/hub.py
      - ovsgt/runtime/plugins.py
      - ovsgt/viz/drawing.py
      - ovsgt/viz/scene_graph.py
      - stages/calibration.py
      - stages/common.py
      - stages/evaluate.py
    outs:
      - data/model/evaluation.json
      - data/export
      - metrics/confusions.csv: {cache: false}
      - metrics/full.json: {cache: false}
      - metrics/outcomes.npz: {cache: false}
      - metrics/predicates.csv: {cache: false}
    metrics:
      - metrics/recall.json: {cache: false}
      - metrics/validation.json: {cache: false}
    plots: [data/gallery]  # Among the plots below, `dvc exp save` would commit its photos.

plots:
  - Validation PredCls R@50 + mR@50:
      x: epoch
      y: {metrics/training.csv: validation}
  - Validation PredCls R@50 by predicate:
      template: stages/plots/predicates.json
      x: predicate
      y: {metrics/predicates.csv: validation_predcls}
      x_label: predicates, the most frequent in train first
      y_label: R@50
  - Validation PredCls confusions:
      template: stages/plots/confusions.json
      x: predicted
      y: {metrics/confusions.csv: truth}
