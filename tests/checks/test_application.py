"""verify-golden --application and --results."""

import csv
import json
from pathlib import Path

import applications
import numpy as np
import pytest
from conversions import converted, tensors_of
from helpers import BT709_LIMITED, read_once
from PIL import Image

import consistent_preproc as cp
from consistent_preproc.checks.verify import checking

pytestmark = pytest.mark.slow

KINDS = {
    "detect": applications.Detector,
    "classify": applications.Classifier,
    "pose": applications.Pose,
    "segment": applications.Segmenter,
}
# Each fault with the code that names it. None is for one that the catalogue does not have.
OF_ANY = {
    "bgr": "channel-order",
    "unscaled": "not-scaled",
    "not_contiguous": "not-contiguous",
    "stretched": "stretched",
    "sorted_names": "classes-sorted",
    "background": "classes-shifted",
    "from_one": "classes-shifted",
    "two_swapped": "class-order",
    "stale": "stale",
}
FAULTS = {
    "classify": {
        **OF_ANY,
        "softmax_again": "activation-twice",
        "sigmoid": "activation",
        "percent": "percent",
        "ascending": "worst-first",
    },
    "detect": {
        **OF_ANY,
        "padding_kept": "padding-not-subtracted",
        "plain_ratio": "padding-not-subtracted",
        "not_mapped": "not-mapped-back",
        "padding_swapped": "sides-swapped",
        "whole_padding": "padding-twice",
        "padding_last": "padding-last",
        "shares": "shares",
        "center_as_corner": "center-as-corner",
        "xywh": "xywh",
        "cxcywh": "cxcywh",
        "yxyx": "yxyx",
        "unclipped": "not-clipped",
        "high_threshold": "score-threshold",
        "low_threshold": "score-threshold",
        "low_iou": "iou-threshold",
        "no_nms": "no-nms",
        "agnostic": "nms-across-classes",
        "two": "max-detections",
        "sigmoid": "activation-twice",
        "one_scale": "one-scale",
        "sticky": None,
        "area": None,
        "one_pixel": None,
    },
    "pose": {"points_not_mapped": "not-mapped-back", "points_padded": "padding-not-subtracted"},
    "segment": {
        "nearest": "enlargement",
        "masks_padded": "padding-not-subtracted",
        "small_masks": "not-mapped-back",
        "uncut": "not-cut-to-box",
    },
}


@pytest.fixture
def checked(yolo, monkeypatch):
    """Our own backend's check is the same for every application, so it is left out."""
    monkeypatch.setattr(checking, "check_backend", lambda *_: ("", [checking.Check("tensor", "skipped", "")]))

    def check(task, application, **options):
        read_once(yolo(task) / "bundle", monkeypatch, checking)
        if isinstance(application, str):
            application = KINDS[task](yolo(task) / "bundle", application)
        return cp.verify(yolo(task) / "bundle", application=application, **{"candidate_format": "bgr", **options})

    return check


@pytest.mark.parametrize("task", FAULTS)
def test_each_planted_fault_fails_and_is_named(task, checked):
    assert checked(task, "")
    codes = {}
    for fault in FAULTS[task]:
        report = checked(task, fault, cases=None if fault == "agnostic" else 12)
        assert report.exit_status == 1, fault
        codes[fault] = next((difference.code for difference in report.differences), None)
    assert codes == FAULTS[task]


@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb", "classify"])
def test_an_application_with_the_frameworks_own_code_passes(task, checked, yolo):
    from ultralytics import YOLO

    model = YOLO(yolo(task) / f"{task}.pt")

    def application(source):
        (result,) = model.predict(source, rect=False, retina_masks=True, verbose=False)
        if result.probs is not None:
            return {"labels": result.names[result.probs.top1], "scores": result.probs.top1conf}
        if result.obb is not None:
            x, y, width, height, angles = result.obb.xywhr.T
            corners = np.column_stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
            return {"boxes": corners, "angles": angles, "classes": result.obb.cls}
        more = {key: each.data for key in ("masks", "keypoints") if (each := getattr(result, key)) is not None}
        return {"boxes": result.boxes.xyxy, "scores": result.boxes.conf, "labels": result.boxes.cls, **more}

    assert checked(task, application, cases=15)
    assert checked(task, application, candidate_format=None, cases=3)


def test_sound_ways_to_answer(checked, yolo):
    predictor = cp.Predictor(yolo("detect") / "bundle")
    assert checked("detect", "whole_pixels")
    assert checked("detect", lambda bgr: {"boxes": predictor(bgr, format="bgr").boxes[::-1].tolist()})
    camera = {"candidate_format": "nv12", "only_frame_sizes": [(240, 320)], **BT709_LIMITED}
    report = checked("detect", lambda nv12: predictor(nv12, format="nv12", **BT709_LIMITED), **camera)
    assert report and report.check("input").compared >= 46
    report = checked("detect", lambda nv12: predictor(nv12, format="nv12", matrix="bt601", range="limited"), **camera)
    assert report.stage == "input"


def test_the_forms_of_an_oriented_box(checked, yolo):
    predictor = cp.Predictor(yolo("obb") / "bundle")

    def check(answer):
        return checked("obb", lambda bgr: answer(predictor(bgr, format="bgr")), cases=4)

    def swapped(found, turn):
        middles, halves = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2, (found.boxes[:, 2:] - found.boxes[:, :2]) / 2
        return {
            "boxes": np.hstack([middles - halves[:, ::-1], middles + halves[:, ::-1]]),
            "angles": found.angles + turn,
        }

    assert check(lambda found: swapped(found, np.pi / 2))
    assert check(lambda found: swapped(found, 0)).exit_status == 1
    report = check(lambda found: {"corners": found.corners[:, ::-1], "score": found.scores})
    assert report and "These keys of its results were not compared: score." in report.notes
    assert check(lambda found: {"corners": found.replace(angles=np.radians(found.angles)).corners}).exit_status == 1
    assert check(lambda found: found.replace(angles=-found.angles)).differences[0].code == "angle-sign"
    assert check(lambda found: found[1:]).differences == []  # no mistake of ours gives that, so none is named


def test_a_predictor_refuses_what_it_would_misread(yolo):
    scene = yolo("obb") / "scenes/scene-0.png"
    with pytest.raises(cp.InputError, match="the bundle's model gives"):
        cp.Predictor(yolo("obb") / "bundle", model=yolo("pose") / "bundle/model.onnx")(scene)
    found = cp.Predictor(yolo("obb") / "bundle")(scene)
    with pytest.raises(cp.InputError, match=r"np\.array"):
        found[found.labels == "cup"]


def test_what_gives_no_pass(checked):
    for broken, cause in [
        (lambda bgr: 1 / 0, "the application raised ZeroDivisionError"),
        (lambda bgr: 3, "not a Prediction or a dict"),
        (lambda bgr: {"class": 1}, "no classes or labels"),
        (lambda bgr: {"classes": [1, 2], "scores": [1]}, "2 classes, 1 scores"),
    ]:
        report = checked("classify", broken, cases=0)
        assert report.exit_status == 4 and cause in report.check("prediction").findings[0].message
    assert checked("classify", lambda bgr: {"classes": []}, cases=0).exit_status == 1
    assert checked("classify", lambda bgr: {"classes": [np.nan], "scores": [np.nan]}, cases=0).exit_status == 1


def test_a_check_that_could_not_fail_is_no_pass(yolo, cli):
    folder = yolo("classify")
    sound, options = applications.Classifier(folder / "bundle"), {"candidate_format": "bgr", "cases": 0}
    recording = {"model": folder / "bundle/model.onnx", "variations": 0, "overwrite": True}
    cp.make_golden(cp.load(folder / "bundle"), "one", images=folder / "scenes/scene-0.png", **recording)
    assert "one fixed answer" in cp.verify("one", application=sound, **options).check("prediction").summary

    import onnx

    model = onnx.load(recording["model"])
    model.ClearField("metadata_props")
    onnx.save(model, "bare.onnx")
    cp.make_golden(cp.load("one"), "bare", images=folder / "scenes", **{**recording, "model": "bare.onnx"})
    report = cp.verify("bare", application=sound, **options)
    assert report.exit_status == 4 and "classes=" in report.check("prediction").summary


def test_a_converted_model_hides_no_mistake_in_its_noise(yolo, cli):
    bundle = yolo("detect") / "bundle"
    cp.make_golden(
        cp.load(bundle), "b", images=[bundle.parent / "scenes"] * 2, model=bundle / "model.onnx", variations=0
    )
    small = converted(bundle / "model.onnx", "int8.onnx", "int8", tensors_of("b"), op_types_to_quantize=["Conv"])
    for threshold, status in ((0.25, "passed"), (0.3, "failed")):
        application = cp.Predictor("b", model=small, score_threshold=threshold)
        report = cp.verify("b", application=application, model=small, variations=0)
        assert report.check("prediction").status == status
    assert [difference.code for difference in report.differences if difference.stage == "selection"] == [
        "score-threshold"
    ]


def test_results_from_another_language(yolo, cli):
    bundle = yolo("segment") / "bundle"
    options, predictor = ["--candidate-format", "bgr", "--cases", 4], cp.Predictor(bundle)
    assert "NAME.json" in cli("verify-golden", bundle, "--write-inputs", "in", "--for-results", *options)
    Path("out").mkdir()
    for row in csv.DictReader(Path("in/cases.csv").read_text().splitlines()):
        frame = np.fromfile(f"in/{row['file']}", np.uint8).reshape(int(row["height"]), int(row["width"]), 3)
        found = predictor(Image.fromarray(frame[..., ::-1]))
        Path(f"out/{row['name']}.json").write_text(json.dumps(found.as_json()))
        found.masks.tofile(f"out/{row['name']}.masks.raw")
    printed = cli("verify-golden", bundle, "--results", "out", *options)
    assert "classes, labels, scores, boxes, masks were compared on 11 frames" in printed

    first = Path("out/image-scene-0.json")
    written = json.loads(first.read_text())
    first.write_text(json.dumps({**written, "scores": [0.99] * len(written["scores"])}))
    assert "differs is scores" in cli("verify-golden", bundle, "--results", "out", *options, status=1)
    first.unlink()
    assert "no image-scene-0.json" in cli("verify-golden", bundle, "--results", "out", *options, status=4)
