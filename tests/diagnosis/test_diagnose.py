"""diagnose: black boxes written with the real libraries, live, from files, and from a bundle's cases."""

import dataclasses
import functools
import io
import json
import os
import random
from pathlib import Path

import cv2
import numpy as np
import pytest
from black_boxes import Recipe, assert_equal_on_fresh_images, faulty, random_recipe
from helpers import GOLDEN, as_opencv, image
from marks import marked
from PIL import Image
from rewrites import MISTAKES, imagenet
from torchvision import transforms

import consistent_preproc as cp
from consistent_preproc.spec.kernels import FLOAT_KERNELS

pytestmark = pytest.mark.slow

SMALL = Recipe(size=(96, 96), short=110)
FIRST_SEEDS = (0, 10, 20, 30, 40, 80)  # of six runs of ten, which between them have every fault


def stages(result):
    return [difference.stage for difference in result.differences]


@pytest.mark.parametrize("first", marked(FIRST_SEEDS, default=1))
def test_faults_are_named_and_the_pipeline_is_recovered(first, tmp_path):
    for seed in range(first, first + 10):
        expected, candidate, faults = faulty(seed)
        found = cp.diagnose(candidate, expected=expected)
        assert set(stages(found)) == set(faults.values()), (seed, faults, found.differences)
        assert all(difference.certain for difference in found.differences)
        # On x86, cv2's cubic is Intel's closed code, which is recognised but can't be equalled.
        assert found.exact == (candidate.kernel != "opencv.cubic"), (seed, found.residual)
        if found.exact:
            assert_equal_on_fresh_images(found.pipeline, candidate, tmp_path, seed)


def test_those_pipelines_have_every_fault_and_few_that_cannot_be_exact():
    drawn = [faulty(first + number) for first in FIRST_SEEDS for number in range(10)]
    assert len({name for _, _, faults in drawn for name in faults}) == 16
    assert sum(candidate.kernel == "opencv.cubic" for _, candidate, _ in drawn) <= 3


@pytest.mark.parametrize("seed", marked(range(12), quick=2, default=4))
def test_what_no_spec_can_express_is_never_exact(seed):
    recipe = random_recipe(random.Random(seed))
    change, stage, words = [
        ({"effect": "gamma"}, "normalize", "the level 64 as 84"),
        ({"effect": "blur"}, "unknown", "frames of one colour that were tried come out right"),
        ({"kernel": "float.bicubic_corners"}, "resize", "floating point, bicubic with align_corners"),
        ({"kernel": "float.bilinear_corners"}, "resize", "bilinear with align_corners"),
    ][seed % 4]
    found = cp.diagnose(dataclasses.replace(recipe, **change), recipe.pipeline())
    assert not found.exact and found.residual.differing and found.exit_status == 1
    assert words in {difference.stage: difference.message for difference in found.differences}.get(stage, ""), found
    assert {difference.stage for difference in found.differences if difference.certain} <= {stage}


@pytest.mark.parametrize("seed", marked(range(300, 306), quick=1))
def test_without_an_expected_pipeline_it_is_an_importer(seed, tmp_path):
    candidate = faulty(seed)[1]
    found = cp.diagnose(candidate)
    assert found.ok and found.exact
    assert_equal_on_fresh_images(found.pipeline, candidate, tmp_path)


def on_pil(*steps):
    return lambda path: transforms.Compose(steps)(Image.open(path).convert("RGB"))


def by_float_scale(path):
    pixels = cv2.imread(path)
    scale = 110 / min(pixels.shape[:2])
    size = [int(side * scale) for side in pixels.shape[1::-1]]
    pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    return cv2.dnn.blobFromImage(pixels[:96, :96], 1 / 127.5, mean=(127.5,) * 3)


@pytest.mark.parametrize(
    "candidate",
    [
        by_float_scale,
        on_pil(
            transforms.Grayscale(), transforms.Resize((28, 28)), transforms.ToTensor(), transforms.Normalize(0.1, 0.3)
        ),
        on_pil(transforms.Resize((120, 100)), transforms.CenterCrop(90), transforms.PILToTensor()),
        on_pil(transforms.Resize(100, max_size=166), transforms.ToTensor()),
        on_pil(transforms.CenterCrop(100), transforms.ToTensor()),
        on_pil(transforms.Resize((8, 8)), transforms.Pad(2, fill=9), transforms.ToTensor()),
        lambda path: SMALL(path).transpose(1, 2, 0).astype(np.float16),
        cp.preset("yolov5", size=160, auto=True, scaleup=False),
        cp.preset("mmdet", scale=(200, 120), pad_size_divisor=16),
    ],
    ids=range(9),
)
def test_other_shapes_of_pipeline(candidate, tmp_path):
    found = cp.diagnose(candidate)
    assert found.exact, found.differences
    assert_equal_on_fresh_images(found.pipeline, candidate, tmp_path)


@pytest.mark.parametrize(
    ("base", "change", "words"),
    [
        ({"size": (224, 224), "short": 227}, {"floored": True}, "rounds the crop's offset down, not half to even"),
        ({}, {"rounded": True}, "rounds the resized sides half to even, not down"),
        ({}, {"kernel": "opencv.linear"}, "does not antialias"),
        ({"kernel": "pillow.bicubic"}, {"kernel": "opencv.cubic"}, "as cv2.INTER_CUBIC does"),
        ({}, {"scale": 1}, "does not divide by 255"),
        ({}, {"std": (0.226,) * 3}, "one std, 0.226, for all channels"),
        ({}, {"arithmetic": "numpy"}, "rounds differently"),
        ({"shape": "letterbox"}, {"centered": False, "fill": (0, 0, 0)}, "pads with 0, not 114; it pads below"),
    ],
)
def test_a_difference_is_said_in_plain_words(base, change, words):
    (difference,) = cp.diagnose(Recipe(**{**base, **change}), Recipe(**base).pipeline()).differences
    assert words in difference.message and difference.mend


def after(change):
    """SMALL on a changed image."""

    def candidate(path):
        stream = io.BytesIO()
        with Image.open(path) as picture:
            Image.fromarray(change(picture)).save(stream, "PNG", compress_level=0)
        return SMALL(stream)

    return candidate


def levels_scaled(gain, offset):
    return after(lambda picture: np.uint8(np.clip(np.asarray(picture.convert("RGB")) * gain + offset + 0.5, 0, 255)))


def with_opencvs_color_conversion(picture):
    """A real second JPEG decoder, from the YCbCr samples on."""
    if picture.format != "JPEG":
        return np.asarray(picture.convert("RGB"))
    picture.draft("YCbCr", picture.size)
    return cv2.cvtColor(np.asarray(picture)[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)


@pytest.mark.parametrize(
    ("candidate", "stage", "code"),
    [
        (lambda path: SMALL(path).astype("f2").astype("f4"), "normalize", "float16-rounding"),
        (lambda path: SMALL(path).astype("f8"), "layout", "dtype"),
        (lambda path: SMALL(path)[:, :, ::-1], "geometry", "turned"),
        (after(with_opencvs_color_conversion), "decode", "jpeg-decoder"),
        (levels_scaled(219 / 255, 16), "color", "yuv-range"),
        (levels_scaled(255 / 219, -16 * 255 / 219), "color", "yuv-range"),
    ],
    ids=range(6),
)
def test_what_is_recognised_without_being_reproduced(candidate, stage, code):
    found = cp.diagnose(candidate, SMALL.pipeline())
    assert not found.exact and stages(found) == [stage] and found.differences[0].code == code


def test_the_alpha_policy():
    def on_cream(picture):
        canvas = Image.new("RGBA", picture.size, (255, 250, 240))
        return np.asarray(Image.alpha_composite(canvas, picture.convert("RGBA")).convert("RGB"))

    found = cp.diagnose(after(on_cream), SMALL.pipeline())
    assert found.exact and stages(found) == ["decode"] and found.pipeline.spec.decode.background == (255, 250, 240)


@pytest.mark.parametrize(
    ("candidate", "code"),
    [
        (lambda path: np.zeros((3, 96, 96), "f4"), "unknown"),
        (lambda path: np.random.default_rng().random((3, 96, 96), "f4"), "random"),
        (on_pil(transforms.Resize(110), transforms.RandomCrop(96), transforms.ToTensor()), "random"),
        (lambda path: SMALL(path) + np.float32(Image.open(path).height > 700), "value-table"),  # only when tall
    ],
    ids=range(4),
)
def test_a_guess_is_never_a_finding(candidate, code):
    found = cp.diagnose(candidate, SMALL.pipeline())
    assert not (found.exact or found.ok) and [each.code for each in found.differences] == [code]


def test_a_candidate_that_fails(cli):
    for candidate, message in [
        (lambda path: 1 / 0, "ZeroDivisionError"),
        (lambda path: np.zeros(10), "not an image"),
        (lambda path: SMALL(path) * np.nan, "NaN"),
    ]:
        with pytest.raises(cp.Error, match=message):
            cp.diagnose(candidate)
    found = cp.diagnose(lambda path: SMALL(path) if Image.open(path).width < 1000 else 1 / 0, SMALL.pipeline())
    assert (found.exact, found.exit_status) == (False, 4) and "size-1080x1920 (1080x1920)" in str(found.missed)


@pytest.mark.parametrize(("format", "code"), [("nv12", cv2.COLOR_YUV2RGB_NV12), ("bgr", cv2.COLOR_BGR2RGB)])
def test_a_candidate_that_takes_frames(format, code, pre):
    assert cp.diagnose(
        lambda frame: pre(cv2.cvtColor(frame, code), format="rgb"), pre, format=format, **as_opencv(format)
    ).ok


def test_the_wrong_yuv_range_on_frames(pre, bundle):
    def candidate(frame):
        return pre(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12), format="rgb")

    diagnosis = cp.diagnose(candidate, pre, format="nv12", matrix="bt709", range="full")
    report = cp.verify(bundle, candidate=candidate, candidate_format="nv12", matrix="bt709", range="full")
    for result in (diagnosis, report):
        assert stages(result) == ["color"] and result.stage == "color"
        assert result.differences[0].code == "yuv-conversion"


@pytest.mark.parametrize("seed", marked(range(400, 406), quick=1, default=2))
def test_from_recorded_tensors(seed, cli, tmp_path):
    expected, candidate, faults = faulty(seed)
    expected.save("spec.json")
    cli("diagnose", "--expected", "spec.json", "--write-probes", "probes")
    Path("out").mkdir()
    is_raw = seed % 2 and expected.output_shape
    for path in Path("probes").iterdir():
        tensor = np.ascontiguousarray(candidate(path))
        tensor.tofile(f"out/{path.stem}.raw") if is_raw else np.save(f"out/{path.stem}.npy", tensor[None])
    cli("diagnose", "--expected=spec.json", "--probes=probes", "--tensors=out", "--json=result.json", status=1)
    result = json.loads(Path("result.json").read_text())
    assert result["exact"] and {found["stage"] for found in result["differences"]} == set(faults.values())
    assert_equal_on_fresh_images(cp.Pipeline(cp.Spec(**result["pipeline"])), candidate, tmp_path)


def test_recorded_tensors_that_are_missing_or_of_another_size(cli):
    diagnose = functools.partial(cli, "diagnose", "--probes", "probes", "--tensors", "out")
    paths = cp.write_probes("probes")
    Path("out").mkdir()
    diagnose(status=4)
    for path in paths:
        np.ascontiguousarray(SMALL(path)).tofile(f"out/{path.stem}.bin")
    assert "give --shape" in diagnose(status=2)
    assert "RECOVERED exactly" in diagnose("--shape", "3x96x96")
    Path("out/markers-3.bin").unlink()
    assert "no markers-3.npy" in diagnose("--shape", "3x96x96", status=4)


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_failing_verify_golden_names_the_cause(mistake):
    report = cp.verify(GOLDEN / "torchvision-imagenet", candidate=functools.partial(imagenet, mistake=mistake))
    assert stages(report) == [report.stage] == [MISTAKES[mistake]]
    assert mistake != "pillow13" or 'pillow="13"' in report.differences[0].mend


@pytest.mark.parametrize("seed", marked(range(500, 506), default=3))
def test_several_faults_from_a_bundles_cases_alone(seed, tmp_path):
    expected, candidate, faults = faulty(seed)
    cp.make_golden(expected, tmp_path / "bundle")
    (tmp_path / "out").mkdir()
    for path in (tmp_path / "bundle/inputs").glob("*g"):
        np.save(tmp_path / "out" / path.stem, candidate(path))
    assert set(stages(cp.verify(tmp_path / "bundle", tensors=tmp_path / "out"))) == set(faults.values())


def test_the_commands(cli):
    Path("boxes.py").write_text("from black_boxes import Recipe\ngood, soft = Recipe(), Recipe(effect='blur')")
    cli("init", "--from-function", "boxes:good", "-o", "spec.json")
    assert cp.load("spec.json") == Recipe().pipeline()
    assert "IDENTICAL" in cli("diagnose", "boxes:good", "--expected", "spec.json")
    assert "closest" in cli("diagnose", "boxes:soft", "--expected", "spec.json", status=1)
    assert "--approximate" in cli("init", "--from-function", "boxes:soft", "-o", "soft.json", status=2)
    assert "not exact" in cli("init", "--from-function", "boxes:soft", "-o", "soft.json", "--approximate")
    assert "give one of" in cli("diagnose", status=2)


@pytest.fixture(scope="module")
def imagenet_bundle(tmp_path_factory):
    return cp.make_golden(Recipe().pipeline(), tmp_path_factory.mktemp("imagenet") / "bundle")


def with_shortcut(shortcut):
    def candidate(path):
        with Image.open(path) as picture:
            size = Recipe().target(picture.height, picture.width)[::-1]
            if shortcut == "draft":
                picture.draft("RGB", (256, 256))
            elif shortcut == "thumbnail":
                picture.thumbnail((1333, 1333))
            picture = picture if shortcut == "late" else picture.convert("RGB")
            resized = picture.resize(size, Image.BILINEAR, reducing_gap=2 if shortcut == "reducing_gap" else None)
        return Recipe().normalize(Recipe().place(np.asarray(resized.convert("RGB")))).transpose(2, 0, 1)

    return candidate


@pytest.mark.parametrize("shortcut", marked(["draft", "reducing_gap", "thumbnail"], default=1))
def test_a_shortcut_on_large_images_is_caught(shortcut, imagenet_bundle):
    found = cp.diagnose(with_shortcut(shortcut), Recipe().pipeline())
    report = cp.verify(imagenet_bundle, candidate=with_shortcut(shortcut))
    assert found.exit_status == report.exit_status == 1
    assert all(shortcut in result.differences[0].mend for result in (found, report))


def test_a_late_conversion_to_rgb_is_noted():
    assert "It reads gray, palette, alpha" in " ".join(cp.diagnose(with_shortcut("late")).notes)
    assert "palette" not in " ".join(cp.diagnose(with_shortcut(None)).notes)


def test_a_mend_for_bgr_covers_statistics_in_that_order():
    candidate = dataclasses.replace(SMALL, bgr=True, mean=SMALL.mean[::-1], std=SMALL.std[::-1])
    (difference,) = cp.diagnose(candidate, SMALL.pipeline()).differences
    assert difference.mend.endswith("give mean and std in RGB order.")


def test_no_resize_is_not_described_as_one(bundle, pre):
    report = cp.verify(bundle, candidate=pre.with_spec(pre.spec.replace(steps=[])), model=False)
    assert "it does this: no resize, crop or padding" in report.differences[0].message


def test_the_closest_spec_to_opencvs_resize_of_floats_resizes_floats_too():
    def on_floats(bgr):
        return cv2.resize(bgr.astype(np.float32) / 255, (64, 48))

    found = cp.diagnose(on_floats, format="bgr")
    (resize,) = found.pipeline.spec.steps
    assert not found.exact and found.exit_status == 1 and resize.kernel in FLOAT_KERNELS and resize.floats
    frame = image(90, 130)
    assert abs(found.pipeline(frame, format="bgr") - on_floats(frame)).max() * 255 < 0.01  # bytes are up to 0.5 off


def only_rgb(path, side=16):
    """Leaves the file open where it raises."""
    picture = Image.open(path)
    if picture.mode != "RGB":
        raise ValueError("only RGB images are taken")
    return np.asarray(picture.resize((side, side), Image.NEAREST), np.float32).transpose(2, 0, 1)


def test_a_probe_that_the_candidate_left_open_is_no_error_on_windows(monkeypatch):
    unlink, kept = os.unlink, []

    def as_on_windows(path, **options):
        if any(Path(os.path.realpath(entry)).name == Path(path).name for entry in os.scandir("/proc/self/fd")):
            kept.append(path)
            raise PermissionError(13, "still open", path)
        unlink(path, **options)

    monkeypatch.setattr(os, "unlink", as_on_windows)
    found = cp.diagnose(only_rgb)
    assert found.ok and "cmyk" in found.file_kinds.refused
    assert kept


def test_a_tensor_too_small_to_read_is_never_called_bgr():
    """64 pixels picked from noise say little about where they came from."""
    found = cp.diagnose(functools.partial(only_rgb, side=8))
    assert found.pipeline.spec.output.channels == "rgb" or not (found.exact or found.ok)
    assert not any(difference.certain for difference in found.differences)
