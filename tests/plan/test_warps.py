"""Warps: the kernels against OpenCV 4 and 5, mmpose's rules, face alignment, and the checks on all of them."""

import functools
import json
import random
import re

import cv2
import numpy as np
import openmmlab
import pytest
from float_oracles import compare_warps, random_matrix
from helpers import BT601_LIMITED, GOLDEN, IS_ARM, ROOT, assert_identical, environment, image, run

import consistent_preproc as cp
from consistent_preproc.bundle import Bundle

pytestmark = pytest.mark.usefixtures("without_4k_probes")

as_on_x86 = pytest.mark.skipif(IS_ARM, reason="our kernels equal OpenCV's x86-64 build, and this is its ARM build")
BYTES = {"layout": "hwc", "dtype": "uint8"}
SHIFT = [[1, 0, -3], [0, 1, -2]]


@pytest.fixture
def without_ipp():
    cv2.ipp.setUseIPP(False)
    yield
    cv2.ipp.setUseIPP(True)


def warping(by, kernel="opencv.linear@5", size=(64, 48), **sections):
    step = {"op": "warp", "kernel": kernel, "size": size, "by": by}
    return cp.Pipeline(cp.Spec(steps=[step], **{"output": BYTES, **sections}))


def random_boxes(count):
    rng = np.random.default_rng(0)
    corners = rng.uniform(-30, 150, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(2, 200, (count, 2))])
    boxes[::2] = boxes[::2].round()  # whole numbers land on ties
    return boxes.astype(np.float32)


@as_on_x86
@pytest.mark.parametrize("kernel", ["opencv.linear@5", "opencv.nearest@5"])
def test_opencv_5(kernel):
    assert compare_warps(kernel).startswith("5.")


@pytest.mark.slow
def test_opencv_4():
    kernels = "opencv.linear@4", "opencv.nearest@4"
    printed = run(
        environment("pillow-11") / "python",
        ROOT / "tests/support/float_oracles.py",
        *kernels,
        env={"PYTHONPATH": str(ROOT)},
    )
    assert printed.count(" equals 4.") == 2


@pytest.mark.parametrize("kernel", cp.WARP_KERNELS)
def test_each_kernel_has_a_bundle_that_no_other_passes(kernel):
    bundle = Bundle(GOLDEN / f"warp-{kernel}")

    def passes(other):
        pipeline = cp.Pipeline(bundle.spec.replace(steps=[bundle.spec.warp.replace(kernel=other)]))
        tensors = {case.name: pipeline.run_frame(bundle.cropped(case, bundle.frame(case))) for case in bundle.all_cases}
        return all(bundle.is_recorded_tensor(case, tensors[case.name]) for case in bundle.all_cases)

    assert list(filter(passes, cp.WARP_KERNELS)) == [kernel]


@as_on_x86
@pytest.mark.slow
@pytest.mark.parametrize("udp", [False, True])
def test_mmposes_boxes_and_keypoints(udp, without_ipp):
    transforms = openmmlab.load("mmpose.datasets.transforms")
    config = [
        {"type": "LoadImage"},
        {"type": "GetBBoxCenterScale"},
        {"type": "TopdownAffine", "input_size": (48, 64), "use_udp": udp},
    ]
    pipeline = cp.from_mmengine(config, {"type": "BaseDataPreprocessor"}, opencv=5)
    assert "identical on" in pipeline.spec.decode.note
    frame, boxes, points = image(200, 260), random_boxes(300), np.float32([[[30, 40], [150.5, 90.25]]])
    for box, ours in zip(boxes, pipeline.crops(frame, boxes, format="bgr")):
        centered = transforms.GetBBoxCenterScale()({"img": frame, "bbox": box[None], "keypoints": points})
        theirs = transforms.TopdownAffine((48, 64), use_udp=udp)(centered)
        assert_identical(ours, theirs["img"].transpose(2, 0, 1), box)
        back = pipeline.geometry((200, 260), box=box).points_to_source(theirs["transformed_keypoints"])
        assert np.allclose(back, points, atol=1e-3)


@as_on_x86
@pytest.mark.slow
def test_the_importer_says_which_opencv_and_how_far_ipp_is():
    openmmlab.load("mmpose.datasets.transforms")
    load, warp = {"type": "LoadImageFromFile"}, {"type": "TopdownAffine", "input_size": (192, 256)}
    with pytest.raises(cp.InputError, match="GetBBoxCenterScale"):
        cp.from_mmengine([load, warp], opencv=4)
    config = [load, {"type": "GetBBoxCenterScale"}, warp]
    with pytest.raises(cp.InputError, match=r"opencv=4.*opencv=5"):
        cp.from_mmengine(config)
    with pytest.raises(cp.UnsupportedError, match=r"IPP.*values differ.*approximate=True"):
        cp.from_mmengine(config, opencv=5)
    with pytest.warns(cp.Caveat, match=r"IPP.*values differ"):
        assert cp.from_mmengine(config, opencv=5, approximate=True).spec.warp.kernel == "opencv.linear@5"
    assert cv2.ipp.useIPP()
    assert cp.from_mmengine(config, opencv=4).spec.warp.kernel == "opencv.linear@4"


@as_on_x86
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_insightfaces_alignment(without_ipp):
    from insightface.utils import face_align

    rng, frame, pre = random.Random(0), image(240, 300), cp.preset("insightface", opencv=5, mean=127.5, std=127.5)
    for _ in range(300):
        turn = random_matrix(rng, (112, 112), (240, 300))
        landmarks = np.float32(np.c_[cp.ARCFACE_TEMPLATE, np.ones(5)] @ turn.T)
        matrix = face_align.estimate_norm(landmarks)
        assert np.allclose(cp.similarity_matrix(landmarks, cp.ARCFACE_TEMPLATE), matrix, rtol=1e-4, atol=1e-3)
        face = face_align.norm_crop(frame, landmarks)
        theirs = cv2.dnn.blobFromImages([face], 1 / 127.5, (112, 112), (127.5,) * 3, swapRB=True)
        assert_identical(pre.warps(frame, [matrix], format="bgr"), theirs)
        assert_identical(pre(face, format="bgr"), theirs[0])


def test_a_similarity_is_recovered_and_never_mirrors():
    points, matrix = np.array(cp.ARCFACE_TEMPLATE), np.array([[-0.6, -0.8, 7], [0.8, -0.6, -3]])
    assert np.allclose(cp.similarity_matrix(points, np.c_[points, np.ones(5)] @ matrix.T), matrix)
    assert np.linalg.det(cp.similarity_matrix(points, points * (-1, 1))[:, :2]) > 0
    with pytest.raises(cp.InputError, match="one place"):
        cp.similarity_matrix(points * 0, points)
    with pytest.raises(cp.InputError, match=r"shape \(N, 2\)"):
        cp.similarity_matrix(points[:4], points)


@pytest.mark.parametrize("backend", ["reference", "native", "torch", "onnx"])
def test_warps_need_a_warp_step_and_the_refusal_has_one_to_paste(backend, pre):
    frame, matrices = image(60, 80), [SHIFT, [[0.5, 0.1, 0], [0, 0.5, 1], [0.001, 0, 1]]]
    with pytest.raises(cp.InputError, match="as OpenCV 4 or as OpenCV 5") as refusal:
        pre.with_backend(backend).warps(frame, matrices, format="bgr")
    step = json.loads(re.search("{.*}", str(refusal.value))[0])
    warper = cp.Pipeline(pre.spec.replace(steps=[step, *pre.spec.steps]), backend=backend)
    tensors = warper.warps(frame, matrices, format="bgr")
    faces = [cp.warp(frame, matrix, (32, 32), kernel="opencv.linear@4") for matrix in matrices]
    assert_identical(faces[0], frame[2:34, 3:35])
    assert_identical(tensors, pre.batch(faces, format="bgr"))


def test_geometry_follows_the_pixels():
    pipeline, rng = warping({"rule": "given"}, "opencv.nearest@5"), random.Random(1)
    places = np.dstack([*np.indices((90, 120))[::-1], np.ones((90, 120))]).astype(np.uint8)  # x, y, and 1 inside
    for is_perspective in (False, True) * 5:
        matrix = random_matrix(rng, (90, 120), (64, 48), is_perspective) + 1e-3  # off the ties
        geometry, (warped,) = (
            pipeline.geometry((90, 120), matrix=matrix),
            pipeline.warps(places, [matrix], format="rgb"),
        )
        inside = warped[..., 2] == 1
        back = geometry.points_to_source(np.dstack(np.indices((64, 48))[::-1]))
        assert abs(back - warped[..., :2])[inside].max() <= 0.501
        assert np.allclose(geometry.points_to_model(back[inside]), np.argwhere(inside)[:, ::-1], atol=1e-6)
        assert (geometry.mask_to_model(places[..., 0]) != warped[..., 0]).mean() < 0.002
    shifted = pipeline.geometry((90, 120), matrix=SHIFT)
    assert shifted.boxes_to_source([0, 0, 10, 20]).tolist() == [3, 2, 13, 22]
    assert_identical(shifted.mask_to_source(np.ones((16, 12), int)), np.pad(np.ones((64, 48), int), ((2, 24), (3, 69))))


def own_warp(frame, matrix, kernel="opencv.linear@5"):
    return cp.warp(frame, matrix, (64, 48), kernel=kernel)[..., ::-1]


@pytest.fixture(scope="module")
def face_bundle(tmp_path_factory):
    return cp.make_golden(warping({"rule": "given"}), tmp_path_factory.mktemp("faces") / "bundle")


@pytest.mark.parametrize(
    ("candidate", "cause"),
    [
        (own_warp, None),
        (lambda frame, matrix: own_warp(frame, matrix, "opencv.linear@4"), "OpenCV 5 warps differently"),
        (lambda frame, matrix: own_warp(frame, matrix)[..., ::-1], "channels are BGR"),
        (lambda frame, matrix: own_warp(frame, np.linalg.inv([*matrix, (0, 0, 1)][:3])[: len(matrix)]), "inverse"),
        (lambda frame, matrix: own_warp(frame[:720, :1280], matrix), "when the frame is large"),
        (lambda frame, matrix: own_warp(frame, matrix.reshape(2, 3)), None),  # code that takes only affine ones
    ],
)
def test_verify_golden_checks_a_warp(candidate, cause, face_bundle):
    report = cp.verify(face_bundle, candidate=candidate, candidate_format="bgr", warps=True)
    assert report.ok == (cause is None)
    assert [cause in each.message for each in report.differences] == [True] * bool(cause), report.differences


def test_perspectives_are_a_route_of_their_own(face_bundle):
    options = {"candidate_format": "nv12", "perspective": True, **BT601_LIMITED}
    warps = functools.partial(warping({"rule": "given"}).warps, format="nv12", **BT601_LIMITED)
    assert cp.verify(face_bundle, candidate=lambda f, m: warps(f, [m.reshape(3, 3)]), **options)
    assert not cp.verify(face_bundle, candidate=lambda f, m: warps(f, [m[:2]]), **options)


@pytest.mark.slow
def test_mistakes_in_a_matrixs_last_bits_are_caught_on_opencv_4(tmp_path):
    """Its positions are rounded to 1/32, so most matrices hide them."""
    face = cp.preset("insightface", opencv=4, mean=127.5, std=127.5)
    bundle, frames = cp.make_golden(face, tmp_path / "bundle", frame_sizes=[(1200, 1600)]), set()

    def check(change):
        def port(frame, matrix):
            frames.add(frame.shape)
            return face.warps(frame, [change(matrix)], format="bgr")

        return cp.verify(bundle, candidate=port, candidate_format="bgr", warps=True)

    right = check(lambda matrix: matrix)
    assert right.ok and (right.rivals.told, right.rivals.untold) == (10, ()) and (1200, 1600, 3) in frames
    assert [each.message for each in check(np.float32).differences] == ["it rounds the matrix to float32"]
    for mistake in (lambda m: np.c_[m[:, :2], np.float32(m[:, 2])], lambda m: np.c_[np.float32(m[:, :2]), m[:, 2]]):
        assert check(mistake).exit_status == 1


@pytest.mark.slow
@pytest.mark.parametrize("method", ["three_points", "udp"])
def test_a_boxs_matrix_in_closed_form_is_caught(method, tmp_path):
    pose = warping({"rule": "box", "method": method}, "opencv.linear@4", (256, 192))

    def port(frame, box):
        x, y, width, height = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1]
        width, height = 1.25 * max(width, height * 0.75), 1.25 * max(height, width / 0.75)
        a, e = (192 - (method == "udp")) / width, (256 - (method == "udp")) / height
        return pose.warps(frame, [[[a, 0, a * (width / 2 - x)], [0, e, e * (height / 2 - y)]]], format="bgr")

    bundle = cp.make_golden(pose, tmp_path / "bundle")
    assert cp.verify(bundle, candidate=port, candidate_format="bgr", crops=True).exit_status == 1


def test_code_that_was_never_asked_to_warp_is_no_pass(face_bundle, bundle, cli, tmp_path):
    report = cp.verify(face_bundle, candidate=lambda rgb: rgb, candidate_format="rgb")
    assert (report.exit_status, report.check("tensor").status) == (4, "passed")
    assert report.check("scope").summary.endswith("with --warps.")
    on_files = cp.verify(face_bundle, candidate=cp.load(face_bundle))
    assert on_files.exit_status == 4 and "with --candidate-format bgr --warps" in on_files.check("scope").summary
    assert "--warps" not in cli("verify-golden", face_bundle)
    nv21 = "--candidate-format=nv21", "--matrix=bt601", "--range=limited"
    cli("verify-golden", face_bundle, "--write-inputs", "inputs", *nv21, "--warps")
    header, *rows = (tmp_path / "inputs/cases.csv").read_text().splitlines()
    assert header.endswith(",warp") and {len(row.split(",")[-1].split()) for row in rows} == {6}
    assert "no warp step" in cli(
        "verify-golden", bundle, "--write-inputs=x", "--candidate-format=bgr", "--warps", status=2
    )


def test_verify_golden_checks_a_pose_crop(tmp_path):
    pose = warping({"rule": "box"})
    bundle = cp.make_golden(pose, tmp_path / "bundle")

    def causes(pipeline):
        report = cp.verify(
            bundle,
            candidate=lambda frame, box: pipeline.crops(frame, [box], format="nv12", **BT601_LIMITED),
            candidate_format="nv12",
            crops=True,
            **BT601_LIMITED,
        )
        assert report.ok != bool(report.differences)
        return [each.message for each in report.differences]

    assert causes(pose) == []
    assert causes(warping({"rule": "box", "padding": 1})) == ["its box rule's padding is 1.0, not 1.25"]
    assert causes(warping({"rule": "box", "method": "udp"})) == ["its box rule's method is udp, not three_points"]
    whole = cp.verify(bundle, candidate=lambda frame: pose(frame, format="bgr"), candidate_format="bgr")
    assert (whole.exit_status, whole.check("tensor").status) == (4, "passed")
    assert whole.check("scope").summary.endswith("with --crops.")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda pre, frame: pre.warps(frame, np.array(SHIFT), format="rgb"), r"pass \[matrix\]"),
        (lambda pre, frame: pre.warps(frame, [[[1, 0], [0, 1]]], format="rgb"), "matrix 0 must be 2 x 3 or 3 x 3"),
        (lambda pre, frame: pre.warps(frame, [SHIFT, [[1, 2, 0], [2, 4, 0]]], format="rgb"), "matrix 1 .* no inverse"),
        (lambda pre, frame: pre.warps(frame, [[[1, 0, np.nan], [0, 1, 0]]], format="rgb"), "no inverse"),
        (lambda pre, frame: pre.crops(frame, [[5, 5, 5, 9]], format="rgb"), "box 0 .* is empty"),
        (lambda pre, frame: pre.crops(frame, [[5, 5, np.nan, 9]], format="rgb"), "not a usable number"),
        (lambda pre, frame: cp.warp(frame, SHIFT, (9, 9), kernel="opencv.linear"), "did you mean 'opencv.linear@"),
        (
            lambda pre, frame: cp.warp(frame[..., 0], SHIFT, (9, 9), kernel="opencv.linear@4", fill=(1, 2, 3)),
            "one level",
        ),
        (lambda pre, frame: cp.Spec(steps=[{"op": "pad"}, pre.spec.warp]), "must be the first step"),
        (lambda pre, frame: pre(frame, format="rgb", matrix=np.array(SHIFT)), r"call warps\(frame"),
        (lambda pre, frame: cp.similarity_matrix([[1, 2], [3]], cp.ARCFACE_TEMPLATE), "points must be an array"),
        (lambda pre, frame: warping({"rule": "matrix", "matrix": [[1, 2, 0], [2, 4, 0]]}), "no inverse"),
        (lambda pre, frame: cp.preset("mmdet").warps(frame, [SHIFT], format="rgb"), "no warp step"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(cp.InputError, match=message):
        call(warping({"rule": "box"}), image(20, 30))
