"""The model → metrics, a gallery, and on request its predictions as JSONL."""

from pathlib import Path

from ovsgt.core.errors import exit_on_error
from ovsgt.core.scenes import TEST, VALIDATION
from ovsgt.encoders.text import TextEmbeddings
from ovsgt.evaluation import gallery, report
from ovsgt.evaluation.export import Export
from ovsgt.evaluation.run import EvaluateParams, Evaluator
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.model.network import Network
from ovsgt.runtime import files
from ovsgt.runtime.distributed import launch
from stages.common import (
    ANNOTATIONS,
    DETECTIONS,
    GRAPHS,
    METRICS,
    MODEL,
    TEXT,
    read_params,
    section,
)

if __name__ == "__main__":
    with exit_on_error():
        params = read_params(EvaluateParams, "evaluate")
        with launch("stages.evaluate") as dist:
            dataset, text = (
                GraphDataset(ANNOTATIONS, DETECTIONS, GRAPHS),
                files.load(TEXT, TextEmbeddings),
            )
            evaluator = Evaluator(dataset, text, Network.load(MODEL, dist.device), params, dist)
            export = Export(Path("data/export"), dist)
            results = {
                "validation": evaluator.split(VALIDATION),
                "test": evaluator.split(TEST, keep=export.add if params.export else None),
            }
            export.finish(results["test"]["predcls"].truth, evaluator.train)
            if dist.is_main:
                report.write(METRICS, results, evaluator)
                gallery.write(Path("data/gallery"), evaluator, Path(section("data")["root"]))
                report.show(results, evaluator.network.card)
