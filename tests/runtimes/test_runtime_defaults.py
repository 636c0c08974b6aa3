"""A check runs the session that a plain program gets, with no setting that the user did not name."""

import functools
import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from conversions import EXACT_INT8, EXACT_INT8_FLAG, converted, with_weights
from helpers import GOLDEN, IS_ARM, run

import consistent_preproc as cp

pytestmark = pytest.mark.skipif(IS_ARM, reason="these are the runtimes' shortcuts on x86-64")


def brightness_filters(path):
    """Weights of one sign, whose INT8 sums saturate most."""
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 13]>
        net (float[n, 3, 32, 32] input) => (float[n, 10] output) {
            maps = Conv<pads = [1, 1, 1, 1]>(input, filters)
            active = Relu(maps)
            pooled = AveragePool<kernel_shape = [16, 16], strides = [16, 16]>(active)
            features = Flatten(pooled)
            output = MatMul(features, classes)
        }""")
    filters = random.normal(size=(16, 1, 1, 1)) * random.normal(1, 0.1, (16, 3, 3, 3))
    for name, values in (("filters", filters), ("classes", random.normal(size=(64, 10)) / 30)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    onnx.save(model, path)
    return path


def saturates_here(model, tensors):
    exact = onnxruntime.SessionOptions()
    exact.add_session_config_entry("session.x64quantprecision", "1")
    outputs = [onnxruntime.InferenceSession(model, options).run(None, {"input": tensors}) for options in (None, exact)]
    return not np.allclose(*outputs, atol=0.1 * np.std(outputs))


def on_haswell(*arguments, status=0):
    emulator = "qemu-x86_64", "-cpu", "Haswell,check=off"
    return run(*emulator, sys.executable, "-m", "consistent_preproc", *arguments, cwd=".", status=status)


@pytest.mark.slow
def test_int8_that_passes_only_with_a_setting_is_a_mismatch_with_that_fix(pre, cli):
    images = list(np.random.default_rng(0).integers(140, 256, (10, 2, 2, 3), np.uint8))  # bright ones saturate most
    tensors, model = (
        pre.batch([*images, 255 - images[0] // 2 * 2, 0 * images[0]], format="rgb"),
        brightness_filters("model.onnx"),
    )
    cp.make_golden(pre, "out", images=images, format="rgb", model=model, precision="int8")
    check = "check-parity", "out", "--model", converted(model, "int8.onnx", "int8", tensors)
    without_vnni = cli if saturates_here("int8.onnx", tensors) else on_haswell

    without_vnni(*check, "--json=result.json", status=1)
    (cause,) = json.loads(Path("result.json").read_text())["differences"]
    assert "saturate" in cause["message"] and "--runtime-option session.x64quantprecision=1" in cause["mend"]
    assert "with session.x64quantprecision=1" in without_vnni(*check, EXACT_INT8_FLAG)

    with_weights(model, lambda weights: -weights)
    broken = converted("changed.onnx", "broken.onnx", "int8", tensors)
    assert "x64quantprecision" not in cli("check-parity", "out", "--model", broken, status=1)


@pytest.mark.parametrize("check", ["check_parity", "verify", "audit", "verify_stages"])
def test_onnxruntime_gets_the_settings_that_were_named_and_no_others(check, two_stages, pre, cli, monkeypatch):
    bundle, video = GOLDEN / "tiny-classifier", two_stages / "discs#1.mkv"
    model, stages = bundle / "model.onnx", (two_stages / "detector", two_stages / "classifier")
    int8 = converted(model, "int8.onnx", "int8", list(map(pre, cp.video_frames(video, frames=2))))
    checked = {
        "check_parity": functools.partial(cp.check_parity, bundle, model=int8, precision="int8"),
        "verify": functools.partial(cp.verify, bundle, model=int8, precision="int8"),
        "audit": functools.partial(cp.audit, pre, video, model, frames=2, against=int8, precision="int8"),
        "verify_stages": functools.partial(
            cp.verify_stages, *stages, classifier_model=int8, classifier_precision="int8"
        ),
    }[check]
    settings, opened, session = {}, [], onnxruntime.InferenceSession

    def watched(model, options, **more):
        if model == int8:
            opened.append(dict(settings))
        settings.clear()
        return session(model, options, **more)

    monkeypatch.setattr(onnxruntime, "InferenceSession", watched)
    monkeypatch.setattr(onnxruntime.SessionOptions, "add_session_config_entry", staticmethod(settings.__setitem__))
    for options in ({}, EXACT_INT8):
        opened.clear()
        checked(runtime_options=options)
        assert opened[0] == options  # a later session may look for the cause of a failure


def test_openvino_keeps_its_own_precision(cli, monkeypatch):
    """On a stand-in for a CPU that has bfloat16, where the default makes every weight 1% larger."""
    import openvino

    bundle, compile_model, configs = GOLDEN / "tiny-classifier", openvino.Core.compile_model, []
    with_weights(bundle / "model.onnx", lambda weights: weights * 1.01)

    def with_bfloat16(core, model, device, config):
        configs.append(config)
        if config:
            return compile_model(core, model, device, config)
        compiled = compile_model(core, "changed.onnx", device, {"INFERENCE_PRECISION_HINT": "f32"})
        compiled.get_property = lambda name: openvino.Type.bf16
        return compiled

    monkeypatch.setattr(openvino.Core, "compile_model", with_bfloat16)
    printed = cli("check-parity", bundle, "--runtime=openvino", "--precision=fp32", status=1)
    assert configs[0] == {} and "CPU (bf16)" in printed and "--runtime-option INFERENCE_PRECISION_HINT=f32" in printed
    printed = cli("check-parity", bundle, "--runtime=openvino", "--runtime-option", "INFERENCE_PRECISION_HINT=f32")
    assert "CPU (fp32), with INFERENCE_PRECISION_HINT=f32" in printed


def test_a_setting_that_cannot_be_passed_on_is_refused(cli):
    check = "check-parity", GOLDEN / "tiny-classifier"
    assert "KEY=VALUE" in cli(*check, "--runtime-option", "session.x64quantprecision", status=2)
    assert "it takes none" in cli(*check, "--runtime=opencv", EXACT_INT8_FLAG, status=2)
