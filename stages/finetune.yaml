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
      - ovsgt/boxes.py
      - ovsgt/detection/detector.py
      - ovsgt/detection/features.py
      - ovsgt/errors.py
      - ovsgt/evaluation/ceilings.py
      - ovsgt/evaluation/metrics.py
      - ovsgt/files.py
      - ovsgt/finetuning.py
      - ovsgt/hub.py
      - ovsgt/params.py
      - ovsgt/photos.py
      - ovsgt/ragged.py
      - ovsgt/scenes.py
      - ovsgt/training/loop.py
      - ovsgt/words.py
      - ovsgt/world.py
    outs: [data/detector]
