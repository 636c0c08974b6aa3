"""from_albumentations against the library, and the new paddings in diagnose."""

import albumentations as A
import cv2
import numpy as np
import pytest
from helpers import assert_identical, image, source_sizes
from marks import marked

import consistent_preproc as cp

RECIPES = {
    "plain": [A.Resize(40, 56), A.Normalize()],
    "mirrored": [
        A.LongestMaxSize(64),
        A.PadIfNeeded(64, 64, border_mode=cv2.BORDER_REFLECT_101),
        A.Normalize(),
        A.ToTensorV2(),
    ],
    "cropped": [A.SmallestMaxSize(37, interpolation=cv2.INTER_AREA), A.CenterCrop(32, 30), A.ToFloat()],
    "letterbox": [A.LongestMaxSize(max_size_hw=(48, 64)), A.PadIfNeeded(48, 64, position="top_left", fill=114)],
    "multiples": [A.PadIfNeeded(None, None, 16, 16, border_mode=cv2.BORDER_REFLECT), A.Normalize(0.5, 0.25)],
    "edges": [A.Pad((1, 2, 3, 4), border_mode=cv2.BORDER_REPLICATE), A.Crop(1, 2, 5, 7), A.HorizontalFlip(p=0)],
    "area": [A.LongestMaxSize(50, area_for_downscale="image")],
    "gray": [A.Resize(30, 30), A.ToGray(1, p=1), A.Normalize(0.4, 0.2), A.ToTensorV2()],
    "measured": [
        A.CenterCrop(40, 41, pad_if_needed=True),
        A.ToFloat(),
        A.Normalize(max_pixel_value=1),
        A.Pad(2, fill=-1),
    ],
}


@pytest.mark.filterwarnings("ignore::consistent_preproc.Caveat")
@pytest.mark.parametrize("name", marked(RECIPES, quick=2))
def test_recipes(name):
    compose = A.Compose(RECIPES[name])
    pipeline = cp.from_albumentations(compose)
    for size in source_sizes(300):
        assert_identical(
            pipeline(image(*size), format="rgb"), np.atleast_3d(compose(image=image(*size))["image"]), size
        )
    assert (pipeline.spec.normalize.formula == "table") == (name == "measured")


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (A.HorizontalFlip(), "it is random"),
        (A.LongestMaxSize([30, 40]), "at random"),
        (A.Resize(9, 9, cv2.INTER_CUBIC), "approximate=True"),
        (A.CLAHE(p=1), "CLAHE: no step of a spec"),
        (A.PadIfNeeded(9, 9, border_mode=cv2.BORDER_WRAP), "border_mode=3"),
        (A.Normalize(normalization="image"), "own statistics"),
    ],
)
def test_refusals(step, message):
    with pytest.raises(cp.UnsupportedError, match=message):
        cp.from_albumentations(A.Compose([step]))


def mirrored(rgb):
    return A.Compose(RECIPES["mirrored"])(image=rgb)["image"]


def padded_to_a_square(rgb):
    side = max(rgb.shape[:2])
    return A.Compose([A.PadIfNeeded(side, side, fill=(122, 116, 104)), A.Resize(56, 56), A.Normalize()])(image=rgb)[
        "image"
    ]


def text_line(rgb):
    width = min(160, int(np.ceil(24 * (rgb.shape[1] / rgb.shape[0]))))
    return np.pad(cv2.resize(rgb, (width, 24)) / np.float32(127.5) - 1, ((0, 0), (0, 160 - width), (0, 0))).transpose(
        2, 0, 1
    )


@pytest.mark.parametrize("function", marked([mirrored, padded_to_a_square, text_line], quick=1))
def test_diagnose_recovers_the_padding(function):
    found = cp.diagnose(function, format="rgb")
    assert found.exact
    for size in [*source_sizes(40, smallest=3), (20, 400)]:
        assert_identical(found.pipeline(image(*size), format="rgb"), function(image(*size)), size)


def test_a_kernel_that_changes_where_one_side_shrinks_and_the_other_grows():
    compose = A.Compose([A.Resize(30, 30, area_for_downscale="image")])
    with pytest.raises(cp.UnsupportedError, match="only one side shrinks"):
        cp.from_albumentations(compose)
    with pytest.warns(cp.Caveat, match="% of values differ"):  # which the probes see by themselves
        cp.from_albumentations(compose, approximate=True)


def test_approximate_keeps_floats_where_opencv_resizes_them():
    compose, pixels = A.Compose([A.ToFloat(), A.Resize(24, 30)]), image(50, 70)
    with pytest.raises(cp.UnsupportedError, match="resize floats"):
        cp.from_albumentations(compose)
    with pytest.warns(cp.Caveat, match="approximate"):
        closest = cp.from_albumentations(compose, approximate=True)
    on_bytes = closest.with_spec(closest.spec.replace(steps=[closest.spec.steps[0].replace(floats=None)]))
    theirs = compose(image=pixels)["image"]
    ours, rounded = (np.abs(each(pixels, format="rgb") - theirs).max() for each in (closest, on_bytes))
    assert ours < rounded / 100


@pytest.mark.filterwarnings("ignore::consistent_preproc.Caveat")
def test_a_compose_for_boxes():
    steps, boxes = [A.Resize(30, 30), A.Normalize()], A.BboxParams("pascal_voc", label_fields=["labels"])
    assert cp.from_albumentations(A.Compose(steps, bbox_params=boxes)) == cp.from_albumentations(A.Compose(steps))
