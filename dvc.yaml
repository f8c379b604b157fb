# Each stage depends on the modules that it imports and no others, so that an edit to a loss never
# reruns the detector. tests/test_pipeline.py checks these lists.
stages:
  watch:
    desc: Link to models that lie in folders, so that DVC notices when they change.
    cmd: python -m stages.watch "detector=${detector.model}" "text=${text.model}"
    outs:
      - data/watched/detector: {cache: false}
      - data/watched/text: {cache: false}

  prepare:
    desc: Read the data set, check it, and split it.
    cmd: python -m stages.prepare
    params: [data]
    deps:
      - ${data.root}
      - stages/prepare.py
      - stages/common.py
      - ovsgt/core/boxes.py
      - ovsgt/core/errors.py
      - ovsgt/runtime/files.py
      - ovsgt/data/formats
      - ovsgt/core/params.py
      - ovsgt/data/photos.py
      - ovsgt/data/prepare.py
      - ovsgt/core/ragged.py
      - ovsgt/core/scenes.py
      - ovsgt/core/words.py
    outs: [data/annotations.h5]

  detect:
    desc: Run the frozen detector, and describe detected and annotated boxes.
    cmd:
      - python -m stages.check
      - python -m stages.detect
    params: [detector]
    deps:
      - ${data.root}
      - data/annotations.h5
      - data/watched/detector
      - stages/detect.py
      - stages/common.py
      - ovsgt/detection
      - ovsgt/core/errors.py
      - ovsgt/runtime/files.py
      - ovsgt/runtime/hub.py
      - ovsgt/core/params.py
      - ovsgt/data/photos.py
      - ovsgt/core/ragged.py
      - ovsgt/core/scenes.py
      - ovsgt/core/words.py
      - ovsgt/runtime/distributed.py
    outs: [data/detections.h5]

  graphs:
    desc: Prune, encode positions (Eq. 4-6), and match detections to annotations (Eq. 3).
    cmd: python -m stages.graphs
    params: [graph]
    deps:
      - data/annotations.h5
      - data/detections.h5
      - stages/graphs.py
      - stages/common.py
      - ovsgt/core/boxes.py
      - ovsgt/detection/store.py
      - ovsgt/core/errors.py
      - ovsgt/runtime/files.py
      - ovsgt/graphs
      - ovsgt/core/params.py
      - ovsgt/core/ragged.py
      - ovsgt/core/scenes.py
      - ovsgt/core/words.py
    outs: [data/graphs.h5]

  embed:
    desc: Embed predicates and object names.
    cmd: python -m stages.embed
    params: [text]
    deps:
      - data/annotations.h5
      - data/watched/text
      - stages/embed.py
      - stages/common.py
      - ovsgt/core/errors.py
      - ovsgt/runtime/files.py
      - ovsgt/runtime/hub.py
      - ovsgt/core/params.py
      - ovsgt/core/ragged.py
      - ovsgt/core/scenes.py
      - ovsgt/encoders/text.py
      - ovsgt/core/words.py
      - ovsgt/runtime/distributed.py
    outs: [data/text.h5]

  train:
    desc: Fit the namer and the graph transformer.
    cmd: python -m stages.train
    params: [model, naming, loss, train]
    deps:
      - data/annotations.h5
      - data/detections.h5
      - data/graphs.h5
      - data/text.h5
      - ${train.init}
      - stages/train.py
      - stages/common.py
      - ovsgt/core/boxes.py
      - ovsgt/graphs/dataset.py
      - ovsgt/detection/features.py
      - ovsgt/detection/store.py
      - ovsgt/core/errors.py
      - ovsgt/evaluation/ceilings.py
      - ovsgt/evaluation/metrics.py
      - ovsgt/evaluation/tasks.py
      - ovsgt/runtime/files.py
      - ovsgt/graphs
      - ovsgt/runtime/hub.py
      - ovsgt/decoding/objects.py
      - ovsgt/model
      - ovsgt/core/params.py
      - ovsgt/core/ragged.py
      - ovsgt/decoding/ranking.py
      - ovsgt/core/scenes.py
      - ovsgt/encoders/text.py
      - ovsgt/training
      - ovsgt/core/words.py
      - ovsgt/runtime/distributed.py
    outs:
      - data/model
      - metrics/training.csv: {cache: false}

  evaluate:
    desc: Score the model and the frequency baseline on validation and test.
    cmd: python -m stages.evaluate
    params: [evaluate, data.root]
    deps:
      - data/annotations.h5
      - data/detections.h5
      - data/graphs.h5
      - data/text.h5
      - data/model
      - stages/evaluate.py
      - stages/common.py
      - ovsgt/core/boxes.py
      - ovsgt/graphs/dataset.py
      - ovsgt/detection/features.py
      - ovsgt/detection/store.py
      - ovsgt/core/errors.py
      - ovsgt/evaluation
      - ovsgt/runtime/files.py
      - ovsgt/data/formats
      - ovsgt/graphs
      - ovsgt/runtime/hub.py
      - ovsgt/decoding/objects.py
      - ovsgt/model
      - ovsgt/core/params.py
      - ovsgt/data/photos.py
      - ovsgt/viz/drawing.py
      - ovsgt/viz/scene_graph.py
      - ovsgt/core/ragged.py
      - ovsgt/decoding/ranking.py
      - ovsgt/core/scenes.py
      - ovsgt/encoders/text.py
      - ovsgt/core/words.py
      - ovsgt/runtime/distributed.py
    outs:
      - data/export
      - data/gallery
      - metrics/confusions.csv: {cache: false}
      - metrics/full.json: {cache: false}
      - metrics/predicates.csv: {cache: false}
    metrics:
      - metrics/recall.json: {cache: false}
      - metrics/validation.json: {cache: false}

plots:
  - Training loss:
      x: epoch
      y: {metrics/training.csv: loss}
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
  - data/gallery
