"""One checkpoint through each real converter and runtime, against one bundle."""

import hashlib
import random
import shutil
import sys

import fleet
import numpy as np
import pytest
from helpers import ROOT, SUPPORT, assert_identical, copy_of_photos, environment, run
from marks import runs_host_programs

import consistent_preproc as cp

pytestmark = [pytest.mark.slow, runs_host_programs]
PRECISIONS = {"litert": "fp32", "litert_int8": "int8", "openvino_int8": "int8", "ncnn": "fp16", "mnn": "fp32"}
SAFE_TO_STORE = ["litert_int8", "openvino", "ncnn", "mnn"]


@pytest.fixture(scope="session")
def files(made_once):
    def convert(folder):
        (folder / "photos").mkdir()
        fleet.record_and_convert(folder, copy_of_photos(folder / "photos", 10))

    return made_once("fleet", convert)


def codes(report):
    return [difference.code for difference in report.differences]


@pytest.mark.parametrize("format", fleet.FILES)
def test_the_sound_file_passes_and_the_wrong_ones_fail(format, files):
    sound, other, swapped = (files / f"{name}{fleet.FILES[format]}" for name in ("sound", "other", "swapped"))
    report = cp.verify(files / "bundle", model=sound)
    assert report.ok and report.precision == PRECISIONS.get(format, report.precision), report
    (ran,) = report.models
    assert ran.sha256[sound.name] == hashlib.sha256(sound.read_bytes()).hexdigest() and ran.median_ms > 0
    assert any(ran.contract in note for note in report.notes) and report.check("pipeline").figures["predictions"]
    assert cp.check_parity(files / "bundle", model=other).exit_status == 1
    report = cp.check_parity(files / "bundle", model=swapped)
    assert (report.exit_status, codes(report)) == (1, ["classes-permuted"]) and "2 and 7" in str(report), report


def test_the_loaded_pipeline_feeds_litert_with_nothing_between(files):
    from ai_edge_litert.interpreter import Interpreter

    model, photo = files / "sound.int8.tflite", files / "photos/coffee.png"
    interpreter = Interpreter(str(model))
    interpreter.allocate_tensors()
    (port,), tensor = interpreter.get_input_details(), cp.load(files / "bundle", model=model)(photo)
    scale, zero_point = port["quantization"]
    plain = cp.load(files / "bundle")(photo).transpose(1, 2, 0)
    assert_identical(tensor, np.clip(np.rint(plain / np.float32(scale)) + zero_point, -128, 127).astype(np.int8))
    interpreter.set_tensor(port["index"], tensor[None])

    def verified(candidate):
        return cp.verify(files / "bundle", model=model, candidate=candidate, cases=0, variations=150)

    assert verified(cp.load(files / "bundle", model=model)).ok
    assert verified(cp.load(files / "bundle")).exit_status == 1


def test_a_kit_for_a_file_that_it_cannot_run_says_so(files, tmp_path):
    kit = cp.export_c(files / "bundle", tmp_path / "kit", model=files / "sound.int8.tflite")
    run("cmake", "-S", kit, "-B", kit / "build")
    run("cmake", "--build", kit / "build", "--target", "verify_golden")
    assert "runs only ONNX" in run(kit / "build/verify_golden", status=4)
    assert "int8_t preproc_element" in (kit / "preproc_spec.h").read_text()
    run(kit / "build/verify_golden", "--no-model")


def test_an_audit_of_one_runtime_against_another(files):
    def audit(name):
        images = list(fleet.crops_of(files / "photos", 150))
        return cp.audit(files / "bundle", images, files / "sound.tflite", format="rgb", against=files / name)

    assert audit("sound.mnn").ok and audit("other.ncnn.param").exit_status == 1


@pytest.mark.parametrize("format", SAFE_TO_STORE)
def test_a_bundle_is_recorded_from_a_converted_file(format, files, tmp_path, without_4k_probes):
    sound, other = (files / f"{name}{fleet.FILES[format]}" for name in ("sound", "other"))
    bundle = cp.make_golden(cp.load(files / "bundle"), tmp_path / "bundle", model=sound, images=files / "photos")
    report = cp.verify(bundle)
    assert report.ok and report.against_onnx_outputs, report
    assert cp.check_parity(bundle, model=other).exit_status == 1
    assert cp.compare_bundles(bundle, bundle).ok and cp.compare_bundles(files / "bundle", bundle).model


@pytest.mark.parametrize(("flags", "precision"), [(["--fp16"], "fp16"), (["--weightQuantBits", "8"], "int8")])
def test_how_mnn_stores_its_weights_is_read(flags, precision, files, tmp_path):
    arguments = ["mnnconvert", "-f", "ONNX", "--modelFile", str(files / "sound.onnx"), "--MNNModel", "m.mnn", *flags]
    run(environment("converters") / "python", "-c", f"import _tools; _tools.mnnconvert({arguments})", cwd=tmp_path)
    report = cp.check_parity(files / "bundle", model=tmp_path / "m.mnn")
    assert (report.ok, report.precision) == (True, precision), report


def damaged_copies(file, folder, count):
    """Cut short, empty, of another format, and with bytes overwritten."""
    content, draw = file.read_bytes(), random.Random(0)
    if file.with_suffix(".bin").exists() and file.suffix in (".xml", ".param"):
        shutil.copy(file.with_suffix(".bin"), folder / "damaged.bin")
    versions = [content[: len(content) // 3], b"", b"\x89PNG" * 99]
    for start in (draw.randrange(8, len(content) - 64) for _ in range(count)):
        versions.append(content[:start] + draw.randbytes(64) + content[start + 64 :])
    for version in versions:
        (path := folder / f"damaged{file.suffix}").write_bytes(version)
        yield path


@pytest.mark.parametrize("format", ["litert", "openvino", "ncnn", "mnn", "executorch"])
def test_a_damaged_file_is_bad_input_and_crashes_nothing(format, files, cli, tmp_path):
    copies = damaged_copies(files / f"sound{fleet.FILES[format]}", tmp_path, 0 if format == "executorch" else 4)
    for _ in range(3):
        assert "damaged." in cli("check-parity", files / "bundle", "--model", next(copies), status=2)
    for path in copies:  # such damage may be in weights, or in bytes that nothing reads
        try:
            outcome = cp.check_parity(files / "bundle", model=path, variations=0)
        except cp.InputError as error:
            outcome = error
        assert outcome.exit_status in (0, 1) or "damaged." in str(outcome), outcome


@pytest.mark.parametrize(
    ("file", "library", "extra"),
    [
        ("sound.tflite", "ai_edge_litert", "litert"),
        ("sound.mnn", "MNN", "mnn"),
        ("sound.pte", "executorch", "executorch"),
    ],
)
def test_a_missing_runtime_exits_4_with_its_install_command(file, library, extra, files, cli, tmp_path):
    (tmp_path / f"{library}.py").write_text("raise ImportError('not here')")
    sys.path.insert(0, str(tmp_path))
    printed = cli("check-parity", files / "bundle", "--model", files / file, status=4)
    assert f"pip install 'consistent-preproc[{extra}]'" in printed


def test_a_runtime_that_crashes_is_survived(files, cli, tmp_path):
    (tmp_path / "ncnn.py").write_text("import os\n__version__ = '0'\nNet = os.abort\n")
    sys.path.insert(0, str(tmp_path))
    assert "crashed" in cli("check-parity", files / "bundle", "--model", files / "sound.ncnn.param", status=2)


@pytest.mark.thorough
def test_a_pretrained_resnet(tmp_path, ten_photos):
    import timm

    sound, other = (timm.create_model(f"resnet18.{name}_in1k", pretrained=True).eval() for name in ("tv", "a1"))
    pre = cp.from_timm(sound)
    cp.export(sound, pre, tmp_path / "bundle", images=ten_photos, progress=False)
    models = {"sound": sound, "other": other, "swapped": fleet.with_swapped_classes(sound, 2, 7)}
    fleet.convert(tmp_path, models, fleet.tensors_of(pre, ten_photos, 30))
    for ending in fleet.FILES.values():
        reports = [cp.check_parity(tmp_path / "bundle", model=tmp_path / f"{name}{ending}") for name in models]
        print(reports[0])
        assert [report.exit_status for report in reports] == [0, 1, 1], reports


@pytest.mark.thorough
def test_logits_that_litert_has_clipped_are_named(tmp_path, ten_photos):
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    pre = cp.from_timm(model)
    cp.export(model, pre, tmp_path / "bundle", images=ten_photos, variations=60, progress=False)
    fleet.convert(tmp_path, {"net": model}, pre.batch(sorted(ten_photos.iterdir())[:7]), ["litert", "litert_clipped"])
    report = cp.check_parity(tmp_path / "bundle", model=tmp_path / "net.clipped.tflite")
    print(report)
    assert (report.exit_status, codes(report)) == (1, ["outputs-clipped"]), report


@pytest.mark.thorough
def test_a_keras_model_with_no_torch_and_no_onnx(tmp_path, ten_photos):
    run(environment("tensorflow") / "python", SUPPORT / "keras_model.py", ten_photos, cwd=tmp_path)
    python, options = environment("litert") / "python", {"cwd": tmp_path, "env": {"PYTHONPATH": str(ROOT)}}
    for library in ("torch", "onnx", "onnxruntime"):
        assert "No module named" in run(python, "-c", f"import {library}", status=1)
    step = {"op": "resize", "kernel": "opencv.linear", "to": {"rule": "exact", "size": [32, 32]}}
    cp.Pipeline(cp.Spec(steps=[step], output={"layout": "hwc"})).save(tmp_path / "spec.json")
    command = python, "-m", "consistent_preproc"
    run(*command, "make-golden", "spec.json", "bundle", "--model", "float.tflite", "--images", ten_photos, **options)
    assert "PASSED" in run(*command, "verify-golden", "bundle", **options)
    assert "uint8 ?x32x32x3" in run(*command, "verify-golden", "bundle", "--model", "uint8.tflite", **options)
    run(*command, "verify-golden", "bundle", "--model", "other.tflite", status=1, **options)


@pytest.mark.thorough
@pytest.mark.parametrize("format", ["litert", "litert_int8", "ncnn"])
def test_on_aarch64(format, files):
    command = ROOT / "scripts/arm64-python", "--runtimes", "-m", "consistent_preproc", "check-parity", files / "bundle"
    print(run(*command, "--model", files / f"sound{fleet.FILES[format]}"))
    run(*command, "--model", files / f"swapped{fleet.FILES[format]}", status=1)
