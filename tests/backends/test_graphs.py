"""Preprocessing inside ONNX: exact on every runtime, and within what TensorRT 8.5 documents."""

import functools
import itertools
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from graph_properties import expected_for, fixed_graphs, frames_for, random_input, save_graphs
from helpers import (
    BT709_LIMITED,
    GOLDEN,
    ROOT,
    assert_identical,
    environment,
    image,
    random_cases,
    run,
    size_pairs,
    source_sizes,
)
from marks import marked
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

import consistent_preproc as cp
from consistent_preproc.backends.onnx.checking import caveats
from consistent_preproc.backends.onnx.graph import PixelInput, build_model, static
from consistent_preproc.runtimes import Runtime, open_session
from consistent_preproc.runtimes.onnx_file import read_model_info
from consistent_preproc.runtimes.onnxruntime import arithmetic_of
from consistent_preproc.spec.kernels import FLOAT_KERNELS

NEED_A_SIZE = ["opencv.linear_exact", "opencv.area", "opencv.cubic", "opencv.lanczos4"]
NEED_A_SIZE += [kernel for kernel in cp.KERNELS if "no_antialias" in kernel or kernel in FLOAT_KERNELS]
FREE_KERNELS = [kernel for kernel in cp.KERNELS if kernel not in NEED_A_SIZE]
# Those of TensorRT 8.5's operator table that the graphs may use. It lists each for float32.
TENSORRT_OPERATORS = {
    *("Abs", "Add", "Cast", "Clip", "Floor", "Gather", "Identity", "MatMul", "Max", "Mul", "Pad", "Reshape"),
    *("Round", "Slice", "Sub", "Transpose"),
}


@functools.lru_cache(maxsize=None)
def graphs():
    return list(fixed_graphs(10, 150))


def portable_graphs():
    """Those that are written with no warning that they are for onnxruntime alone."""
    return [graph for graph in graphs() if not any("only on onnxruntime" in text for text in caveats(*graph[-1]))]


def output_of(model, frames, runtime="onnxruntime"):
    options = {"INFERENCE_PRECISION_HINT": "f32"} if runtime == "openvino" else None  # recent CPUs default to bfloat16
    return Runtime(runtime, options=options).open(model.SerializeToString()).run_batch(frames)["tensor"]


def resizing(kernel, **rule):
    return cp.Spec(steps=[{"op": "resize", "kernel": kernel, "to": rule}])


@pytest.mark.parametrize(
    ("runtime", "every"),
    [
        ("onnxruntime", 1),
        ("opencv", 1),
        pytest.param("openvino", 3, marks=pytest.mark.slow),
        pytest.param("openvino", 1, marks=pytest.mark.thorough),
    ],
)
@pytest.mark.slow
def test_fixed_graphs_are_exact(runtime, every):
    chosen = graphs() if runtime == "onnxruntime" else list(portable_graphs())
    for model, frames, expected, case in chosen[::every]:
        assert_identical(output_of(model, frames, runtime), expected, case)


@pytest.mark.slow
@pytest.mark.parametrize("build", ["1.15", "aarch64"])
@pytest.mark.parametrize("every", marked([5, 1], default=1))
def test_fixed_graphs_are_exact_on_other_builds_of_onnxruntime(every, build, tmp_path):
    chosen = graphs()[::every]
    save_graphs(tmp_path, chosen)
    python = environment("pillow-11") / "python" if build == "1.15" else ROOT / "scripts/arm64-python"
    printed = run(python, ROOT / "tests/support/graph_properties.py", tmp_path, env={"PYTHONPATH": str(ROOT)})
    assert f"{len(chosen)} graphs" in printed and build in printed


def test_fixed_graphs_keep_to_tensorrts_operators_and_types():
    kinds = onnx.TensorProto
    for model, _, _, (spec, _) in portable_graphs():
        onnx.checker.check_model(model, full_check=True)
        assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 13)] and model.ir_version == 7
        assert {node.op_type for node in model.graph.node} <= TENSORRT_OPERATORS

        graph = onnx.shape_inference.infer_shapes(model).graph
        types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info)}
        types.update({constant.name: constant.data_type for constant in graph.initializer})
        for constant in graph.initializer:
            assert constant.data_type == kinds.FLOAT or abs(onnx.numpy_helper.to_array(constant)).max() < 2**31
        for node in graph.node:
            first, *others = (types[name] for name in node.input)
            if first == kinds.UINT8:
                assert (node.op_type, node.input[0], node.attribute[0].i) == ("Cast", "image", kinds.FLOAT)
            else:
                assert first == kinds.FLOAT, (node, spec)
            allowed = {"Gather": {kinds.INT32}}.get(node.op_type, {kinds.FLOAT})
            assert set(others) <= allowed | ({kinds.INT64} if node.op_type in ("Pad", "Reshape", "Slice") else set())


class MatMul(OpRun):
    """As a GPU does it with TF32 on: both inputs keep 11 significant bits."""

    op_domain = ""

    def _run(self, *inputs):
        bits = (np.ascontiguousarray(matrix).view(np.uint32) for matrix in inputs)
        return (np.matmul(*(((word + 0x1000) & 0xFFFFE000).view(np.float32) for word in bits)),)


def with_tf32(model, frames):
    return ReferenceEvaluator(model, new_ops=[MatMul]).run(None, {"image": frames})[0]


def test_fixed_graphs_are_exact_with_tf32(monkeypatch):
    for model, frames, expected, case in portable_graphs():
        assert_identical(with_tf32(model, frames), expected, case)

    # Wider limbs are still exact in float32, so this shows that the rounding above has teeth.
    monkeypatch.setattr(static, "_weight_limbs", lambda weights, largest: static.split_constant(weights, 14))
    spec, pixels = resizing("pillow.bilinear", rule="exact", size=(50, 70)), PixelInput((77, 99))
    model, frames = build_model(spec, pixels), frames_for(pixels)
    assert_identical(output_of(model, frames), expected_for(spec, pixels, frames))
    assert (with_tf32(model, frames) != expected_for(spec, pixels, frames)).any()


@pytest.mark.slow
@pytest.mark.parametrize("kernel", FREE_KERNELS)
@pytest.mark.parametrize("count", marked([100, 290], default=1))
def test_one_graph_takes_any_size(count, kernel):
    seeded = source_sizes(290, seed=kernel)[:count]
    sizes = [*seeded, *((101 * side + 5, side) for side in range(1, 9)), (375, 500), (720, 405)]
    rules = [{"rule": "exact", "size": target} for _, target in size_pairs(4, kernel)]
    rules += [{"rule": "short_side", "length": 23, "max_long_side": 90}, {"rule": "fit", "size": (64, 48)}]
    pairs = [(cp.Pipeline(resizing(kernel, **rule), backend="reference"), rule) for rule in rules]
    sessions = [(pre, open_session(pre.to_onnx().SerializeToString()), rule) for pre, rule in pairs]
    for size, (pre, session, rule) in zip(sizes, itertools.cycle(sessions)):
        pixels = image(*size)
        assert_identical(session.run_batch(pixels[None])["tensor"][0], pre(pixels, format="rgb"), (size, rule))


@pytest.mark.slow
def test_graphs_for_any_size_have_every_rule_step_and_format():
    for pipeline, size, rng in random_cases(300, seed=5, kernels=FREE_KERNELS, warps=False):
        pixels = random_input(size, rng)
        frames, model = frames_for(pixels), build_model(pipeline.spec, pixels._replace(size=None))
        actual = output_of(model, frames.astype(pixels.dtype))
        assert_identical(actual, expected_for(pipeline.spec, pixels, frames), (pipeline.spec, pixels))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["torchvision-imagenet", "yolov5", "mmdet", "detectron2"])
def test_presets_at_photo_sizes_in_one_graph(name):
    pre = cp.preset(name, **({"size_divisibility": 0} if name == "detectron2" else {}))
    session = open_session(pre.to_onnx().SerializeToString())
    for size in [(427, 640), (1080, 1920), (500, 194)]:
        assert_identical(session.run_batch(image(*size)[None])["tensor"][0], pre(image(*size), format="rgb"), size)


@pytest.mark.parametrize("kernel", NEED_A_SIZE)
def test_a_kernel_that_needs_a_size_says_so(kernel):
    with pytest.raises(cp.UnsupportedError, match=f"{kernel} needs a graph for one source size"):
        cp.Pipeline(resizing(kernel, rule="exact", size=(8, 8))).to_onnx()


def test_what_tensorrt_may_not_keep_exact_is_said():
    with pytest.warns(cp.Caveat, match="opencv.area"):
        cp.Pipeline(resizing("opencv.area", rule="exact", size=(8, 8))).to_onnx((21, 30))


def test_export_onnx(cli, tmp_path):
    imagenet = GOLDEN / "torchvision-imagenet"
    assert "identical on 2 probe images" in cli("export-onnx", imagenet, "-o", "a.onnx", "--input-size", "1080x1920")
    assert read_model_info("a.onnx").input[:3] == ("image", "uint8", (None, 1080, 1920, 3))
    assert (tmp_path / "a.onnx").stat().st_size < 1_000_000
    assert cp.load("a.onnx") == cp.load(imagenet)
    options = "--input-size", "48x64", "--format", "nv12", "--range", "full", "--input-dtype", "float32"
    assert "--matrix and --range" in cli("export-onnx", imagenet, "-o", "b.onnx", *options, status=2)
    cli("export-onnx", imagenet, "-o", "b.onnx", *options, "--matrix", "bt601")
    assert read_model_info("b.onnx").input[:3] == ("image", "float32", (None, 72, 64))
    assert "not TensorRT" in cli("export-onnx", imagenet, "-o", "c.onnx")
    assert "even sides" in cli("export-onnx", imagenet, "-o", "d.onnx", "--input-size=5x5", "--format=nv12", status=2)
    assert "HEIGHTxWIDTH" in cli("export-onnx", imagenet, "-o", "d.onnx", "--input-size", "640", status=2)


def test_an_nv12_graph_names_its_conversion_and_converts_so(pre):
    with pytest.raises(cp.InputError, match="matrix='bt709', range='limited'"):
        pre.to_onnx((48, 64), format="nv12")
    frames = frames_for(PixelInput((48, 64), "nv12"))
    actual = output_of(pre.to_onnx((48, 64), format="nv12", **BT709_LIMITED), frames)
    assert_identical(actual, pre.batch(frames, format="nv12", **BT709_LIMITED))


def test_a_graph_that_fails_its_own_check_is_not_written(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(static, "_weight_limbs", lambda weights, largest: static.split_constant(weights, 12)[1:])
    printed = cli("export-onnx", GOLDEN / "torchvision-imagenet", "-o", "a.onnx", "--input-size", "300x400", status=1)
    assert "is not exact" in printed and not list(tmp_path.iterdir())


def test_without_onnxruntime_the_export_is_still_checked(pre, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.warns(cp.Caveat, match="reference evaluator"):
        assert "identical on 2" in pre.to_onnx((40, 50)).metadata_props[-1].value


@pytest.mark.parametrize("size", [(48, 64), None])
def test_joining_keeps_the_models_names_opset_and_metadata(size, bundle, pre):
    model = onnx.version_converter.convert_version(onnx.load(bundle / "model.onnx"), 17)
    model.metadata_props.add(key="classes", value="red green blue")
    onnx.save(model, bundle.parent / "model.onnx")
    joined = pre.to_onnx(size, format="bgr", model=bundle.parent / "model.onnx")

    onnx.checker.check_model(joined)
    info = read_model_info(joined.SerializeToString())
    assert (info.opset, info.metadata["classes"]) == (17, "red green blue")
    assert [port.name for port in (info.input, *info.outputs)] == ["input", "output"]
    assert {node.name for node in model.graph.node} < {node.name for node in joined.graph.node}
    frames = frames_for(PixelInput((48, 64)), 3)
    assert_identical(
        open_session(joined.SerializeToString()).run_batch(frames)["output"],
        open_session(bundle / "model.onnx").run_batch(pre.batch(frames, format="bgr"))["output"],
    )


def test_joining_refuses_what_does_not_fit(bundle, cli):
    model = bundle / "model.onnx"
    cli("export-onnx", bundle, "-o", "joined.onnx", "--model", model)
    assert "joined   pass" in cli("check-parity", bundle, "--model", "joined.onnx")
    assert "already" in cli("export-onnx", bundle, "-o", "twice.onnx", "--model", "joined.onnx", status=2)
    assert "another spec" in cli("export-onnx", GOLDEN / "yolov5", "-o", "a.onnx", "--model", model, status=2)
    assert "is an input" in cli("export-onnx", bundle, "-o", model, "--model", model, status=2)
    bare = onnx.load(model)
    del bare.metadata_props[:]
    onnx.save(bare, "bare.onnx")
    assert "but the spec gives" in cli("export-onnx", GOLDEN / "yolov5", "-o", "a.onnx", "--model=bare.onnx", status=2)


def test_the_onnx_backend_passes_the_shipped_bundles(cli):
    assert "CPUExecutionProvider (fp32)" in cli("verify-golden", "--backend", "onnx", "--provider", "cpu")


@pytest.mark.parametrize("options", [["--backend", "onnx", "--no-model"], []])
@pytest.mark.parametrize(
    ("provider", "message"), [("cuda", "has no provider 'cuda'"), ("azure", "fell back to the CPU")]
)
def test_a_provider_that_does_not_run_is_no_pass(options, provider, message, bundle, cli):
    """The Azure provider is in every CPU wheel. It loads, and takes none of these nodes."""
    assert message in cli("verify-golden", bundle, *options, "--provider", provider, status=4)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_is_listed_but_does_not_start(bundle, cli, monkeypatch):
    listed = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: listed)
    assert "fell back to the CPU" in cli("verify-golden", bundle, "--backend=onnx", "--provider=cuda", status=4)


def test_the_precision_in_force_is_reported(monkeypatch):
    assert arithmetic_of("CUDAExecutionProvider", {}, {}) == "tf32"
    assert arithmetic_of("CUDAExecutionProvider", {"use_tf32": "0"}, {}) == "fp32"
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    assert arithmetic_of("TensorrtExecutionProvider", {}, {}) == "fp32"
    assert arithmetic_of("TensorrtExecutionProvider", {"trt_fp16_enable": "1"}, {}) == "fp16"
    assert arithmetic_of("CoreMLExecutionProvider", {}, {}) is None


@pytest.mark.skipif("CUDAExecutionProvider" not in onnxruntime.get_available_providers(), reason="no CUDA provider")
def test_on_cuda(cli):
    assert "CUDAExecutionProvider" in cli(
        "verify-golden", "--backend", "onnx", "--provider", "cuda", "--precision=tf32"
    )
