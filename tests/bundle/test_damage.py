"""A bundle is data: damage never passes, nothing in it runs, and nothing in it reaches outside."""

import json
import os
import pickle
import shutil

import numpy as np
import onnx
import pytest
from helpers import ROOT, contents, python, reseal, run
from marks import runs_host_programs

import consistent_preproc as cp

FROZEN = ROOT / "tests/frozen"
FROZEN_FINGERPRINT = "0b1f5b1113b95851fae149937306395879c0176ec7993c79f694170e4128f12d"


def manifest_of(bundle):
    return json.loads((bundle / "manifest.json").read_text())


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [flipped, lambda content: content[:-1], lambda content: content + b" ", None])
@pytest.mark.slow
def test_no_damage_to_any_file_passes(damage, bundle, cli):
    files = contents(bundle)
    del files[".gitattributes"]  # which only git reads
    assert len(files) > 80
    for name, content in files.items():
        (bundle / name).write_bytes(damage(content)) if damage else (bundle / name).unlink()
        assert name in cli("verify-golden", bundle, "--no-model", status=3)
        (bundle / name).write_bytes(content)
    cli("verify-golden", bundle)


@pytest.mark.parametrize(
    ("source", "target", "status", "message"),
    [
        ("inputs/wide.png", "inputs/tall.png", 1, "stage that differs is decode"),
        ("expected/wide.pixels.png", "expected/tall.pixels.png", 3, "does not hold the recorded pixels"),
        ("expected/image-red.output-0.npy", "expected/image-blue.output-0.npy", 1, "stage that differs is model"),
        (FROZEN / "spec.json", "spec.json", 3, "is not the spec that the cases were recorded with"),
        (FROZEN / "bundle/table.npy", "table.npy", 3, "does not give the recorded tensor"),
    ],
)
def test_mixed_up_files_do_not_pass_even_with_fitting_checksums(source, target, status, message, bundle, cli):
    shutil.copy(bundle / source, bundle / target)
    reseal(bundle, manifest_of(bundle))
    assert message in cli("verify-golden", bundle, status=status)


def test_a_copy_without_hidden_files_passes(bundle, cli):
    (bundle / ".gitattributes").unlink()
    cli("verify-golden", bundle, "--no-model")


def test_a_bundle_without_cases_is_no_pass(bundle, cli):
    reseal(bundle, {**manifest_of(bundle), "cases": []})
    cli("verify-golden", bundle, status=3)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize("name", ["table.npy", "expected/wide.output-0.npy", "inputs/wide.png", "model.onnx"])
def test_nothing_in_a_bundle_runs(name, bundle, cli, monkeypatch):
    if name.endswith(".npy"):
        np.save(bundle / name, np.array([Trap()]), allow_pickle=True)
    else:
        (bundle / name).write_bytes(b"%!PS-Adobe-3.0 EPSF-3.0\n" + pickle.dumps(Trap()))
    reseal(bundle, manifest_of(bundle))
    cli("verify-golden", bundle, status=4 if name.endswith(".png") else 3)
    assert not os.path.exists("sprung")


@runs_host_programs
def test_python_files_in_a_bundle_are_not_imported(bundle):
    for module in ("sitecustomize", "numpy", "onnxruntime", "PIL"):
        (bundle / f"{module}.py").write_text("raise SystemExit(9)")
    assert "PASSED" in run("verify-golden", ".", cwd=bundle)


@pytest.mark.parametrize(
    "path", ["../secret", "inputs/../../secret", "{secret}", "..\\secret", "C:secret", "link", "up/secret"]
)
def test_no_path_reaches_outside(path, bundle, cli, tmp_path):
    """The file outside is a good one with the right checksum, so only the path can be refused."""
    secret = shutil.copy(bundle / "inputs/wide.png", tmp_path / "secret")
    (bundle / "link").symlink_to(secret)
    (bundle / "up").symlink_to(tmp_path)
    text = json.dumps(manifest_of(bundle)).replace('"inputs/wide.png"', json.dumps(path.format(secret=secret)))
    reseal(bundle, text.encode())
    for command in (["verify-golden", bundle], ["check-parity", bundle], ["export-c", bundle, "kit"]):
        assert "outside the bundle" in cli(*command, status=3)


@pytest.mark.parametrize("place", ["initializer", "constant", "subgraph"])
@pytest.mark.parametrize("location", ["../weights", "unlisted", "link"])
def test_no_onnx_side_file_reaches_outside(place, location, bundle, cli, tmp_path):
    model, fields = onnx.load(bundle / "model.onnx"), manifest_of(bundle)
    tensor = onnx.TensorProto(name="outside", data_type=1, dims=[1], data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=location)
    if place == "initializer":
        model.graph.initializer.append(tensor)
    else:
        value = {"value": tensor} if place == "constant" else {"body": onnx.GraphProto(initializer=[tensor])}
        model.graph.node.append(onnx.helper.make_node("Constant", [], ["outside"], **value))
    (bundle / "model.onnx").write_bytes(model.SerializeToString())
    for path in (tmp_path / "weights", bundle / "unlisted"):
        path.write_bytes(bytes(4))
    (bundle / "link").symlink_to(tmp_path / "weights")
    fields["files"].update({"link": ""} if location == "link" else {})
    reseal(bundle, fields)
    assert location in cli("verify-golden", bundle, status=3)


def test_a_model_that_would_load_compiled_code_is_refused(bundle, cli):
    model = onnx.load(bundle / "model.onnx")
    model.graph.node.append(onnx.helper.make_node("EPContext", [], ["y"], domain="com.microsoft"))
    (bundle / "model.onnx").write_bytes(model.SerializeToString())
    reseal(bundle, manifest_of(bundle))
    assert "without compiled code" in cli("verify-golden", bundle, status=3)


def test_a_bundle_that_went_through_git_on_windows(bundle, cli, tmp_path):
    (tmp_path / "notes.txt").write_text("a\nb\n")
    git = "git", "-c", "core.autocrlf=true", "-c", "user.name=test", "-c", "user.email=test@example.com"
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"], ["clone", "-q", ".", "clone"]):
        run(*git, *command, cwd=tmp_path)
    assert contents(tmp_path / "clone/notes.txt") == b"a\r\nb\r\n"
    assert contents(tmp_path / "clone/bundle") == contents(bundle)

    for name in ("manifest.json", "manifest.sha256", "spec.json", ".gitattributes"):  # as an editor would leave them
        (bundle / name).write_bytes(contents(bundle / name).replace(b"\n", b"\r\n"))
    (bundle / "Thumbs.db").write_bytes(b"litter")
    cli("verify-golden", bundle)


def test_format_1_as_it_was_first_written(cli):
    """No script writes tests/frozen, and nothing in it may ever change."""
    stored = ["spec.json", "bundle", "bundle/model.onnx", "bundle/joined.onnx"]
    assert {cp.load(FROZEN / name).fingerprint for name in stored} == {FROZEN_FINGERPRINT}
    for backend in ("reference", "native"):
        assert "joined   pass" in cli("verify-golden", FROZEN / "bundle", "--backend", backend)
    assert "agree over 2 steps" in cli("compare-runs", FROZEN / "trace", shutil.copytree(FROZEN / "trace", "copy"))


def test_format_2_as_it_was_first_written(cli):
    folder = FROZEN / "format-2"
    assert cp.load(folder / "spec.json").fingerprint.startswith("34b41d96a641d4d595d482fb773b03e9")
    stored = ["bundle", "bundle/model.onnx", "bundle/joined.onnx"]
    assert {cp.load(folder / name).fingerprint[:32] for name in stored} == {"d1d9da495465458d0466f57bbda8490d"}
    assert "joined   pass" in cli("verify-golden", folder / "bundle")
    assert cp.verify(folder / "bundle", candidate=cp.load(folder / "bundle"))


@pytest.mark.slow
def test_fuzzing_the_readers():
    counts = json.loads(python(ROOT / "tests/support/fuzz_readers.py", 800, 1).splitlines()[-1])
    assert len(counts) == 14 and sum(counts.values()) == 800  # each reader both read and refused
