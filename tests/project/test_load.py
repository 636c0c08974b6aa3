"""Limits, shared memory and repeated inputs."""

import io

import numpy as np
import pytest
from helpers import assert_identical, image
from PIL import Image

import consistent_preproc as cp
from consistent_preproc.backends import floats
from consistent_preproc.bundle import Bundle

pytestmark = pytest.mark.usefixtures("without_4k_probes")

TO_FLOATS = {"formula": "divide_then_standardize"}


def resize(side, kernel="opencv.linear", **more):
    return {"op": "resize", "kernel": kernel, "to": {"rule": "exact", "size": [side, side]}, **more}


def test_a_bundle_needs_no_hidden_file(bundle):
    (bundle / ".gitattributes").unlink()
    assert cp.verify(bundle)


@pytest.mark.parametrize("first", [{"op": "grayscale", "formula": "pillow"}, {"op": "pad_to_square"}])
@pytest.mark.slow
def test_a_float_resize_between_other_steps_is_recorded_and_checked(first, tmp_path):
    steps = [first, resize(12, "torch.float_bilinear", floats="scaled"), {"op": "center_crop", "size": [8, 8]}]
    pre = cp.Pipeline(cp.Spec(steps=steps, normalize=TO_FLOATS))
    bundle = cp.make_golden(pre, tmp_path / "bundle")
    wrong = pre.with_spec(pre.spec.replace(steps=[*steps[:2], {"op": "crop", "size": [8, 8], "top": 0, "left": 0}]))
    assert [cp.verify(bundle, candidate=candidate).exit_status for candidate in (pre, wrong)] == [0, 1]


def test_the_reference_resizes_floats_that_lie_in_order(monkeypatch):
    """NumPy's take copies any other array whole, once for each tap."""
    seen, float_resize = [], floats.float_resize

    def watched(*arguments):
        return lambda images: seen.append(images.flags.c_contiguous) or float_resize(*arguments)(images)

    monkeypatch.setattr(floats, "float_resize", watched)
    spec = cp.Spec(steps=[resize(4, "torch.float_bilinear_antialias", floats="scaled")], normalize=TO_FLOATS)
    cp.Pipeline(spec, backend="reference")(image(40, 60), format="rgb")
    assert seen == [True]


def test_a_result_past_the_limit_is_refused_before_it_is_allocated():
    pre = cp.Pipeline(cp.Spec(steps=[resize(900_000)], normalize=TO_FLOATS))
    for call in (
        lambda: pre.batch([image(8, 8)], format="rgb"),
        lambda: pre.crops(image(8, 8), [[0, 0, 4, 4]], format="rgb"),
    ):
        with pytest.raises(cp.LimitError, match="step_pixels"):
            call()


@pytest.mark.parametrize("as_given", [lambda array: array, lambda array: cp.VideoFrame(array, "bgr")])
def test_out_may_overlap_no_image_of_the_batch(as_given):
    pre = cp.Pipeline(cp.Spec(steps=[resize(8)], output={"dtype": "uint8", "layout": "hwc"}))
    ring = image(32, 8).reshape(4, 8, 8, 3).copy()
    images = [as_given(array) for array in (image(8, 8), image(9, 9), ring[0])]
    with pytest.raises(cp.InputError, match="image 2: out overlaps"):
        pre.batch(images, format="bgr" if isinstance(images[0], np.ndarray) else None, out=ring[:3], threads=1)
    assert_identical(ring.reshape(32, 8, 3), image(32, 8))


@pytest.mark.parametrize("opened", [Image.open, lambda file: file])
def test_one_unread_image_may_be_in_a_batch_several_times(opened, pre):
    file = io.BytesIO()
    Image.fromarray(image(600, 800)).save(file, "png", compress_level=1)
    for _ in range(5):
        tensors = pre.batch([opened(io.BytesIO(file.getvalue()))] * 4, threads=4)
        assert_identical(tensors, [pre(image(600, 800), format="rgb")] * 4)


def test_a_pose_bundle_keeps_each_frame_once(two_stages, tmp_path):
    warp = {"op": "warp", "kernel": "opencv.linear@4", "size": [16, 16], "by": {"rule": "box"}}
    pose = cp.Pipeline(cp.Spec(steps=[warp], normalize=TO_FLOATS))
    bundle = cp.make_golden(pose, tmp_path / "pose", crops=two_stages / "detector")
    boxes = [case for case in Bundle(bundle).cases if case.found]
    assert len({case.input for case in boxes}) == len({case.found.case for case in boxes}) < len(boxes)
    assert cp.verify(bundle)


def test_a_generator_may_give_tiff_images(pre, tmp_path):
    Image.new("RGB", (40, 30), "teal").save(tmp_path / "scan.tif")
    bundle = cp.make_golden(pre, tmp_path / "bundle", images=(Image.open(path) for path in [tmp_path / "scan.tif"]))
    assert cp.verify(bundle).ok
