"""The model → its calibration, metrics, a gallery, and on request its predictions as JSONL."""

from pathlib import Path

from ovsgt.core.errors import exit_on_error
from ovsgt.core.scenes import TEST, VALIDATION
from ovsgt.data import seen
from ovsgt.decoding.settings import write_settings
from ovsgt.encoders.text import TextEmbeddings
from ovsgt.evaluation import gallery, report
from ovsgt.evaluation.export import Export
from ovsgt.evaluation.run import EvaluateParams, Evaluator
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.model.folder import load_network
from ovsgt.runtime import files
from ovsgt.runtime.distributed import launch
from stages.calibration import calibrated
from stages.common import (
    DATA,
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
            dist.announce("fp32")
            dataset, text = GraphDataset(DATA), files.load(TEXT, TextEmbeddings)
            network = load_network(MODEL, dist.device)
            fitted = calibrated(network, dataset, text, params) if dist.is_main else params
            settings = dist.gather(fitted)[0]
            evaluator = Evaluator(dataset, text, network, seen.read(MODEL), settings, dist)
            export = Export(DATA / "export", dist)
            results = {
                "validation": evaluator.split(VALIDATION),
                "test": evaluator.split(TEST, keep=export.add if params.export else None),
            }
            export.finish({task: r.truth for task, r in results["test"].items()}, evaluator.train)
            if dist.is_main:
                write_settings(MODEL, settings, report.for_model(results["validation"]))
                report.write(METRICS, results, evaluator)
                gallery.write(DATA / "gallery", evaluator, Path(section("data")["root"]))
                report.show(results, network.card)
