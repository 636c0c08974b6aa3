"""diagnose names a cause only when it has evidence.

PYTHONPATH=tests/support python tests/diagnosis/test_causes.py 200
diagnoses that many random specs against themselves. The tests take 12.
"""

import dataclasses
import sys
import warnings
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import BT601_LIMITED, GOLDEN, as_opencv, random_cases
from marks import marked
from ports import Port, Recipe

import consistent_preproc as cp
from consistent_preproc.diagnosis import differences
from consistent_preproc.report.results import layout_of
from consistent_preproc.spec.sections import StatisticsFormula

LETTERBOX = Recipe("letterbox", (48, 48), 48, "opencv.linear", exif=True)
BYTES = cp.Pipeline(LETTERBOX.pipeline().spec.geometry_only())


def against_itself(seed):
    pipeline = next(random_cases(1, seed))[0].with_backend(None)
    return cp.diagnose(pipeline, pipeline)


@pytest.mark.parametrize("seed", marked(range(12), default=2))
def test_a_spec_does_not_differ_from_itself(seed):
    found = against_itself(seed)
    assert found.ok and not (found.differences or found.findings or found.notes)


def test_nor_does_a_wide_one():
    wide = cp.preset("ultralytics", size=(64, 256), center=False, auto=False)
    assert cp.diagnose(wide, wide).ok


def causes(result):
    return [(found.stage, found.certain) for found in result.differences]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "mistake", "stage", "code"),
    [
        (None, "even sides", "geometry", "even-sides"),
        (None, "by a scale with four decimals", "geometry", "resized-size"),
        (None, "mirrored padding", "geometry", "padding-fill"),
        ("nv12", "U and V swapped", "color", "chroma-order"),
        ("nv12", "chroma pitch is the width", "color", "chroma-pitch"),
        ("gray", "autocontrast", "normalize", "min-max"),
    ],
)
def test_a_mistake_that_no_spec_can_state(format, mistake, stage, code):
    port = Port(LETTERBOX, format, mistake)
    options = {"format": format, **as_opencv(format)} if format else {"file_kinds": port.file_kinds}
    found = cp.diagnose(port, LETTERBOX.pipeline(), **options)
    assert causes(found) == [(stage, True)] and found.differences[0].code == code


@pytest.mark.parametrize(
    ("cast", "words"),
    [
        (lambda pixels: pixels.view(np.int8), "wrap round"),
        (lambda pixels: (pixels.astype(np.int16) - 128).astype(np.int8), "subtracts 128"),
        (lambda pixels: np.minimum(pixels, 127), "clamps the values at 127"),
    ],
    ids=range(3),
)
def test_int8(cast, words):
    found = cp.diagnose(lambda frame: cast(BYTES(frame, format="rgb")), BYTES, format="rgb")
    assert causes(found) == [("normalize", True)] and words in found.differences[0].message


def test_such_a_mistake_beside_another():
    port = Port(dataclasses.replace(LETTERBOX, bgr=True), "rgb", "mirrored padding")
    found = cp.diagnose(port, LETTERBOX.pipeline(), format="rgb")
    assert sorted(causes(found)) == [("color", True), ("geometry", True)]


def test_another_order_of_channels_is_not_called_bgr(pre):
    found = cp.diagnose(lambda frame: pre(frame[..., [1, 2, 0]], format="rgb"), pre, format="rgb")
    assert [difference.message for difference in found.differences] == ["its channels are in the order GBR"]


def test_another_arithmetic_for_yuv_is_not_blamed_on_the_resize():
    def by_float_formula(frame):
        luma, chroma = np.split(frame.astype(np.float32), [len(frame) // 3 * 2])
        u, v = (chroma[:, start::2].repeat(2, axis=0).repeat(2, axis=1) - 128 for start in (0, 1))
        rgb = np.dstack([1.596 * v, -0.392 * u - 0.813 * v, 2.017 * u]) + 1.164 * (luma[..., None] - 16)
        return BYTES(np.clip(rgb, 0, 255).astype(np.uint8), format="rgb")  # truncated, where it should be rounded

    found = cp.diagnose(by_float_formula, BYTES, format="nv12", **BT601_LIMITED)
    assert causes(found) == [("color", False)] and found.differences[0].code == "yuv-arithmetic"


def test_where_nothing_fits_the_cause_is_unknown(bundle, pre):
    def scrambled(frame):
        return pre(np.roll(frame, (frame.shape[1] // 3), axis=1) ^ 0x55, format="rgb")

    found, report = (
        cp.diagnose(scrambled, pre, format="rgb"),
        cp.verify(bundle, candidate=scrambled, candidate_format="rgb"),
    )
    for result in (found, report):
        assert causes(result) == [("unknown", False)] and "the level 0 as 85" in result.differences[0].message
    assert "unknown" in layout_of(found).verdict and layout_of(report).verdict == "MISMATCH: the cause is unknown"


def test_the_most_damaging_cause_comes_first():
    pre = cp.load(GOLDEN / "torchvision-imagenet")
    floored = pre.with_spec(pre.spec.replace(steps=[pre.spec.steps[0], pre.spec.steps[1].replace(offset="floor")]))
    report = cp.verify(GOLDEN / "torchvision-imagenet", candidate=lambda path: floored(cv2.imread(path), format="rgb"))
    assert [found.stage for found in report.differences] == ["color", "geometry", "decode"]
    assert (
        layout_of(report).verdict
        == "MISMATCH: of 3 causes, the most damaging is in color: its channels are BGR, not RGB"
    )


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("EXIF only rotations", "kind-exif-2, kind-exif-4, kind-exif-5, kind-exif-7"),
        ("Pillow palette indices", "palette"),
    ],
)
def test_a_kind_of_file_that_is_read_wrongly(mistake, words):
    port = Port(LETTERBOX, None, mistake)
    found = cp.diagnose(port, LETTERBOX.pipeline())
    assert causes(found) == [("decode", True)] and words in found.differences[0].message
    assert cp.diagnose(port, LETTERBOX.pipeline(), file_kinds="gray").ok


def test_a_function_that_keeps_all_16_bits_is_recovered_only_for_the_other_kinds():
    def full_depth(path):
        pixels = cv2.imread(path, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
        return cv2.resize(pixels, (40, 40)).astype(np.float32) / np.iinfo(pixels.dtype).max

    found = cp.diagnose(full_depth)
    assert (found.exact, found.exit_status, found.file_kinds.differing) == (True, 1, ("16-bit", "cmyk"))
    assert found.notes[-1].endswith("--file-kinds exif,gray,palette,alpha,icc,xmp")
    assert layout_of(cp.diagnose(full_depth, file_kinds=found.notes[-1].split()[-1])).verdict == "RECOVERED exactly"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = {seed: against_itself(seed) for seed in range(*map(int, sys.argv[1:]))}
    others = {seed: found.exit_status for seed, found in results.items() if not found.ok or found.differences}
    print(f"of {len(results)} specs, {len(results) - len(others)} are identical to themselves; others: {others}")


@pytest.mark.parametrize("formula", [*StatisticsFormula.__args__, "scale_and_offset"])
def test_the_fix_of_a_normalisation_gives_the_bytes_when_it_is_pasted(formula):
    unit = 255 if "bytes" in formula else 1
    values = {"mean": [unit * 0.48145466, 0.4578275, 0.1], "std": [unit * 0.26862954, 0.26130258, 0.3]}
    values = dict(zip(("scale", "offset"), values.values())) if formula == "scale_and_offset" else values
    spec = cp.Spec(steps=[], normalize={"formula": formula, **values}, output={"layout": "hwc"})
    pixels = np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)
    pasted = eval(differences._expression(spec.normalize), {"np": np, "pixels": pixels})
    assert pasted.tobytes() == cp.Pipeline(spec)(pixels, format="rgb").tobytes()


def test_a_candidate_that_lacks_a_library_could_not_run(cli):
    Path("needy.py").write_text("import absent_library")
    assert "imports absent_library, which is not installed" in cli("diagnose", "needy:run", status=4)
