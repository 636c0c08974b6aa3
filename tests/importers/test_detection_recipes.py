"""The OpenCV-based recipes against the real mmcv, mmengine, mmpretrain and Ultralytics."""

import json
import math
import sys
import types

import cv2
import numpy as np
import openmmlab
import PIL
import pytest
import torch
from helpers import IS_ARM, MEAN, STD, assert_identical, image, source_sizes
from PIL import Image

import consistent_preproc as cp

pytestmark = pytest.mark.filterwarnings("ignore:Fail to import", "ignore::consistent_preproc.Caveat")

STATISTICS = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}
LOAD = {"type": "LoadImageFromFile"}
DETECTION = {"type": "DetDataPreprocessor", **STATISTICS, "bgr_to_rgb": True, "pad_size_divisor": 32}
CLASSIFICATION = {"type": "ClsDataPreprocessor", **STATISTICS, "to_rgb": True}
CONFIGS = {
    "detection": ([{"type": "Resize", "scale": (133, 80), "keep_ratio": True}], DETECTION),
    "classification": ([{"type": "ResizeEdge", "scale": 36}, {"type": "CenterCrop", "crop_size": 32}], CLASSIFICATION),
    "pillow, a crop too large": (
        [
            {"type": "ResizeEdge", "scale": 30, "backend": "pillow", "interpolation": "bicubic"},
            {"type": "CenterCrop", "crop_size": (33, 41)},
        ],
        CLASSIFICATION,
    ),
    "auto_pad": ([{"type": "CenterCrop", "crop_size": (33, 41), "auto_pad": True}], None),
    "square": (
        [
            {"type": "Resize", "scale": (64, 64), "keep_ratio": True, "interpolation": "area"},
            {"type": "Pad", "size": (64, 70), "pad_val": {"img": (10, 114, 200)}},
        ],
        {"type": "DetDataPreprocessor", "mean": [103.53, 116.28, 123.675], "std": [57.375, 57.12, 58.395]},
    ),
    "mmcv's Normalize": (
        [
            {"type": "Resize", "scale": (50, 30), "interpolation": "lanczos"},
            {"type": "Normalize", **STATISTICS},
            {"type": "Pad", "size_divisor": 16},
        ],
        None,
    ),
}


def run_openmmlab(steps, preprocessor):
    from mmengine.model import ImgDataPreprocessor

    transforms = openmmlab.load("mmpretrain.datasets.transforms")
    ClsDataPreprocessor = openmmlab.load("mmpretrain.models.utils").ClsDataPreprocessor

    def build(type, **options):
        return getattr(transforms if type == "ResizeEdge" else sys.modules["mmcv.transforms"], type)(**options)

    built = [build(**step) for step in steps]
    options = dict(preprocessor or {})
    finish = (ClsDataPreprocessor if options.pop("type", "").startswith("Cls") else ImgDataPreprocessor)(**options)

    def run(bgr):
        results = {"img": bgr}
        for step in built:
            results = step(results)
        return finish({"inputs": [torch.from_numpy(results["img"].transpose(2, 0, 1).copy())]})["inputs"][0]

    return run


def assert_equals_on_bgr_frames(pipeline, theirs, sizes):
    for size in sizes:
        frame = image(*size)
        assert_identical(pipeline(frame, format="bgr"), theirs(frame), size)


@pytest.mark.parametrize("name", CONFIGS)
def test_from_mmengine(name):
    steps, preprocessor = CONFIGS[name]
    pipeline = cp.from_mmengine([LOAD, *steps, {"type": "mmdet.PackDetInputs"}], preprocessor)
    assert pipeline.spec.decode.exif == "apply"
    assert "identical" in pipeline.spec.decode.note
    assert_equals_on_bgr_frames(pipeline, run_openmmlab(steps, preprocessor), source_sizes(300))


def test_openmmlab_presets():
    assert cp.preset("mmdet", scale=(133, 80)) == cp.from_mmengine(*CONFIGS["detection"], channels="bgr")
    detection = run_openmmlab([{"type": "Resize", "scale": (1333, 800), "keep_ratio": True}], DETECTION)
    assert_equals_on_bgr_frames(cp.preset("mmdet"), detection, [(480, 640), (1080, 1920), *source_sizes(8)])
    steps = [{"type": "ResizeEdge", "scale": 256}, {"type": "CenterCrop", "crop_size": 224}]
    assert_equals_on_bgr_frames(cp.preset("mmpretrain"), run_openmmlab(steps, CLASSIFICATION), source_sizes(300))


def test_mmengine_refusals_and_caveats(monkeypatch):
    with pytest.raises(cp.UnsupportedError, match="RandomFlip"):
        cp.from_mmengine([LOAD, {"type": "RandomFlip"}])
    cubic = [LOAD, {"type": "Resize", "scale": (32, 32), "interpolation": "bicubic"}]
    with pytest.raises(cp.UnsupportedError, match="approximate=True"):
        cp.from_mmengine(cubic)
    with pytest.warns(cp.Caveat, match="by up to 1 level"):
        closest = cp.from_mmengine(cubic, approximate=True).spec.steps[0].kernel
    assert closest == ("torch.float_bicubic" if cv2.ipp.useIPP() else "opencv.cubic")  # IPP resizes in floats
    monkeypatch.setitem(sys.modules, "mmcv.transforms", None)
    with pytest.warns(cp.Caveat, match="not compared with the source"):
        assert cp.from_mmengine([LOAD, *CONFIGS["detection"][0]]).spec.decode.unmatched == ("cmyk",)


def test_init_reads_mmengine_configs(cli, tmp_path):
    steps, preprocessor = CONFIGS["detection"]
    config = {"test_pipeline": [LOAD, *steps], "model": {"data_preprocessor": preprocessor}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "config.py").write_text("\n".join(f"{key} = {value!r}" for key, value in config.items()))
    for name in ("config.json", "config.py"):
        cli("init", "--from-mmengine", name, "-o", f"{name}.spec")
        assert cp.load(f"{name}.spec") == cp.preset("mmdet", scale=(133, 80))


def yolo_tensor(bgr):
    return torch.from_numpy(np.ascontiguousarray(bgr[..., ::-1].transpose(2, 0, 1))).float() / 255


def letterbox(size, **options):
    from ultralytics.data.augment import LetterBox

    return lambda frame: yolo_tensor(LetterBox(size, **options)(image=frame))


@pytest.mark.parametrize(
    ("name", "size", "options"),
    [
        ("yolov5", 640, {}),
        ("yolov5", 96, {"auto": True}),
        ("ultralytics", (64, 128), {"auto": True, "stride": 16}),
        ("ultralytics", 96, {"auto": False, "center": False, "scaleup": False}),
    ],
)
def test_letterbox_presets(name, size, options):
    pipeline = cp.preset(name, size=size, **options)
    assert pipeline.spec.decode.exif == "apply"
    assert_equals_on_bgr_frames(pipeline, letterbox(size, **options), [(1080, 1920), *source_sizes(300)])


def test_the_stretch_of_rt_detr():
    pipeline = cp.preset("ultralytics", size=(64, 96), stretch=True)
    assert_equals_on_bgr_frames(pipeline, letterbox((64, 96), scale_fill=True), source_sizes(300))


def test_a_presets_size_is_one_number_or_a_pair():
    assert cp.preset("mmdet", scale=640) == cp.preset("mmdet", scale=(640, 640))
    by_size = cp.preset("yolov5-val", size=(384, 640), batch_shape=None, rounding="ceil")
    assert by_size == cp.preset("yolov5-val", size=640, batch_shape=(384, 640), rounding="ceil")


@pytest.mark.parametrize(
    ("size", "batch_shape", "rounding"), [(640, None, "ceil"), (96, None, "ceil"), (96, (128, 128), "floor")]
)
def test_yolov5_validation(size, batch_shape, rounding):
    """YOLOv5 is not a package, so its loader's rule is restated here with the real OpenCV."""

    def load(frame):
        ratio = size / max(frame.shape[:2])
        target = [getattr(math, rounding)(side * ratio) for side in frame.shape[1::-1]]
        frame = cv2.resize(frame, target, interpolation=cv2.INTER_AREA if ratio < 1 else cv2.INTER_LINEAR)
        return letterbox(batch_shape or size, scaleup=False)(frame)

    pipeline = cp.preset("yolov5-val", size=size, batch_shape=batch_shape, rounding=rounding)
    assert_equals_on_bgr_frames(pipeline, load, [(700, 1050), *source_sizes(300)])


def test_detectron2():
    """detectron2 is not on PyPI, so its rule is restated here with the real Pillow and torch."""

    def transform(frame, size=80, max_size=133):
        height, width = frame.shape[:2]
        scale = size / min(height, width)
        sides = (size, scale * width) if height < width else (scale * height, size)
        if max(sides) > max_size:
            sides = [side * (max_size / max(sides)) for side in sides]
        resized = Image.fromarray(frame).resize([int(side + 0.5) for side in sides[::-1]], Image.BILINEAR)
        mean = torch.tensor([103.53, 116.28, 123.675]).view(3, 1, 1)
        return (torch.tensor(np.array(resized)).permute(2, 0, 1).float() - mean) / torch.ones(3, 1, 1)

    pipeline = cp.preset("detectron2", size=80, max_size=133, size_divisibility=0, pillow=PIL.__version__)
    assert_equals_on_bgr_frames(pipeline, transform, source_sizes(300))
    assert cp.preset("detectron2", size_divisibility=0).geometry((480, 640)).model_size == (800, 1067)
    assert cp.preset("detectron2", size_divisibility=32).geometry((1080, 1920)).model_size == (768, 1344)


@pytest.mark.skipif(IS_ARM, reason="it resizes as OpenCV's ARM build does, and our kernels equal its x86-64 build")
def test_blob_from_image():
    spec = cp.Spec(
        steps=[{"op": "resize", "kernel": "opencv.linear", "to": {"rule": "exact", "size": [30, 40]}}],
        normalize={"formula": "standardize_bytes_by_reciprocal", "mean": STATISTICS["mean"], "std": 57.63},
    )

    def blob(frame):
        return cv2.dnn.blobFromImage(frame, 1 / 57.63, (40, 30), STATISTICS["mean"], swapRB=True)[0]

    assert_equals_on_bgr_frames(cp.Pipeline(spec), blob, source_sizes(50))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("yolo5", {}, "did you mean 'yolov5'"),
        ("yolov5", {"sise": 3}, "did you mean 'size'"),
        ("yolov5", {"size": 0}, "size"),
        ("yolov5", {"auto": "no"}, "true or false"),
        ("torchvision-imagenet", {"pillow": "new"}, "not a version"),
    ],
)
def test_preset_refusals(name, options, message):
    with pytest.raises(cp.InputError, match=message):
        cp.preset(name, **options)


@pytest.mark.parametrize(
    ("steps", "preprocessor", "message"),
    [
        ([], {"mean": [1, None, 3], "std": [1, 1, 1]}, "must be numbers"),
        ([], {"pad_size_divisor": "32"}, "wrong kind"),
        ([], [1], "wrong kind"),
        ([{"type": "Resize", "scale": None}], None, "should be a valid integer"),
    ],
)
def test_an_mmengine_config_with_a_value_of_the_wrong_kind(steps, preprocessor, message):
    with pytest.raises(cp.InputError, match=message):
        cp.from_mmengine(steps, preprocessor)


@pytest.mark.slow
def test_insightfaces_detector():
    from insightface.model_zoo.scrfd import SCRFD

    class Stop(Exception):
        pass

    def forward(canvas, threshold):
        raise Stop(cv2.dnn.blobFromImage(canvas, 1 / 128, (96, 64), (127.5,) * 3, swapRB=True)[0])

    def theirs(frame):
        with pytest.raises(Stop) as stop:
            SCRFD._detect_candidates(types.SimpleNamespace(forward=forward), frame, (96, 64), 0.5)
        return stop.value.args[0]

    assert_equals_on_bgr_frames(cp.preset("insightface-det", size=(64, 96)), theirs, source_sizes(300))


@pytest.mark.parametrize(("mean", "std"), [(127.5, 127.5), (0, 1)])
def test_insightfaces_aligned_faces(mean, std):
    def theirs(face):
        return cv2.dnn.blobFromImages([face], 1 / std, (112, 112), (mean,) * 3, swapRB=True)[0]

    assert_equals_on_bgr_frames(cp.preset("insightface", opencv=4, mean=mean, std=std), theirs, [(112, 112)])


@pytest.mark.parametrize(("size", "max_size"), [(64, 150), (90, None)])
def test_paddleocr_with_a_least_side(size, max_size):
    """Its steps, written with OpenCV, and normalised as in training."""

    def detection(frame):
        ratio = max(size / min(frame.shape[:2]), 1)
        sides = [int(side * ratio) for side in frame.shape[:2]]
        if max_size and max(sides) > max_size:
            sides = [int(side * (max_size / max(sides))) for side in sides]
        height, width = (max(round(side / 32) * 32, 32) for side in sides)
        scaled = cv2.resize(frame, (width, height)).astype(np.float32) * np.float32(1 / 255)
        return ((scaled - np.float32(MEAN)) / np.float32(STD)).transpose(2, 0, 1)

    pipeline = cp.preset("paddleocr-det", limit_type="min", size=size, max_size=max_size, normalize="ppocr")
    assert pipeline.spec.format == 3
    assert_equals_on_bgr_frames(pipeline, detection, [size for size in source_sizes(300) if sum(size) >= 64])
    assert_equals_on_bgr_frames(pipeline.with_backend("onnx"), detection, [(40, 171)])


def test_paddleocr_3_keeps_the_size_of_a_video_frame():
    pipeline = cp.preset("paddleocr-det", limit_type="min", size=64, normalize="paddlex")
    sizes = [pipeline.geometry(size).model_size for size in ((1080, 1920), (4000, 6000))]
    assert sizes == [(1088, 1920), (2656, 4000)]


def test_paddleocr():
    """Its steps, written with OpenCV."""

    def detection(frame):
        ratio = min(200 / max(frame.shape[:2]), 1)
        height, width = (max(round(int(side * ratio) / 32) * 32, 32) for side in frame.shape[:2])
        planes = cv2.resize(frame, (width, height)).astype(np.float32).transpose(2, 0, 1)
        return np.stack([plane * (1 / 255 / std) + -mean / std for plane, mean, std in zip(planes, MEAN, STD)])

    def recognition(frame):
        ratio = frame.shape[1] / frame.shape[0]
        room = min(int(48 * max(320 / 48, ratio)), 900)
        width = min(int(np.ceil(48 * ratio)), room)
        planes = (cv2.resize(frame, (width, 48)).astype(np.float32).transpose(2, 0, 1) / 255 - 0.5) / 0.5
        return np.pad(planes, ((0, 0), (0, 0), (0, room - width)))

    pipeline = cp.preset("paddleocr-det", limit_type="max", size=200, normalize="paddlex")
    assert_equals_on_bgr_frames(pipeline, detection, source_sizes(300))
    assert_equals_on_bgr_frames(cp.preset("paddleocr-rec", max_width=900), recognition, source_sizes(300))
