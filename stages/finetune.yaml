# `ovsgt finetune` copies this file to finetune/dvc.yaml, and runs it. Were it always there,
# `dvc status` and `dvc pull` would miss its output in every project that never fine-tunes.
vars:
  - ../params.yaml

stages:
  watch:
    desc: Link to a starting model that lies in a folder, so that DVC notices when it changes.
    wdir: ..
    cmd: python -m stages.watch "finetune=${finetune.model}"
    outs:
      - data/watched/finetune: {cache: false}

  finetune:
    desc: Teach the detector the data set's boxes and names.
    wdir: ..
    cmd: python -m stages.finetune
    params: [finetune]
    deps:
      - ${data.root}
      - data/annotations.h5
      - data/watched/finetune
      - stages/finetune.py
      - stages/common.py
      - ovsgt/core/boxes.py
      - ovsgt/detection/detr.py
      - ovsgt/detection/features.py
      - ovsgt/core/errors.py
      - ovsgt/evaluation/ceilings.py
      - ovsgt/evaluation/metrics.py
      - ovsgt/runtime/files.py
      - ovsgt/training/finetuning.py
      - ovsgt/runtime/hub.py
      - ovsgt/core/params.py
      - ovsgt/data/photos.py
      - ovsgt/core/ragged.py
      - ovsgt/core/scenes.py
      - ovsgt/training/loop.py
      - ovsgt/core/words.py
      - ovsgt/runtime/distributed.py
    outs: [data/detector]
