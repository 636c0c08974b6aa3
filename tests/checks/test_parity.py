"""check-parity in depth: precisions, tasks, other runtimes and engines, and the first layer that diverges."""

import json
import re

import numpy as np
import pytest
import torch
from conversions import (
    EXACT_INT8,
    EXACT_INT8_FLAG,
    computing_in,
    converted,
    planted,
    quantized,
    tensors_of,
    with_weights,
)
from helpers import BT709_LIMITED, GOLDEN, reseal
from onnxruntime import quantization
from small_models import Then, classifier
from torch import nn
from two_stages import colored_disc
from zoo import SIDE, ZOO, written

import consistent_preproc as cp
from consistent_preproc.bundle import Bundle
from consistent_preproc.runtimes import open_session
from consistent_preproc.runtimes.onnx_file import read_model_info

pytestmark = pytest.mark.usefixtures("without_4k_probes")

NV12 = "--format=nv12", "--matrix=bt601", "--range=limited"
OPENVINO = "--runtime=openvino", "--runtime-option=INFERENCE_PRECISION_HINT=f32"  # some CPUs would take bfloat16


@pytest.fixture(scope="session")
def ten_discs(tmp_path_factory):
    """The shipped bundle's model, with as many images as a reduced precision takes. No test may change it."""
    shipped, random = GOLDEN / "tiny-classifier", np.random.default_rng(0)
    options = {"images": [colored_disc(index % 3, random) for index in range(10)], "format": "rgb"}
    folder = tmp_path_factory.mktemp("ten-discs") / "bundle"
    return cp.make_golden(cp.load(shipped), folder, model=shipped / "model.onnx", **options)


@pytest.mark.parametrize(("runtime", "shown"), [(OPENVINO, "OpenVINO"), (["--runtime=opencv"], "dnn")])
def test_other_runtimes(runtime, shown, bundle, cli):
    assert shown in cli("check-parity", bundle, *runtime)
    with_weights(bundle / "model.onnx", lambda weights: weights * 1.05, layer=1)
    cli("check-parity", bundle, *runtime, "--model", "changed.onnx", status=1)
    cli("check-parity", bundle, *runtime, "--provider", "npu", status=4)


@pytest.mark.parametrize(
    ("change", "passes_from"),
    [
        (lambda weights: weights * 1.001, "tf32"),
        (lambda weights: weights * 1.007, "fp16"),
        (lambda weights: weights * 1.05, "int8"),
        (lambda weights: -weights, None),
    ],
)
def test_each_precision_has_its_tolerance(change, passes_from, ten_discs, cli):
    with_weights(ten_discs / "model.onnx", change)
    passes = False
    for precision in ("fp32", "tf32", "fp16", "int8"):
        passes = passes or precision == passes_from
        with computing_in(precision):
            cli("check-parity", ten_discs, "--model", "changed.onnx", "--variations=400", status=int(not passes))
    assert "fp32, and not at int8" in cli(
        "check-parity", ten_discs, "--model=changed.onnx", "--precision=int8", status=1
    )


def test_a_classifier_with_one_probability(pre, tmp_path):
    cp.export(Then(lambda logits: 0.6 + logits[:, :1].tanh() / 10), pre, tmp_path / "a", task="classifier")
    under_a_half = planted(tmp_path / "a/model.onnx", tmp_path / "b.onnx", "output", offset=-0.2)
    figures = cp.check_parity(tmp_path / "a", model=under_a_half).check("model").figures
    assert figures["changed"] == figures["predictions"] > 0


def test_a_detector_whose_outputs_have_no_batch_axis(pre, tmp_path):
    def listed(logits):
        scores = logits[0].sigmoid()
        kept = scores > scores.mean()
        boxes = (torch.arange(5.0) + logits[0])[:, None] * 10 + torch.tensor([0, 0, 9, 9])
        return [{"boxes": boxes[kept], "scores": scores[kept]}]

    with pytest.raises(cp.UnsupportedError, match="dynamic_batch=False"):
        cp.export(Then(lambda logits: listed(logits)[0]["scores"].sum()), pre, tmp_path / "out")
    parity = cp.export(Then(listed), pre, tmp_path / "out", dynamic_batch=False).parity
    assert parity.check("model").figures["predictions"] and parity.check("batch").status == "skipped"


@pytest.mark.parametrize("format", [NV12, ["--format=bgr"]])
def test_a_joined_model_of_a_size_that_no_case_has(format, bundle, cli):
    cli("export-onnx", bundle, "-o", "camera.onnx", "--input-size=90x160", *format, "--model", bundle / "model.onnx")
    assert "on probes" in cli("check-parity", bundle, "--model", "camera.onnx")
    name = with_weights("camera.onnx", lambda weights: weights * 1.2, layer=1)
    assert name in cli("check-parity", bundle, "--model", "changed.onnx", status=1)


@pytest.mark.parametrize("kind", ["trtexec", "raw", "npy"])
def test_another_engine_through_files(kind, bundle, cli, tmp_path):
    assert "Nothing was checked yet" in cli("check-parity", bundle, "--write-inputs", "inputs")
    session, folder = open_session(bundle / "model.onnx"), tmp_path / "outputs"
    folder.mkdir()

    def run_engine(case, offset=0.0):
        batch = np.fromfile(f"inputs/{case}.input.raw", "<f4").reshape(1, 3, 32, 32)
        values = session.run_batch(batch)["output"] + np.float32(offset)
        if kind == "trtexec":
            numbers = ", ".join(f"{value:g}" for value in values.ravel())
            text = f'[\n  {{ "name" : "output"\n  , "dimensions" : "1x3"\n  , "values" : [ {numbers} ]\n  }}\n]\n'
            (folder / f"{case}.json").write_text(text)
        elif kind == "raw":
            values.tofile(folder / f"{case}.output.raw")
        else:
            np.save(folder / f"{case}.npy", values[0])

    first, *others = (case.name for case in Bundle(bundle).cases)
    for case in others:
        run_engine(case)
    assert first in cli("check-parity", bundle, "--outputs", folder, status=4)
    for offset, status in [(0, 0), (0.1, 1), (np.nan, 1)]:
        run_engine(first, offset)
        cli("check-parity", bundle, "--outputs", folder, status=status)


def test_operators_that_tensorrt_lacks_are_named(pre, tmp_path):
    with pytest.warns(cp.Caveat, match="TensorRT 8.5 .* lacks .*: LayerNormalization"):
        cp.export(nn.Sequential(classifier(), nn.LayerNorm(5)), pre, tmp_path / "out", opset=17)


@pytest.mark.parametrize("layer", [0, 1])
@pytest.mark.parametrize("options", [[], OPENVINO])
def test_a_changed_weight_is_traced_to_its_node(layer, options, bundle, cli, tmp_path):
    name = with_weights(bundle / "model.onnx", lambda weights: weights * 1.01, layer)
    printed = cli("check-parity", bundle, "--model", "changed.onnx", *options, "--json", "out.json", status=1)
    assert f"diverges is the node {name}," in printed
    assert json.loads((tmp_path / "out.json").read_text())["first_layer"] == name


class DiffersWhenTraced(nn.Module):
    def forward(self, batch):
        return batch * (1.5 if torch.jit.is_tracing() else 1.25)


def test_at_export_the_module_that_diverges_is_named(pre, tmp_path):
    model = Then(lambda logits: logits)
    model.net.insert(5, DiffersWhenTraced())
    with pytest.raises(cp.MismatchError, match=r"output of the module net\.5; the nearest node is /model/net/net\.5/"):
        cp.export(model, pre, tmp_path / "out")


@pytest.mark.slow
@pytest.mark.parametrize(("size", "format"), [(None, "rgb"), ((48, 64), "bgr"), ((48, 64), "nv12")])
def test_export_can_join(size, format, pre, tmp_path, cli):
    conversion = BT709_LIMITED if format == "nv12" else {}
    cp.export(classifier(), pre, "out", join=True, input_size=size, input_format=format, **conversion)
    assert "joined   pass" in cli("verify-golden", "out")
    name = with_weights("out/joined.onnx", lambda weights: weights * 1.2, layer=1)
    assert cp.check_parity("out", model="changed.onnx").first_layer == name


def test_a_float16_input_in_every_check(ten_discs, cli, tmp_path):
    bundle = ten_discs
    converted(bundle / "model.onnx", "half.onnx", "fp16")
    assert read_model_info("half.onnx").input.dtype == "float16"
    assert "See --precision fp16" in cli("check-parity", bundle, "--model", "half.onnx", "--precision=fp32", status=1)
    for command in ("check-parity", "verify-golden"):
        assert "It was judged at fp16: the file is fp16" in cli(command, bundle, "--model", "half.onnx")
    cli("export-onnx", bundle, "-o", "camera.onnx", "--input-size=90x160", *NV12, "--model", "half.onnx")
    assert "on probes and images" in cli("check-parity", bundle, "--model", "camera.onnx", "--precision", "fp16")

    assert "float16 1x3x32x32" in cli("check-parity", bundle, "--model", "half.onnx", "--write-inputs", "inputs")
    for path in (tmp_path / "inputs").iterdir():
        (values,) = open_session("half.onnx").run_batch(np.fromfile(path, "<f2").reshape(1, 3, 32, 32)).values()
        values.tofile(str(path).replace(".input.", ".output."))
    cli("check-parity", bundle, "--outputs", "inputs", "--precision", "fp16")


def test_without_images_nothing_passes_at_a_reduced_precision(bundle, cli):
    cli("make-golden", bundle, "probes", "--model", bundle / "model.onnx")
    cli("check-parity", "probes")
    for command in ("check-parity", "verify-golden"):
        printed = cli(command, "probes", "--model", converted(bundle / "model.onnx", "half.onnx", "fp16"), status=4)
        assert "spoiled  UNSURE" in printed and "--images" in printed and "INCONCLUSIVE" in printed


@pytest.mark.parametrize("command", ["check-parity", "verify-golden"])
def test_three_images_are_too_few_for_a_pass_but_not_for_a_mismatch(command, bundle, ten_discs, cli):
    half = "--model", converted(bundle / "model.onnx", "half.onnx", "fp16"), "--precision=fp16"
    cli(command, ten_discs, *half)
    assert "there are 3 of the 10 that it takes" in cli(command, bundle, *half, status=4)
    with_weights(bundle / "model.onnx", lambda weights: -weights)
    cli(command, bundle, "--model=changed.onnx", "--precision=fp16", status=1)


@pytest.mark.parametrize("command", ["check-parity", "verify-golden"])
def test_the_verdict_says_when_the_outputs_came_from_the_onnx_file(command, bundle, ten_discs, cli):
    with_weights(bundle / "model.onnx", lambda weights: weights * 1.000001)
    for model in ([], ["--model=changed.onnx"]):
        from_onnx, from_torch = (cli(command, each, *model).splitlines()[-1] for each in (ten_discs, bundle))
        assert from_onnx.startswith("PASSED against the outputs of the bundle's own model file, and not")
        assert from_torch.startswith("PASSED") and "ONNX" not in from_torch


def test_outputs_that_do_not_vary_are_not_recorded(bundle, cli, tmp_path):
    with_weights(bundle / "model.onnx", lambda weights: weights * 0, layer=0)
    assert "same outputs for every input" in cli("make-golden", bundle, "out", "--model=changed.onnx", status=2)
    assert not (tmp_path / "out").exists()


class Finder(nn.Module):
    """A box for each 8x8 cell that is close to one colour."""

    def __init__(self, color):
        super().__init__()
        corners = torch.cartesian_prod(torch.arange(4.0), torch.arange(4.0)) * 8
        self.color, self.cells = torch.tensor(color).view(3, 1), torch.cat([corners, corners + 8], 1)

    def forward(self, batch):
        scores = 1 - 10 * (nn.functional.avg_pool2d(batch, 8)[0].flatten(1) - self.color).abs().sum(0)
        kept = (scores > 0.5).nonzero()[:, 0]
        return {"boxes": self.cells[kept], "scores": scores[kept], "labels": kept * 0 + 1}


@pytest.mark.filterwarnings("ignore")
def test_a_detector_that_can_never_find_anything_does_not_pass_at_fp32(pre, cli, tmp_path):
    images = np.full((2, 36, 36, 3), (250, 130, 10), np.uint8)
    sound = Finder(pre(images[0], format="rgb")[:, 0, 0])
    images[0, :18, :, 0], images[0, 18:], images[1, :, 18:, 0] = 249, 0, 248
    names = {"input_names": ["input"], "output_names": ["boxes", "scores", "labels"]}
    torch.onnx.export(Finder([99.0] * 3), torch.zeros(1, 3, 32, 32), "blind.onnx", dynamo=False, **names)

    with pytest.raises(cp.InputError, match="add images in which it finds something"):
        cp.export(sound, pre, "out", dynamic_batch=False)
    assert cp.export(sound, pre, "out", images=list(images), format="rgb", dynamic_batch=False)
    for command in ("check-parity", "verify-golden"):
        cli(command, "out", "--model=blind.onnx", status=1)
    assert "no box has a score over 1" in cli("check-parity", "out", "--score-threshold=1", status=4)


@pytest.mark.parametrize(("of_peak", "precision"), [(0, "fp32"), (0.005, "tf32"), (0.02, "fp16"), (0.2, "int8")])
def test_a_tolerance_of_format_1_is_read_as_its_precision(of_peak, precision, bundle):
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["model"]["tolerance"]["of_peak"] = of_peak
    reseal(bundle, manifest)
    report = cp.check_parity(bundle)
    assert Bundle(bundle).model.precision.name == precision
    assert (report.precision, report.exit_status) == ("fp32", 0)  # as its own file is


@pytest.mark.parametrize("format", ["QDQ", "QOperator"])
@pytest.mark.parametrize("layer", [0, 1])
def test_the_trace_goes_through_quantised_nodes(format, layer, ten_discs, cli):
    bundle, at_int8 = ten_discs, {"precision": "int8", "runtime_options": EXACT_INT8}
    options = {"quant_format": quantization.QuantFormat[format], "activation_type": quantization.QuantType.QUInt8}
    quantized(bundle / "model.onnx", "sound.onnx", tensors_of(bundle), **options)
    assert cp.check_parity(bundle, model="sound.onnx", **at_int8)
    name = with_weights(bundle / "model.onnx", lambda weights: weights[::-1], layer)
    quantized("changed.onnx", "broken.onnx", tensors_of(bundle), **options)
    report = cp.check_parity(bundle, model="broken.onnx", **at_int8)
    assert report.first_layer in (name, f"{name}_quant") and report.differences[0].certain


@pytest.mark.slow
def test_scores_that_the_quantiser_joins_to_coordinates(ten_photos, cli):
    pre = cp.preset("torchvision-imagenet", size=SIDE)
    tensors = [pre(path) for path in ten_photos.iterdir()]
    model = written(ZOO["ultralytics"], "yolo.onnx", tensors)
    cp.make_golden(pre, "out", images=ten_photos, model=model, task="ultralytics", precision="int8")
    printed = cli("check-parity", "out", "--model", quantized(model, "int8.onnx", tensors), EXACT_INT8_FLAG, status=1)
    assert "output0 scores stays at 0 on every case" in printed
    assert re.search(r"node /Concat_\d, which is quantised in steps of 2\.\d+, .* reaches only [01]", printed)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("layer", "named"), [(nn.BatchNorm2d(4), "BatchNormalization"), (nn.Dropout(), "Dropout")])
@pytest.mark.parametrize("opset", [13, 15])
def test_a_graph_in_training_mode_is_named(layer, named, opset, bundle, cli):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), layer)
    options = {"dynamo": False, "opset_version": opset, "do_constant_folding": False}
    torch.onnx.export(model, torch.rand(1, 3, 32, 32), "eval.onnx", **options)
    torch.onnx.export(
        model, torch.rand(1, 3, 32, 32), "train.onnx", training=torch.onnx.TrainingMode.TRAINING, **options
    )
    assert read_model_info("eval.onnx").training_nodes == []
    for command in ("check-parity", "verify-golden"):
        assert f"in training mode, at /1/{named}" in cli(command, bundle, "--model", "train.onnx", status=1)
    assert f"in training mode, at /1/{named}" in cli("make-golden", bundle, "out", "--model", "train.onnx", status=2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("width", [-1, 5])
def test_a_constant_batch_is_named(width, pre, cli):
    cp.export(classifier(), pre, "out")
    model, options = (
        Then(lambda logits: logits.reshape(len(logits), width)).eval(),
        {"dynamo": False, "input_names": ["x"]},
    )
    torch.onnx.export(model, torch.rand(1, 3, 32, 32), "traced.onnx", dynamic_axes={"x": {0: "n"}}, **options)
    assert "the batch size is a constant in the graph" in cli(
        "verify-golden", "out", "--model", "traced.onnx", status=1
    )
    torch.onnx.export(model, torch.rand(3, 3, 32, 32), "three.onnx", **options)
    assert "batch    pass    in batches of 3:" in cli("verify-golden", "out", "--model", "three.onnx")
