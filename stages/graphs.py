"""Boxes → neighbours, eigenvectors and matches."""

from ovsgt.core.errors import exit_on_error
from ovsgt.core.scenes import Annotations
from ovsgt.detection.store import Detections
from ovsgt.graphs.build import build_graphs
from ovsgt.graphs.structure import GraphParams
from ovsgt.runtime import files
from stages.common import ANNOTATIONS, DETECTIONS, GRAPHS, read_params

if __name__ == "__main__":
    with exit_on_error():
        params = read_params(GraphParams, "graph")
        print("Running on cpu in fp32", flush=True)
        inputs = files.load(ANNOTATIONS, Annotations), files.load(DETECTIONS, Detections)
        files.save(GRAPHS, build_graphs(*inputs, params))
