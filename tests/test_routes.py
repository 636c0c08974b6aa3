"""What a bundle covers on each route and each kind of file, and what its verdict says of that."""

import csv
import io
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import PIL
import pytest
from PIL import Image, ImageCms, ImageOps
from support import GOLDEN, ROOT, image
from test_inputs import encoded

import consistent_preproc as cp
from consistent_preproc import _native
from consistent_preproc.bundle import Bundle
from consistent_preproc.bundle.kind_probes import kind_probes
from consistent_preproc.bundle.routes import Route, cases_on
from consistent_preproc.inputs.kinds import kinds_of
from consistent_preproc.views.words import verdict

PRE = cp.preset("torchvision-imagenet", size=32)
CAMERA = 486, 650


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Shared, so no test may change it."""
    return cp.make_golden(PRE, tmp_path_factory.mktemp("routes") / "bundle", frame_sizes=[CAMERA])


@pytest.fixture(scope="module")
def stretching(tmp_path_factory):
    pre = cp.preset("ultralytics", size=(32, 48), stretch=True)
    return cp.make_golden(pre, tmp_path_factory.mktemp("routes") / "stretching")


def on_pil(read):
    return lambda path: PRE(np.asarray(read(Image.open(path))), format="rgb")


def with_imread(path):
    return PRE(cv2.imread(path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION), format="bgr")


def color_managed(picture):
    if profile := picture.info.get("icc_profile"):
        return ImageCms.profileToProfile(picture, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    return cp.decode(picture)


def turned_by_xmp(picture):
    return cp.decode(picture if "exif" in picture.info else ImageOps.exif_transpose(picture))


def test_a_default_imagenet_bundle_is_small_and_says_what_it_covers(cli):
    cli("init", "--preset", "torchvision-imagenet", "--pillow", PIL.__version__)
    made, verified = cli("make-golden", "preproc.json", "bundle"), cli("verify-golden", "bundle", "--json", "out.json")
    assert sum(path.stat().st_size for path in Path("bundle").rglob("*")) < 5_000_000
    rivals = json.loads(Path("out.json").read_text())["rivals"]
    for printed in (made, verified):
        assert f"from {rivals['told']} wrong ports" in printed and f"can't tell {len(rivals['untold'])} more" in printed
    assert "side * target / base, rounded down" in " ".join(rivals["untold"])  # which is the spec's own rule
    assert verified.endswith("\nPASSED\n")


@pytest.mark.parametrize(
    "route",
    [
        {},
        {"candidate_format": "gray"},
        {"candidate_format": "uyvy", "matrix": "bt709", "range": "full"},
        {"candidate_format": "i420", "matrix": "bt709", "crops": True},
    ],
)
def test_every_route_has_the_camera_1080p_and_portrait(route, recorded):
    options = {"format": route.get("candidate_format"), "matrix": route.get("matrix"), "range": route.get("range")}
    sizes = set()

    def candidate(source, box=None):
        if box:
            sizes.add((box[3] - box[1], box[2] - box[0]))
            return PRE.crops(source, [box], **options)
        sizes.add(cp.decode(source).shape[:2] if isinstance(source, str) else source.shape[:2])
        return PRE(source, **options)

    assert cp.verify(recorded, candidate=candidate, **route).ok
    assert {CAMERA, (1080, 1920), (1920, 1080)} < sizes and max(sizes) >= (2160, 3840)


@pytest.mark.parametrize("route", [{}, {"candidate_format": "nv12"}, {"candidate_format": "bgr", "crops": True}])
def test_every_route_has_the_sizes_for_which_code_has_a_branch(route, stretching):
    opened, chosen = Bundle(stretching), Route.of(route.get("candidate_format"), crops="crops" in route)
    sizes = {opened.source_size(given.case) for given in cases_on(opened, chosen)}
    assert {(32, 48), (96, 144)} < sizes and any(height == width > 48 for height, width in sizes)


def test_exif_comes_in_both_byte_orders_and_in_a_png(stretching):
    def turning_if(is_read):
        return lambda path: pre(
            cp.decode(path, exif="apply" if is_read(Path(path).read_bytes()) else "ignore"), format="rgb"
        )

    pre = cp.load(stretching)
    for mark in (b"Exif\0\0MM", b"Exif\0\0II", b"Exif\0\0"):
        assert cp.verify(stretching, candidate=turning_if(lambda content, mark=mark: mark in content)).exit_status == 1
    assert cp.verify(stretching, candidate=turning_if(bool)).ok


def test_a_frame_in_a_layout_that_was_not_recorded_is_not_judged_by_a_faulty_backend(recorded, monkeypatch):
    run = _native.run

    def wrong_on_i420(*arguments):
        is_done = run(*arguments)
        arguments[-1][0, 0, 0] += len(arguments[4]) == 3 and arguments[4][0].size > 10_000
        return is_done

    monkeypatch.setattr(_native, "run", wrong_on_i420)
    assert (
        cp.verify(recorded, candidate=lambda frame: PRE(frame, format="i420"), candidate_format="i420").exit_status == 1
    )


def test_inputs_for_other_code(recorded, cli):
    assert "Nothing was checked yet" in cli("verify-golden", recorded, "--write-inputs", "inputs")
    assert "--overwrite" in cli("verify-golden", recorded, "--write-inputs", "inputs", status=2)
    rows = list(csv.DictReader(Path("inputs/cases.csv").read_text().splitlines()))
    assert [row["name"] for row in rows] == [case.name for case in Bundle(recorded).all_cases]
    Path("out").mkdir()
    for row in rows:
        if row["format"] == "file":
            PRE(f"inputs/{row['file']}").tofile(f"out/{row['name']}.raw")
        elif (row["format"], row["matrix"], row["range"], row["x1"]) == ("nv12", "bt601", "limited", ""):
            frame = np.fromfile(f"inputs/{row['file']}", np.uint8).reshape(-1, int(row["pitch"]))
            PRE(frame[:, : int(row["width"])], format="nv12").tofile(f"out/{row['name']}.raw")
    assert "were compared too" in cli("verify-golden", recorded, "--tensors", "out")

    # A wrong tensor fails, whichever route was asked for.
    wrong = Path("out/frame-nv12-bt601-limited-1080x1920.raw")
    wrong.write_bytes(Path("out/wide.raw").read_bytes())
    assert wrong.stem in cli("verify-golden", recorded, "--tensors", "out", status=1)
    wrong.unlink()
    assert "--write-inputs" in cli("verify-golden", recorded, "--tensors", "out", "--candidate-format=nv12", status=4)


@pytest.mark.parametrize(
    ("candidate", "kinds", "words"),
    [
        (with_imread, ("cmyk",), "CMYK"),
        (on_pil(lambda picture: picture.convert("RGB")), ("16-bit",), "16-bit"),
        (on_pil(color_managed), ("icc",), "ICC-tagged"),
        (on_pil(turned_by_xmp), ("xmp",), "XMP-turned"),
        (lambda path: 1 / 0 if Image.open(path).mode == "CMYK" else PRE(path), ("cmyk",), "CMYK"),
    ],
    ids=range(5),
)
def test_a_rare_kind_is_named_in_the_verdict_and_fails_on_request(candidate, kinds, words, recorded):
    report = cp.verify(recorded, candidate=candidate)
    assert report.file_kinds.differing == kinds and verdict(report) == f"PASSED, but {words} files differ"
    strict = cp.verify(recorded, candidate=candidate, all_file_kinds=True)
    assert not strict.ok and (strict.exit_status == 4 or f"it reads {words} files" in strict.differences[0].message)


def test_a_kind_counts_once_an_image_of_the_user_has_it(tmp_path):
    Image.new("CMYK", (40, 30)).save(tmp_path / "blank.jpg")  # on which OpenCV and Pillow agree
    report = cp.verify(cp.make_golden(PRE, tmp_path / "bundle", images=tmp_path / "blank.jpg"), candidate=with_imread)
    assert report.stage == "decode" and [found.case for found in report.check("tensor").findings] == ["kind-cmyk"]


def test_kinds_can_be_left_out(recorded, cli):
    def only_for_jpegs(path):
        assert Image.open(path).mode not in ("P", "RGBA", "LA")
        return PRE(path)

    assert cp.verify(recorded, candidate=only_for_jpegs).exit_status == 4
    narrowed = cp.make_golden(PRE, "narrowed", frame_sizes=[CAMERA], file_kinds=["exif", "gray"])
    for bundle, options in ((recorded, {"file_kinds": "jpeg"}), (narrowed, {})):
        report = cp.verify(bundle, candidate=only_for_jpegs, **options)
        assert verdict(report) == "PASSED, but palette and alpha files were left out"


def test_a_rare_kind_without_a_tensor_is_said_not_to_have_been_tried(recorded, cli):
    files = [path for path in (recorded / "inputs").iterdir() if path.suffix != ".raw" and "cmyk" not in path.name]
    cli("apply", recorded, *files, "-o", "out")
    assert cli("verify-golden", recorded, "--tensors", "out").endswith("PASSED, but CMYK files were not tried\n")
    cli("verify-golden", recorded, "--tensors", "out", "--all-file-kinds", status=4)


def test_each_probe_is_of_its_kind_and_a_plain_file_of_none():
    for probe in kind_probes((24, 32)):
        assert (probe.kind in kinds_of(probe.content)) == (probe.name != "kind-exif-1"), probe.name
    deep = cv2.imencode(".tif", image(8, 8, 6).view("<u2"))[1].tobytes()
    assert kinds_of(deep) == ("16-bit",)
    for kind in ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM"):
        assert kinds_of(encoded(Image.fromarray(image(8, 8)), kind)) == ()
    assert kinds_of(encoded(Image.new("RGB", (65535, 1)), "PNG")) == ()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"file_kinds": "palete"}, "did you mean 'palette'"),
        ({"file_kinds": "gray", "all_file_kinds": True}, "not both"),
        ({"candidate": PRE, "candidate_format": "bgr", "all_file_kinds": True}, "no effect on bgr frames"),
        ({"candidate": PRE, "crops": True}, "name their format"),
        ({"crops": True}, "go with a candidate"),
    ],
)
def test_options_that_would_do_nothing_are_refused(options, message, recorded):
    with pytest.raises(cp.InputError, match=message):
        cp.verify(recorded, **options)


@pytest.mark.parametrize(("sizes", "message"), [((1080, 1920), "each of frame_sizes"), ("1080x1920", "a list such")])
def test_frame_sizes_that_are_not_a_list_of_sizes(sizes, message, tmp_path):
    with pytest.raises(cp.InputError, match=message):
        cp.make_golden(PRE, tmp_path / "bundle", frame_sizes=sizes)


def test_an_older_bundle_says_how_to_record_a_stronger_one(cli):
    old = GOLDEN / "torchvision-imagenet"
    assert "For a stronger one" in cli("verify-golden", old)
    assert "record it again" in cli("verify-golden", old, "--all-file-kinds", status=4)


def test_an_older_bundles_files_that_xmp_turned(cli):
    """Recorded by the release of format 1, on Pillow 13."""
    old = shutil.copytree(ROOT / "tests/released/xmp-bundle", "old")
    assert [case.decoded_size for case in Bundle(old).cases] == [(20, 12)] * 2
    assert "apply_with_xmp" in cli("verify-golden", old)
    pre = cp.load(old)
    assert cp.verify(old, candidate=pre.with_spec(pre.spec.replace(decode={"exif": "apply_with_xmp"}))).ok
    assert cp.verify(old, candidate=pre).exit_status == 1
