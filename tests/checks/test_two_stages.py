"""verify-stages, and audit on a detector's crops."""

import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from conversions import EXACT_INT8, at, converted, planted, tensors_of
from helpers import BT601_LIMITED, BT709_LIMITED, GOLDEN, assert_identical
from marks import marked
from PIL import Image
from two_stages import CLASSES, CLASSIFIER, MARGIN, THRESHOLD, Application, fragile_classifier, scene, scenes

import consistent_preproc as cp
from consistent_preproc.bundle import Bundle
from consistent_preproc.inputs import video, video_decoding

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_4k_probes")]


@pytest.fixture
def here(two_stages, cli):
    shutil.copytree(two_stages, ".", dirs_exist_ok=True)


def checked(application=None, **options):
    given = {"candidate": application, "candidate_format": "bgr"} if application else {}
    return cp.verify_stages("detector", "classifier", **given, **options)


def failed(report):
    return [check.name for check in report.checks if check.status == "failed"]


def with_steps(**steps):
    return type("Changed", (Application,), steps)("detector.onnx")


def test_sound_applications_pass(here, cli):
    assert "PASSED" in cli("verify-stages", "detector", "classifier", "--html", "page.html")
    report = checked(Application("detector.onnx"))
    assert report and report.check("labels").compared > 40 and not report.notes
    assert checked(with_steps(boxes=lambda self, tensor: Application.boxes(self, tensor)[::-1]))
    assert checked(with_steps(boxes=lambda self, tensor: Application.boxes(self, tensor).round().astype(int)))
    application = Application("detector.onnx")
    assert cp.verify_stages(
        "detector", "classifier", candidate=lambda frame: cp.FrameResult(**application(frame.rgb()[..., ::-1]))
    )
    assert cp.verify("classifier")


FAULTS = {
    "a BGR input": ("input", {"tensor": lambda self, bgr: Application.tensor(self, bgr[..., ::-1])}),
    "the padding left in": ("boxes", {"to_frame": lambda self, boxes: boxes * 190 / 64}),
    "not mapped back": ("boxes", {"to_frame": lambda self, boxes: boxes}),
    "one ratio for both axes": ("boxes", {"to_frame": lambda self, boxes: (boxes - [0, 7] * 2) * 190 / 64}),
    "truncated boxes": ("boxes", {"boxes": lambda self, tensor: Application.boxes(self, tensor).astype(int)}),
    "a box twice": ("boxes", {"boxes": lambda self, tensor: Application.boxes(self, tensor).repeat(2, axis=0)}),
    "no boxes": ("boxes", {"threshold": 1}),
    "a higher threshold": ("boxes", {"threshold": 0.45}),
    "a lower threshold": ("boxes", {"threshold": 0.35}),
    "every class": ("boxes", {"classes": [0, 1, 2]}),
    "another kernel": ("crops", {"resize": Image.BICUBIC}),
    "one pixel more": (
        "crops",
        {"crop": lambda self, image, box: Application.crop(self, image, (*box[:2], box[2] + 1, box[3] + 1))},
    ),
    "a batch out of order": ("labels", {"labels": lambda self, crops: Application.labels(self, crops[::-1])}),
    "labels from 1": ("labels", {"labels": lambda self, crops: np.add(Application.labels(self, crops), 1)}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_as_its_stages(fault, here):
    stage, steps = FAULTS[fault]
    report = checked(with_steps(**steps))
    assert (report.exit_status, report.stage) == (1, stage)
    assert failed(report) == [stage] or stage == "input"  # which moves the boxes too


def test_a_broken_model_is_named(here, cli):
    planted("detector.onnx", "shifted.onnx", "output0", offset=at(7, 0, 1, 0))
    planted(CLASSIFIER, "swapped.onnx", Bundle("classifier").manifest.model.outputs[0], order=[1, 0, 2])
    assert failed(checked(detector_model="shifted.onnx")) == ["detector", "boxes"]
    assert failed(checked(classifier_model="swapped.onnx")) == ["classifier", "labels"]
    printed = cli("verify-stages", "detector", "classifier", "--classifier-model", "swapped.onnx", status=1)
    assert printed.endswith("the first stage that differs is classifier\n")
    planted("detector.onnx", "nan.onnx", "output0", offset=np.nan)
    assert checked(detector_model="nan.onnx").stage == "detector"


def test_at_a_reduced_precision_boxes_may_move_but_labels_must_hold(here):
    half = converted("detector.onnx", "half.onnx", "fp16")
    assert checked(detector_model=half, detector_precision="fp16")
    small = converted(CLASSIFIER, "small.onnx", "int8", tensors_of("classifier"))
    assert checked(classifier_model=small, classifier_precision="int8", runtime_options=EXACT_INT8)

    moved = with_steps(boxes=lambda self, tensor: Application.boxes(self, tensor) + 0.2)
    assert checked(moved, detector_precision="int8") and not checked(moved)

    crops = cp.Crops("detector", CLASSES, MARGIN)
    cp.make_golden(cp.load("classifier"), "classifier", crops=crops, model=fragile_classifier("f.onnx"), overwrite=True)
    report = checked(type(moved)("detector.onnx", "f.onnx"), detector_precision="int8")
    assert failed(report) == ["boxes"]
    assert all("turns its label" in finding.message for finding in report.check("boxes").findings)


@pytest.mark.parametrize(
    ("move", "words"),
    [
        (
            lambda boxes, sides: boxes + np.array([0, 1.5, 0, 1.5]),
            "top edge of nearly every box moved down, by about 1.5",
        ),
        (lambda boxes, sides: boxes + 0.05 * sides * [-1, 0, 1, 0], "left edge of nearly every box moved left"),
        (lambda boxes, sides: boxes + np.random.default_rng(0).normal(0.005, 0.02, boxes.shape) * sides, ""),
    ],
    ids=["shifted", "widened", "noisy"],
)
def test_boxes_that_all_move_one_way_are_no_noise(move, words, here):
    def boxes(self, tensor):
        own = Application.boxes(self, tensor)
        return move(own, (own[:, 2:] - own[:, :2]).max(axis=1, keepdims=True)).clip(0, [190, 144] * 2)

    report = checked(with_steps(boxes=boxes), detector_precision="int8")
    assert report.exit_status == bool(words) and words in report.check("boxes").summary
    assert failed(report) == (["boxes"] if words else [])


def test_a_box_that_is_not_finite_is_a_mismatch_at_any_precision(here):
    application, calls = Application("detector.onnx"), itertools.count()

    def with_one_nan(bgr):
        result = application(bgr)
        if next(calls) == 1:
            result["boxes"][0, 2] = np.nan
        return result

    report = checked(with_one_nan, detector_precision="int8")
    assert (report.stage, report.check("input").status) == ("boxes", "passed")
    assert "1 are NaN or infinite" in report.check("boxes").summary


def test_no_stage_passes_without_one_of_the_frames(here):
    application, calls = Application("detector.onnx"), itertools.count()
    report = checked(lambda bgr: application(bgr) if next(calls) else None)
    assert {check.status for check in report.checks} == {"unavailable", "skipped"}


def test_frames_that_could_not_show_a_fault_give_no_pass(here):
    options = {"model": "detector.onnx", "task": "ultralytics", "score_threshold": THRESHOLD, "overwrite": True}
    cp.make_golden(cp.load("detector"), "detector", images=scenes(1), format="rgb", **options)
    crops = cp.Crops("detector", CLASSES, MARGIN)
    cp.make_golden(cp.load("classifier"), "classifier", crops=crops, model=CLASSIFIER, overwrite=True)
    for precision, words in (("fp32", "would pass on every frame"), ("int8", "int8 needs 10 frames")):
        report = checked(Application("detector.onnx"), detector_precision=precision)
        assert report.exit_status == 4 and words in report.check("boxes").summary


def test_near_ties_that_all_go_one_way_are_changes(here):
    planted("detector.onnx", "faint.onnx", "output0", offset=at(7, range(4, 7), -0.1, 0))
    for application in (with_steps(threshold=0.54), with_steps(threshold=0.26), Application("faint.onnx")):
        report = checked(application, detector_precision="int8")
        assert failed(report) == ["boxes"] and "one-sided" in report.check("boxes").summary
    assert checked(with_steps(threshold=0.41), detector_precision="int8")


@pytest.mark.parametrize(("rare_discs", "status"), [(2, 4), (8, 1)])
def test_a_constant_label_never_passes(rare_discs, status, here):
    """Although the other labels are within int8's budget."""
    random = np.random.default_rng(3)
    frames = [scene(random, [0] * 12) for _ in range(9)] + [scene(random, [1] * rare_discs + [0] * (12 - rare_discs))]
    options = {"model": "detector.onnx", "task": "ultralytics", "score_threshold": THRESHOLD, "overwrite": True}
    cp.make_golden(cp.load("detector"), "detector", images=frames, format="rgb", **options)
    crops = cp.Crops("detector", CLASSES, MARGIN)
    cp.make_golden(cp.load("classifier"), "classifier", crops=crops, model=CLASSIFIER, overwrite=True)
    report = checked(with_steps(labels=lambda self, crops: [0] * len(crops)), classifier_precision="int8")
    labels = report.check("labels")
    assert report.exit_status == status and 0 < labels.figures["changed"] <= 0.05 * labels.compared


def test_the_name_of_an_only_output_does_not_matter(here):
    model = onnx.load("detector.onnx")
    onnx.save(onnx.compose.add_prefix(model, "new_"), "renamed.onnx")
    assert checked(detector_model="renamed.onnx")
    assert cp.check_parity("detector", model="renamed.onnx").check("batch").status == "passed"


def test_what_gives_no_verdict(here):
    application = Application("detector.onnx")
    for broken, cause in [
        (lambda bgr: 1 / 0, "ZeroDivisionError"),
        (lambda bgr: application(bgr)["labels"], "must return a FrameResult"),
        (lambda bgr: {**application(bgr), "labels": [0]}, "a class number for each"),
        (lambda bgr: {**application(bgr), "labels": ["red"]}, "arrays of numbers"),
        (lambda bgr: {**application(bgr), "crops": []}, "one for each"),
    ]:
        report = checked(broken)
        assert report.exit_status == 4 and cause in report.check("input").findings[0].message

    planted(CLASSIFIER, "red.onnx", Bundle("classifier").manifest.model.outputs[0], offset=[99, 0, 0])
    cp.make_golden(cp.load("classifier"), "red", crops=cp.Crops("detector", CLASSES, MARGIN), model="red.onnx")
    options = {"candidate": Application("detector.onnx", "red.onnx"), "candidate_format": "bgr"}
    report = cp.verify_stages("detector", "red", **options)
    assert report.exit_status == 4 and "always gave the label 0" in report.check("labels").summary
    assert cp.verify_stages("detector", "red", classifier_precision="int8", **options).exit_status == 4


def test_results_from_files(here, cli):
    Path("out").mkdir()
    for frame in cp.video_frames("discs#1.mkv"):
        result = Application("detector.onnx")(frame.rgb()[..., ::-1])
        result["tensor"].tofile(f"out/{frame.index}.tensor.raw")
        np.save(f"out/{frame.index}.crops.npy", result["crops"])
        np.savetxt(f"out/{frame.index}.boxes.csv", np.column_stack([result["boxes"], result["labels"]]), delimiter=",")
    command, table = ("verify-stages", "detector", "classifier", "--results", "out"), Path("out/2.boxes.csv")
    assert "PASSED" in cli(*command)
    rows = table.read_text()
    table.write_text("X1, y1,x2,y2,label\n\n" + rows.replace("\n", ",\n"), "utf-16", newline="\r\n")
    cli(*command)
    table.write_text(rows.partition("\n")[2])
    assert "not one for each" in cli(*command, status=4)
    table.write_text("x,y,w,h,label\n" + rows)
    assert "2.boxes.csv: line 1 is not the five numbers" in cli(*command, status=2)
    table.unlink()
    assert "there is no 2.boxes.csv" in cli(*command, status=4)


def test_bundles_that_do_not_belong_together(here, cli):
    assert "give the detector's first" in cli("verify-stages", "classifier", "detector", status=2)
    images = "--images", "discs#1.mkv", "--frames", 2
    cli("make-golden", "detector", "again", *images, "--model", "detector.onnx", "--task", "ultralytics")
    assert "crops of another bundle" in cli("verify-stages", "again", "classifier", status=3)
    record = "make-golden", "classifier", "new", "--crops-of"
    assert "no upright boxes" in cli(*record, "classifier", status=2)
    assert "has no model" in cli(*record, GOLDEN / "yolov5", status=2)
    assert "has no class 3" in cli(*record, "detector", "--crop-class", 0, "--crop-class", 3, status=2)
    cli("make-golden", "detector", "probes", "--model", "detector.onnx", "--task", "ultralytics")
    assert "no box to crop" in cli(*record, "probes", status=2)
    assert "from 0" in cli(*record, "detector", "--crop-margin", -1, status=2)
    assert "go with --crops-of" in cli(*record[:3], "--crop-class", 1, status=2)


@pytest.mark.parametrize("format", marked(["bayer_gbrg", "uyvy", "rgb"], quick=1))
def test_a_recorded_crop_is_that_of_the_whole_frame(format, here, pre):
    pixels = scenes(1)[0][..., {"rgb": slice(3), "uyvy": slice(2), "bayer_gbrg": 0}[format]]
    options = {"model": "detector.onnx", "task": "ultralytics"}
    layout = {"format": format, **(BT709_LIMITED if format == "uyvy" else {})}
    cp.make_golden(cp.load("detector"), "first", images=pixels, **layout, **options)
    if format == "rgb":  # a pose model's, which looks beyond its box
        pre = cp.Pipeline(
            cp.Spec(steps=[{"op": "warp", "kernel": "opencv.linear@4", "size": [32, 24], "by": {"rule": "box"}}])
        )
    bundle = Bundle(cp.make_golden(pre, "second", crops="first"))
    cases = [case for case in bundle.cases if case.found]
    expected = pre.crops(pixels, [case.found.box for case in cases], **layout)
    assert len(cases) > 3
    assert_identical([bundle.tensor(case) for case in cases], expected)


@pytest.mark.parametrize("crops", [None, "detector"])
@pytest.mark.parametrize("against", [None, "f.onnx"])
def test_how_often_an_audit_decodes_a_video(crops, against, here, monkeypatch):
    decoded, frames = video_decoding.decoded_frames, []
    for module in (video, video_decoding):
        monkeypatch.setattr(module, "decoded_frames", lambda path: (frames.append(0) or each for each in decoded(path)))
    other = {"against": fragile_classifier(against)} if against else {}
    result = cp.audit(cp.load("classifier"), "discs#1.mkv", CLASSIFIER, frames=2, crops=crops, **other)
    # The first to refuse early, all to count them, and then as far as frame 6.
    assert len(frames) == 1 + 12 + 7 * (2 if against else 1)
    shown = [change for outcome in result.outcomes for change in outcome.changes[:12]]
    assert all(change.pictures for change in shown) and (shown or not crops)


def test_an_audit_counts_the_labels_that_flip(here, cli):
    options = "--model", fragile_classifier("f.onnx"), "--crops-of", "detector", "--frames", 3, "--json", "audit.json"
    cli("audit", "classifier", "discs#1.mkv", *options)
    result = json.loads(Path("audit.json").read_text())
    outcomes = {outcome["name"]: outcome for outcome in result["outcomes"]}

    application, boxes, flips = Application("detector.onnx", "f.onnx"), 0, 0
    for frame in cp.video_frames("discs#1.mkv", frames=3):
        own = application(frame.rgb()[..., ::-1])
        for box, label in zip(own["boxes"], own["labels"]):
            Image.fromarray(frame.rgb()).crop(tuple(box)).save("crop.jpg")
            saved = Image.open("crop.jpg")
            flips += application.labels([application.crop(saved, (0, 0, *saved.size))]) != [label]
            boxes += 1
    through_jpeg = outcomes["through JPEG 75"]["changed"]
    assert (result["images"], through_jpeg["total"], through_jpeg["count"]) == (boxes, boxes, flips)
    one, two = (outcomes[f"box edges moved {pixels} px"] for pixels in (1, 2))
    assert 0 < one["tensors"]["mean"] < two["tensors"]["mean"] and two["changed"]["count"] and flips

    pre, crops = cp.load("classifier"), cp.Crops("detector", CLASSES, MARGIN)
    options = {"frames": 2, "crops": crops, "candidate_format": "nv12"}
    for conversion, status in ((BT601_LIMITED, 0), (BT709_LIMITED, 1)):

        def cropped(frame, box, conversion=conversion):
            return pre.crops(frame, [box], format="nv12", **conversion)

        assert cp.audit(pre, "discs#1.mkv", CLASSIFIER, candidate=cropped, **options).exit_status == status
