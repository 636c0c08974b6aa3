"""cp.detections against Ultralytics' own NMS, and the matching of two lists of boxes."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
import torchvision
import transformers
from helpers import GOLDEN, image
from scipy.optimize import linear_sum_assignment
from ultralytics.utils.nms import non_max_suppression
from ultralytics.utils.ops import xywh2xyxy

import consistent_preproc as cp
from consistent_preproc.outputs.boxes import pair_up
from consistent_preproc.runtimes import open_session

pytestmark = pytest.mark.usefixtures("without_4k_probes")

EXTRAS = {"ultralytics": 0, "ultralytics-segment": 32, "ultralytics-pose": 51, "ultralytics-obb": 1}


def head(seed, extras, anchors=1500, classes=4):
    """Clusters of boxes round some objects, as a detector gives them."""
    random = np.random.default_rng(seed)
    objects = np.hstack([random.uniform(0, 640, (60, 2)), random.uniform(20, 200, (60, 2))])
    boxes = objects[random.integers(0, 60, anchors)] + random.normal(0, 4, (anchors, 4)).clip(-9, 9)
    rows = np.hstack([boxes, random.random((anchors, classes)) ** 6, random.uniform(-0.7, 2.3, (anchors, extras))])
    return rows.T[None].astype(np.float32)


@pytest.mark.parametrize("task", EXTRAS)
@pytest.mark.parametrize(
    ("seed", "threshold", "iou", "most"), [(0, None, None, None), (1, 0.4, 0.45, 1000), (2, 0.001, 0.9, 50)]
)
def test_it_keeps_what_ultralytics_keeps(task, seed, threshold, iou, most):
    raw, is_oriented = head(seed, EXTRAS[task]), task.endswith("obb")
    outputs = [raw, np.zeros((1, 32, 8, 8), np.float32)] if task.endswith("segment") else raw
    found = cp.detections(outputs, task=task, score_threshold=threshold, iou_threshold=iou, max_detections=most)
    options = {"max_det": most or 300, "nc": 4, "rotated": is_oriented, "max_time_img": 100}
    (theirs,) = non_max_suppression(torch.tensor(raw).double(), threshold or 0.25, iou or 0.7, **options)

    boxes, scores, classes = found
    assert len(scores) == len(theirs) > 40
    assert np.array_equal(boxes, xywh2xyxy(theirs[:, :4]) if is_oriented else theirs[:, :4])
    assert np.array_equal(scores, theirs[:, 4]) and np.array_equal(classes, theirs[:, 5]) and classes.dtype == np.int64
    extras = [
        one.reshape(len(one), -1) for one in (found.mask_coefficients, found.keypoints, found.angles) if one is not None
    ]
    assert np.array_equal(np.hstack([boxes[:, :0], *extras]), theirs[:, 6:])


def test_yolov5_multiplies_by_objectness():
    rows = head(3, 0)[0].T.astype(np.float64)
    scores, classes = torch.tensor(rows[:, 5:] * rows[:, 4:5]).max(1)
    kept = torchvision.ops.batched_nms(xywh2xyxy(torch.tensor(rows[:, :4])), scores, classes, 0.45)
    assert np.array_equal(cp.detections(rows[None], task="yolov5").scores, scores[kept][scores[kept] > 0.25])


def test_a_list_is_only_thresholded():
    rows = np.array([[[0, 0, 9, 9, 0.9, 2], [0, 0, 9, 9, 0.8, 2], [5, 5, 7, 7, 0.1, 1]]])
    for task in ("ultralytics", None):
        assert cp.detections(rows, task=task).classes.tolist() == [2, 2]
    named = {"boxes": rows[0, :, :4], "scores": rows[0, :, 4], "labels": np.array([2, 2, 1])}
    assert cp.detections(named, score_threshold=0.85).boxes.tolist() == [[0, 0, 9, 9]]


def test_keypoints_are_not_taken_for_scores():
    raw = head(0, 51)
    assert np.array_equal(
        cp.detections(raw, task="ultralytics").scores, cp.detections(raw[:, :8], task="ultralytics").scores
    )


@pytest.mark.parametrize(
    ("metadata", "outputs", "expected"),
    [
        ({"task": "detect", "head": "RTDETRDecoder"}, [[[0.5, 0.5, 0.25, 0.5, 0.9, 3]]], [75, 25, 125, 75]),
        (
            {"task": "detect", "description": "rtdetr-l"},
            [[[0.5, 0.5, 0.25, 0.5, 0.1, 0.9]]],
            [75, 25, 125, 75],
        ),
        ({"task": "pose", "kpt_shape": "[1, 2]"}, [[[50], [50], [20], [40], [0.9], [0.95], [0.99]]], [40, 30, 60, 70]),
    ],
    ids=["RT-DETR's list", "its older rows", "keypoints within 0 and 1"],
)
def test_the_layout_comes_from_the_files_metadata(metadata, outputs, expected, tmp_path):
    model = onnx.load(GOLDEN / "tiny-classifier/model.onnx")
    onnx.helper.set_model_props(model, {**metadata, "names": "{0: 'thing'}"})
    onnx.save(model, tmp_path / "model.onnx")
    boxes, scores, _ = cp.detections(np.array(outputs), model=tmp_path / "model.onnx", input_size=(100, 200))
    assert (boxes.tolist(), scores.tolist()) == ([expected], [0.9])


def assert_equals_transformers(found, processor, outputs, size, threshold):
    tensors = SimpleNamespace(**{name: torch.tensor(values).double() for name, values in outputs.items()})
    (theirs,) = processor().post_process_object_detection(tensors, threshold, [size])
    order = theirs["scores"].argsort(descending=True)
    assert 0 < len(order) < outputs["logits"].shape[1] and found.classes.tolist() == theirs["labels"][order].tolist()
    assert found.scores.tolist() == pytest.approx(theirs["scores"][order].tolist())
    assert found.boxes.ravel().tolist() == pytest.approx(theirs["boxes"][order].ravel().tolist())


@pytest.mark.parametrize(("task", "family"), [("detr-softmax", "Detr"), ("detr-sigmoid", "RTDetr")])
def test_a_detrs_logits_are_read_as_transformers_reads_them(task, family):
    random = np.random.default_rng(0)
    outputs = {"logits": random.normal(-3, 2, (1, 100, 4)), "pred_boxes": random.uniform(0.1, 0.6, (1, 100, 4))}
    found = cp.detections(outputs, task=task, input_size=(48, 80), score_threshold=0.6)
    assert_equals_transformers(found, getattr(transformers, f"{family}ImageProcessor"), outputs, (48, 80), 0.6)
    if task == "detr-sigmoid":  # a query may count for several classes, up to a limit
        assert len(np.unique(found.boxes, axis=0)) < len(found.boxes)
        assert len(cp.detections(outputs, task=task, input_size=(48, 80), score_threshold=0).boxes) == 100
    for vague in (None, "detector"):
        with pytest.raises(cp.InputError, match=r"task='detr-softmax'.*task='detr-sigmoid'"):
            cp.detections(outputs, task=vague, input_size=(48, 80))
    with pytest.raises(cp.InputError, match=r"input_size=geometry\.model_size"):
        cp.detections(outputs, task=task)


class TinyDetr(transformers.PreTrainedModel):
    """A query for each 8x8 cell. It stands for a class of transformers' own, whose export takes much longer."""

    __module__ = "transformers.models.detr"

    def __init__(self, logits):
        super().__init__(transformers.PretrainedConfig(num_labels=3))
        torch.manual_seed(0)
        self.cells = torch.nn.Conv2d(3, 4 + logits, 8, 8)

    def forward(self, pixel_values):
        rows = 3 * self.cells(pixel_values).flatten(2).transpose(1, 2)
        return {"logits": rows[..., 4:], "pred_boxes": rows[..., :4].sigmoid()}


@pytest.mark.slow
@pytest.mark.parametrize(("logits", "family"), [(4, "Detr"), (3, "RTDetr")])
def test_an_exported_file_says_how_its_logits_are_read(logits, family, pre, cli):
    cp.export(TinyDetr(logits), pre, "out")
    outputs = open_session("out/model.onnx").run_one(pre(image(5, 5), format="rgb"))
    found = cp.detections(list(outputs.values()), model="out/model.onnx", input_size=(32, 32), score_threshold=0.8)
    assert_equals_transformers(found, getattr(transformers, f"{family}ImageProcessor"), outputs, (32, 32), 0.8)

    bare = onnx.load("out/model.onnx")
    onnx.helper.set_model_props(bare, {})
    onnx.save(bare, "bare.onnx")
    with pytest.raises(cp.InputError, match="detr-sigmoid"):
        cp.detections(outputs, model="bare.onnx", input_size=(32, 32))
    with pytest.raises(cp.InputError, match="detr-sigmoid"):
        cp.audit(pre, [image(5, 5)], "bare.onnx", format="rgb")
    assert "detr-sigmoid" in cli("make-golden", "out", "again", "--model=bare.onnx", status=2)


def test_nothing_found():
    boxes, scores, classes = cp.detections(head(0, 0), task="ultralytics", score_threshold=1)
    assert (boxes.shape, scores.shape, classes.shape) == ((0, 4), (0,), (0,))


@pytest.mark.parametrize(
    ("outputs", "options", "message"),
    [
        (head(0, 0), {"task": None}, "name a detector's"),
        (head(0, 0)[0], {}, "an output with 3 axes"),
        (head(0, 0).repeat(2, axis=0), {}, "of 2 images"),
        (head(0, 0) * np.nan, {}, "NaN"),
        (head(0, 0), {"task": "ultralytics-pose"}, "no class scores"),
        (head(0, 0), {"score_threshold": 40}, "from 0 to 1"),
        (head(0, 0), {"max_detections": 0}, "from 1"),
        (head(0, 0).transpose(0, 2, 1), {}, "is it transposed"),
        ("output0", {}, "is a str"),
        ([], {}, "no outputs"),
    ],
    ids=range(10),
)
def test_bad_input(outputs, options, message):
    with pytest.raises(cp.InputError, match=message):
        cp.detections(outputs, **{"task": "ultralytics", **options})


def test_ten_thousand_shuffled_boxes_find_their_own_partners():
    random = np.random.default_rng(0)
    corners, order = random.uniform(0, 600, (10_000, 2)), random.permutation(10_000)
    was = cp.Detections(np.hstack([corners, corners + random.uniform(30, 90, (10_000, 2))]), np.ones(10_000), order % 2)
    now = cp.Detections(was.boxes + random.normal(0, 0.01, (10_000, 4)), was.scores, was.classes).rows(order)
    old, new = pair_up(was, now, rounding=0)
    assert np.array_equal(old, np.arange(10_000)) and np.array_equal(order[new], old)


@pytest.mark.parametrize("seed", range(5))
def test_pairs_are_as_many_as_an_optimal_assignment_finds_among_kept_boxes(seed):
    raw = head(seed, 0)
    was, now = (cp.detections(side, task="ultralytics", iou_threshold=0.4) for side in (raw, raw[..., ::2]))
    overlaps = torchvision.ops.box_iou(torch.tensor(was.boxes), torch.tensor(now.boxes)).numpy()
    is_same = (overlaps >= 0.75) & (was.classes[:, None] == now.classes)
    old, new = pair_up(was, now, rounding=0)
    assert is_same[old, new].all() and len(set(new)) == len(old) == is_same[linear_sum_assignment(~is_same)].sum()
