"""Clean installs outside the checkout, as a device gets them."""

import sys
import zipfile

import numpy as np
import pytest
from helpers import BEST_ISA, ROOT, assert_identical, copy_of_sources, image, python, run
from videos import BT709, planes_of, write_video

import consistent_preproc as cp

pytestmark = pytest.mark.slow


@pytest.fixture
def source(tmp_path):
    """A git repository of the working tree."""
    copy_of_sources(tmp_path / "source")
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "All"]):
        run("git", *command, cwd=tmp_path / "source")
    return tmp_path / "source"


class Machine:
    def __init__(self, folder, version=None):
        interpreter = run(ROOT / "scripts/find-python", version).splitlines()[-1] if version else sys.executable
        run(interpreter, "-m", "venv", folder)
        self.folder = folder

    def __call__(self, program, *arguments, **options):
        if (program, *arguments[:1]) == ("pip", "install"):
            arguments += ("--no-compile",)  # most of NumPy and its like is never imported
        return run(self.folder / "bin" / program, *arguments, cwd=self.folder.parent, **options)


def test_a_wheel_on_the_oldest_versions_and_an_sdist_on_the_newest(source, tmp_path):
    python("-m", "build", "--sdist", "--outdir", tmp_path, source)
    (sdist,) = tmp_path.glob("*.tar.gz")
    old, new = Machine(tmp_path / "old", "3.8"), Machine(tmp_path / "new", "newest")

    # The way of docs/install.md for a device with no network, and whose own NumPy must stay.
    old("pip", "install", "numpy==1.17.5", "pillow==9.0.0", "onnxruntime==1.10.0")
    old("pip", "wheel", "--wheel-dir", "wheels", sdist)
    old("pip", "install", "--no-index", "--find-links", "wheels", "consistent-preproc")
    printed = old("verify-golden")
    assert "54 of 54 bundles passed" in printed and f"native ({BEST_ISA})" in printed
    assert "top-1 predictions" in printed
    assert "numpy 2.4.6 -> 1.17.5; pillow 13.0.0 -> 9.0.0" in printed

    new("pip", "install", sdist)
    printed = new("verify-golden")
    assert "54 of 54 bundles passed" in printed and f"native ({BEST_ISA})" in printed
    assert "onnxruntime is not" in printed

    (tmp_path / "mine.py").write_text("import consistent_preproc as cp\nrun = cp.preset('mmpretrain', size=48)")
    for here, there in ((old, new), (new, old)):
        name = f"from-{here.folder.name}"
        here("consistent-preproc", "init", "--preset", "yolov5", "--size", "96", "-o", f"{name}.json")
        here("consistent-preproc", "make-golden", f"{name}.json", name)
        there("verify-golden", name, "--html", "page.html", "--json", "result.json")
        there("consistent-preproc", "export-c", name, f"{name}-kit")
        assert "every byte is equal" in there(
            "consistent-preproc", "diagnose", "mine:run", "--expected", name, status=1
        )
        assert "consistent-preproc[onnx]" in there("consistent-preproc", "export-onnx", name, "-o", "x.onnx", status=4)

    # With its NumPy named, the extras leave it in place.
    (wheel,) = (tmp_path / "wheels").glob("consistent_preproc*.whl")
    old("pip", "install", f"{wheel}[onnx,video]", "numpy==1.17.5")
    old("verify-golden", source / "golden/tiny-classifier", "--backend", "onnx")
    write_video(tmp_path / "clip.mkv", [planes_of(image(36, 50))], matrix=BT709)
    old("consistent-preproc", "apply", "from-old", "clip.mkv", "-o", "tensors")
    expected = cp.load(tmp_path / "from-old")(next(cp.video_frames(tmp_path / "clip.mkv")))
    assert_identical(np.load(tmp_path / "tensors/clip-000000.npy"), expected)

    shipped = set(zipfile.ZipFile(wheel).namelist())
    modules = {path.relative_to(source).as_posix() for path in (source / "consistent_preproc").rglob("*.py")}
    assert modules <= shipped and "consistent_preproc/py.typed" in shipped
    assert not [name for name in shipped if "emulat" in name or "libcuda" in name]

    emulate, properties = ROOT / "scripts/emulate-gpu", ROOT / "tests/support/gpu_properties.py"
    run(emulate, old.folder / "bin/python", properties, "kinds_of_array", "streams", cwd=tmp_path)
    old("consistent-preproc", "export-c", "from-old", "cuda-kit", "--cuda")


def test_a_git_url_with_no_compiler(source, tmp_path):
    machine = Machine(tmp_path / "machine")
    machine("pip", "install", f"git+file://{source}", env={"CC": str(tmp_path / "no-such-compiler")})
    printed = machine("verify-golden")
    assert "54 of 54 bundles passed" in printed and "on reference" in printed
    assert printed.count("has no native backend") == 1 and "install the wheel" in printed
    assert "install a C compiler" in machine("verify-golden", "--backend", "native", status=4)
    machine("python", "-c", "from consistent_preproc import *")


def test_an_old_setuptools_is_refused():
    pretend = "import runpy, setuptools; setuptools.__version__ = '59.6.0'; "
    pretend += "runpy.run_path('setup.py', run_name='__main__')"
    assert "needs setuptools 74.1" in python("-c", pretend, status=1)
