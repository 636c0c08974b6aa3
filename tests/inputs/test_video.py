"""Videos and arrays, wherever images go."""

import gc
import os
import shutil
import struct
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import torch
from helpers import BT601_LIMITED, BT709_LIMITED, GOLDEN, ROOT, assert_identical, environment, image, run
from PIL import Image
from videos import BT709, BT2020, FULL, UNNAMED, write_bottom_up_avi, write_video

import consistent_preproc as cp
from consistent_preproc.bundle import Bundle
from consistent_preproc.inputs.samples import Sampler

pytestmark = pytest.mark.usefixtures("without_4k_probes")

MODEL = GOLDEN / "tiny-classifier/model.onnx"


def noise(count, height=36, width=50, chroma_rows=None):
    half = chroma_rows or (height + 1) // 2, (width + 1) // 2
    sizes = (height, width), half, half
    return [[image(*size, 1, (index, plane))[..., 0] for plane, size in enumerate(sizes)] for index in range(count)]


def own_cases(bundle):
    return [case for case in Bundle(bundle).cases if not case.is_probe]


def test_frames_come_as_they_were_decoded(tmp_path, pre):
    frames = noise(10)
    video = write_video(tmp_path / "a.mkv", frames, matrix=BT709, range=FULL)
    assert [frame.index for frame in cp.video_frames(video, frames=4)] == [0, 2, 5, 7]
    assert len(list(cp.video_frames(video, frames=99))) == len(list(cp.video_frames(video))) == 10
    for frame in list(cp.video_frames(video, frames=4)):
        assert (frame.format, frame.matrix, frame.range, frame.size) == ("i420", "bt709", "full", (36, 50))
        expected = pre(tuple(frames[frame.index]), format="i420", matrix="bt709", range="full")
        for backend in ("native", "reference", "torch"):
            assert_identical(pre.with_backend(backend)(frame), expected)
        assert_identical(pre.batch([frame])[0], expected)
    assert next(cp.video_frames(video, matrix="bt601", range="limited")).matrix == "bt601"
    with pytest.raises(cp.InputError, match="knows its format"):
        pre(frame, format="bgr")

    plain = next(cp.video_frames(write_video(tmp_path / "b.mkv", frames)))
    stacked = np.concatenate([plane.ravel() for plane in frames[0]]).reshape(54, 50)
    assert_identical(plain.rgb(), cv2.cvtColor(stacked, cv2.COLOR_YUV2RGB_I420))


@pytest.mark.parametrize("name", ["a.mp4", "A.MOV", "a.ts", "a.h264", "caf\u00e9: 1.mkv"])
def test_frames_are_counted_in_the_order_of_display(name, tmp_path):
    frames = [
        [np.full((32, 32), 20 + 7 * index, np.uint8), *[np.full((16, 16), 128, np.uint8)] * 2] for index in range(30)
    ]
    video = write_video(tmp_path / name, frames, "libx264", bf="3", g="8", qp="1")
    numbers = [round((frame.pixels[0].mean() - 20) / 7) for frame in cp.video_frames(video, frames=5)]
    assert numbers == [0, 6, 12, 18, 24]


def test_other_pixel_formats(tmp_path):
    ((y, u, v),) = frames = noise(1, chroma_rows=36)
    (frame,) = cp.video_frames(write_video(tmp_path / "422.mkv", frames, format="yuv422p"))
    yuyv = np.stack([y[:, 0::2], u, y[:, 1::2], v], axis=-1).reshape(36, 50, 2)
    assert_identical(frame.rgb(), cv2.cvtColor(yuyv, cv2.COLOR_YUV2RGB_YUYV))
    (frame,) = cp.video_frames(write_video(tmp_path / "webcam.avi", frames, "mjpeg", "yuvj422p", range=FULL))
    assert (frame.format, frame.matrix, frame.range) == ("yuyv", "bt601", "full")
    pixels = image(36, 50)
    for name, codec, format, given, expected in [
        ("gray.mkv", "ffv1", "gray", y, np.dstack([y] * 3)),
        ("rgb.mov", "png", "rgb24", pixels, pixels),
        ("bgr.mkv", "ffv1", "bgr0", np.dstack([pixels, y]), pixels[..., ::-1]),
    ]:
        (frame,) = cp.video_frames(write_video(tmp_path / name, [[given]], codec, format, matrix=UNNAMED))
        assert_identical(frame.rgb(), expected)
    planar = write_video(tmp_path / "planar.avi", [[pixels[..., channel] for channel in (1, 2, 0)]], "utvideo", "gbrp")
    assert_identical(next(cp.video_frames(planar)).rgb(), pixels)


def test_a_video_that_names_no_matrix_is_refused_until_one_is_named(tmp_path):
    video = write_video(tmp_path / "a.mkv", noise(1), matrix=UNNAMED)
    with pytest.raises(cp.InputError, match=r"names no YUV matrix.*--matrix bt601.*--matrix bt709"):
        next(cp.video_frames(video))
    (frame,) = cp.video_frames(video, matrix="bt709")
    assert (frame.matrix, frame.range) == ("bt709", "limited")


def with_display_matrix(video, a, b, c, d):
    content = bytearray(video.read_bytes())
    start = content.index(b"tkhd") + 44
    content[start : start + 36] = struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)
    video.write_bytes(content)
    return video


@pytest.mark.parametrize(
    ("matrix", "as_shown"),
    [
        ((0, 1, -1, 0), lambda rgb: np.rot90(rgb, -1)),
        ((-1, 0, 0, -1), lambda rgb: np.rot90(rgb, 2)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda rgb: rgb.swapaxes(0, 1)),
    ],
)
@pytest.mark.parametrize(("format", "chroma_rows"), [("yuv420p", None), ("yuv422p", 36)])
def test_a_video_that_players_turn_needs_to_be_told(matrix, as_shown, format, chroma_rows, tmp_path):
    video = write_video(tmp_path / "phone.mp4", noise(1, chroma_rows=chroma_rows), "libx264", format, qp="0")
    stored = next(cp.video_frames(video)).rgb()
    with_display_matrix(video, *matrix)
    with pytest.raises(cp.InputError, match=r"--rotation apply.*--rotation ignore"):
        next(cp.video_frames(video))
    assert_identical(next(cp.video_frames(video, rotation="ignore")).rgb(), stored)
    assert_identical(next(cp.video_frames(video, rotation="apply")).rgb(), as_shown(stored))


def test_frames_are_turned_the_way_that_opencv_turns_them(cli, pre):
    ramp = np.tile(np.linspace(16, 235, 64).astype(np.uint8), (32, 1))
    video = write_video(Path("phone.mp4"), [[ramp, *[np.full((16, 32), 128, np.uint8)] * 2]], "libx264", qp="0")
    theirs = cv2.VideoCapture(str(with_display_matrix(video, 0, 1, -1, 0))).read()[1]
    (ours,) = cp.video_frames(video, rotation="apply")
    assert ours.size == theirs.shape[:2] and (ours.rgb()[0, 0, 0] < 9) == (theirs[0, 0, 0] < 9)
    pre.save("spec.json")
    cli("apply", "spec.json", video, "-o", "out", "--rotation", "apply")
    assert_identical(np.load("out/phone-000000.npy"), pre(ours))


@pytest.mark.parametrize("python_of", ["this", pytest.param("pillow-10", marks=pytest.mark.slow)])
def test_a_bottom_up_video_on_the_newest_and_the_oldest_pyav(python_of, tmp_path):
    pixels = image(480, 640)
    np.save(tmp_path / "expected.npy", pixels)
    write_bottom_up_avi(tmp_path / "raw.avi", pixels)
    with_display_matrix(write_video(tmp_path / "phone.mp4", noise(1), "libx264"), 0, 1, -1, 0)
    program = """
import numpy as np, consistent_preproc as cp
print([np.array_equal(frame.rgb(), np.load("expected.npy")) for frame in list(cp.video_frames("raw.avi"))])
print(next(cp.video_frames("phone.mp4", rotation="apply")).size)
"""
    interpreter = sys.executable if python_of == "this" else environment(python_of) / "python"
    printed = run(interpreter, "-c", program, cwd=tmp_path, env={"PYTHONPATH": str(ROOT)})
    assert printed.splitlines() == ["[True, True, True]", "(50, 36)"]


def test_a_video_is_closed_after_its_last_frame(tmp_path):
    video = write_video(tmp_path / "a.mp4", noise(8), "libx264")
    gc.collect()
    gc.disable()
    try:
        before = os.listdir("/proc/self/fd")
        frames = cp.video_frames(video, frames=2)
        assert len(list(frames)) == 2 and os.listdir("/proc/self/fd") == before
    finally:
        gc.enable()


def test_a_video_past_the_limit_is_refused_by_its_header(tmp_path, monkeypatch):
    video = write_video(tmp_path / "a.mp4", noise(30), "libx264")
    monkeypatch.setattr(cp.limits, "video_frames", 10)
    with pytest.raises(cp.LimitError, match="30 is over the video_frames limit"):
        cp.video_frames(video, frames=2)
    assert len(list(cp.video_frames(video))) == 30  # which holds one frame at a time, and counts none


def test_bad_videos_are_named(cli, pre, monkeypatch):
    pre.save("spec.json")
    whole = write_video(Path("whole.mp4"), noise(20), "libx264").read_bytes()
    Path("cut.mp4").write_bytes(whole[: len(whole) // 2])
    Path("empty.mkv").touch()
    write_video("hdr.mkv", noise(1), matrix=BT2020)
    write_video("444.mkv", [[image(8, 8, 1)] * 3], format="yuv444p")
    causes = {"cut.mp4": "as a video", "empty.mkv": "as a video", "hdr.mkv": "BT.2020", "444.mkv": "are yuv444p"}
    for name, cause in causes.items():
        printed = cli("make-golden", "spec.json", "bundle", "--images", name, status=2)
        assert cause in printed and printed.count(name) == 1 and not Path("bundle").exists()
    assert "2 of 3 tensors" in cli("apply", "spec.json", "cut.mp4", "whole.mp4", "--frames", 2, "-o", "out", status=2)
    assert "from 1" in cli("apply", "spec.json", "whole.mp4", "--frames", 0, "-o", "out", status=2)
    assert "bt601" in cli("apply", "spec.json", "whole.mp4", "--matrix", "bt610", "-o", "out", status=2)
    monkeypatch.setitem(sys.modules, "av", None)
    assert "consistent-preproc[video]" in cli("apply", "spec.json", "whole.mp4", "-o", "out", status=4)


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "libx264"), ("a.webm", "libvpx-vp9"), ("a.avi", "mpeg4")])
def test_half_a_video_is_refused(name, codec, tmp_path):
    video = write_video(tmp_path / name, noise(50), codec)
    assert len(list(cp.video_frames(video, matrix="bt601"))) == 50
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    with pytest.raises(cp.InputError, match=r"cut short.*ffmpeg -i"):
        list(cp.video_frames(video, matrix="bt601"))


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.mp4", "a.flv"])
@pytest.mark.parametrize("seconds_of_sound", [0, 20])
def test_a_varying_frame_rate_or_longer_sound_is_no_damage(name, seconds_of_sound, tmp_path):
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream("libx264", 25, width=64, height=48, options={"preset": "ultrafast"})
        sound = container.add_stream("pcm_s16le", 11025, layout="mono") if seconds_of_sound else None
        for time in (*range(25), *range(25, 250, 10)):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), time, np.uint8))
            frame.pts, frame.time_base = time, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        for second in range(seconds_of_sound):
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 11025), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 11025, 11025 * second
            container.mux(sound.encode(silence))
    assert len(list(cp.video_frames(tmp_path / name, matrix="bt601"))) == 48


def test_cover_art_is_not_the_video(tmp_path):
    video = write_video(tmp_path / "a.mp4", noise(5), "libx264")
    Image.new("RGB", (8, 8)).save(tmp_path / "cover.png")

    def box(name, content):
        return (len(content) + 8).to_bytes(4, "big") + name + content

    # As a tagger writes it, before the tracks. The index is the file's last box, so no offset moves.
    picture = box(b"data", bytes([0, 0, 0, 14, 0, 0, 0, 0]) + (tmp_path / "cover.png").read_bytes())
    tags = box(b"hdlr", bytes(8) + b"mdirappl" + bytes(9)) + box(b"ilst", box(b"covr", picture))
    before, _, index = video.read_bytes().rpartition(b"moov")
    video.write_bytes(before[:-4] + box(b"moov", box(b"udta", box(b"meta", bytes(4) + tags)) + index))
    with av.open(video) as container:
        assert [stream.width for stream in container.streams] == [8, 50]
    assert [frame.size for frame in cp.video_frames(video)] == [(36, 50)] * 5


def test_a_generator_may_fill_one_buffer_again(tmp_path, pre):
    def camera(buffer):
        for seed in range(3):
            buffer[:] = image(40, 60, seed=seed)
            yield buffer

    bundle = cp.make_golden(pre, tmp_path / "bundle", images=camera(np.empty((40, 60, 3), np.uint8)), format="rgb")
    expected = [pre(image(40, 60, seed=seed), format="rgb") for seed in range(3)]
    assert_identical(list(map(Bundle(bundle).tensor, own_cases(bundle))), expected)


def test_a_generator_is_thinned_out_as_it_runs(tmp_path, pre, monkeypatch):
    def camera():
        return (cp.VideoFrame(np.full((40, 60, 3), level, np.uint8), "rgb") for level in range(200))

    monkeypatch.setattr(cp.limits, "generator_bytes", 10 * 40 * 60 * 3)
    with pytest.raises(cp.LimitError, match="say how many to take with frames="):
        cp.make_golden(pre, tmp_path / "all", images=camera())
    bundle = cp.make_golden(pre, tmp_path / "four", images=camera(), frames=4)
    assert [Bundle(bundle).pixels(case)[0, 0, 0] for case in own_cases(bundle)] == [0, 32, 96, 160]


def test_npy_files_are_not_kept_open_and_are_named_when_they_change(tmp_path):
    stack = np.stack([image(8, 8, seed=seed) for seed in range(3)])
    np.save(tmp_path / "c.npy", stack)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(stack))
    before = os.listdir("/proc/self/fd")
    samples = Sampler(16, format="rgb").samples(tmp_path)
    assert os.listdir("/proc/self/fd") == before
    assert_identical([sample.read().pixels for sample in samples], [*stack, *stack])
    np.save(tmp_path / "c.npy", stack[:1])
    with pytest.raises(cp.InputError, match="changed while it was read"):
        samples[2].read()
    (tmp_path / "c.npy").write_bytes((tmp_path / "c.npy").read_bytes().replace(b"3)", b"3 ", 1))
    with pytest.raises(cp.InputError, match=r"c\.npy: is not a \.npy file"):
        Sampler(16, format="rgb").samples(tmp_path / "c.npy")[0].read()


def test_a_bundle_keeps_the_samples_and_needs_no_video_library(cli, pre, monkeypatch):
    frames = noise(6)
    write_video("street.mkv", frames, matrix=BT709)
    write_video("webcam.mkv", noise(1, chroma_rows=36), format="yuv422p", matrix=BT709)
    write_video("odd.mkv", noise(1, 35, 49))
    pre.save("spec.json")
    videos = "--images", "street.mkv", "--images", "webcam.mkv", "--images", "odd.mkv"
    printed = cli("make-golden", "spec.json", "bundle", *videos, "--frames", 3, "--model", MODEL)
    assert "5 of your images" in printed and "odd.mkv: has an odd side" in printed
    monkeypatch.setitem(sys.modules, "av", None)

    *cases, webcam, odd = own_cases("bundle")
    assert [case.origin for case in cases] == ["street.mkv#0", "street.mkv#2", "street.mkv#4"]
    assert webcam.raw.format == "yuyv" and odd.is_file
    for case, (y, u, v) in zip(cases, frames[::2]):
        assert (case.raw.matrix, case.raw.range) == ("bt709", "limited")
        assert_identical(Bundle("bundle").array(case), np.concatenate([y, np.dstack([u, v]).reshape(18, 50)]))
    assert cp.verify("bundle")

    for format, left_out in (("nv12", 1), ("i420", 1), ("uyvy", 0), ("bgr", 0)):
        yuv = {} if format == "bgr" else BT709_LIMITED

        def deployed(array, format=format, yuv=yuv):
            return pre(array, format=format, **yuv)

        report = cp.verify("bundle", candidate=deployed, candidate_format=format, model=False, **yuv)
        assert report and sum("1 of your frames" in note for note in report.notes) == left_out
    (note,) = cp.verify("bundle", candidate=pre, model=False).notes
    assert note.startswith("4 of your frames") and "--candidate-format nv12 --matrix bt709 --range limited" in note


def test_arrays_go_where_images_go(tmp_path, pre):
    stack = np.stack([image(40, 60, seed=seed) for seed in range(3)])
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, 4))
    mosaic = cp.VideoFrame(image(40, 60, 1)[..., 0], "bayer_rggb")
    images = [stack, stack[0], Image.fromarray(stack[1]), mosaic]
    cp.export(model, pre, tmp_path / "bundle", images=images, format="bgr", progress=False)
    expected = [*pre.batch(stack, format="bgr"), pre(stack[0], format="bgr"), pre(stack[1], format="rgb"), pre(mosaic)]
    assert_identical(list(map(Bundle(tmp_path / "bundle").tensor, own_cases(tmp_path / "bundle"))), expected)

    assert cp.audit(pre, stack, MODEL, against=MODEL, format="rgb").images == 3
    with pytest.raises(cp.InputError, match=r"name its pixel format.*--format bgr"):
        cp.audit(pre, stack, MODEL)
    with pytest.raises(cp.InputError, match=r"array-0: .*uint8"):
        cp.make_golden(pre, tmp_path / "floats", images=stack[0] / 255, format="rgb")


def test_apply_and_what_a_folder_stands_for(cli, pre, photos):
    pre.save("spec.json")
    Path("clips").mkdir()
    frames, stack = noise(4), np.stack([image(54, 50, 1, seed)[..., 0] for seed in range(2)])
    shutil.copy(write_video("clips/a.mkv", frames), photos)
    np.save("dump.npy", stack)
    nv12 = "--format", "nv12", "--matrix", "bt601", "--range", "limited"
    for command in (["apply", "spec.json", "-o", "out"], ["make-golden", "spec.json", "bundle", "--images"]):
        assert "--matrix and --range" in cli(*command, "dump.npy", *nv12[:4], status=2)
    assert "up to 2 evenly" in cli("apply", "spec.json", "clips", "dump.npy", "-o", "out", "--frames", 2, *nv12)
    assert_identical(np.load("out/a-000002.npy"), pre(tuple(frames[2]), format="i420", **BT601_LIMITED))
    assert_identical(np.load("out/dump-000001.npy"), pre(stack[1], format="nv12", **BT601_LIMITED))
    printed = cli("apply", "spec.json", photos, "-o", "out")
    assert "2 of 2 tensors" in printed and "leaves out its 1 video, such as a.mkv" in printed
    np.save("one.npy", stack[0])
    assert "would replace the arrays" in cli("apply", "spec.json", "one.npy", "-o", ".", *nv12, status=2)


def test_an_audit_of_videos(tmp_path, pre):
    for label in range(3):
        (tmp_path / str(label)).mkdir()
        write_video(tmp_path / f"{label}/clip.mkv", noise(5), matrix=BT709)
    result = cp.audit(pre, tmp_path, MODEL, frames=2)
    outcomes = {outcome.name: outcome for outcome in result.outcomes}
    assert result.images == result.accuracy.total == 6 and "cv2.imread" not in outcomes
    assert outcomes["the other YUV matrix"].tensors and outcomes["the other YUV range"].worst[0].pictures

    def audited(candidate, format=None):
        return cp.audit(pre, tmp_path, MODEL, frames=2, candidate=candidate, candidate_format=format).exit_status

    assert audited(pre) == audited(lambda array: pre(array, format="nv12", **BT709_LIMITED), "nv12") == 0
    assert audited(lambda array: pre(array, format="nv12", **BT601_LIMITED), "nv12") == 1
    assert audited(lambda array: pre(array, format="gray"), "gray") == 4


def test_a_clip_of_one_frame_is_not_taken_for_one_that_was_cut_short(tmp_path):
    write_video(tmp_path / "one.flv", [[image(48, 64)[..., 0], *[image(24, 32)[..., 0]] * 2]], codec="flv")
    assert len(list(cp.video_frames(tmp_path / "one.flv", matrix="bt601", range="limited"))) == 1
