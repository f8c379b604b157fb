"""Test truth and predictions as JSONL, from which `ovsgt score` gives the same figures."""

import json
import shutil
from pathlib import Path

from ovsgt.core.scenes import Scenes
from ovsgt.data.formats import jsonl
from ovsgt.data.formats.records import to_records
from ovsgt.evaluation.tasks import Prediction
from ovsgt.runtime import files
from ovsgt.runtime.distributed import Distributed


class Export:
    """Each process streams its predictions to a file of its own, and the main one joins them."""

    def __init__(self, folder: Path, dist: Distributed) -> None:
        self.folder, self.dist = folder, dist
        self.parts = folder.with_name(f"{folder.name}-parts.partial")
        if dist.is_main:
            files.remove(self.parts)
            self.parts.mkdir(parents=True)
        dist.gather(None)

    def add(self, task: str, prediction: Prediction) -> None:
        with (self.parts / f"{task}.{self.dist.rank}").open("ab") as file:
            file.write(jsonl.encode(to_records(prediction.scenes, prediction.scores)))

    def finish(self, truths: dict[str, Scenes], train: Scenes) -> None:
        """Write the folder, which stays empty if nothing was added. `truths` go by task."""
        self.dist.gather(None)
        if not self.dist.is_main:
            return
        with files.atomic(self.folder) as partial:
            partial.mkdir()
            parts = sorted(self.parts.iterdir())
            for part in parts:
                with part.open("rb") as source, (partial / f"{part.stem}.jsonl").open("ab") as file:
                    shutil.copyfileobj(source, file)
            if parts:
                graphs = {"truth": truths["predcls"], "train": train}
                if "sgdet" in truths and len(truths["sgdet"]) < len(truths["predcls"]):
                    graphs["truth-with-photos"] = truths["sgdet"]
                for name, scenes in graphs.items():
                    (partial / f"{name}.jsonl").write_bytes(jsonl.encode(to_records(scenes)))
                words = json.dumps(train.predicates, indent=0, ensure_ascii=False)
                plain = all(word.replace(" ", "").isalpha() for word in train.predicates)
                listed = "\n".join(train.predicates) if plain else words  # Either is read back.
                files.write_text(partial / "predicates.txt", listed + "\n")
        files.remove(self.parts)
