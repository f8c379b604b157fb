import numpy as np
import pytest
import torch
from PIL import Image
from scipy.optimize import linear_sum_assignment
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from ovsgt.core.boxes import iou, scale
from ovsgt.core.errors import InputError
from ovsgt.detection.detr import Detr
from ovsgt.detection.passes import PhotoPass
from ovsgt.detection.sources import load_source
from ovsgt.runtime.backbone import Resizer
from tests import tiny
from tests.helpers import CPU, DEMO, cores, detector_params

PHOTO = Image.open(DEMO / "images" / "train-002.png").convert("RGB")


def find(params, device=CPU.device):
    return load_source(params, device)(PhotoPass(lambda: PHOTO))


def assert_same_boxes(found, corners, scores, tolerance):
    """Each box with its score equals one of the others, whatever the order of near ties."""
    ours, theirs = np.column_stack(found[:2]), np.column_stack([corners, scores])
    gaps = np.abs(ours[:, None] - theirs).max(axis=2)
    assert ours.shape == theirs.shape and gaps[linear_sum_assignment(gaps)].max() < tolerance


@pytest.mark.parametrize("family", ["detr", "conditional_detr", "deformable_detr", "rt_detr"])
def test_boxes_and_scores_equal_those_of_transformers(tmp_path, family):
    params = detector_params(folder := tiny.detector(tmp_path, family))
    resized = Image.fromarray(Detr(params, CPU.device).resize(PHOTO).numpy())
    processor = AutoImageProcessor.from_pretrained(folder)
    with torch.no_grad():
        inputs = processor(resized, do_resize=False, return_tensors="pt")
        output = AutoModelForObjectDetection.from_pretrained(folder)(**inputs)
    logits = output.logits[0]
    scores = (logits.softmax(-1)[:, :-1] if family == "detr" else logits.sigmoid()).amax(-1)
    centre, size = output.pred_boxes[0].chunk(2, dim=1)
    corners = torch.cat([centre - size / 2, centre + size / 2], dim=1).clamp(0, 1)
    found = find(params)
    assert_same_boxes(found, corners.numpy(), scores.numpy(), 2e-4)
    assert (np.diff(found.scores) <= 0).all()
    assert np.isfinite(find(detector_params(folder, precision="bf16")).corners).all()


def test_boxes_with_their_columns_shuffled_are_not_the_same(tiny_detr):
    found = find(detector_params(tiny_detr))
    with pytest.raises(AssertionError):
        assert_same_boxes(found, np.sort(found.corners, axis=0), found.scores, 0.03)


def test_the_real_detector_finds_the_kite():
    source = load_source(detector_params("facebook/detr-resnet-50", short_side=480), CPU.device)
    found = source(PhotoPass(lambda: PHOTO))
    kites = found.corners[np.array(source.classes)[found.classes] == "kite"] * scale(PHOTO.size)
    true = cores("train")[2]["objects"][-1]
    assert true["label"] == "kite" and iou(kites, np.array(true["box"])).max() > 0.6


def test_the_box_head_stays_in_fp32_under_bf16(tiny_detr):
    detr, types = Detr(detector_params(tiny_detr, precision="bf16"), CPU.device), []
    detr.model.bbox_predictor.register_forward_hook(lambda _m, _i, out: types.append(out.dtype))
    ((*_, last_map),) = detr([detr.resize(PHOTO)])
    assert (last_map.dtype, *types) == (torch.bfloat16, torch.float32)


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
    assert Resizer(480, 32).size(*size) == expected


def test_a_wrong_model_or_kind_gets_one_line(tmp_path, tiny_clip):
    for params, message in (
        (detector_params(tmp_path), "could not be loaded"),
        (detector_params(tiny_clip), "is a clip; give one of detr"),
        (detector_params(tiny_clip, kind="yolo"), "no kind 'yolo'; give one of detr"),
    ):
        with pytest.raises(InputError, match=message) as error:
            find(params)
        assert "\n" not in str(error.value)
