"""Batches, crops, and the mapping of boxes, points and masks."""

import pickle

import numpy as np
import pytest
from helpers import assert_identical, image, python, random_cases
from PIL import Image

import consistent_preproc as cp

VARYING = cp.preset("mmdet", scale=(90, 60), pad_size_divisor=1)


@pytest.mark.parametrize("threads", [None, 1, 3])
def test_a_batch_is_its_samples(pre, threads, photos):
    images = [image(40 + index, 90 - index) for index in range(7)]
    out = np.full((8, 3, 32, 32), np.nan, np.float32)
    assert pre.batch([*images, photos / "cat.jpg"], format="bgr", threads=threads, out=out) is out
    assert_identical(out, [*(pre(frame, format="bgr") for frame in images), pre(photos / "cat.jpg")])


def test_unequal_outputs_are_padded_only_on_request():
    images = [image(30, 50), image(50, 30), image(40, 40)]
    with pytest.raises(cp.InputError, match=r"image 1 gives shape .* pad=True"):
        VARYING.batch(images, format="rgb")
    padded = VARYING.batch(images, format="rgb", pad=True)
    assert padded.shape == (3, 3, 90, 90)
    for frame, slot in zip(images, padded):
        alone = VARYING(frame, format="rgb")
        assert_identical(slot, np.pad(alone, [(0, full - own) for full, own in zip(slot.shape, alone.shape)]))


def test_batch_refusals(pre):
    good = image(8, 8)
    with pytest.raises(cp.InputError, match="image 2: pixels must be uint8"):
        pre.batch([good, good, good / 2, good / 2], format="rgb", threads=2)
    with pytest.raises(cp.InputError, match="list of images"):
        pre.batch("cat.jpg")
    with pytest.raises(cp.InputError, match="threads"):
        pre.batch([good], format="rgb", threads=0)
    for out in (np.empty((1, 3, 32, 32)), np.empty((2, 3, 32, 32), "f4"), np.empty((1, 3, 32, 64), "f4")[..., ::2], []):
        with pytest.raises(cp.InputError, match="out must be"):
            pre.batch([good], format="rgb", out=out)


def test_crops_equal_pillows(pre):
    pixels = image(60, 80)
    boxes = [
        (0, 0, 80, 60),
        (10.5, 11.5, 40.5, 41.5),
        (-7.2, -3, 20, 30.7),
        (70, 50, 99, 77),
        (90, 70, 95, 80),
        (3, 3, 4, 4),
    ]
    expected = [pre(Image.fromarray(pixels).crop(box)) for box in boxes]
    assert_identical(pre.crops(pixels[..., ::-1], np.array(boxes), format="bgr"), expected)
    assert pre.crops(pixels, [], format="rgb").shape == (0, 3, 32, 32)


@pytest.mark.parametrize("box", [(5, 5, 5.4, 9), (9, 5, 5, 9), (0, 0, np.nan, 4), (0, 0, 1e30, 4)])
def test_an_unusable_box_is_named(pre, box):
    with pytest.raises(cp.InputError, match="box 1 "):
        pre.crops(image(20, 20), [(0, 0, 5, 5), box], format="rgb")


def test_letterbox_boxes_by_hand():
    geometry = cp.preset("yolov5").geometry((1080, 1920))
    assert geometry.image_box == (0, 140, 640, 500)
    np.testing.assert_allclose(geometry.boxes_to_model([[300, 600, 900, 1080]]), [[100, 340, 300, 500]])
    in_padding = [[100, 100, 300, 200], [0, 0, 50, 50]]
    np.testing.assert_allclose(geometry.boxes_to_source(in_padding), [[300, 0, 900, 180], [0, 0, 150, 0]])
    np.testing.assert_allclose(geometry.boxes_to_source(in_padding[0], clip=False), [300, -120, 900, 180])
    np.testing.assert_allclose(geometry.points_to_source([[320, 320]]), [[960, 540]])
    assert geometry.boxes_to_source([]).shape == (0, 4)
    with pytest.raises(cp.InputError, match="slice off scores"):
        geometry.boxes_to_source(np.zeros((2, 6)))


def test_masks_and_points_follow_the_pixels_through_any_steps():
    for pipeline, size, _ in random_cases(200, seed=1, kernels=["pillow.nearest"], warps=False):
        black = {"fill": 0, "tensor_fill": None, "border": None}
        steps = [
            step.replace(**{name: value for name, value in black.items() if name in dict(step)})
            for step in pipeline.spec.steps
            if step.op != "grayscale"
        ]
        mover = cp.Pipeline(cp.Spec(steps=steps, output={"dtype": "uint8"}))
        geometry, mask = pipeline.geometry(size), image(*size, 1)[..., 0] | 1
        moved = mover(mask, format="gray")[0]
        assert_identical(geometry.mask_to_model(mask), moved, pipeline)
        assert pipeline.output_shape in (None, pipeline.spec.output.shape(moved.shape))
        np.testing.assert_allclose(geometry.points_to_source(geometry.points_to_model([3.25, 1.5])), [3.25, 1.5])
        if sum(step.op == "resize" for step in steps) <= 1:
            rows, columns = np.nonzero(moved)
            box = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) if len(rows) else None
            assert box is None or np.abs(np.subtract(geometry.image_box, box)).max() <= 0.5 + 1e-9


def test_a_mask_comes_back_where_the_model_saw_it(pre):
    mask = np.arange(72 * 108).reshape(72, 108) // 108 // 2
    geometry = pre.geometry(mask.shape)
    back = geometry.mask_to_source(geometry.mask_to_model(np.stack([mask, mask])), fill=-1)
    assert_identical(back[1, 4:68, 22:86], mask[4:68, 22:86])
    assert (back != -1).sum() == 2 * 64 * 64
    with pytest.raises(cp.InputError, match="does not fit"):
        geometry.mask_to_model(mask.astype(np.uint8), fill=-1)
    with pytest.raises(cp.InputError, match="must have shape"):
        geometry.mask_to_source(mask)


def test_pipelines_pickle_with_their_backend(pre):
    copy = pickle.loads(pickle.dumps(pre.with_backend("reference")))
    assert (copy, copy.backend) == (pre, "reference")
    with pytest.raises(cp.InputError, match="unknown backend"):
        pre.with_backend("metal")


def test_using_a_pipeline_loads_no_heavy_library():
    script = "import sys, consistent_preproc as cp; cp.preset('yolov5'); print(*sys.modules)"
    assert not {"typer", "rich", "torch", "cv2", "onnx", "onnxruntime"} & set(python("-c", script).split())


def test_resize_heeds_a_limit_that_was_lowered_since(monkeypatch):
    cp.resize(image(20, 30), (8, 8), kernel="pillow.box")
    monkeypatch.setattr(cp.limits, "source_pixels", 10)
    with pytest.raises(cp.LimitError, match="source_pixels"):
        cp.resize(image(20, 30), (8, 8), kernel="pillow.box")
