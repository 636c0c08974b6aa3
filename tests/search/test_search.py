"""Wrong ports that only some inputs show, and right ones that must pass. None uses the generators."""

import csv
import itertools
import random
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import BT601_LIMITED, GOLDEN
from PIL import Image

import consistent_preproc as cp

pytestmark = pytest.mark.slow

PRE = cp.preset("yolov5", size=64)
FACES = cp.preset("insightface", opencv=4, mean=127.5, std=127.5)


@pytest.fixture(scope="session")
def letterbox(tmp_path_factory):
    return cp.make_golden(PRE, tmp_path_factory.mktemp("letterbox") / "bundle")


def right(frame, box=None):
    return PRE(frame, format="bgr") if box is None else PRE.crops(frame, [box], format="bgr")[0]


def when(condition, change=lambda frame: cv2.blur(np.ascontiguousarray(frame), (3, 3)) ^ 8):
    return lambda frame, *box: right(change(frame) if condition(frame, *box) else frame, *box)


def cached_by(key):
    last = {}

    def port(frame, *box):
        if last.get("key") != key(frame, *box):
            last.update(key=key(frame, *box), tensor=right(frame, *box), frame=frame)
        return last["tensor"].copy()

    return port


def with_heights_by_width():
    heights = {}
    return lambda frame: right(
        cv2.resize(frame.copy(), (frame.shape[1], heights.setdefault(frame.shape[1], len(frame))))
    )


def with_stale_padding():
    canvas = np.full((3, 64, 64), np.float32(114) / np.float32(255))

    def port(frame):
        left, top, end, bottom = map(round, PRE.geometry(frame.shape[:2]).image_box)
        canvas[:, top:bottom, left:end] = right(frame)[:, top:bottom, left:end]
        return canvas.copy()

    return port


def with_kept_frame():
    last = {"frame": None}

    def port(frame):
        if not np.array_equal(frame, last["frame"]):
            last.update(frame=frame, tensor=right(frame))
        return last["tensor"].copy()

    return port


def with_night_mode():
    dark = []

    def is_night(frame):
        dark[:] = [*dark, frame] if 3 < frame.mean() < 12 else []
        return len(dark) > 6

    return when(is_night)


def with_lasting_mode():
    sizes = []
    return when(lambda frame: sizes.append(frame.size) or max(sizes) > 9_000_000)


def with_last_row_lost(frame):
    tensor = right(frame)
    tensor[:, -1] = 0
    return tensor


def only_cause(report):
    (difference,) = report.differences
    assert report.exit_status == 1, difference
    return difference


FRAMES = {
    "dark": (when(lambda frame: frame.size > 999 and frame.mean() < 40), "content", "dark"),
    "bars": (
        when(lambda frame: len(frame) > 9 and not frame[:2].any() and frame.any()),
        "content",
        "black bars at the top",
    ),
    "portrait": (when(lambda frame: len(frame) > frame.shape[1]), "framing", "only when the frame is taller than wide"),
    "odd": (when(lambda frame: frame.shape[1] % 2), "framing", "only when the frame's width is odd"),
    "tiny": (when(lambda frame: min(frame.shape[:2]) < 8), "framing", "small (its shorter side is under 8"),
    "upside down": (when(lambda frame: frame.strides[0] < 0), "storage", "only when the array is upside down"),
    "by shape": (cached_by(np.shape), "earlier calls", "after another frame of the same size"),
    "by identity": (cached_by(id), "earlier calls", "only when the last call's buffer or path is filled again"),
    "by a sample": (
        cached_by(lambda frame: (frame.shape, frame[::16, ::16].tobytes())),
        "earlier calls",
        "a small patch",
    ),
    "by its top half": (
        cached_by(lambda frame: (frame.shape, frame[: len(frame) // 2 + 8].tobytes())),
        "earlier calls",
        "only in its last rows",
    ),
    "by a kept frame": (with_kept_frame(), "earlier calls", "buffer or path is filled again"),
    "night mode": (with_night_mode(), "earlier calls", "after 6 frames in a row that are very dark"),
    "for good": (with_lasting_mode(), "earlier calls", "from the case"),
    "by width": (with_heights_by_width(), "earlier calls", "after a frame of the same width and another height"),
}


@pytest.mark.parametrize("name", FRAMES)
def test_a_failure_comes_with_its_condition(name, letterbox):
    port, factor, words = FRAMES[name]
    found = only_cause(cp.verify(letterbox, candidate=port, candidate_format="bgr"))
    assert found.depends_on == (factor,) and words in found.condition, found


@pytest.mark.parametrize(
    ("port", "words"), [(with_stale_padding(), "only in the padding"), (with_last_row_lost, "only in the last row")]
)
def test_where_the_error_lies(port, words, letterbox):
    assert words in only_cause(cp.verify(letterbox, candidate=port, candidate_format="bgr")).message


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        (lambda frame: frame.shape[:2] == (1088, 1456), "only when the frame is 1088x1456"),
        (lambda frame: frame.shape[1] > 5000, "only when the frame is large (its width is over"),
        (lambda frame, calls=itertools.count(): next(calls) > 900, "only after"),
        (lambda frame, draw=random.Random(2): draw.random() < 0.004, "now and then"),
    ],
    ids=["one sensor", "8K", "late", "rare"],
)
def test_large_frames_and_the_long_run(condition, words, letterbox, full_searches):
    found = only_cause(cp.verify(letterbox, candidate=when(condition), candidate_format="bgr"))
    assert words in found.condition, found


@pytest.mark.parametrize(
    ("port", "words"),
    [
        (when(lambda frame, box: round(box[0]) < 0 and round(box[2]) > frame.shape[1]), "leaves the frame at the left"),
        (when(lambda frame, box: round(box[2]) - round(box[0]) < 4), "the box is small (its width is under 4"),
        (cached_by(lambda frame, box: frame.tobytes()), "after the same frame with another box"),
    ],
    ids=range(3),
)
def test_boxes(port, words, letterbox):
    assert words in only_cause(cp.verify(letterbox, candidate=port, candidate_format="bgr", crops=True)).condition


def test_a_box_on_an_odd_pixel_is_not_taken_for_state(letterbox):
    port = when(lambda frame, box: round(box[0]) % 2)
    found = only_cause(cp.verify(letterbox, candidate=port, candidate_format="bgr", crops=True))
    assert found.condition == "only when the box starts at an odd column"


def test_matrices(tmp_path):
    def by_opencv(frame, matrix):
        return FACES.warps(frame, [matrix], format="bgr")[0]

    def unmirrored(frame, matrix):
        return by_opencv(frame, matrix)[..., :: -1 if np.linalg.det(matrix[:, :2]) < 0 else 1]

    bundle, options = cp.make_golden(FACES, tmp_path / "bundle"), {"candidate_format": "bgr", "warps": True}
    assert cp.verify(bundle, candidate=by_opencv, **options)
    found = only_cause(cp.verify(bundle, candidate=unmirrored, **options))
    assert (found.condition, found.code) == ("only when the matrix mirrors the image", "turned")


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        (lambda path: Image.open(path).format in ("BMP", "PPM"), "only when the file is a BMP or a PPM"),
        (lambda path: "progressive" in Image.open(path).info, "only when the file is a progressive JPEG"),
        (lambda path: path.endswith(".JPG"), "the file's name has its suffix in capitals"),
    ],
    ids=range(3),
)
def test_a_cause_is_named_under_its_condition(condition, words, letterbox):
    found = only_cause(cp.verify(letterbox, candidate=lambda path: PRE(path)[:: -1 if condition(path) else 1]))
    assert (found.code, found.certain) == ("channel-order", True) and words in found.condition


def test_an_input_must_be_left_as_it_was(letterbox):
    def in_place(frame):
        return PRE(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB, dst=frame if frame.flags.carray else None), format="rgb")

    assert only_cause(cp.verify(letterbox, candidate=in_place, candidate_format="bgr")).code == "input-changed"


def test_what_is_right_for_some_consumers_passes_with_a_note(letterbox):
    ring = itertools.cycle(np.empty((3, 3, 64, 64), np.float32))

    def picky(frame):
        assert frame.strides[0] > 0
        return right(frame)

    for port, words in [
        (lambda frame: np.asfortranarray(right(frame)), "not contiguous"),
        (lambda frame: PRE(frame, format="bgr", out=next(ring)), "overwrites its result"),
        (picky, "It raises when the array is upside down"),
    ]:
        report = cp.verify(letterbox, candidate=port, candidate_format="bgr")
        assert report.ok and [words in note for note in report.notes] == [True]
    assert cp.verify(letterbox, candidate=lambda frame: -(0 - right(frame)), candidate_format="bgr").notes == []


def test_raising_on_an_ordinary_input_is_no_pass(letterbox):
    def port(frame):
        return right(frame) if frame.max() else 1 // 0

    report = cp.verify(letterbox, candidate=port, candidate_format="bgr")
    assert (report.exit_status, report.differences[0].code) == (4, "raises") and "black" in report.differences[
        0
    ].condition


def test_batches(letterbox):
    def verify(port, **options):
        return cp.verify(letterbox, candidate=port, candidate_format="bgr", batches=True, **options)

    assert verify(lambda frames: PRE.batch(frames, format="bgr"))
    assert verify(lambda frame, boxes: list(PRE.crops(frame, boxes, format="bgr")), crops=True)
    assert "row 0 holds the tensor of input 2" in only_cause(verify(lambda frames: [*map(right, frames[::-1])])).message
    assert "of 17 it returns 16" in only_cause(verify(lambda frames: [*map(right, frames[:16])])).message


def test_threads(letterbox):
    state, lock = {}, threading.Lock()

    def shared(frame):
        state["frame"] = frame
        time.sleep(0.0005)
        return right(state["frame"])

    def locked(frame):
        with lock:
            return shared(frame)

    assert cp.verify(letterbox, candidate=locked, candidate_format="bgr", threads=3)
    assert only_cause(cp.verify(letterbox, candidate=shared, candidate_format="bgr", threads=3)).code == "threads"


def test_code_for_one_camera(letterbox, cli):
    Path("camera.py").write_text(
        "from test_search import PRE, BT601_LIMITED\n"
        "def port(frame):\n"
        "    return PRE(frame.reshape(135, 160), format='nv12', **BT601_LIMITED)\n"
        "def dim(frame):\n"
        "    return port(frame) * float(frame[:90].max() > 20)\n"
    )
    command = "verify-golden", letterbox, "--candidate-format=nv12", *(f"--{k}={v}" for k, v in BT601_LIMITED.items())
    cli(*command, "--candidate=camera:port", status=4)
    cli(*command, "--candidate=camera:port", "--only-frame-size=90x160")
    assert "very dark" in cli(*command, "--candidate=camera:dim", "--only-frame-size=90x160", status=1)
    assert "91x160" in cli(*command, "--candidate=camera:port", "--only-frame-size=91x160", status=2)


def test_a_run_is_repeatable_and_another_seed_is_another_run(letterbox):
    def inputs(**options):
        seen = []
        assert cp.verify(
            letterbox, candidate=when(lambda frame: seen.append(frame.sum())), candidate_format="bgr", **options
        )
        return seen

    first = inputs()
    assert first == inputs() != inputs(seed=1) and len(inputs(cases=160)) == len(first) + 100


def test_the_smallest_input_is_written(letterbox, tmp_path):
    port = when(lambda frame: len(frame) >= 37 and frame.mean() > 250)
    report = cp.verify(letterbox, candidate=port, candidate_format="bgr", save_input=tmp_path / "smallest")
    row, expected = csv.DictReader((tmp_path / "smallest/cases.csv").read_text().splitlines())
    frame = np.fromfile(tmp_path / "smallest" / row["file"], np.uint8).reshape(int(row["height"]), -1, 3)
    assert len(frame) == 37 and report.smallest_input.startswith("37x")
    assert np.array_equal(np.load(tmp_path / "smallest" / expected["file"]), right(frame))
    assert not np.array_equal(port(frame), right(frame))


@pytest.mark.parametrize("name", [None, "dark", "portrait", "by shape"])
def test_a_program_gets_the_search_through_files(name, letterbox, tmp_path):
    port, factor, words = FRAMES.get(name, (right, None, None))
    cp.write_inputs(letterbox, tmp_path / "inputs", format="bgr")
    for row in csv.DictReader((tmp_path / "inputs/cases.csv").read_text().splitlines()):
        lines = np.fromfile(tmp_path / "inputs" / row["file"], np.uint8).reshape(-1, int(row["pitch"]))
        port(lines[:, : 3 * int(row["width"])].reshape(len(lines), -1, 3)).tofile(tmp_path / f"{row['name']}.raw")
    report = cp.verify(letterbox, tensors=tmp_path, candidate_format="bgr")
    if name:
        assert only_cause(report).depends_on == (factor,) and words in report.differences[0].condition
    else:
        assert report.ok and cp.verify(letterbox, tensors=tmp_path, candidate_format="bgr", seed=1).exit_status == 4


def test_diagnose_and_a_bundle_of_format_1_are_as_strong():
    pre = cp.load(GOLDEN / "tiny-classifier")

    def port(frame):
        return pre(frame // 2 if frame.size > 999 and frame.min() > 170 else frame, format="rgb")

    found = cp.diagnose(port, pre, format="rgb")
    report = cp.verify(GOLDEN / "tiny-classifier", candidate=port, candidate_format="rgb")
    assert not found.exact and only_cause(found).depends_on == only_cause(report).depends_on == ("content",)


def as_one_warp(frame):
    height, width = frame.shape[:2]
    scale = min(64 / height, 64 / width)
    left, top = ((64 - scale * side + scale - 1) / 2 for side in (width, height))
    matrix = np.array([[scale, 0, left], [0, scale, top]])
    warped = cv2.warpAffine(np.ascontiguousarray(frame), matrix, (64, 64), borderValue=(114,) * 3)
    return warped[..., ::-1].transpose(2, 0, 1) / np.float32(255)


@pytest.mark.parametrize(
    ("port", "code"),
    [
        (lambda frame: right(frame).byteswap(), "byte-order"),
        (lambda frame: right(np.dstack([frame[..., :1] | 255, frame])[..., :3]), "alpha-first"),
        (lambda frame: right(frame.reshape(frame.shape[1], -1, 3)), "sides-swapped"),
        (lambda frame: right(np.rot90(frame)), "turned"),
        (lambda frame: right(frame)[:, ::-1], "turned"),
        (
            lambda frame: (np.rint(right(frame) * 255).astype(np.uint8) - np.uint8(128) + np.float32(128)) / 255,
            "byte-wrap",
        ),
        (as_one_warp, "letterbox-as-warp"),
    ],
    ids=range(7),
)
def test_causes_that_are_recognised(port, code, letterbox):
    assert only_cause(cp.verify(letterbox, candidate=port, candidate_format="bgr")).code == code


@pytest.mark.parametrize(
    ("quantization", "words"), [((0.008, -17), "zero point is -17, not -20"), ((0.009, -20), "scale is about 0.009")]
)
def test_another_calibrations_scale_or_zero_point(quantization, words):
    def quantized(scale, zero_point):
        output = {"dtype": "int8", "quantization": {"scale": scale, "zero_point": zero_point}}
        return PRE.with_spec(PRE.spec.replace(output=output))

    found = only_cause(cp.diagnose(quantized(*quantization), quantized(0.008, -20)))
    assert found.certain and words in found.message


@pytest.mark.parametrize(
    "options",
    [
        {"seed": -1},
        {"threads": 0},
        {"cases": 1.5},
        {"containers": "jpg,heic"},
        {"only_frame_sizes": [(720, 1280)]},
        {"only_frame_sizes": (720, 1280), "candidate_format": "bgr"},
        {"cases": 0, "batches": True},
        {"candidate": None, "seed": 3},
    ],
    ids=range(8),
)
def test_options_that_can_not_be_followed_are_refused(options, letterbox):
    with pytest.raises(cp.InputError):
        cp.verify(letterbox, **{"candidate": PRE, **options})
