"""cp.export and check-parity on small models."""

import copy

import numpy as np
import onnx
import pytest
import torch
from support import ROOT, assert_identical, environment, python, run
from torch import nn

import consistent_preproc as cp
from consistent_preproc.models.onnxfile import read_model_info


def classifier():
    torch.manual_seed(0)
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.Conv2d(4, 4, 3), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 5)),
    )


class Then(nn.Module):
    """The classifier, followed by a function of its logits."""

    def __init__(self, function):
        super().__init__()
        self.net, self.function = classifier(), function

    def forward(self, batch):
        return self.function(self.net(batch))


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
    assert [check.status for check in result.parity.checks] == ["passed"] * 3
    assert "batch    pass" in cli("check-parity", "out")
    with pytest.raises(cp.InputError, match="overwrite"):
        cp.export(model, pre, tmp_path / "out")


@pytest.mark.slow
def test_the_lowest_opset_that_works_is_written(pre, tmp_path, capfd):
    needs_14 = Then(lambda logits: torch.tril(logits[:, None] * logits[..., None]))
    assert cp.export(needs_14, pre, tmp_path / "a").opset == 14
    assert not capfd.readouterr().out
    with pytest.raises(cp.UnsupportedError, match="opset 13"):
        cp.export(needs_14, pre, tmp_path / "b", opset=13)
    with pytest.warns(cp.Caveat, match="JetPack 5 won't load"):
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
        (lambda logits: logits - logits.mean(0), cp.MismatchError, "batch check"),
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


def test_height_and_width_are_free_where_the_spec_varies(tmp_path):
    result = cp.export(nn.Conv2d(3, 4, 3), cp.preset("yolov5", size=64, auto=True, stride=8), tmp_path / "out")
    assert read_model_info(tmp_path / "out/model.onnx").input.shape == (None, 3, None, None)
    assert "pixel labels" in result.parity.check("model").summary


@pytest.mark.slow
def test_the_example_from_the_hub_to_a_machine_without_torch(tmp_path):
    printed = python(ROOT / "scripts/example_resnet18.py", tmp_path / "bundle")
    assert "chelsea.png" in printed
    device = environment("device")
    assert "No module named 'torch'" in run(device / "python", "-c", "import torch", status=1)
    printed = run(device / "verify-golden", tmp_path / "bundle")
    assert "end-to-end tensors identical" in printed and ", 0 of " in printed
