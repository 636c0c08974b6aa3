"""Ultralytics' own networks and exporter. Their weights are seeded, not trained."""

import collections
import os
import zipfile

import cv2
import numpy as np
import pytest
import torch
from conversions import at, planted
from helpers import assert_identical, image
from marks import marked
from torchvision import transforms
from ultralytics import RTDETR, YOLO
from ultralytics.data import augment
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.nms import non_max_suppression

import consistent_preproc as cp
from consistent_preproc.bundle import Bundle
from consistent_preproc.mistakes.probes import lossless_probes
from consistent_preproc.runtimes import open_session

pytestmark = [
    pytest.mark.usefixtures("without_4k_probes"),
    pytest.mark.filterwarnings("ignore"),
]
HEADS = {
    "yolo11n-pose.yaml": ("ultralytics-pose", 1),
    "yolo11n-seg.yaml": ("ultralytics-segment", 2),
    "yolo11n-obb.yaml": ("ultralytics-obb", 1),
    "yolo26n.yaml": ("ultralytics", 1),
    "yolo11n-cls.yaml": ("classifier", 1),
}


def lively(config, pre, photos):
    """Fresh weights give the same output for every image, until the batch norms have seen some of each kind."""
    torch.manual_seed(0)
    yolo = YOLO(config)
    for module in yolo.model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    images = torch.tensor(pre.batch(sorted(photos.iterdir())))
    probes = torch.tensor(pre.batch([probe.pixels for probe in lossless_probes(pre.spec)], format="rgb"))
    with torch.no_grad():
        yolo.model.train()(torch.cat([images, probes]))
    head = yolo.model.model[-1]
    for branch in (*getattr(head, "cv3", ()), *getattr(head, "one2one_cv3", ())):
        branch[-1].bias.data[:] = -1.5
    if hasattr(head, "one2one_cv2"):
        yolo.model.end2end = True
    return yolo


@pytest.mark.parametrize("config", marked(HEADS, quick=0))
def test_a_yolo_is_exported_as_it_is(config, ten_photos, cli, monkeypatch, few_variations):
    pre = cp.preset("ultralytics", size=96, auto=False)
    yolo = lively(config, pre, ten_photos)
    monkeypatch.setattr(YOLO, "train", lambda *arguments, **options: pytest.fail("the trainer was started"))
    result = cp.export(yolo, pre, "out", images=ten_photos, join="cls" in config)
    record = Bundle("out").manifest.model
    assert (record.task, len(record.outputs)) == HEADS[config] and yolo.model.training
    assert result.parity.check("model").figures["predictions"] and result.parity.check("batch").status == "passed"
    loaded, frame = YOLO("out/model.onnx", task=yolo.task), image(70, 150)
    assert loaded.names == yolo.names and cp.from_ultralytics("out/model.onnx") == pre
    assert predicted_from(loaded, frame).shape == pre.output_shape
    if record.task == "classifier":
        return
    assert_identical(pre(frame, format="bgr"), predicted_from(loaded, frame))

    outputs = list(open_session("out/model.onnx").run_one(pre(ten_photos / "coffee.png")).values())
    options = {"nc": len(yolo.names), "rotated": "obb" in config, "end2end": yolo.model.end2end}
    (theirs,) = non_max_suppression(torch.tensor(outputs[0]), 0.25, 0.7, **options)
    assert len(theirs) and np.array_equal(cp.detections(outputs, model="out/model.onnx").scores, theirs[:, 4])


@pytest.mark.slow
def test_ultralytics_own_file_against_its_checkpoint(ten_photos, cli, few_variations):
    pre = cp.preset("ultralytics", size=96, auto=False)
    yolo = lively("yolo11n-pose.yaml", pre, ten_photos)
    os.rename(yolo.export(format="onnx", imgsz=96, simplify=False, opset=17), "theirs.onnx")
    assert cp.export(yolo, pre, "out", onnx="theirs.onnx", images=ten_photos)
    assert Bundle("out").manifest.model.head.keypoints == (17, 3)
    blind = planted("theirs.onnx", "blind.onnx", "output0", gain=at(4 + 80 + 51, slice(4, 84), 0, 1))
    for task in ("ultralytics", None):
        assert cp.check_parity("out", model=blind, precision="int8", task=task, trace=False).exit_status == 1
    with pytest.raises(cp.InputError, match="holds an exported file"):
        cp.export(YOLO("theirs.onnx"), pre, "other")


@pytest.mark.thorough
def test_a_bundle_of_yolo11n_at_640_is_under_60_megabytes(ten_photos, tmp_path):
    pre = cp.preset("ultralytics", auto=False)
    yolo = lively("yolo11n.yaml", cp.preset("ultralytics", size=320, auto=False), ten_photos)
    cp.export(yolo, pre, tmp_path / "out", images=ten_photos)
    assert sum(path.stat().st_size for path in (tmp_path / "out").rglob("*")) < 60_000_000
    assert [case.is_probe for case in Bundle(tmp_path / "out").model_cases] == [True] * 2 + [False] * 10


def predicted_from(yolo, frame, **options):
    """What the network gets in Ultralytics' own prediction."""
    yolo.predict(frame, verbose=False, **options)
    return yolo.predictor.preprocess([frame])[0]


@pytest.mark.parametrize("config", marked(["yolo11n.yaml", "yolo11n-cls.yaml", "rtdetr-l.yaml"], quick=0))
def test_from_ultralytics(config, tmp_path, cli):
    yolo, size = (RTDETR if "rtdetr" in config else YOLO)(config), 160
    layers = len(list(yolo.model.modules()))
    yolo.ckpt = {}
    yolo.save(tmp_path / "model.pt")
    pipelines = {rect: cp.from_ultralytics(yolo, size=size, rect=rect) for rect in (False, True)}
    assert yolo.predictor is None and len(list(yolo.model.modules())) == layers
    for rect, pipeline in pipelines.items():
        assert "identical on" in pipeline.spec.decode.note
        for frame in (image(150, 227), image(333, 90)):
            assert_identical(pipeline(frame, format="bgr"), predicted_from(yolo, frame, imgsz=size, rect=rect))
        with pytest.warns(cp.Caveat, match="not compared"):
            assert cp.from_ultralytics(tmp_path / "model.pt", size=size - 7, rect=rect) == pipeline
    assert (pipelines[True] != pipelines[False]) == (config == "yolo11n.yaml")
    if "rtdetr" not in config:  # whose export takes long
        exported = YOLO(tmp_path / "model.pt").export(format="onnx", imgsz=size, simplify=False)
        cli("init", "--from-ultralytics", exported)
        assert cp.load("preproc.json") == pipelines[False]
        assert "exported for [160, 160] alone" in cli("init", "--from-ultralytics", exported, "--size", 64, status=2)


@pytest.mark.parametrize("last", [[], [transforms.Normalize(0.4, 0.2)]])
def test_a_classifier_of_version_8_0(last, tmp_path):
    network, path = YOLO("yolov8n-cls.yaml").model, tmp_path / "old.pt"
    network.transforms = transforms.Compose([augment.CenterCrop(64), augment.ToTensor(), *last])
    torch.save({"model": network, "train_args": {"imgsz": 64, "task": "classify"}}, path)
    pipeline, yolo = cp.from_ultralytics(path), YOLO(path)
    assert cp.from_ultralytics(yolo) == pipeline
    for frame in (image(150, 227), image(333, 90), image(31, 40)):
        assert_identical(pipeline(frame, format="bgr"), predicted_from(yolo, frame))
    with pytest.raises(cp.InputError, match="leave out size"):
        cp.from_ultralytics(path, size=96)
    network.transforms.transforms[0] = augment.ClassifyLetterBox(64)
    torch.save({"model": network}, path)
    with pytest.raises(cp.UnsupportedError, match="ClassifyLetterBox"):
        cp.from_ultralytics(path)


def test_another_build_of_opencv_is_named_and_the_advice_works(monkeypatch):
    resize, yolo = cv2.resize, YOLO("yolov8n.yaml")
    monkeypatch.setattr(cv2, "resize", lambda *arguments, **options: resize(*arguments, **options) | 1)
    with pytest.raises(cp.UnsupportedError, match=r"x86-64 build.*approximate=True"):
        cp.from_ultralytics(yolo, size=64)
    assert cp.from_ultralytics(yolo, size=64, approximate=True) == cp.preset("ultralytics", size=64, auto=False)


def checkpoint(path, stride=torch.tensor([8.0, 16, 32]), **entries):
    network = DetectionModel.__new__(DetectionModel)
    vars(network)["stride"] = stride
    torch.save({"model": network, **entries}, path / "model.pt")
    return path / "model.pt"


def test_a_checkpoint_may_hold_any_container(tmp_path):
    history = [collections.defaultdict(list, loss=[1]), collections.deque([1]), collections.Counter("a"), {1}]
    path = checkpoint(tmp_path, history=[*history, np.arange(3), tmp_path], train_args={"imgsz": [96]})
    assert cp.from_ultralytics(path) == cp.preset("ultralytics", size=96, auto=False)


@pytest.mark.parametrize("size", [None, "large", [1, 2, 3], [[1], 2]])
def test_a_checkpoint_with_no_usable_size_asks_for_one(size, tmp_path):
    path = checkpoint(tmp_path, train_args={"imgsz": size})
    with pytest.raises(cp.InputError, match="size="):
        cp.from_ultralytics(path)
    assert cp.from_ultralytics(path, size=64).output_shape == (3, 64, 64)


def test_a_checkpoint_with_no_stride(tmp_path):
    with pytest.raises(cp.InputError, match="no usable stride"):
        cp.from_ultralytics(checkpoint(tmp_path, stride=None))


def test_a_checkpoint_past_the_limit_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(cp.limits, "checkpoint_bytes", 100_000)
    path = checkpoint(tmp_path, weights=torch.zeros(30_000))
    with pytest.raises(cp.LimitError, match=r"size in bytes: .* checkpoint_bytes"):
        cp.from_ultralytics(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model/data.pkl", bytes(200_000))
    with pytest.raises(cp.LimitError, match="when unpacked"):
        cp.from_ultralytics(path)


def test_a_checkpoint_is_read_without_running_it(tmp_path):
    class Touching:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Touching()}, tmp_path / "model.pt")
    with pytest.raises(cp.InputError, match="holds no model of Ultralytics"):
        cp.from_ultralytics(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()
    (tmp_path / "model.pt").write_bytes(b"version https://git-lfs")
    with pytest.raises(cp.InputError, match="can't be read as a checkpoint"):
        cp.from_ultralytics(tmp_path / "model.pt")
