"""What cameras give and NPUs take: NV21, Bayer, odd YUV sizes, 16-bit windows, quantised tensors and small masks."""

import csv
import functools
import io

import cv2
import numpy as np
import onnx.parser
import onnxruntime
import pytest
import torch
from helpers import BT601_LIMITED, MEAN, STD, as_opencv, assert_identical, image, run, source_sizes
from marks import marked
from PIL import Image

import consistent_preproc as cp

pytestmark = pytest.mark.usefixtures("without_4k_probes")

BACKENDS = ["reference", "native", "torch"]
AS_RGB = cp.Pipeline(cp.Spec(output={"layout": "hwc", "dtype": "uint8"}))
# OpenCV names a mosaic after its second row's second and third pixels.
OPENCV_BAYER = {"bayer_rggb": "BG", "bayer_bggr": "RG", "bayer_grbg": "GB", "bayer_gbrg": "GR"}


def as_rgb(backend, frame, format):
    given = torch.tensor(frame) if backend == "torch" else frame
    return AS_RGB.with_backend(backend)(given, format=format, **as_opencv(format))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("format", OPENCV_BAYER)
def test_bayer(format, backend):
    for size in source_sizes(80, smallest=3):
        mosaic = image(*size, 1)[..., 0]
        theirs = cv2.cvtColor(mosaic, getattr(cv2, f"COLOR_Bayer{OPENCV_BAYER[format]}2RGB"))
        assert_identical(as_rgb(backend, mosaic, format), theirs, size)


@pytest.mark.parametrize("backend", BACKENDS)
def test_nv21(backend):
    for height, width in source_sizes(80):
        frame = image(3 * height, 2 * width, 1)[..., 0]
        assert_identical(as_rgb(backend, frame, "nv21"), cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV21))


@pytest.mark.parametrize("backend", [*BACKENDS, "onnx"])
def test_an_odd_frame_is_an_even_one_less_its_last_row_and_column(backend):
    frame = image(30, 24, 1)[..., 0]
    luma, chroma, whole = frame[:20], frame[20:], cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12)
    u, v = chroma[:, ::2], chroma[:, 1::2]
    for height, width in ((19, 24), (20, 23), (19, 23)):
        for format, planes in {"nv12": [chroma], "nv21": [np.dstack([v, u])], "i420": [u, v]}.items():
            ours = AS_RGB.with_backend(backend)((luma[:height, :width], *planes), format=format, **BT601_LIMITED)
            assert_identical(ours, whole[:height, :width], format)


@pytest.mark.parametrize("format", ["nv21", "bayer_grbg"])
def test_a_new_format_can_be_checked_and_diagnosed(format, pre, recorded):
    other, conversion = {"nv21": "nv12", "bayer_grbg": "bayer_gbrg"}[format], as_opencv(format)
    right, wrong = (functools.partial(pre, format=name, **conversion) for name in (format, other))
    assert cp.verify(recorded, candidate=right, candidate_format=format, **conversion).ok
    assert cp.verify(recorded, candidate=wrong, candidate_format=format, **conversion).exit_status == 1
    assert cp.diagnose(right, pre, format=format, **conversion).ok


@pytest.mark.parametrize("window", [(7000, 9000), (0, 65535), (100, 101), (5, 515)])
def test_a_window_on_16_bit_gray(window):
    samples = np.arange(65536, dtype=np.uint16).reshape(256, 256)
    low, high = window
    expected = np.floor(np.clip((samples.astype(float) - low) * 255 / (high - low), 0, 255) + 0.5).astype(np.uint8)
    pipeline, file = AS_RGB.with_spec(AS_RGB.spec.replace(decode={"window": window})), io.BytesIO()
    Image.fromarray(samples).save(file, "PNG")
    assert_identical(pipeline(file)[..., 1], expected)
    assert_identical(pipeline(samples, format="gray")[..., 1], expected)
    assert_identical(pipeline.with_backend("torch")(torch.tensor(samples), format="gray")[..., 1], expected)
    assert_identical(pipeline(expected, format="gray")[..., 1], expected)
    with pytest.raises(cp.InputError, match=r"decode\.window"):
        AS_RGB(samples, format="gray")
    assert_identical(pipeline(samples.astype(">u2"), format="gray")[..., 1], expected)
    with pytest.raises(cp.InputError, match="needs format='gray'"):
        pipeline(samples)


@pytest.fixture(scope="module")
def thermal_bundle(tmp_path_factory):
    spec = cp.preset("torchvision-imagenet", size=32).spec.replace(decode={"window": (7000, 9000)})
    return cp.make_golden(cp.Pipeline(spec), tmp_path_factory.mktemp("thermal") / "bundle")


def through(low, high, rounded):
    return lambda deep: rounded(np.clip((deep.astype(float) - low) * 255 / (high - low), 0, 255)).astype(np.uint8)


def half_up(values):
    return np.floor(values + 0.5)


WINDOWS = {
    "right": through(7000, 9000, half_up),
    "half to even": through(7000, 9000, np.rint),
    "one wider": through(7000, 9001, half_up),
    "one narrower": through(7001, 9000, half_up),
    "truncated": through(7000, 9000, np.floor),
    "high byte": lambda deep: (deep >> 8).astype(np.uint8),
    "not clipped": lambda deep: (((deep.astype(int) - 7000) * 255 + 1000) // 2000).astype(np.uint8),
}


@pytest.mark.parametrize("name", marked(WINDOWS, quick=2))
def test_verify_golden_checks_the_window(name, thermal_bundle):
    pipeline, window = cp.load(thermal_bundle), WINDOWS[name]

    def on_frame(deep):
        return pipeline(window(deep), format="gray")

    def on_file(path):
        return on_frame(np.asarray(Image.open(path))) if Image.open(path).mode == "I;16" else pipeline(path)

    assert cp.verify(thermal_bundle, candidate=on_frame, candidate_format="gray16").exit_status == (name != "right")
    assert cp.verify(thermal_bundle, candidate=on_file).exit_status == (name != "right")


def test_16_bit_frames_for_other_code(thermal_bundle, cli, tmp_path):
    pipeline, route = cp.load(thermal_bundle), "--candidate-format=gray16"
    report = cp.verify(thermal_bundle, candidate=lambda gray: pipeline(gray, format="gray"), candidate_format="gray")
    assert (report.exit_status, report.check("tensor").status) == (4, "passed")
    assert "with --candidate-format gray16" in report.check("scope").summary
    cli("verify-golden", thermal_bundle, "--write-inputs", "inputs", route)
    for row in csv.DictReader((tmp_path / "inputs/cases.csv").read_text().splitlines()):
        deep = np.fromfile(f"inputs/{row['file']}", "<u2").reshape(int(row["height"]), int(row["pitch"]) // 2)
        np.save(f"inputs/{row['name']}.npy", pipeline(deep[:, : int(row["width"])], format=row["format"][:-2]))
    assert "of gray16 frames" in cli("verify-golden", thermal_bundle, "--tensors", "inputs", route)


@pytest.mark.slow
def test_the_kit_checks_its_window(thermal_bundle, tmp_path):
    kit = cp.export_c(thermal_bundle, tmp_path / "kit")
    sources = "verify_golden.c", "preproc_spec.c", *kit.glob("core/*.c")
    for rounding, status in (("(high - low) / 2", 0), ("0", 1)):
        (kit / "core/cp_pixels.h").write_text(
            (kit / "core/cp_pixels.h").read_text().replace("(high - low) / 2", rounding)
        )
        run("gcc", "-O1", "-ffp-contract=off", "-Icore", *sources, "-lm", "-o", "verify_golden", cwd=kit)
        assert ("all 65536 samples identical" in run("./verify_golden", cwd=kit, status=status)) != status


def quantize_linear(values, scale, zero_point, dtype):
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 13]>
        quantize (float[C, H, W] x) => ({dtype}[C, H, W] y)
            <float scale = {{{scale}}}, {dtype} zero = {{{zero_point}}}> {{
            y = QuantizeLinear(x, scale, zero)
        }}""")
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": values})[0]


@pytest.mark.parametrize(
    ("dtype", "scale", "zero_point"), [("int8", 0.0186, -14), ("uint8", 0.01, 114), ("int8", 0.5, 0)]
)
@pytest.mark.parametrize("floats", [None, "scaled"])
def test_quantised_output_equals_onnxruntimes(dtype, scale, zero_point, floats):
    resize = {
        "op": "resize",
        "kernel": "tensorflow.bilinear",
        "to": {"rule": "exact", "size": [50, 70]},
        "floats": floats,
    }
    spec = cp.Spec(
        steps=[resize, {"op": "pad", "top": 2, "tensor_fill": 0.25}],
        normalize={"formula": "divide_then_standardize", "mean": MEAN, "std": STD},
    )
    quantised = spec.replace(output={"dtype": dtype, "quantization": {"scale": scale, "zero_point": zero_point}})
    expected = quantize_linear(cp.Pipeline(spec)(image(40, 60), format="rgb"), scale, zero_point, dtype)
    for backend in [*BACKENDS, "onnx"]:
        assert_identical(cp.Pipeline(quantised, backend=backend)(image(40, 60), format="rgb"), expected, backend)


def test_a_wrong_quantisation_is_named(pre, tmp_path):
    quantised = pre.with_spec(
        pre.spec.replace(output={"dtype": "int8", "quantization": {"scale": 0.02, "zero_point": -9}})
    )
    bundle = cp.make_golden(quantised, tmp_path / "bundle")

    def report(rounded):
        def candidate(rgb):
            return np.clip(rounded(pre(rgb, format="rgb") / np.float32(0.02)), -128, 127).astype(np.int8)

        return cp.verify(bundle, candidate=candidate, candidate_format="rgb")

    assert report(lambda steps: np.rint(steps) - 9).ok
    assert [each.message for each in report(np.rint).differences] == ["it leaves out the zero point"]
    assert [each.message for each in report(lambda steps: steps - 9).differences] == ["it truncates when it quantises"]


@pytest.mark.parametrize("stride", [1, 4, 8])
def test_a_small_mask_goes_back_by_opencvs_nearest(stride):
    pre = cp.preset("yolov5", size=64)
    for size in source_sizes(40, smallest=4):
        geometry, mask = pre.geometry(size), image(64 // stride, 64 // stride, 1)[..., 0]
        left, top, right, bottom = map(round, geometry.image_box)
        whole = cv2.resize(mask, (64, 64), interpolation=cv2.INTER_NEAREST)
        theirs = cv2.resize(whole[top:bottom, left:right], size[::-1], interpolation=cv2.INTER_NEAREST)
        assert_identical(geometry.mask_to_source(mask, kernel="opencv.nearest"), theirs, size)
        assert_identical(geometry.mask_to_source(mask), geometry.mask_to_source(whole))


def test_a_mask_of_no_stride_is_refused():
    geometry = cp.preset("torchvision-imagenet", size=(33, 65)).geometry((50, 90))
    assert geometry.mask_to_source(np.ones((2, 9, 17))).shape == (2, 50, 90)
    with pytest.raises(cp.InputError, match="divided by a stride"):
        geometry.mask_to_source(np.ones((9, 33)))


def test_the_geometry_of_a_crop_is_in_the_frames_coordinates(pre):
    geometry, labels = pre.geometry((90, 120), box=(10.4, 20, 70, 65)), image(90, 120, 1)[..., 0]
    alone = pre.geometry((45, 60))
    assert np.allclose(geometry.points_to_source([5, 9]), alone.points_to_source([5, 9]) + np.array([10, 20]))
    assert_identical(geometry.mask_to_model(labels), alone.mask_to_model(labels[20:65, 10:70]))


def test_a_box_is_clipped_to_its_tile():
    """The tile is letterboxed at half its size, with 16 rows of padding above and below."""
    letterbox, everything = cp.preset("yolov5", size=64), [-8, 0, 72, 64]
    geometry = letterbox.geometry((300, 400), box=(100, 50, 228, 114))
    assert geometry.boxes_to_source(everything).tolist() == [100, 50, 228, 114]
    assert geometry.boxes_to_source(everything, clip=False).tolist() == [84, 18, 244, 146]
    assert geometry.boxes_to_source([10, 20, 30, 40]).tolist() == [120, 58, 160, 98]
    over_the_edge = letterbox.geometry((300, 400), box=(300, -20, 428, 44))
    assert over_the_edge.boxes_to_source(everything).tolist() == [300, 0, 400, 44]
