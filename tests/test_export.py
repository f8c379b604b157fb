"""`ovsgt export`, against `predict` and `score`."""

import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from onnxruntime import InferenceSession
from PIL import Image
from torch.export import Dim
from torch.nn import functional as F

import ovsgt
from ovsgt.export import structure
from ovsgt.export.write import _save, export
from ovsgt.graphs.structure import GraphParams
from ovsgt.prediction.request import Request
from tests.helpers import batch_of, random_boxes, section
from tests.test_predict import LAYOUT, PHOTO

NAMES = tuple(dict.fromkeys([*LAYOUT["labels"], "unicorn"]))
PHRASES = "on", "holding", "held by", "admiring", "left of"


@pytest.mark.parametrize("count", [1, 2, 3, 5, 6, 40])
def test_the_graph_is_that_of_the_pipeline(count):
    boxes, size = random_boxes(np.random.default_rng(count), count), torch.tensor([100.0, 100])
    expected, params = batch_of([boxes], k=3), section(GraphParams, "graph", k=3)
    subjects, objects = structure.edges(torch.from_numpy(boxes), size, params)
    assert subjects.equal(expected.subjects) and objects.equal(expected.objects)
    vectors = structure.eigenvectors(torch.from_numpy(boxes), size, params.eigenvectors)
    torch.testing.assert_close(vectors, expected.eigenvectors, atol=2e-3, rtol=0)


@pytest.mark.parametrize("align_corners", [False, True])
def test_position_embeddings_are_resized_as_in_torch(tmp_path, align_corners):
    class Resize(torch.nn.Module):
        def forward(self, maps, like):
            return F.interpolate(maps, like.shape, mode="bicubic", align_corners=align_corners)

    maps, path = torch.arange(70.0).sin().view(1, 2, 5, 7), tmp_path / "resize.onnx"
    shapes = {"maps": None, "like": {0: Dim.AUTO, 1: Dim.AUTO}}
    _save(Resize(), {"maps": maps, "like": torch.zeros(3, 4)}, shapes, path)
    assert __file__.encode() not in path.read_bytes()
    for like in map(torch.zeros, [(5, 7), (1, 20), (11, 2)]):
        (found,) = InferenceSession(path).run(None, {"maps": maps.numpy(), "like": like.numpy()})
        np.testing.assert_allclose(found, Resize()(maps, like), atol=1e-5)


def test_the_export_agrees_with_predict_on_any_shape_and_needs_no_torch(headed, tmp_path):
    model, folder = ovsgt.load(headed.folder / "model", precision="fp32"), tmp_path / "onnx"
    model.settings = replace(model.settings, shown_object_score=0.01, shown_score=0)
    export(model, Request(objects=NAMES, predicates=PHRASES), folder)
    predict = runpy.run_path(str(folder / "predict.py"))["predict"]

    for shape in (400, 300), (150, 330), (900, 100):
        Image.open(PHOTO).resize(shape).save(path := tmp_path / "photo.png")
        boxes, names, scores, chances = predict(path)
        objects = model.predict(path, objects=NAMES, predicates=PHRASES).objects
        assert len(names) > 1 and names == [item.label for item in objects]
        np.testing.assert_allclose(boxes, [item.box for item in objects], atol=0.05)
        np.testing.assert_allclose(scores, [item.score for item in objects], rtol=0.03)
        expected = model.score(path, boxes=boxes, labels=names, predicates=PHRASES)
        np.testing.assert_allclose(chances, expected, atol=0.005)
    Image.new("RGB", (300, 200), "green").save(path)
    assert predict(path)[1] == []
    *_, chances = predict(PHOTO, LAYOUT["boxes"], LAYOUT["labels"])
    np.testing.assert_allclose(
        chances, model.score(PHOTO, **LAYOUT, predicates=PHRASES), atol=0.005
    )

    command = [sys.executable, "-X", "importtime", folder / "predict.py", PHOTO]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout and " torch" not in done.stderr and " ovsgt" not in done.stderr
    with pytest.raises(ovsgt.InputError, match="not empty"):
        export(model, Request(), folder)
