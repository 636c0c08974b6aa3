"""compare-bundles, on changes that are planted in specs, models and images."""

import itertools
import json
import shutil

import numpy as np
import onnx
import onnx.parser
import pytest
from helpers import GOLDEN, random_cases
from PIL import Image

import consistent_preproc as cp
from consistent_preproc.checks.compare import spec_changes

pytestmark = pytest.mark.usefixtures("without_4k_probes")

COLORS = {"red": (200, 10, 40), "green": (10, 200, 40), "blue": (40, 10, 200)}


def stretching(side):
    resize = {"op": "resize", "kernel": "opencv.linear", "to": {"rule": "exact", "size": [side, side]}}
    return cp.Pipeline(cp.Spec(steps=[resize], normalize={"formula": "divide_then_standardize"}))


def graph(outputs, constants, nodes, side=16):
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 13]>
        net (float[1, 3, {side}, {side}] input) => ({outputs}) <{constants}> {{
            colors = ReduceMean<axes = [2, 3], keepdims = 0>(input)
            {nodes}
        }}""")


def classifier(weights, **options):
    """Each class scores the image's mean colour."""
    weights = np.array(weights, float).T
    constants = f"float[3, {weights.shape[1]}] weights = {{{', '.join(map(str, weights.ravel()))}}}"
    return graph(f"float[1, {weights.shape[1]}] logits", constants, "logits = MatMul(colors, weights)", **options)


def detector(boxes, side):
    """A box for each of red, green and blue, found if the image has that colour."""
    constants = f"float[1, 3, 4] places = {{{', '.join(map(str, np.ravel(boxes).astype(float)))}}}"
    nodes = "boxes = Identity(places) scores = Identity(colors)"
    return graph("float[1, 3, 4] boxes, float[1, 3] scores", constants, nodes, side)


@pytest.fixture
def record(tmp_path):
    (tmp_path / "photos").mkdir()
    for name, color in COLORS.items():
        Image.new("RGB", (40, 30), color).save(tmp_path / f"photos/{name}.png")
    numbers = itertools.count()

    def recorded(model, side=16, **options):
        onnx.save(model, tmp_path / "model.onnx")
        options = {"images": tmp_path / "photos", "model": tmp_path / "model.onnx", **options}
        return cp.make_golden(stretching(side), tmp_path / f"bundle-{next(numbers)}", **options)

    return recorded


def test_specs_differ_in_words_exactly_when_their_fingerprints_do():
    specs = [pipeline.spec for pipeline, _, _ in random_cases(25, seed=3)]
    specs += [spec.for_pillow("10.0") for spec in specs]
    for old, new in itertools.product(specs, repeat=2):
        assert bool(list(spec_changes(old, new))) == (old.fingerprint != new.fingerprint)


def test_the_words_for_a_spec(pre):
    resize, crop = pre.spec.steps
    steps = [{"op": "grayscale", "formula": "pillow"}, resize.replace(kernel="opencv.area", note="not a change")]
    new = pre.spec.replace(steps=steps, decode={"exif": "apply"}, output={"layout": "hwc"})
    changes = list(spec_changes(pre.spec, new))
    assert changes[0] == "decode.exif was ignore, and is now apply" and changes[1].startswith("a step was added: gray")
    assert changes[2:] == [
        f"resize.kernel was {resize.kernel}, and is now opencv.area",
        f"a step was removed: centre crop {crop.size[0]}x{crop.size[1]}",
        "output.layout was chw, and is now hwc",
    ]


def test_the_command(cli, bundle, tmp_path):
    assert "UNCHANGED" in cli("compare-bundles", GOLDEN / "tiny-classifier", bundle)
    printed = cli("compare-bundles", bundle, GOLDEN / "yolov5", "--json", "changes.json", status=1)
    assert "the model was removed" in printed and "not compared" in printed and "CHANGED: spec, model" in printed
    assert json.loads((tmp_path / "changes.json").read_text())["model"] == ["the model was removed"]
    (bundle / "table.npy").write_bytes(b"")
    assert "checksum" in cli("compare-bundles", GOLDEN / "tiny-classifier", bundle, status=3)


@pytest.mark.slow
def test_a_retrained_classifier(record, tmp_path):
    model = classifier(np.eye(3))
    old = record(model)
    model.producer_version = "newer"
    onnx.helper.set_model_props(model, {"date": "today"})
    again = cp.compare_bundles(old, record(model))
    assert again.ok and again.compared == 3

    sharper = cp.compare_bundles(old, record(classifier(2 * np.eye(3))))
    assert (sharper.spec, sharper.model, sharper.predictions) == ([], ["its graph or weights changed"], {})
    one_more_class = cp.compare_bundles(old, record(classifier([*np.eye(3), [0, 1.5, 0]], side=24), side=24))
    assert one_more_class.predictions == {"image-green": "top-1 changed from 1 to 3"}
    assert "its output was logits float32 1x3, and is now logits float32 1x4" in one_more_class.model

    # One image is renamed, and another takes its name.
    shutil.move(tmp_path / "photos/red.png", tmp_path / "photos/renamed.png")
    Image.new("RGB", (40, 30), (0, 0, 250)).save(tmp_path / "photos/red.png")
    swapped = classifier(np.eye(3)[[1, 0, 2]])
    onnx.helper.set_model_props(swapped, {"names": "green, red, blue"})
    for level in range(6):  # fp16 takes ten images
        Image.new("L", (4, 4), level).save(tmp_path / f"photos/gray-{level}.png")
    result = cp.compare_bundles(old, record(swapped, precision="fp16"))
    assert set(result.predictions) == {"image-green", "image-renamed"} and result.compared == 3
    assert result.model[1:] == ["its precision was fp32, and is now fp16", "its metadata changed: names"]
    assert result.notes == ["7 of the second bundle's images are not in the first."]


@pytest.mark.slow
def test_detectors_of_two_sizes_meet_in_the_images_pixels(record):
    boxes = np.array([[0, 0, 8, 8], [8, 0, 16, 8], [4, 8, 12, 16]])
    old = record(detector(boxes, 16), task="detector")
    blue_moved = 2 * boxes + np.array([[0], [0], [-8]])
    result = cp.compare_bundles(old, record(detector(blue_moved, 32), side=32, task="detector"))
    assert result.compared == 3
    assert result.predictions == {"image-blue": "boxes lost: 1 of class 0; boxes gained: 1 of class 0"}
    result = cp.compare_bundles(old, record(classifier(np.eye(3))))
    assert not result.ok and not result.compared
    assert result.notes == ["3 shared cases could not be compared: the models have different tasks."]


@pytest.mark.slow
def test_a_detrs_relative_boxes_meet_there_too(record):
    def detr(width, side):
        constants = f"float[1, 1, 4] places = {{0.5, 0.5, {width}, 0.5}}, float[1, 1, 2] sure = {{3.0, 0.0}}"
        nodes = "boxes = Identity(places) brightness = ReduceMean(colors) logits = Add(sure, brightness)"
        model = graph("float[1, 1, 4] boxes, float[1, 1, 2] logits", constants, nodes, side)
        return record(model, side=side, task="detr-softmax")

    old = detr(0.5, side=16)
    same = cp.compare_bundles(old, detr(0.5, side=32))
    assert same.compared == 3 and not same.predictions
    assert len(cp.compare_bundles(old, detr(0.2, side=32)).predictions) == 3
