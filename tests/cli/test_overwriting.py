"""No command replaces a file that it did not write, unless it is asked to, and none writes into its own input."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import GOLDEN, contents

import consistent_preproc as cp

pytestmark = pytest.mark.usefixtures("without_4k_probes")

MODEL = GOLDEN / "tiny-classifier/model.onnx"


def test_apply_leaves_the_labels_beside_the_images(cli, pre, photos):
    pre.save("spec.json")
    np.save(photos / "dog.npy", [[10, 20, 30, 40]])
    before = contents(photos)
    assert "dog.npy exists already; replace it with --overwrite" in cli(
        "apply", "spec.json", photos, "-o", photos, status=2
    )
    assert contents(photos) == before
    cli("apply", "spec.json", photos, "-o", photos, "--overwrite")
    assert np.load(photos / "dog.npy").shape == (3, 32, 32)


def test_export_onnx_replaces_no_file_unasked(cli, pre):
    pre.save("spec.json")
    shutil.copy(MODEL, "model.onnx")
    assert "--overwrite" in cli("export-onnx", "spec.json", "-o", "model.onnx", status=2)
    assert "is an input" in cli(
        "export-onnx", "spec.json", "-o", "model.onnx", "--model", "model.onnx", "--overwrite", status=2
    )
    assert contents(Path("model.onnx")) == contents(MODEL)
    cli("export-onnx", "spec.json", "-o", "model.onnx", "--overwrite")
    cli("export-onnx", "spec.json", "-o", "model.onnx", "--input-size", "48x64", status=2)  # it may have been edited


@pytest.mark.parametrize("command", [["verify-golden"], ["check-parity"], ["compare-bundles", "bundle"]])
def test_a_result_replaces_only_an_earlier_result(command, cli, bundle):
    Path("notes.json").write_text('{\n  "ok": true,\n  "mine": 1}')
    assert "--overwrite" in cli(*command, bundle, "--json", "notes.json", status=2)
    assert "mine" in Path("notes.json").read_text()
    cli(*command, bundle, "--json", "notes.json", "--overwrite")
    cli(*command, bundle, "--json", "notes.json")
    Path("empty.json").touch()
    cli(*command, bundle, "--json", "empty.json")


@pytest.mark.parametrize(
    "command",
    [
        "export-onnx bundle -o bundle/model.onnx --overwrite",
        "export-c bundle bundle/kit",
        "apply bundle photos -o bundle/tensors",
        "verify-golden bundle --json bundle/result.json",
        "verify-golden bundle --write-inputs bundle/frames",
        "check-parity bundle --write-inputs bundle/inputs",
        "make-golden bundle bundle/newer",
        "make-golden bundle bundle --overwrite",
        "make-golden spec.json bundle --model bundle/model.onnx --overwrite",
        "make-golden spec.json bundle --images bundle/inputs --overwrite",
        "init --preset yolov5 -o bundle/spec.json --overwrite",
    ],
)
def test_nothing_is_written_into_a_bundle(command, cli, bundle, photos):
    cp.load(bundle).save("spec.json")
    before = contents(bundle)
    printed = cli(*command.split(), status=2)
    assert "inside the bundle" in printed or "which is an input" in printed
    assert contents(bundle) == before


@pytest.mark.parametrize(
    "command", ["verify-golden bundle --write-inputs", "check-parity bundle --write-inputs", "diagnose --write-probes"]
)
def test_a_command_that_only_writes_inputs_leaves_the_result_file_alone(command, cli, bundle):
    Path("notes.json").write_text("mine")
    assert "checks nothing" in cli(*command.split(), "inputs", "--overwrite", "--json", "notes.json", status=2)
    assert Path("notes.json").read_text() == "mine" and not Path("inputs").exists()


def test_an_options_word_is_not_taken_for_an_input(cli, bundle):
    Path("native").mkdir()
    Path("native/result.json").touch()
    cli("verify-golden", bundle, "--backend", "native", "--json", "native/result.json")


def test_only_rank_0_touches_an_audits_result(cli, bundle, photos, monkeypatch):
    """Rank 1 can't meet the others here, and leaves quietly."""
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    Path("notes.json").write_text("mine")
    assert cli("audit", bundle, photos, "--model", MODEL, "--json", "notes.json") == ""
    assert Path("notes.json").read_text() == "mine"
