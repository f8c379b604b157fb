# `ovsgt finetune` copies this file to finetune/dvc.yaml, and runs it. Were it always there,
# `dvc status` and `dvc pull` would miss its output in every project that never fine-tunes.
vars:
  - ../params.yaml

stages:
  watch:
    desc: Link to a starting model that lies in a folder, so that DVC notices when it changes.
    wdir: ..
    cmd: python -m stages.watch finetune/watched "${finetune.model}"
    outs:
      - finetune/watched: {cache: false}

  finetune:
    desc: Teach the detector the data set's boxes and names.
    wdir: ..
    cmd:
      - python -m stages.watch finetune/watched
      - python -m stages.finetune
    params: [finetune]
    deps:
      - data/annotations.h5
      - data/photos.h5
      - finetune/watched/model-1
      - ovsgt/core/boxes.py
      - ovsgt/core/params.py
      - ovsgt/core/ragged.py
      - ovsgt/core/scenes.py
      - ovsgt/core/words.py
      - ovsgt/data/photo_list.py
      - ovsgt/data/photos.py
      - ovsgt/data/seen.py
      - ovsgt/detection/detr.py
      - ovsgt/evaluation/ceilings.py
      - ovsgt/evaluation/metrics.py
      - ovsgt/project/params.py
      - ovsgt/runtime/backbone.py
      - ovsgt/runtime/cache.py
      - ovsgt/runtime/device.py
      - ovsgt/runtime/distributed.py
      - ovsgt/runtime/files.py
      - ovsgt/runtime/hub.py
      - ovsgt/training/finetuning.py
      - ovsgt/training/loop.py
      - stages/common.py
      - stages/finetune.py
    outs: [data/detector]
