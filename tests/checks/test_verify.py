"""make-golden and verify-golden: what passes, what fails, and with which exit status."""

import functools
import json
import shutil
import sys

import cv2
import numpy as np
import onnx
import pytest
from helpers import BT601_LIMITED, GOLDEN, as_opencv, assert_identical, python
from marks import marked
from rewrites import MISTAKES, imagenet

import consistent_preproc as cp
from consistent_preproc.backends import reference
from consistent_preproc.bundle import Bundle, reading
from consistent_preproc.inputs import Frame

IMAGENET = GOLDEN / "torchvision-imagenet"


def test_the_shipped_bundles_pass_and_are_small(cli):
    printed = cli("verify-golden", "--json", "result.json")
    assert "0 of 26 top-1 predictions changed" in printed
    assert printed.count("\n") < 24
    with open("result.json") as result:
        assert len(json.load(result)["bundles"]) == len(cp.KERNELS) + len(cp.WARP_KERNELS) + 3
    assert sum(path.stat().st_size for path in GOLDEN.rglob("*") if path.is_file()) < 3_500_000


def test_a_correct_rewrite_passes(tmp_path):
    """Pillow clips 16-bit gray, so the spec must say that training did."""
    bundle = cp.make_golden(cp.preset("torchvision-imagenet", sixteen_bit="clip_gray"), tmp_path / "bundle")
    report = cp.verify(bundle, candidate=imagenet)
    assert report.ok and report.check("tensor").compared >= 15
    assert cp.verify(IMAGENET, candidate=lambda path: imagenet(path)[None]).check("tensor").status == "passed"


@pytest.mark.parametrize("mistake", MISTAKES)
def test_each_mistake_is_caught_by_the_probes_alone(mistake, cli, tmp_path):
    (tmp_path / f"deploy_{mistake}.py").write_text(
        f"import rewrites\nrun = lambda p: rewrites.imagenet(p, {mistake!r})"
    )
    printed = cli("verify-golden", IMAGENET, "--candidate", f"deploy_{mistake}:run", status=1)
    assert "% of values differ, by up to" in printed


@pytest.mark.parametrize("sizes", marked([(32, 36), (64, 64), (227, 256), (299, 342)], quick=1, default=2), ids=str)
def test_probes_follow_the_spec(sizes, tmp_path):
    crop, short = sizes
    pre = cp.preset("torchvision-imagenet", size=crop, resize=short, sixteen_bit="clip_gray")
    cp.make_golden(pre, tmp_path / "bundle")
    for mistake in (None, *MISTAKES):
        report = cp.verify(
            tmp_path / "bundle", candidate=functools.partial(imagenet, mistake=mistake, crop=crop, short=short)
        )
        assert report.exit_status == (1 if mistake else 0), mistake


def test_the_shipped_classifier_is_trained_and_minds_the_channel_order(bundle, pre):
    opened = Bundle(bundle)
    predicted = {case.origin: opened.outputs(case)["output"].argmax() for case in opened.cases}
    assert [predicted[name] for name in ("red.png", "green.png", "blue.png")] == [0, 1, 2]
    report = cp.verify(bundle, candidate=lambda path: pre(cp.decode(path), format="bgr"))
    assert "image-red" in [
        found.case for found in report.check("pipeline").findings if "top-1 changed" in found.message
    ]


def test_a_model_with_other_weights_fails(bundle, cli):
    model = onnx.load(bundle / "model.onnx")
    weights = model.graph.initializer[0]
    weights.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights) * np.float32(1.01), weights.name))
    onnx.save(model, "other.onnx")
    assert "first stage that differs is model" in cli("verify-golden", bundle, "--model", "other.onnx", status=1)
    cli("check-parity", bundle, "--model", "other.onnx", status=1)
    shutil.copy("other.onnx", bundle / "model.onnx")
    cli("verify-golden", bundle, status=3)


def test_without_a_runtime(bundle, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "consistent-preproc[runtime]" in cli("verify-golden", bundle, status=4)
    cli("check-parity", bundle, status=4)
    cli("verify-golden", bundle, "--no-model")
    assert "not checked, because onnxruntime is not installed" in cli("verify-golden")


@pytest.fixture(scope="module")
def with_model(tmp_path_factory):
    old = GOLDEN / "tiny-classifier"
    images = sorted(old.glob("inputs/image-*"))
    return cp.make_golden(
        cp.load(old), tmp_path_factory.mktemp("v") / "bundle", images=images, model=old / "model.onnx"
    )


def test_a_bundle_of_format_1_passes_code_only_with_the_search(bundle, with_model, pre):
    report = cp.verify(bundle, candidate=pre, cases=0)
    assert report.exit_status == 4 and [check.name for check in report.checks if check.status != "passed"] == ["scope"]
    assert cp.verify(bundle, candidate=pre).ok
    assert cp.verify(with_model, candidate=pre).ok  # which was recorded so
    assert cp.verify(bundle).ok


@pytest.mark.slow
def test_tensors_from_other_code(with_model, cli, tmp_path):
    verify = functools.partial(cli, "verify-golden", with_model, "--cases=0", "--tensors")
    files = [path for path in (with_model / "inputs").iterdir() if path.suffix != ".raw"]
    cli("apply", with_model, *files, "-o", "raw", "--raw")
    cli("apply", with_model, *files, "-o", "npy")
    verify("raw"), verify("npy")
    good = np.load("npy/wide.npy")
    for wrong in (good.astype("f8"), good.transpose(1, 2, 0), good[:, 1:], np.nextafter(good, 9), good * np.nan):
        np.save("npy/wide.npy", wrong)
        verify("npy", status=1)
    (tmp_path / "raw/wide.raw").write_bytes(good.tobytes()[:-1])
    verify("raw", status=1)
    (tmp_path / "raw/wide.raw").unlink()
    assert "no wide.npy" in verify("raw", status=4)
    (tmp_path / "empty").mkdir()
    verify("empty", status=4)
    verify("absent", status=2)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["rgb", "bgr", "rgba", "bgra", "gray", "nv12", "i420", "yuyv", "uyvy"])
def test_a_candidate_can_take_arrays(format, recorded, bundle, pre):
    def convert(frame):
        code = f"YUV2RGB_{format}" if format in ("nv12", "i420", "yuyv", "uyvy") else f"{format}2RGB"
        return frame if format == "rgb" else cv2.cvtColor(frame, getattr(cv2, f"COLOR_{code.upper()}"))

    verify = functools.partial(cp.verify, candidate_format=format, **as_opencv(format))
    assert verify(recorded, candidate=lambda frame: pre(convert(frame), format="rgb")).ok
    assert verify(bundle, candidate=lambda frame: pre(convert(frame)[::-1], format="rgb")).exit_status == 1


def test_frames_keep_their_pitch_and_conversion(recorded, bundle, pre):
    def candidate(frame):
        assert frame.strides[0] > frame.shape[1]
        return pre(frame, format="nv12", matrix="bt709", range="full")

    verify = functools.partial(cp.verify, candidate=candidate, candidate_format="nv12", cases=0)
    assert verify(recorded, matrix="bt709", range="full").ok
    assert verify(bundle, **BT601_LIMITED).exit_status == 1
    assert verify(GOLDEN / "pillow.box", **BT601_LIMITED).check("tensor").status == "unavailable"


@pytest.mark.parametrize("candidate", [lambda path: 1 / 0, lambda path: sys.exit(0), lambda path: None])
def test_a_candidate_that_gives_nothing_is_no_pass(candidate, with_model):
    report = cp.verify(with_model, candidate=candidate)
    assert report.exit_status == 4 and not report


def test_another_jpeg_decoder_is_named_and_the_resize_is_still_tested(bundle, monkeypatch):
    decode = reading.to_frame

    def other_decoder(source, policy):
        frame = decode(source, policy)
        return Frame.of_pixels(frame.rgb() ^ 1) if source.suffix == ".jpg" else frame

    monkeypatch.setattr(reading, "to_frame", other_decoder)
    report = cp.verify(bundle)
    assert [check.status for check in report.checks] == ["passed", "failed", *["passed"] * 4, "failed"]
    assert report.stage == "decode"
    assert report.check("decode").findings[0].distance.largest == 1


def test_a_faulty_backend_is_traced_to_its_stage(bundle, monkeypatch):
    resample = reference._resample
    monkeypatch.setattr(reference, "_resample", lambda *arguments: resample(*arguments) | 1)
    report = cp.verify(bundle, backend="reference", model=False)
    assert (report.exit_status, report.stage) == (1, "resize")


def test_what_changed_in_the_environment_is_shown(bundle, cli, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "riscv64")
    assert "machine x86_64 -> riscv64" in cli("verify-golden", bundle)


def test_a_bundle_is_never_overwritten_unasked(cli, photos, tmp_path):
    cli("init", "--preset", "yolov5", "--size", "32x64", "-o", "spec.json")
    cli("make-golden", "spec.json", "bundle")
    assert "--overwrite" in cli("make-golden", "spec.json", "bundle", status=2)
    assert "is not a bundle" in cli("make-golden", "spec.json", photos, "--overwrite", status=2)
    (tmp_path / "bundle/notes.txt").write_text("mine")
    assert "would delete it" in cli("make-golden", "spec.json", "bundle", "--overwrite", status=2)
    (tmp_path / "bundle/notes.txt").unlink()
    cli("make-golden", "spec.json", "bundle", "--images", photos, "--overwrite")

    (photos / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    assert "broken.jpg" in cli("make-golden", "spec.json", "bundle", "--images", photos, "--overwrite", status=2)
    assert "dog.png" in [case.origin for case in Bundle("bundle").cases]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bundle", "photos", "spec.json"]


def test_make_golden_takes_a_model_with_side_files(bundle, cli, tmp_path):
    onnx.save(
        onnx.load(bundle / "model.onnx"),
        "net.onnx",
        save_as_external_data=True,
        location="net.data",
        size_threshold=200,
    )
    cli("make-golden", "net.onnx", "copy", "--model", "net.onnx")
    cli("verify-golden", "copy")
    (tmp_path / "copy/net.data").write_bytes((tmp_path / "net.data").read_bytes()[::-1])
    assert "net.data" in cli("verify-golden", "copy", status=3)
    cli("init", "--preset", "yolov5")
    assert "another spec" in cli("make-golden", "preproc.json", "mixed", "--model", "net.onnx", status=2)


def test_init_and_apply(cli, photos, pre, tmp_path):
    cli("init", "--preset", "torchvision-imagenet", "--size", "32", "-o", "spec.json")
    assert "--overwrite" in cli("init", "--preset", "yolov5", "-o", "spec.json", status=2)
    cli("init", "--preset", "yolov5", "--set", "auto=True", "--set", "stride=64", "-o", "yolo.json")
    assert cp.load("yolo.json") == cp.preset("yolov5", auto=True, stride=64)
    cli("init", "--from-torchvision", "ResNet18_Weights.DEFAULT", "--pillow", "10.4", "-o", "resnet.json")
    assert cp.load("resnet.json") == cp.preset("torchvision-imagenet", sixteen_bit="clip_gray")
    cli("init", "--from-timm", "resnet18.a1_in1k", "-o", "timm.json")

    (photos / "broken.png").write_text("text")
    assert "broken.png: is not a JPEG" in cli("apply", "spec.json", photos, "-o", "out", status=2)
    assert_identical(np.load("out/dog.npy"), pre(photos / "dog.png"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["verify-golden", "nowhere"], "nowhere: no such folder"),
        (["verify-golden", "."], "is not a bundle"),
        (["verify-golden", "--candidate", "a:b"], "name the bundle"),
        (["verify-golden", IMAGENET, "--candidate", "absent:run"], "can't be imported"),
        (["verify-golden", IMAGENET, "--candidate", "os"], "module:function"),
        (["verify-golden", IMAGENET, "--candidate-format", "bgr"], "go with a candidate"),
        (["verify-golden", IMAGENET, "--provider", "cuda"], "no option 'provider'"),
        (["apply", "absent.json", "x.png", "-o", "out"], "absent.json: can't be read"),
        (["apply", IMAGENET, "x.png", "-o", "out"], "x.png: no such file"),
        (["make-golden", IMAGENET, "out", "--images", "."], "holds no images"),
        (["make-golden", IMAGENET, "out", "--model", IMAGENET / "spec.json"], "is not an ONNX model"),
        (["init", "--preset", "yolov5", "-o", "."], "can't be written"),
        (["init"], "give one source"),
    ],
)
def test_bad_usage_gets_one_line(arguments, message, cli):
    printed = cli(*arguments, status=2)
    assert message in printed and printed.count("\n") == 1


def test_an_error_replaces_an_earlier_json_result(bundle, cli, tmp_path):
    cli("verify-golden", bundle, "--json", "result.json")
    (bundle / "table.npy").unlink()
    cli("verify-golden", bundle, "--json", "result.json", status=3)
    assert json.loads((tmp_path / "result.json").read_text())["ok"] is False


def test_verifying_needs_no_torch_and_no_network(bundle):
    script = f"""
import sys
sys.addaudithook(lambda event, arguments: event.startswith("socket.") and sys.exit(event))
sys.modules.update(torch=None, onnx=None, cv2=None)
import consistent_preproc as cp
print(cp.verify({str(bundle)!r}).check("model").status)
"""
    assert python("-c", script) == "passed\n"


def test_the_budget_of_changes_reaches_the_parity_check(cli, bundle):
    assert "max_changed" in cli("verify-golden", bundle, "--max-changed", "2", status=2)
