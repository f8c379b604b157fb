"""Copy VRD with only its first training images: `python scripts/cut_vrd.py vrd vrd-300 300`."""

import json
import shutil
import sys
from pathlib import Path


def main(source: Path, target: Path, count: int) -> None:
    target.mkdir()
    for path in source.glob("*.json"):
        shutil.copyfile(path, target / path.name)
    train = target / "annotations_train.json"
    related = [item for item in json.loads(train.read_bytes()).items() if item[1]]
    train.write_text(json.dumps(dict(related[:count])))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
