"""Each guide, in an empty folder, with a wheel that is installed outside the checkout.

From the heading "On the device" on, its commands run where there is no torch.
"""

import json
import os
import sysconfig
from pathlib import Path

import pytest
from conversions import at, planted, swapped
from helpers import copy_of_sources, environment, onnxruntime_root, python, run
from test_docs import GUIDES, follow

pytestmark = pytest.mark.slow
LONGEST = {"yolo-int8", "edge-runtimes"}  # which train or convert a model


@pytest.fixture(scope="session")
def machines(made_once):
    """The folder of two environments. The trainer borrows our copy of the libraries."""

    def install(folder):
        python("-m", "pip", "wheel", "--no-deps", "-w", folder, copy_of_sources(folder / "source"))
        (wheel,) = folder.glob("*.whl")
        for name, wanted in (("trainer", ["--no-deps", wheel]), ("device", [f"{wheel}[runtime,video]"])):
            python("-m", "venv", "--without-pip", folder / name)
            python("-m", "pip", "--python", folder / name / "bin/python", "install", "--no-compile", *wanted)
        (packages,) = folder.glob("trainer/lib/*/site-packages")
        (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))

    folder = made_once("machines", install)
    where = "import consistent_preproc as cp; print(cp.__file__)"
    assert run(folder / "trainer/bin/python", "-c", where, cwd="/").startswith(str(folder))
    assert "No module named 'torch'" in run(folder / "device/bin/python", "-c", "import torch", status=1)
    return folder


@pytest.mark.parametrize(
    ("guide", "with_faults"),
    [
        *(
            pytest.param(guide, False, id=guide.stem, marks=pytest.mark.thorough if guide.stem in LONGEST else ())
            for guide in GUIDES
        ),
        pytest.param(GUIDES[0].with_name("two-stage.md"), True, id="faults", marks=pytest.mark.thorough),
    ],
)
def test_a_guide_runs_as_written(guide, with_faults, machines, tmp_path, monkeypatch, few_variations):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONNXRUNTIME_ROOT", onnxruntime_root())
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(machines))
    if guide.stem == "edge-runtimes":
        Path("converters").symlink_to(environment("converters").parent)
        python("-m", "pip", "--python", machines / "device/bin/python", "install", "ai-edge-litert", "ncnn")
    path, parts = os.environ["PATH"], guide.read_text("utf-8").split("## On the device")
    for machine, part in zip(("trainer", "device"), parts):
        monkeypatch.setenv("PATH", f"{machines / machine / 'bin'}:{path}")
        follow(part)
    if guide.stem == "two-stage":
        assert len({line.split()[-1] for line in Path("cpp.txt").read_text().splitlines()}) > 10
    if with_faults:
        plant_a_fault_in_each_stage()


def plant_a_fault_in_each_stage():
    """In the example's own source, and in its models. CI plants them in small models, in test_two_stages.py."""

    def stage_named(*options):
        run(
            "consistent-preproc",
            "verify-stages",
            "detector",
            "classifier",
            *options,
            "--json",
            "out",
            cwd=".",
            status=1,
        )
        return json.loads(Path("out").read_text())["stage"]

    source = Path("app.py").read_text()
    faults = [
        ("input", "detector(frame)", "detector(frame.pixels, format='i420', matrix='bt709', range='limited')"),
        ("boxes", "found.boxes.clip(", "(found.boxes * 0.9).clip("),
        ("crops", "crops(frame, boxes)", "crops(frame.rgb(), boxes, format='bgr')"),
        ("labels", "classes[0]", "classes[1]"),
    ]
    for stage, right, wrong in faults:
        assert right in source
        Path(f"wrong_{stage}.py").write_text(source.replace(right, wrong))
        assert stage_named("--candidate", f"wrong_{stage}:process") == stage
    planted("detector/model.onnx", "shifted.onnx", "pred_boxes", axis=2, offset=at(4, 0, 0.01, 0))
    assert stage_named("--results", "results", "--detector-model", "shifted.onnx") == "detector"
    planted("classifier/model.onnx", "swapped.onnx", "output", order=swapped(1000, [475], [817]))
    assert stage_named("--results", "results", "--classifier-model", "swapped.onnx") == "classifier"
