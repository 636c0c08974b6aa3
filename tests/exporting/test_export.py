"""cp.export and check-parity on small models."""

import copy

import numpy as np
import onnx
import pytest
import torch
from helpers import BT709_LIMITED, GOLDEN, ROOT, assert_identical, environment, image, python, run
from small_models import Then, classifier
from torch import nn
from videos import BT709, planes_of, write_video

import consistent_preproc as cp
from consistent_preproc.bundle import Bundle
from consistent_preproc.runtimes import open_session
from consistent_preproc.runtimes.onnx_file import read_model_info

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_4k_probes")]

TEN_COLORS = [image(2, 2, seed=seed) for seed in range(10)]


def test_export_writes_a_checked_bundle_and_leaves_the_model_alone(pre, photos, tmp_path, cli):
    model = classifier()
    model[3].eval()
    state, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    result = cp.export(model, pre, tmp_path / "out", images=photos)

    assert [part.training for part in model] == [index != 3 for index in range(9)]
    for name, tensor in model.state_dict().items():
        assert_identical(tensor, state[name])
    assert torch.equal(random_state, torch.get_rng_state())
    written = onnx.load(tmp_path / "out/model.onnx")
    assert (result.opset, result.ir_version) == (written.opset_import[0].version, written.ir_version) == (13, 7)
    assert read_model_info(tmp_path / "out/model.onnx").input.shape == (None, 3, 32, 32)
    assert cp.load(tmp_path / "out/model.onnx") == cp.load(tmp_path / "out") == pre
    assert Bundle(tmp_path / "out").model.precision.name == "fp32"
    assert [check.status for check in result.parity.checks] == ["passed"] * 4
    assert "batch    pass" in cli("check-parity", "out")
    with pytest.raises(cp.InputError, match="overwrite"):
        cp.export(model, pre, tmp_path / "out")


def test_the_lowest_opset_that_works_is_written(pre, tmp_path, capfd):
    needs_14 = Then(lambda logits: torch.tril(logits[:, None] * logits[..., None]))
    assert cp.export(needs_14, pre, tmp_path / "a", task="values").opset == 14
    assert not capfd.readouterr().out
    with pytest.raises(cp.UnsupportedError, match="opset 13"):
        cp.export(needs_14, pre, tmp_path / "b", task="values", opset=13)
    with pytest.warns(cp.Caveat, match="TensorRT 8.5 .* opset 18, but may misread it"):
        assert cp.export(classifier(), pre, tmp_path / "c", opset=18).opset == 18
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "c"]


def test_the_dynamo_exporters_side_file_is_checksummed(pre, tmp_path):
    with pytest.warns(cp.Caveat, match="JetPack 5"):
        assert cp.export(classifier(), pre, tmp_path / "out", opset=21).exporter == "dynamo"
    (side_file,) = read_model_info(tmp_path / "out/model.onnx").side_files
    (tmp_path / "out" / side_file).write_bytes(b"another checkpoint")
    with pytest.raises(cp.BundleError, match=side_file):
        cp.verify(tmp_path / "out")


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda logits: logits + logits[0, 0].item(), cp.MismatchError, "model check"),
        (lambda logits: logits + logits.mean(0), cp.MismatchError, "batch check"),
        (lambda logits: logits * 0 + 1, cp.InputError, "same outputs for every input"),
        (lambda logits: logits[:, None] * logits[..., None], cp.UnavailableError, "spoiled check: the layout"),
        (lambda logits: logits / 0, cp.InputError, "NaN or infinite"),
        (lambda logits: logits.sum(), cp.UnsupportedError, "no batch axis"),
        (lambda logits: logits @ logits, cp.InputError, "the model fails"),
    ],
)
def test_a_bad_export_is_not_written(function, error, message, pre, tmp_path):
    with pytest.raises(error, match=message):
        cp.export(Then(function), pre, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_nested_outputs(pre, tmp_path):
    model = Then(lambda logits: {"logits": logits, "aux": [logits * 2, {"mean": logits.mean(1)}], "loss": None})
    for outputs, names in [(None, ["logits", "aux.0", "aux.1.mean"]), (["aux"], ["aux.0", "aux.1.mean"])]:
        cp.export(model, pre, tmp_path / "out", outputs=outputs, overwrite=True)
        assert [port.name for port in read_model_info(tmp_path / "out/model.onnx").outputs] == names
    with pytest.raises(cp.InputError, match="did you mean 'logits'"):
        cp.export(model, pre, tmp_path / "other", outputs=["logit"])


@pytest.mark.parametrize(
    ("spoil", "message"), [(lambda x: x + 0.01, "aux is off by 0.01"), (lambda x: x * np.nan, "aux has NaN")]
)
def test_parity_covers_every_output(spoil, message, pre, tmp_path, cli):
    cp.export(Then(lambda logits: {"logits": logits, "aux": logits * 2}), pre, tmp_path / "out")
    spoiled = Then(lambda logits: (logits, spoil(logits * 2))).eval()
    torch.onnx.export(spoiled, torch.zeros(1, 3, 32, 32), "spoiled.onnx", output_names=["logits", "aux"], dynamo=False)
    assert message in cli("check-parity", "out", "--model", "spoiled.onnx", status=1)


def test_outputs_whose_names_differ_only_in_case(pre, tmp_path):
    cp.export(Then(lambda logits: {"Y": logits, "y": logits * 2}), pre, tmp_path / "out")
    assert cp.verify(tmp_path / "out")


def test_a_mean_that_tensorrt_would_take_over_every_axis(pre, tmp_path):
    with pytest.warns(cp.Caveat, match="ignores the axes of its ReduceMean, and so gives wrong results"):
        cp.export(Then(lambda logits: logits - logits.mean(1, keepdim=True)), pre, tmp_path / "out", opset=18)


@pytest.mark.filterwarnings("ignore")
def test_another_exporters_file(pre, real_photos, tmp_path):
    model = Then(lambda logits: {"aux": logits[:, :2], "logits": logits})
    files = {"right": lambda x: x, "wrong": lambda x: x.flip(1), "other": lambda x: x[:, :3], "aux": lambda x: x[:, :2]}
    for name, function in files.items():
        torch.onnx.export(Then(function).eval(), torch.zeros(1, 3, 32, 32), tmp_path / name, dynamo=False)
    result = cp.export(model, pre, tmp_path / "out", onnx=tmp_path / "right", images=real_photos)
    assert result and (tmp_path / "out/model.onnx").read_bytes() == (tmp_path / "right").read_bytes()
    assert not cp.check_parity(tmp_path / "out").against_onnx_outputs

    with pytest.raises(cp.MismatchError, match="top-1 predictions changed"):
        cp.export(model, pre, tmp_path / "not", onnx=tmp_path / "wrong")
    with pytest.raises(cp.InputError, match="1x3 is like none of the model's: aux 1x2, logits 1x5"):
        cp.export(model, pre, tmp_path / "not", onnx=tmp_path / "other")
    with pytest.raises(cp.InputError, match="lacks the model's output logits"):
        cp.export(model, pre, tmp_path / "not", onnx=tmp_path / "aux")
    with pytest.raises(cp.InputError, match="no model can pass at fp16 on 0 images"):
        cp.export(model, pre, tmp_path / "not", onnx=tmp_path / "right", precision="fp16")
    assert not (tmp_path / "not").exists()


def test_a_precision_for_later_takes_ten_images(pre, tmp_path, capsys):
    out, options = tmp_path / "out", {"format": "rgb", "precision": "int8"}
    with pytest.raises(cp.InputError, match="no model can pass at int8 on 9 images"):
        cp.export(classifier(), pre, out, images=TEN_COLORS[:9], **options)
    with pytest.raises(cp.InputError, match="no model can pass at int8 on 9 images"):
        cp.make_golden(pre, out, model=GOLDEN / "tiny-classifier/model.onnx", images=TEN_COLORS[:9], **options)
    assert not out.exists()
    assert cp.export(classifier(), pre, out, images=TEN_COLORS, **options)
    assert Bundle(out).model.precision.name == "int8" and cp.check_parity(out)
    assert "writing model.onnx" in capsys.readouterr().err


@pytest.mark.parametrize("named", [{}, {"range": "full"}], ids=["as the video says", "as named"])
def test_a_joined_nv12_model_converts_as_the_camera_does(named, pre, cli):
    frames = [planes_of(each.repeat(24, axis=0).repeat(32, axis=1)) for each in TEN_COLORS[:2]]
    video = write_video("camera.mkv", frames, matrix=BT709)
    joining = {"join": True, "input_format": "nv12", "input_size": (48, 64)}
    result = cp.export(classifier(), pre, "out", images=video, **joining, **named)
    conversion, joined = {**BT709_LIMITED, **named}, open_session("out/joined.onnx")
    for luma, *chroma in frames:
        nv12 = np.vstack([luma, np.dstack(chroma).reshape(24, 64)])
        expected = open_session("out/model.onnx").run_one(pre(nv12, format="nv12", **conversion))
        assert_identical(joined.run_one(nv12)["output"], expected["output"])
    assert result and "joined   pass" in cli("verify-golden", "out")

    # A graph for BT.601: first with the right graph's metadata, and then with its own.
    camera = "export-onnx", "out", "--model=out/model.onnx", "--input-size=48x64", "--format=nv12"
    cli(*camera, "--matrix=bt601", f"--range={conversion['range']}", "-o", "bt601.onnx")
    mislabelled = onnx.load("bt601.onnx")
    onnx.helper.set_model_props(mislabelled, joined.info.metadata)
    onnx.save(mislabelled, "mislabelled.onnx")
    findings = cp.check_parity("out", model="mislabelled.onnx", trace=False).check("joined").findings
    assert len({finding.case for finding in findings if finding.case.startswith("image-camera")}) == 2
    for command in ("check-parity", "verify-golden"):
        assert f"--matrix bt709 --range {conversion['range']}" in cli(command, "out", "--model=bt601.onnx", status=4)


@pytest.mark.parametrize("named", [{}, {"matrix": "bt709"}])
def test_a_joined_nv12_model_is_refused_if_nothing_names_its_conversion(named, pre, photos, tmp_path):
    with pytest.raises(cp.InputError, match="must name its matrix and its range"):
        cp.export(classifier(), pre, tmp_path / "out", images=photos, join=True, input_format="nv12", **named)
    assert not (tmp_path / "out").exists()


def test_a_model_in_float16(pre, tmp_path):
    assert cp.export(classifier().half(), pre, tmp_path / "out", images=TEN_COLORS, format="rgb", outputs=["output"])
    assert read_model_info(tmp_path / "out/model.onnx").input.dtype == "float16" and cp.verify(tmp_path / "out")


class Trainer(Then):
    def train(self, resume=False, epochs=100):
        raise AssertionError("a training run was started")


class Caching(Then):
    def train(self, *flags):
        self.function = (lambda logits: logits * np.nan) if flags[0] else (lambda logits: logits)
        return super().train(*flags)


@pytest.mark.parametrize("make", [Trainer, lambda function: nn.Sequential(Trainer(function)), Caching])
def test_a_train_method_is_called_only_if_it_sets_the_mode(make, pre, tmp_path):
    assert cp.export(make(None if make is Caching else lambda logits: logits), pre, tmp_path / "out")


def test_height_and_width_are_free_where_the_spec_varies(tmp_path):
    result = cp.export(nn.Conv2d(3, 4, 3), cp.preset("yolov5", size=64, auto=True, stride=8), tmp_path / "out")
    assert read_model_info(tmp_path / "out/model.onnx").input.shape == (None, 3, None, None)
    assert "pixel labels" in result.parity.check("model").summary


@pytest.mark.thorough
def test_the_example_from_the_hub_to_a_machine_without_torch(tmp_path):
    printed = python(ROOT / "scripts/example_resnet18.py", tmp_path / "bundle")
    assert "chelsea.png" in printed
    device = environment("device")
    assert "No module named 'torch'" in run(device / "python", "-c", "import torch", status=1)
    printed = run(device / "verify-golden", tmp_path / "bundle")
    assert "end-to-end tensors identical" in printed and ", 0 of " in printed
