"""Programs and pickles from the first release keep working, but for the breaks that are listed here.

That release wrote tests/released, and nothing else may.
"""

import hashlib
import json
import pickle
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers import BT601_LIMITED, GOLDEN, ROOT, assert_identical, image, run
from torchvision import transforms

import consistent_preproc as cp

RELEASED = ROOT / "tests/released"
TENSORS = json.loads((RELEASED / "pickles/tensors.json").read_text())
# These ran on a guess, or wrote a bundle that no check could use. Each is refused now, with the words that settle it.
MODEL = GOLDEN / "tiny-classifier/model.onnx"
NV12 = image(54, 48, 1)[..., 0]
NOW_REFUSED = {
    "a YUV array": (lambda pre: pre(NV12, format="nv12"), "matrix and its range"),
    "a YUV array with only a matrix": (lambda pre: pre(NV12, format="nv12", matrix="bt709"), "matrix and its range"),
    "a YUV graph": (lambda pre: pre.to_onnx((36, 48), format="nv12"), "matrix and its range"),
    "a YUV candidate": (
        lambda pre: cp.verify(MODEL.parent, candidate=pre, candidate_format="nv12"),
        "matrix and its range",
    ),
    "a joined YUV model": (
        lambda pre: cp.export(torch.nn.Flatten(), pre, "out", join=True, input_format="nv12"),
        "matrix and its range",
    ),
    "recording int8 without images": (lambda pre: cp.make_golden(pre, "out", model=MODEL, precision="int8"), "images="),
    "exporting fp16 without images": (
        lambda pre: cp.export(torch.nn.Flatten(), pre, "out", precision="fp16"),
        "images=",
    ),
    "the preset ultralytics": (lambda pre: cp.preset("ultralytics"), "auto=False"),
    "the preset yolov5-val": (lambda pre: cp.preset("yolov5-val"), 'rounding="ceil".*batch_shape=None'),
    "the preset detectron2": (lambda pre: cp.preset("detectron2"), "size_divisibility=0"),
    "the preset keras": (lambda pre: cp.preset("keras"), 'mode="tf".*loader="load_img"'),
    "the preset insightface": (lambda pre: cp.preset("insightface"), "opencv=4.*mean=127.5, std=127.5"),
    "the preset paddleocr-det": (lambda pre: cp.preset("paddleocr-det"), 'size=960.*normalize="paddlex"'),
}
# These exited 0. Each has its status now, and the words that say why.
NO_LONGER_PASS = {
    "tensors without the generated cases": (["verify-golden", MODEL.parent, "--tensors=."], 4, "--cases 0"),
    "apply over a file": (
        ["apply", MODEL.parent, MODEL.parent / "inputs/wide.png", "-o", "."],
        2,
        "--overwrite",
    ),
    "export-onnx over a file": (["export-onnx", MODEL.parent, "-o", "mine.onnx"], 2, "--overwrite"),
    "--json over a file": (["check-parity", MODEL.parent, "--json=mine.json"], 2, "--overwrite"),
    "--html over a file": (["check-parity", MODEL.parent, "--html=mine.html"], 2, "--overwrite"),
    "a result inside the bundle": (["check-parity", "bundle", "--json=bundle/result.json"], 2, "inside the bundle"),
}


def unpickled(name):
    return pickle.loads((RELEASED / f"pickles/{name}.pickle").read_bytes())


def test_the_defaults_that_are_worked_out_give_what_they_gave():
    imported = [
        cp.from_torchvision(transforms.Compose([transforms.Resize((8, 8)), transforms.ToTensor()])),
        cp.from_timm({"input_size": (3, 8, 8), "crop_pct": 1, "interpolation": "bilinear", "mean": 0.5, "std": 0.5}),
    ]
    assert [pipeline.spec.decode.exif for pipeline in imported] == ["ignore"] * 2


@pytest.mark.parametrize("name", NOW_REFUSED)
def test_a_call_that_is_now_refused_says_what_to_add(name, pre, cli):
    call, words = NOW_REFUSED[name]
    with pytest.raises(cp.InputError, match=words):
        call(pre)


@pytest.mark.parametrize("name", NO_LONGER_PASS)
def test_a_command_that_no_longer_passes_says_why(name, bundle, cli):
    np.save("wide.npy", cp.load(bundle)(bundle / "inputs/wide.png"))
    for file in ("mine.onnx", "mine.json", "mine.html"):
        Path(file).write_text("mine")
    arguments, status, words = NO_LONGER_PASS[name]
    assert words in cli(*arguments, status=status)


def test_the_old_default_of_a_yuv_array_can_be_named(pre):
    as_released = pre(cv2.cvtColor(NV12, cv2.COLOR_YUV2RGB_NV12), format="rgb")
    assert_identical(pre(NV12, format="nv12", **BT601_LIMITED), as_released)


@pytest.mark.parametrize("name", TENSORS)
def test_a_pickle_gives_the_tensor_that_it_gave(name):
    stored = unpickled(name)
    sample = {"key": "cat", "epoch": 3} if name.startswith("augment") else {}
    tensor = np.asarray((cp.Pipeline(stored) if name == "spec" else stored)(image(90, 130), format="rgb", **sample))
    assert [tensor.dtype.name, list(tensor.shape), hashlib.sha256(tensor.tobytes()).hexdigest()] == TENSORS[name]


def test_a_pickle_keeps_its_fingerprint_note_and_backend():
    spec, on_reference = unpickled("spec"), unpickled("pipeline-on-reference")
    assert spec.fingerprint == "d01b4d4305721dadcec49c14a5e37f005d89557abcbc9658a28a88dc50869fe8"
    assert (on_reference.spec, on_reference.backend, spec.decode.note) == (spec, "reference", "Kept")
    assert unpickled("pipeline-with-an-option").backend_description == "native (scalar)"


@pytest.mark.slow
def test_the_kits_first_example_builds_in_both_ways_that_its_readme_gave(tmp_path):
    kit = cp.export_c(GOLDEN / "yolov5", tmp_path / "kit")
    shutil.copy(RELEASED / "example.cpp", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.10)\nproject(mine CXX)\nadd_subdirectory(kit)\n"
        "add_executable(mine example.cpp)\ntarget_link_libraries(mine consistent_preproc)\n"
    )
    run("cmake", "-S", ".", "-B", "build", cwd=tmp_path)
    run("cmake", "--build", "build", "--target", "mine", cwd=tmp_path)

    folders, sources = (f"-I{kit}", f"-I{kit}/core"), (*kit.glob("core/*.c"), kit / "preproc_spec.c")
    run("gcc", "-O3", "-ffp-contract=off", *folders, "-c", *sources, cwd=tmp_path)
    run("g++", *folders, "example.cpp", *tmp_path.glob("*.o"), "-o", "by-hand", cwd=tmp_path)
    for program in ("build/mine", "by-hand"):
        assert run(tmp_path / program).count(": box (160.0, 80.0, 480.0, 400.0)") == 3
