"""Nothing may claim more than it saw: no stale pass, no true result of a failed check, no damage that isn't one."""

import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import GOLDEN, ROOT, python, reseal

import consistent_preproc as cp
from consistent_preproc.bundle.recording import Recorder
from consistent_preproc.mistakes.probes import lossless_probes

pytestmark = pytest.mark.usefixtures("without_4k_probes")


def test_a_failed_check_is_false(pre, photos):
    from consistent_preproc.training.nondeterminism import Nondeterminism

    def swapped(path):
        return pre(cp.decode(path), format="bgr")

    model = GOLDEN / "tiny-classifier/model.onnx"
    assert cp.audit(pre, photos, model, candidate=pre) and not cp.audit(pre, photos, model, candidate=swapped)
    assert cp.diagnose(pre, pre) and not cp.diagnose(swapped, pre)
    assert Nondeterminism(None, None, False, [], 2) and not Nondeterminism("fc", "forward", False, [], 2)


@pytest.mark.parametrize(("options", "status"), [(["--candidate", "crash:run"], -11), (["--bakend", "native"], 2)])
def test_no_earlier_pass_is_left_standing(options, status, bundle, cli):
    Path("crash.py").write_text("import os\nrun = lambda path: os.kill(os.getpid(), 11)")
    command = "verify-golden", bundle, "--json", "result.json", "--html=page.html"
    cli(*command)
    cli(*command, "--help")
    assert json.loads(Path("result.json").read_text())["ok"] and "PASSED" in Path("page.html").read_text()
    python("-m", "consistent_preproc", *command, *options, cwd=".", status=status)
    assert not json.loads(Path("result.json").read_text())["ok"] and "PASSED" not in Path("page.html").read_text()


def test_a_mistyped_option_leaves_other_files_alone(bundle, cli):
    Path("mine.html").write_text("<!doctype html>mine")
    cli("verify-golden", bundle, "--html", "mine.html", "--bakend", status=2)
    assert Path("mine.html").read_text() == "<!doctype html>mine"


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("spec.json", '"format": 1', '"format": 9'),
        ("spec.json", "pillow.bilinear", "pillow.bilinear@14"),
        ("spec.json", '"center_crop"', '"warp"'),
        ("spec.json", '"offset"', '"anchor"'),
        ("manifest.json", '"format": 1', '"format": 9'),
        ("manifest.json", '"classifier"', '"captioner"'),
    ],
)
def test_the_work_of_a_newer_release_is_not_damage(file, old, new, bundle, cli):
    (bundle / file).write_text((bundle / file).read_text().replace(old, new))
    assert "copy the bundle again" in cli("verify-golden", bundle, status=3)
    reseal(bundle, json.loads((bundle / "manifest.json").read_text()))
    printed = cli("verify-golden", bundle, status=2)
    assert "upgrade consistent-preproc" in printed and "copy" not in printed.replace(str(bundle), "")
    if file == "spec.json":
        assert "upgrade consistent-preproc" in cli("apply", bundle / file, "x.png", "-o", "out", status=2)


def test_of_two_writers_the_later_is_refused(pre, tmp_path, monkeypatch):
    def let_another_finish_first(recorder, sizes):
        recorder.add_probes(lossless_probes(pre.spec))
        shutil.copytree(GOLDEN / "yolov5", tmp_path / "bundle")

    monkeypatch.setattr(Recorder, "add_all_probes", let_another_finish_first)
    with pytest.raises(cp.InputError, match="written by something else"):
        cp.make_golden(pre, tmp_path / "bundle")
    assert cp.load(tmp_path / "bundle") == cp.load(GOLDEN / "yolov5") and os.listdir(tmp_path) == ["bundle"]


def test_runs_agree_only_if_every_ranks_file_is_there(cli):
    header, *steps = (ROOT / "tests/frozen/trace/rank-0.jsonl").read_text().splitlines(keepends=True)
    fields = json.loads(header)
    fields["environment"]["ranks"] = "4"
    Path("run").mkdir()
    for rank in range(4):
        Path(f"run/rank-{rank}.jsonl").write_text("".join([json.dumps(fields) + "\n", *steps]))
        shutil.copytree("run", "copy", dirs_exist_ok=True)
        printed = cli("compare-runs", "run", "copy", status=0 if rank == 3 else 4)
        assert (f"ran on 4 ranks, and the files of {rank + 1} are here" in printed) == (rank < 3)


def test_a_graph_of_steps_that_leave_nothing_names_the_step():
    resize = {"op": "resize", "kernel": "pillow.bilinear", "to": {"rule": "exact", "size": [8, 4]}}
    pipeline = cp.Pipeline(cp.Spec(steps=[resize, {"op": "crop", "size": [8, 9], "left": 29}]))
    with pytest.raises(cp.InputError, match=r"steps\[1\] \(crop\) .* leaves nothing"):
        pipeline.to_onnx()


@pytest.mark.parametrize(("start", "what"), [(b"\x1c\0\0\0TFL3", "a TFLite file"), (b"PK\3\4", "a zip archive")])
def test_a_model_of_another_format_is_named(start, what, bundle, cli):
    Path("model.onnx").write_bytes(start + bytes(100))
    assert f"is {what}" in cli("check-parity", bundle, "--model", "model.onnx", status=2)
