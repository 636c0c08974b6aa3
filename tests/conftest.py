import gc
import os
import shutil
import sys

import pytest
from helpers import CAMERA, GOLDEN, IS_ARM, copy_of_photos, image
from PIL import Image

import consistent_preproc as cp
from consistent_preproc.bundle import choosing
from consistent_preproc.cli import main
from consistent_preproc.search import framings, functions

os.environ.update(
    YOLO_OFFLINE="true", NO_ALBUMENTATIONS_UPDATE="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1"
)
for threads in ("OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
    os.environ.setdefault(threads, "1")  # the tests already run one process per core
sys.modules["openvino_telemetry"] = None  # OpenVINO then uses its silent stand-in
LONGEST_FILES = {"test_docs.py", "test_guides.py", "test_install.py", "test_ranks.py"}


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)  # or one core would end the run alone
    # The collector would walk the millions of objects of torch and transformers again and again.
    gc.freeze()
    gc.set_threshold(50_000)


def skip_tests_that_need_x86_opencv():
    """Many tests play a deployment with cv2.resize, whose ARM build computes three of its kernels differently."""
    import cv2

    resize = cv2.resize

    def resize_or_skip(src, dsize, dst=None, fx=0, fy=0, interpolation=cv2.INTER_LINEAR):
        if src.dtype == "uint8" and interpolation in (cv2.INTER_LINEAR, cv2.INTER_AREA, cv2.INTER_CUBIC):
            pytest.skip("our kernels equal OpenCV's x86-64 build, and this is its ARM build")
        return resize(src, dsize, dst, fx, fy, interpolation)

    cv2.resize = resize_or_skip


if IS_ARM:
    skip_tests_that_need_x86_opencv()


@pytest.fixture
def tmp_path(tmp_path_factory):
    """pytest's own has the test's name in it, so any message with a path would hold the words that the test seeks."""
    return tmp_path_factory.mktemp("t")


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty folder. Checks its exit status and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["consistent-preproc", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        printed = "".join(capsys.readouterr())
        assert (stop.value.code or 0) == status, printed
        assert "Traceback" not in printed
        return printed

    return run


@pytest.fixture
def without_4k_probes(monkeypatch):
    """They take half of a recording's time, and only show a port's shortcuts on large images."""
    search = choosing.exposing_sizes

    def smaller(*arguments):
        found = search(*arguments)
        return found._replace(sizes=[size for size in found.sizes if size != choosing.LARGE_FRAME])

    monkeypatch.setattr(choosing, "exposing_sizes", smaller)


@pytest.fixture(autouse=True)
def brief_searches(request, monkeypatch):
    """Large frames and the long run would be most of each test's time. A test of those asks for `full_searches`."""
    if "full_searches" not in request.fixturenames:
        monkeypatch.setattr(framings, "CAMERAS", framings.CAMERAS[5:6])
        monkeypatch.setattr(framings, "LARGE_CAMERAS", ())
        monkeypatch.setattr(functions, "LONG_RUN", 8)


@pytest.fixture
def full_searches():
    """Leaves the searches as users get them."""


@pytest.fixture
def few_variations(monkeypatch):
    """As few as a verdict needs, also in the processes that the test starts."""
    monkeypatch.setenv("CONSISTENT_PREPROC_MAX_VARIATION_SECONDS", "0")


@pytest.fixture
def pre():
    return cp.preset("torchvision-imagenet", size=32)


@pytest.fixture
def bundle(tmp_path):
    """A copy of the shipped bundle with a model, whose spec is `pre`'s. It is too old to pass a user's code."""
    return shutil.copytree(GOLDEN / "tiny-classifier", tmp_path / "bundle")


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """A bundle of `pre` as it is recorded today, with no model. Shared, so no test may change it."""
    pre = cp.preset("torchvision-imagenet", size=32)
    return cp.make_golden(pre, tmp_path_factory.mktemp("recorded") / "bundle", frame_sizes=[CAMERA])


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    Image.fromarray(image(60, 80)).save(folder / "cat.jpg")
    Image.fromarray(image(90, 50)).save(folder / "dog.png")
    return folder


@pytest.fixture(scope="session")
def real_photos(tmp_path_factory):
    return copy_of_photos(tmp_path_factory.mktemp("real-photos"), 4)


@pytest.fixture(scope="session")
def ten_photos(tmp_path_factory):
    return copy_of_photos(tmp_path_factory.mktemp("ten-photos"), 10)


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """Gives a folder by its name. The first of pytest's processes to ask calls `fill`, and none may change it."""
    from filelock import FileLock

    base = tmp_path_factory.getbasetemp()

    def folder_of(name, fill):
        folder = (base if worker_id == "master" else base.parent) / name
        with FileLock(f"{folder}.lock"):
            if not os.path.exists(f"{folder}.done"):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                open(f"{folder}.done", "w").close()
        return folder

    return folder_of


@pytest.fixture(scope="session")
def two_stages(made_once):
    """A folder with a video, and the bundles of a small detector and of a classifier on its crops."""
    from two_stages import record

    return made_once("two-stages", record)


@pytest.fixture
def yolo(made_once, without_4k_probes):
    """Gives a task's folder, with a trained TASK.pt, its scenes, and its bundle."""
    from yolos import train_and_export

    return lambda task: made_once(f"yolo-{task}", lambda folder: train_and_export(task, folder))
