"""Limits, full disks, kills and bare machines."""

import io
import json
import os
import pickle
import shutil
import struct
import subprocess
import sys
import zlib
from unittest import mock

import numpy as np
import pytest
from helpers import GOLDEN, ROOT, assert_identical, contents, image, python, run
from PIL import Image

import consistent_preproc as cp
from consistent_preproc.report.terminal import say
from consistent_preproc.testing import assert_golden

pytestmark = pytest.mark.usefixtures("without_4k_probes")

SPEC = json.loads((GOLDEN / "torchvision-imagenet/spec.json").read_text())
PEAK = """
import atexit, runpy
atexit.register(lambda: print(next(line for line in open("/proc/self/status") if "VmHWM" in line)))
runpy.run_module("consistent_preproc", run_name="__main__")
"""


def png_that_claims(height, width):
    stream = io.BytesIO()
    Image.new("L", (1, 1)).save(stream, "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + stream.getvalue()[24:29]
    return stream.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + stream.getvalue()[33:]


@pytest.mark.parametrize(
    ("limit", "spec", "picture"),
    [
        ("source_pixels", json.dumps(SPEC), png_that_claims(40_000, 40_000)),
        ("step_pixels", json.dumps(SPEC), (1, 60_000)),
        ("step_pixels", json.dumps({**SPEC, "steps": [{"op": "pad", "top": 10**5, "left": 10**5}]}), (9, 9)),
        ("side", json.dumps({**SPEC, "steps": [{"op": "pad", "top": 10**7}]}), (1, 1)),
        ("steps", json.dumps({**SPEC, "steps": [{"op": "pad"}] * 50_000}), (9, 9)),
        ("spec_bytes", json.dumps(SPEC) + " " * 2_000_000, (9, 9)),
        ("nesting", "[" * 500_000, (9, 9)),
    ],
    ids=range(7),
)
def test_past_a_limit_there_is_a_refusal_in_little_memory(limit, spec, picture, tmp_path):
    (tmp_path / "spec.json").write_text(spec)
    if isinstance(picture, bytes):
        (tmp_path / "x.png").write_bytes(picture)
    else:
        Image.fromarray(image(*picture)).save(tmp_path / "x.png")
    printed = python("-c", PEAK, "apply", "spec.json", "x.png", "-o", "out", cwd=tmp_path, status=2)
    assert f"CONSISTENT_PREPROC_MAX_{limit.upper()}" in printed
    assert int(printed.split()[-2]) < 200_000  # kB


def test_a_manifest_past_its_limit(bundle):
    os.truncate(bundle / "manifest.json", 10**9)
    printed = python("-c", PEAK, "verify-golden", bundle, status=2)
    assert "manifest_bytes limit" in printed and int(printed.split()[-2]) < 200_000


def test_limits_can_be_moved(pre, monkeypatch):
    monkeypatch.setattr(cp.limits, "source_pixels", 99)
    with pytest.raises(cp.LimitError, match="100 is over the source_pixels limit of 99"):
        pre(image(10, 10), format="rgb")
    monkeypatch.setenv("CONSISTENT_PREPROC_MAX_SOURCE_PIXELS", "100")
    assert pre(image(10, 10), format="rgb").shape == (3, 32, 32)


@pytest.mark.slow
def test_a_200_megapixel_photo_passes(pre, tmp_path):
    Image.new("RGB", (16320, 12288), (128, 128, 128)).save(tmp_path / "large.jpg")
    assert_identical(pre(tmp_path / "large.jpg"), pre(np.full((36, 36, 3), 128, np.uint8), format="rgb"))


COMMANDS = {
    "bundle": ["make-golden", "new.json", "bundle", "--overwrite"],
    "kit": ["export-c", GOLDEN / "pillow.bicubic", "kit", "--overwrite"],
    "old.json": ["init", "--preset", "mmdet", "-o", "old.json", "--overwrite"],
    "out/small.npy": ["apply", "new.json", GOLDEN / "yolov5/inputs/small.png", "-o", "out", "--overwrite"],
    "graph.onnx": ["export-onnx", "new.json", "-o", "graph.onnx", "--input-size", "20x30", "--overwrite"],
}


@pytest.fixture(scope="module")
def earlier_outputs(tmp_path_factory):
    folder, old = tmp_path_factory.mktemp("earlier"), cp.preset("yolov5", size=16)
    old.save(folder / "old.json")
    cp.preset("torchvision-imagenet", size=8).save(folder / "new.json")
    cp.export_c(GOLDEN / "pillow.box", folder / "kit")
    shutil.copytree(GOLDEN / "pillow.box", folder / "bundle")
    (folder / "out").mkdir()
    np.save(folder / "out/small.npy", old(GOLDEN / "yolov5/inputs/small.png"))
    (folder / "graph.onnx").write_bytes(old.to_onnx().SerializeToString())
    return folder


@pytest.fixture
def start(earlier_outputs, tmp_path):
    """A folder with an earlier output of every command."""
    return shutil.copytree(earlier_outputs, tmp_path / "start")


@pytest.mark.slow
@pytest.mark.parametrize("how", ["kill", pytest.param("full", marks=pytest.mark.thorough)])
@pytest.mark.parametrize("output", [*sorted(set(COMMANDS) - {"kit"}), pytest.param("kit", marks=pytest.mark.thorough)])
def test_stopped_at_any_point_a_command_leaves_the_old_output_or_the_new(output, how, start, tmp_path):
    printed = python(ROOT / "tests/support/interrupted.py", how, start, tmp_path / "left", *COMMANDS[output])
    statuses = [int(line.split()[1]) for line in printed.splitlines() if line.startswith("status")]
    old, new = contents(start / output), contents(tmp_path / f"left/{len(statuses) - 1}" / output)
    assert old != new and statuses[-1] == 0 and len(statuses) > 3 and "Traceback" not in printed
    for number, status in enumerate(statuses):
        left = tmp_path / f"left/{number}"
        assert contents(left / output) in {0: [new], 2: [old], -9: [old, new]}[status], number
        for half in left.glob(".bundle*"):
            if {**contents(half), ".gitattributes": b"* -text\n"} not in (old, new):  # which only git needs
                with pytest.raises(cp.Error):
                    cp.verify(half)


@pytest.mark.slow
@pytest.mark.parametrize("output", COMMANDS)
def test_a_write_that_fails_halfway_leaves_everything_as_it_was(output, start):
    before = contents(start)
    limited = "import resource, runpy; resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))\n"
    printed = python("-B", "-c", limited + PEAK, *COMMANDS[output], cwd=start, status=2)
    assert "it was left as it was" in printed and contents(start) == before


def test_a_read_only_bundle_in_an_ascii_locale_through_a_pipe(bundle, tmp_path):
    """File modes don't bind root, so any attempt to write in the bundle is made to fail as well."""
    folder = bundle.rename(tmp_path / "b\u00fcndel \u732b")
    run("chmod", "-R", "a-w", folder)
    script = """
import os, runpy, sys
def read_only(event, arguments):
    if event == "open" and "ndel" in str(arguments[0]) and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
        os._exit(30)
sys.addaudithook(read_only)
runpy.run_module("consistent_preproc", run_name="__main__")
"""
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for command in ("verify-golden", "check-parity"):
        results = "--json", tmp_path / "result.json", "--html", tmp_path / "page.html"
        printed = python("-c", script, command, folder, *results, env=ascii_only)
        assert printed.isascii() and "\x1b" not in printed and printed.endswith("PASSED\n")
    run("chmod", "-R", "u+w", folder)


@pytest.mark.parametrize(("options", "status"), [([], 0), (["--provider", "cuda"], 4), (["--isa", "x"], 2)])
@pytest.mark.parametrize("sink", ["closed pipe", "/dev/full"])
def test_the_verdict_does_not_depend_on_anyone_reading_it(sink, options, status, bundle, tmp_path):
    if sink == "closed pipe":
        reader, writer = os.pipe()
        os.close(reader)
    else:
        writer = os.open(sink, os.O_WRONLY)
    command = [sys.executable, "-m", "consistent_preproc", "verify-golden", bundle, "--json", tmp_path / "out.json"]
    assert subprocess.run([*command, *options], stdout=writer, stderr=writer).returncode == status
    assert json.loads((tmp_path / "out.json").read_text())["exit_status"] == status
    os.close(writer)


@pytest.mark.parametrize("is_legacy", [False, True])
def test_a_windows_console_that_would_show_escape_codes_gets_none(is_legacy, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("rich.console.detect_legacy_windows", lambda: is_legacy)
    with mock.patch.dict(os.environ, {"TERM": "xterm"}, clear=True), mock.patch("sys.stdout", Terminal()) as screen:
        say(("PASSED", "bold green"))
    assert screen.getvalue() == ("PASSED\n" if is_legacy else "\x1b[1;32mPASSED\x1b[0m\n")


def test_the_helper_for_a_users_own_tests(recorded, bundle, pre):
    assert assert_golden(recorded, pre.to_torch()).check("tensor").compared > 10
    with pytest.raises(AssertionError, match="color: its channels are BGR, not RGB\n    fix: Convert"):
        assert_golden(bundle, lambda path: pre(cp.decode(path), format="bgr"))
    with pytest.raises(AssertionError, match="INCOMPLETE"):
        assert_golden(recorded, lambda path: None)


def test_an_error_has_its_problem_advice_and_source_as_fields(pre, tmp_path):
    (tmp_path / "notes.jpg").write_text("no picture")
    with pytest.raises(cp.InputError) as raised:
        pre(tmp_path / "notes.jpg")
    error = raised.value
    assert error.source == str(tmp_path / "notes.jpg") and error.advice
    assert str(pickle.loads(pickle.dumps(error))) == f"{error.source}: {error.problem}; {error.advice}"
