from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from ovsgt.core.boxes import iou
from ovsgt.core.errors import InputError
from ovsgt.detection import features, run
from ovsgt.detection.detr import Detector, DetectorParams, Resizer
from ovsgt.runtime import files
from tests import tiny
from tests.helpers import CPU, DEMO, read, read_lines, section, small_demo

PHOTO = Image.open(DEMO / "images" / "train-002.png").convert("RGB")


def params(model, **changes):
    return section(
        DetectorParams,
        "detector",
        **{"short_side": 96, "precision": "fp32"} | changes,
        model=str(model),
    )


def sight(detector, given=None):
    given = np.empty((0, 4), np.float32) if given is None else given
    return detector(detector.resize(PHOTO)[None], np.array([PHOTO.size]), [given])[0]


@pytest.mark.parametrize("family", ["detr", "conditional_detr", "deformable_detr", "rt_detr"])
def test_boxes_and_scores_equal_those_of_transformers(tmp_path, family):
    folder = tiny.detector(tmp_path, family)
    detector = Detector(params(folder), CPU.device)
    resized = Image.fromarray(detector.resize(PHOTO).numpy())
    inputs = AutoImageProcessor.from_pretrained(folder)(
        resized, do_resize=False, return_tensors="pt"
    )
    with torch.no_grad():
        output = AutoModelForObjectDetection.from_pretrained(folder)(**inputs)
    logits = output.logits[0]
    scores = (logits.softmax(-1)[:, :-1] if family == "detr" else logits.sigmoid()).amax(-1)
    centre, size = output.pred_boxes[0].chunk(2, dim=1)
    boxes = torch.cat([centre - size / 2, centre + size / 2], dim=1).clamp(0, 1).numpy() * (
        PHOTO.size * 2
    )
    found = sight(detector)
    np.testing.assert_allclose(found.scores, scores.sort(descending=True).values, atol=1e-4)
    np.testing.assert_allclose(np.sort(found.boxes, axis=0), np.sort(boxes, axis=0), atol=0.05)
    assert np.isfinite(sight(Detector(params(folder, precision="bf16"), CPU.device)).boxes).all()


def test_the_real_detector_finds_the_kite():
    detector = Detector(params("facebook/detr-resnet-50", short_side=480), CPU.device)
    found = sight(detector)
    kites = found.boxes[np.array(detector.classes)[found.classes] == "kite"]
    true = read_lines(DEMO / "train.jsonl")[2]["objects"][-1]
    assert true["label"] == "kite" and iou(kites, np.array(true["box"])).max() > 0.6
    assert found.features.shape == (100, 1024 + 91)


def test_the_box_head_stays_in_fp32_under_bf16(tiny_detr):
    detector = Detector(params(tiny_detr, precision="bf16"), CPU.device)
    output, maps = detector._forward(detector.resize(PHOTO)[None])
    assert (maps[-1].dtype, output.pred_boxes.dtype) == (torch.bfloat16, torch.float32)


def test_a_given_box_is_described_like_a_detected_one_and_changes_no_detection(tiny_detr):
    detector = Detector(params(tiny_detr), CPU.device)
    alone = sight(detector)
    both = sight(detector, alone.boxes[:3])
    np.testing.assert_array_equal(both.features, alone.features)
    assert (both.given_features == alone.features[:3]).mean() > 0.99


def test_pooling_averages_the_covered_cells():
    boxes = torch.tensor([[0, 0, 1, 1], [0.5, 0, 1, 0.5], [0.25, 0.5, 1, 1], [1, 1, 1, 1]])
    pooled = features.pool(torch.tensor([[[1.0, 2], [3, 6]]]), boxes)
    assert pooled[:, 0].tolist() == pytest.approx([3, 2, (3 + 2 * 6) / 3, 6])


def test_four_bits_keep_a_feature_s_direction():
    maps = [torch.randn(1024, 1, 1).relu() for _ in range(2)]
    box = torch.tensor([[0.0, 0, 1, 1]])
    row = features.unpack(features.describe(box, maps, box, torch.tensor([[0.25, 0]])))[0]
    for part, level in zip(row[:2048].chunk(2), maps[::-1], strict=True):
        assert torch.cosine_similarity(part, level.flatten().sqrt(), dim=0) > 0.998
    assert row[2048:].tolist() == pytest.approx([0.5, 0], abs=0.003)


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ((500, 375), (640, 480)),
        ((1, 1), (480, 480)),
        ((6000, 8000), (480, 640)),
        ((9000, 100), (800, 32)),
    ],
)
def test_resizing(size, expected):
    assert Resizer(480, None).size(*size) == expected


def test_detection_resumes_and_gives_the_same_bytes(tiny_detr, tmp_path, monkeypatch):
    root = small_demo(tmp_path / "data", sizes=(5, 2, 3))
    monkeypatch.setattr(run, "SHARD_PHOTOS", 3)
    call, calls = Detector.__call__, []

    def detect(name):
        run.detect(
            read(root),
            root,
            params(tiny_detr),
            tmp_path / f"{name}.h5",
            dist=CPU,
            scratch=tmp_path / name,
        )
        return (tmp_path / f"{name}.h5").read_bytes()

    def failing(*arguments):
        calls.append(None)
        if len(calls) == 8:
            raise OSError("No space left on device")
        return call(*arguments)

    whole = detect("whole")
    monkeypatch.setattr(Detector, "__call__", failing)
    with pytest.raises(OSError, match="No space"):
        detect("resumed")
    assert not (tmp_path / "resumed.h5").exists()
    assert detect("resumed") == whole
    assert len(calls) == 8 + 4


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    files.write_text(tmp_path / "out", "old")
    with pytest.raises(OSError, match="full"), files.atomic(tmp_path / "out") as partial:
        partial.write_text("half")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_model_that_cannot_be_had_gets_one_line(tmp_path):
    with pytest.raises(InputError, match="could not be loaded") as error:
        Detector(params(tmp_path), CPU.device)
    assert "\n" not in str(error.value)


def test_a_disk_too_full_for_the_output_is_named_and_the_shards_stay(
    tmp_path, tiny_detr, monkeypatch
):
    root = small_demo(tmp_path)
    settings, out = params(tiny_detr), root / "found.h5"
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2**20))
    with pytest.raises(OSError, match=r"found\.h5 needs 2 MB"):
        run.detect(read(root), root, settings, out, dist=CPU, scratch=root / "shards")
    assert any((root / "shards").iterdir()) and not any(root.glob("found.h5*"))
