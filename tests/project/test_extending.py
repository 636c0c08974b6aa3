"""The recipes of docs/architecture.md, followed on a copy of the package: whole, and with a case left out."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, python, run

import consistent_preproc as cp

RULE_CLASS = """
class Shrink(_Rule):
    rule: Literal["shrink"] = "shrink"
    factor: Length

    def describe(self) -> str:
        return f"shrink by {self.factor}"

    def natural_size(self) -> Tuple[int, int]:
        return 32 * self.factor, 32 * self.factor


_PlainRule = Union[Shrink, """
RULE_BRANCH = """
    elif rule.rule == "shrink":
        sides = _shrink(rule, height, width)
    else:
        assert_never(rule)
"""
RULE_FUNCTION = """
def _shrink(rule: sizes.Shrink, height: Number, width: Number) -> Pair:
    return round_half_even(height / rule.factor), round_half_even(width / rule.factor)


def _turned_like("""

USING_THE_RULE = """
import numpy as np, onnxruntime, consistent_preproc as cp
from PIL import Image

spec = cp.Spec(steps=[{"op": "resize", "kernel": "pillow.bilinear", "to": {"rule": "shrink", "factor": 8}}],
               output={"layout": "hwc", "dtype": "uint8"})
pre = cp.Pipeline(spec.for_pillow(Image.__version__))
any_size = onnxruntime.InferenceSession(pre.to_onnx().SerializeToString())
for source, target in [((20, 28), (2, 4)), ((3, 61), (1, 8)), ((40, 40), (5, 5))]:
    pixels = np.random.default_rng(0).integers(0, 256, (*source, 3), np.uint8)
    expected = np.asarray(Image.fromarray(pixels).resize(target[::-1], Image.BILINEAR))
    for backend in ("reference", "native", "torch", "onnx"):
        assert np.array_equal(pre.with_backend(backend)(pixels, format="rgb"), expected), backend
    assert np.array_equal(any_size.run(None, {"image": pixels[None]})[0][0], expected)
cp.export_c(cp.make_golden(pre, "bundle"), "kit")
print(cp.__file__, pre.spec.format, pre, cp.verify("bundle").ok)
"""


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Changes a copy of the package, which each new Python finds first."""
    shutil.copytree(Path(cp.__file__).parent, tmp_path / "consistent_preproc", symlinks=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)

    def replace(name, old, new):
        path = tmp_path / "consistent_preproc" / name
        assert path.read_text().count(old) == 1
        path.write_text(path.read_text().replace(old, new))

    return replace


def mypy_in(folder):
    if (ROOT / ".mypy_cache").exists():  # spares it torch
        shutil.copytree(ROOT / ".mypy_cache", folder / ".mypy_cache")
    return subprocess.run([sys.executable, "-m", "mypy"], cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.thorough
def test_a_new_size_rule_takes_two_files(edit, tmp_path):
    edit("spec/sizes.py", "\n_PlainRule = Union[", RULE_CLASS)
    edit("plan/ops/sizes.py", "\n    else:\n        assert_never(rule)\n", RULE_BRANCH)
    edit("plan/ops/sizes.py", "\ndef _turned_like(", RULE_FUNCTION)
    assert mypy_in(tmp_path).startswith("Success")
    printed = python("-c", USING_THE_RULE, cwd=tmp_path)
    assert (
        printed.startswith(str(tmp_path))
        and ".py 2 <" in printed
        and "shrink by 8" in printed
        and printed.endswith("True\n")
    )
    kit = tmp_path / "kit"
    sources = ["verify_golden.c", "preproc_spec.c", *kit.glob("core/*.c")]
    run("gcc", "-std=c99", "-O1", "-ffp-contract=off", "-Icore", *sources, "-lm", "-o", "verify_golden", cwd=kit)
    assert "PASSED" in run("./verify_golden", cwd=kit)


@pytest.mark.slow
def test_mypy_names_every_dispatch_that_lacks_a_case(edit, tmp_path):
    edit("spec/sizes.py", "\n_PlainRule = Union[", RULE_CLASS)
    edit("spec/sizes.py", 'Ratio = Literal["', 'Ratio = Literal["new", "')
    edit("spec/steps.py", 'IfSmaller = Literal["', 'IfSmaller = Literal["new", "')
    edit("spec/steps.py", 'GrayFormula = Literal["', 'GrayFormula = Literal["new", "')
    edit(
        "spec/steps.py",
        "\nWindowStep = Union[",
        '\nclass New(Padding):\n    op: Literal["new"]\nWindowStep = Union[New, ',
    )
    edit("plan/stages.py", "\nStage = Union[", "\nclass Blur(NamedTuple):\n    gives: Form\nStage = Union[Blur, ")
    edit("plan/kernels/taps.py", "    PICK = ", '    NEW = "new"\n    PICK = ')
    edit("inputs/frames.py", 'Format = Literal["rgb"', 'Format = Literal["new", "rgb"')
    lines = [line for line in mypy_in(tmp_path).splitlines() if re.search('"assert_never"|"_samples"', line)]
    assert sorted(line.split(":")[0].partition("/")[2] for line in lines) == [
        "backends/native/extension.py",  # the stage
        *["backends/onnx/graph/static.py"] * 2,  # the stage and the arithmetic
        *["backends/reference.py"] * 2,
        "backends/torch/colors.py",  # the format
        *["backends/torch/stages.py"] * 2,
        "inputs/frames.py",  # the format
        "plan/color.py",  # the gray formula
        "plan/geometry.py",  # the stage
        "plan/ops/__init__.py",  # the step
        "plan/ops/crop.py",  # if_smaller
        *["plan/ops/sizes.py"] * 2,  # the rule and the ratio
    ]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("spec/kernels.py", '    "torch.lanczos",', '    "torch.lanczos", "torch.area",', "no entry for 'torch.area'"),
        ("spec/kernels.py", '"@13")', '"@13", "@14")', "no entry for 'pillow.box@14'"),
        ("spec/base.py", 'Rounding = Literal["', 'Rounding = Literal["new", "', "no entry for 'new'"),
        (
            "spec/sections.py",
            "StatisticsFormula = Literal[",
            'StatisticsFormula = Literal["new",',
            "no entry for 'new'",
        ),
        ("spec/steps.py", 'GrayFormula = Literal["', 'GrayFormula = Literal["new", "', "built with other kernels"),
        ("spec/sizes.py", "class Cover(_ByRatio):", "class Cover(_Rule):", "Cover must have describe()"),
    ],
)
def test_a_missing_case_fails_the_import(name, old, new, message, edit, tmp_path):
    edit(name, old, new)
    script = "import consistent_preproc.backends.native.backend"
    failed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert message in failed.stderr


def test_a_rule_cannot_branch_on_a_size():
    from consistent_preproc.exporting.c_edges import edges_function

    for rule in (lambda h, w: (0, 0, h if h < w else w, w), lambda h, w: (0, 0, 1 + (h == w), w)):
        with pytest.raises(TypeError, match="not known yet"):
            edges_function("step", rule)


RUNTIME = """
import numpy as np
from . import open_session
from .session import FileSession, ModelInfo, Port

class Scaled(FileSession):
    library = "numpy"

    @staticmethod
    def describe(model):
        takes, gives = Port("in", "float32", (None, 3, 32, 32)), Port("out", "float32", (None, None))
        return ModelInfo(str(model), inputs=[takes], outputs=[gives])

    def _load(self, model, provider, options):
        self.description, self._factor = "a runtime with files of its own", np.float32(open(model).read())
        self._inner = open_session("bundle/model.onnx")

    def _run(self, inputs):
        return [self._factor * values for values in self._inner.run_batch(inputs["in"]).values()]
"""


@pytest.mark.parametrize(("factor", "status"), [("1", 0), ("1.1", 1)])
def test_a_new_runtime_takes_one_file_and_one_line(factor, status, edit, bundle, tmp_path):
    (tmp_path / "consistent_preproc/runtimes/scaled.py").write_text(RUNTIME)
    edit("runtimes/__init__.py", "RUNTIMES = {", 'RUNTIMES = {"scaled": ("Scaled", ".factor"), ')
    (tmp_path / "model.factor").write_text(factor)
    command = "check-parity", bundle, "--model", "model.factor"
    printed = python("-m", "consistent_preproc", *command, cwd=tmp_path, status=status)
    assert "a runtime with files of its own" in printed
