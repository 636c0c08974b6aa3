"""Results that a roll-out can be gated on."""

import datetime
import getpass
import hashlib
import json
import socket
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conversions import planted, swapped

import consistent_preproc as cp
from consistent_preproc.bundle import Bundle


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_the_json_says_what_ran_where_and_when(bundle, cli, monkeypatch):
    monkeypatch.setenv("HOME", str(bundle.parent))
    cli("verify-golden", bundle, "--json", "r.json")
    text = Path("r.json").read_text()
    result = json.loads(text)
    (model,), run = result["models"], result["run"]
    assert (result["bundle"], result["bundle_sha256"]) == ("~/bundle", sha256(bundle / "manifest.json"))
    assert model["sha256"] == {"model.onnx": sha256(bundle / "model.onnx")} and "onnxruntime" in model["runtime"]
    assert model["median_ms"] > 0 < result["preprocessing_median_ms"]
    assert (run["version"], run["device_name"]) == (cp.__version__, None) and run["cpu"] and run["machine"]
    assert datetime.datetime.fromisoformat(run["time"]).timestamp() == pytest.approx(
        Path("r.json").stat().st_mtime, abs=60
    )
    assert not any(f'"{name}"' in text for name in (socket.gethostname(), getpass.getuser()))
    assert str(bundle.parent) not in text
    cli("check-parity", bundle, "--json", "r.json", "--device-name", "gate 7")
    assert json.loads(Path("r.json").read_text())["run"]["device_name"] == "gate 7"


def counts():
    suite = ElementTree.parse("r.xml").getroot()
    found = [len(suite.findall(f"testcase/{tag}")) for tag in ("failure", "error")]
    assert found == [int(suite.get(name)) for name in ("failures", "errors")]
    return found


def test_junit_is_green_only_on_a_pass(bundle, cli):
    command = "check-parity", bundle, "--junit", "r.xml", "--device-name", "<a> & \x01"
    cli(*command)
    assert counts() == [0, 0]
    cli(*command, "--mistyped", status=2)
    assert counts() == [0, 1]
    cli(*command, "--provider", "absent", status=4)
    assert counts() == [0, 2]
    opened = Bundle(bundle)
    ((output, values),) = opened.outputs(opened.model_cases[0]).items()
    count = values.size
    planted(bundle / "model.onnx", "wrong.onnx", output, order=swapped(count, [0], [1]))
    cli(*command, "--model", "wrong.onnx", status=1)
    assert counts() == [2, 0]


def test_a_printed_result_is_what_the_command_prints(bundle, cli):
    report = cp.verify(bundle)
    assert repr(report) == str(report) == cli("verify-golden", bundle).rstrip("\n")
    assert len(repr(report).splitlines()) < 15
