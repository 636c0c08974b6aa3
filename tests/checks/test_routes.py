"""What a bundle covers on each route and each kind of file, and what its verdict says of that."""

import csv
import functools
import io
import json
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import PIL
import pytest
from helpers import BT601_LIMITED, BT709_LIMITED, CAMERA, GOLDEN, ROOT, as_opencv, assert_identical, encoded, image
from PIL import Image, ImageCms, ImageOps

import consistent_preproc as cp
from consistent_preproc import _native
from consistent_preproc.bundle import Bundle
from consistent_preproc.bundle.routes import Route, cases_on
from consistent_preproc.inputs.kinds import KINDS, kinds_of
from consistent_preproc.mistakes.kind_probes import kind_probes
from consistent_preproc.report.results import layout_of
from consistent_preproc.testing import assert_golden

pytestmark = pytest.mark.slow

PRE = cp.preset("torchvision-imagenet", size=32)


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
        assert f"expose {rivals['told']} known porting mistakes" in printed
    assert "side * target / base, rounded down" in " ".join(rivals["untold"])  # which is the spec's own rule
    assert verified.endswith("order of steps.\nPASSED\n")


@pytest.mark.parametrize(
    "route",
    [
        {},
        {"candidate_format": "gray"},
        {"candidate_format": "uyvy", "matrix": "bt709", "range": "full"},
        {"candidate_format": "i420", "crops": True, **BT709_LIMITED},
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
    format = route.get("candidate_format")
    opened, chosen = Bundle(stretching), Route.of(format, crops="crops" in route, **as_opencv(format))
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
    port = functools.partial(PRE, format="i420", **BT601_LIMITED)
    assert cp.verify(recorded, candidate=port, candidate_format="i420", **BT601_LIMITED).exit_status == 1


def test_a_yuv_route_names_its_conversion_if_the_bundle_has_no_frames_of_the_user(recorded, cli):
    for options in ({}, {"matrix": "bt709"}, {"range": "full"}):
        with pytest.raises(cp.InputError, match="matrix='bt709', range='limited'"):
            cp.verify(recorded, candidate=PRE, candidate_format="nv12", **options)
    with pytest.raises(cp.InputError, match="must name its matrix and its range"):
        cp.diagnose(PRE, format="yuyv")
    printed = cli("verify-golden", recorded, "--write-inputs", "inputs", "--candidate-format=nv12", status=2)
    assert "--matrix and --range" in printed and not Path("inputs").exists()


def test_the_users_own_frames_settle_the_conversion_and_must_be_compared(tmp_path):
    frame = image(60, 64, 1)[..., 0]
    bundle = cp.make_golden(PRE, tmp_path / "bundle", images=[frame], format="nv12", **BT709_LIMITED)

    def verify(conversion, **named):
        port = functools.partial(PRE, format="nv12", **conversion)
        return cp.verify(bundle, candidate=port, candidate_format="nv12", **named)

    assert verify(BT709_LIMITED).ok
    wrong = verify(BT601_LIMITED)
    assert wrong.exit_status == 1 and wrong.differences[0].code == "yuv-conversion"
    for report in (verify(BT601_LIMITED, **BT601_LIMITED), cp.verify(bundle, candidate=PRE)):
        assert (report.exit_status, report.check("tensor").status) == (4, "passed")
        assert "--candidate-format nv12 --matrix bt709 --range limited" in report.check("scope").summary

    def on_box(frame, box):
        return PRE.crops(frame, [box], format="nv12", **BT601_LIMITED)

    boxes = cp.verify(bundle, candidate=on_box, candidate_format="nv12", crops=True, **BT601_LIMITED)
    assert boxes.exit_status == 4 and "--matrix bt709 --range limited" in boxes.check("scope").summary

    cp.write_inputs(bundle, tmp_path / "inputs", format="nv12")
    rows = csv.DictReader((tmp_path / "inputs/cases.csv").read_text().splitlines())
    assert {(row["matrix"], row["range"]) for row in rows} == {("bt709", "limited")}


def test_inputs_for_other_code(recorded, cli):
    assert "Nothing was checked yet" in cli("verify-golden", recorded, "--write-inputs", "inputs", "--cases=0")
    assert "--overwrite" in cli("verify-golden", recorded, "--write-inputs", "inputs", status=2)
    rows = list(csv.DictReader(Path("inputs/cases.csv").read_text().splitlines()))
    assert [row["name"] for row in rows] == [case.name for case in Bundle(recorded).all_cases]
    Path("out").mkdir()
    for row in rows:
        if row["format"] == "file":
            PRE(f"inputs/{row['file']}").tofile(f"out/{row['name']}.raw")
        elif (row["format"], row["matrix"], row["range"], row["x1"]) == ("nv12", "bt601", "limited", ""):
            frame = np.fromfile(f"inputs/{row['file']}", np.uint8).reshape(-1, int(row["pitch"]))
            PRE(frame[:, : int(row["width"])], format="nv12", **BT601_LIMITED).tofile(f"out/{row['name']}.raw")
    assert "got compared too" in cli("verify-golden", recorded, "--tensors", "out", "--cases=0")

    # A wrong tensor fails, whichever route was asked for.
    wrong = Path("out/frame-nv12-bt601-limited-1080x1920.raw")
    wrong.write_bytes(Path("out/wide.raw").read_bytes())
    assert wrong.stem in cli("verify-golden", recorded, "--tensors", "out", status=1)
    wrong.unlink()
    nv12 = "--candidate-format=nv12", "--matrix=bt601", "--range=limited"
    assert "--write-inputs" in cli("verify-golden", recorded, "--tensors", "out", *nv12, status=4)


@pytest.mark.parametrize(
    ("candidate", "kinds", "words"),
    [
        (with_imread, ("cmyk",), "CMYK"),
        (on_pil(lambda picture: picture.convert("RGB")), ("16-bit",), "16-bit"),
        (on_pil(color_managed), ("icc",), "ICC-tagged"),
        (on_pil(turned_by_xmp), ("xmp",), "XMP-turned"),
    ],
    ids=range(4),
)
def test_a_kind_that_differs_fails_until_it_is_left_out(candidate, kinds, words, recorded):
    report = cp.verify(recorded, candidate=candidate)
    assert (report.exit_status, report.file_kinds.differing) == (1, kinds)
    assert f"it reads {words} files" in report.differences[0].message
    narrowed = cp.verify(recorded, candidate=candidate, file_kinds=advised_kinds(" ".join(report.notes)))
    assert layout_of(narrowed).verdict == "PASSED" and narrowed.file_kinds.left_out == kinds


def advised_kinds(text):
    return re.search(r"check only the other kinds, with --file-kinds (\S+)", text)[1]


@pytest.mark.parametrize("how", ["--candidate", "--tensors", "diagnose"])
def test_each_command_says_which_kinds_to_name(how, recorded, cli):
    Path("imread_port.py").write_text("from test_routes import with_imread")
    command = {
        "--candidate": ["verify-golden", recorded, "--candidate", "imread_port:with_imread"],
        "--tensors": ["verify-golden", recorded, "--tensors", ".", "--cases=0"],
        "diagnose": ["diagnose", "imread_port:with_imread", "--expected", recorded],
    }[how]
    for path in (recorded / "inputs").iterdir() if how == "--tensors" else ():
        if path.suffix != ".raw":
            np.save(path.stem, with_imread(str(path)))
    kinds = advised_kinds(cli(*command, status=1))
    assert set(KINDS) - set(kinds.split(",")) == {"cmyk"}
    assert "Left out of the check: CMYK files." in cli(*command, "--file-kinds", kinds)


def test_so_does_the_helper_for_a_users_own_tests(recorded):
    with pytest.raises(AssertionError, match="it reads CMYK files differently") as failure:
        assert_golden(recorded, with_imread)
    assert_golden(recorded, with_imread, file_kinds=advised_kinds(str(failure.value)))


def test_a_bundle_from_before_every_kind_counted_counts_them_all():
    stored = ROOT / "tests/frozen/format-2/bundle"
    pre = cp.load(stored)

    def off_on_cmyk(path):
        return pre(cp.decode(path) ^ 1, format="rgb") if Image.open(path).mode == "CMYK" else pre(path)

    right, wrong = (cp.verify(stored, candidate=candidate, model=False) for candidate in (pre, off_on_cmyk))
    assert right.ok and right.file_kinds.counted == KINDS
    assert (wrong.exit_status, wrong.file_kinds.differing) == (1, ("cmyk",))


def test_a_rare_kind_that_the_code_refuses_is_listed_and_passes(recorded):
    def no_cmyk(path):
        return 1 / 0 if Image.open(path).mode == "CMYK" else PRE(path)

    report = cp.verify(recorded, candidate=no_cmyk)
    assert layout_of(report).verdict == "PASSED" and report.file_kinds.refused == ("cmyk",)
    assert "cmyk" not in report.file_kinds.counted and "no tensor for CMYK files" in report.notes[0]
    assert cp.verify(recorded, candidate=no_cmyk, all_file_kinds=True).exit_status == 4


def test_a_kind_counts_once_an_image_of_the_user_has_it(tmp_path):
    Image.new("CMYK", (40, 30)).save(tmp_path / "blank.jpg")  # on which OpenCV and Pillow agree
    report = cp.verify(cp.make_golden(PRE, tmp_path / "bundle", images=tmp_path / "blank.jpg"), candidate=with_imread)
    assert report.stage == "decode" and [found.case for found in report.check("tensor").findings] == ["kind-cmyk"]
    assert "--file-kinds" not in " ".join(report.notes)  # which would not help
    assert cp.verify(tmp_path / "bundle", candidate=with_imread, file_kinds="none").exit_status == 1


def test_kinds_can_be_left_out(recorded, cli):
    def only_for_jpegs(path):
        assert Image.open(path).mode not in ("P", "RGBA", "LA")
        return PRE(path)

    assert cp.verify(recorded, candidate=only_for_jpegs).exit_status == 4
    narrowed = cp.make_golden(PRE, "narrowed", frame_sizes=[CAMERA], file_kinds=["exif", "gray"])
    for bundle, options in ((recorded, {"file_kinds": "jpeg"}), (narrowed, {})):
        report = cp.verify(bundle, candidate=only_for_jpegs, **options)
        assert layout_of(report).verdict == "PASSED" and report.file_kinds.counted == ("exif", "gray")
        assert report.notes == ["Left out of the check: palette, alpha, 16-bit, CMYK, ICC-tagged and XMP-turned files."]

    # A release that reads only format 2 would not know what was left out.
    assert [Bundle(bundle).manifest.format for bundle in (recorded, narrowed)] == [2, 3]
    assert cp.verify(narrowed, candidate=with_imread).ok
    assert cp.verify(narrowed, candidate=with_imread, all_file_kinds=True).exit_status == 1


def test_a_kind_that_the_spec_cannot_match_is_refused_and_left_out(tmp_path):
    """Training read with cv2.imread, whose CMYK no spec gives."""
    pre = PRE.with_spec(PRE.spec.replace(decode={"unmatched": ["cmyk"]}))
    picture, path = Image.fromarray(image(40, 60)), tmp_path / "print.jpg"
    picture.convert("CMYK").save(path)
    for refused in (pre, pre.to_torch(), lambda path: pre(path.read_bytes()), lambda path: pre.batch([path])):
        with pytest.raises(cp.InputError, match=r"training's loader gives for CMYK files.*approximate=True"):
            refused(path)
    with pytest.raises(cp.InputError, match=r"print\.jpg: .*CMYK files"):
        cp.make_golden(pre, tmp_path / "bundle", images=path)
    assert_identical(pre(encoded(picture, "JPEG")), PRE(encoded(picture, "JPEG")))

    bundle = cp.make_golden(pre, tmp_path / "bundle")
    assert cp.load(bundle).spec.decode.unmatched == ("cmyk",)
    for options in ({}, {"candidate": with_imread}, {"candidate": with_imread, "all_file_kinds": True}):
        report = cp.verify(bundle, **options)
        assert report.ok and report.file_kinds.left_out == ("cmyk",)
    assert cp.diagnose(with_imread, pre).ok
    assert cp.verify(bundle, candidate=on_pil(color_managed)).file_kinds.differing == ("icc",)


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


def test_an_older_bundle_is_made_strong_by_the_search(cli):
    old = GOLDEN / "torchvision-imagenet"
    Path("deploy.py").write_text("from rewrites import imagenet")
    cli("verify-golden", old, "--candidate=deploy:imagenet")
    assert "Leave out --cases 0" in cli("verify-golden", old, "--candidate=deploy:imagenet", "--cases=0", status=4)
    assert "record it again" in cli("verify-golden", old, "--all-file-kinds", status=4)


def test_an_older_bundles_files_that_xmp_turned(cli):
    """Recorded by the release of format 1, on Pillow 13."""
    old = shutil.copytree(ROOT / "tests/released/xmp-bundle", "old")
    assert [case.decoded_size for case in Bundle(old).cases] == [(20, 12)] * 2
    assert "apply_with_xmp" in cli("verify-golden", old)
    pre = cp.load(old)
    turning = cp.verify(old, candidate=pre.with_spec(pre.spec.replace(decode={"exif": "apply_with_xmp"})))
    assert (turning.check("tensor").status, turning.check("tensor").compared) == ("passed", 2)
    assert cp.verify(old, candidate=pre).exit_status == 1


def test_a_tensor_that_is_missing_from_a_folder_is_no_refusal(recorded, pre, tmp_path):
    for path in cp.write_inputs(recorded, tmp_path / "inputs"):
        if path.name.startswith("generated-") or (path.suffix in (".png", ".jpg") and "cmyk" not in path.name):
            np.save(tmp_path / f"{path.stem}.npy", pre(path))
    report = cp.verify(recorded, tensors=tmp_path)
    assert report.exit_status == 4
    (kinds,) = [note.rpartition("--file-kinds ")[2] for note in report.notes if "--file-kinds" in note]
    assert cp.verify(recorded, tensors=tmp_path, file_kinds=kinds).ok
