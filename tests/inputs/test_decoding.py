"""A file means the same on every Pillow, in every thread, and however it is handed over."""

import io
import json
import re
import sys
import threading

import cv2
import numpy as np
import pillow_heif
import pytest
from helpers import ROOT, assert_identical, encoded, environment, image, python, run
from PIL import Image, ImageFile, ImageOps, PngImagePlugin

import consistent_preproc as cp
from consistent_preproc.inputs import fast_jpeg

PICTURE = Image.fromarray(image(24, 40))
XMP = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


def exif_with(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif.tobytes()


def png_with_text(key, text):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt(key, text)
    return encoded(PICTURE, "PNG", pnginfo=chunks)


TURNED_OUTSIDE_EXIF = {
    "xmp.jpg": encoded(PICTURE, "JPEG", xmp=XMP),
    "xmp.webp": encoded(PICTURE, "WEBP", xmp=XMP, lossless=True),
    "xmp.tif": encoded(PICTURE, "TIFF", tiffinfo={700: XMP}),
    "xmp-lzw.tif": encoded(PICTURE, "TIFF", tiffinfo={700: XMP}, compression="tiff_lzw"),
    "xmp.png": png_with_text("XML:com.adobe.xmp", XMP.decode()),
    "text.png": png_with_text("Raw profile type exif", f"\nexif\n  32\n{exif_with(6).hex()}\n"),
}
BAD_EXIF = {
    f"bad-{number}.{kind.lower()}": encoded(PICTURE, kind, exif=b"Exif\0\0" + damaged)
    for kind in ("JPEG", "PNG", "WEBP")
    for number, damaged in enumerate([b"not a TIFF header", b"MM\0*\xff\xff\xff\xff", exif_with(6)[6:19]])
}


def with_opencv(content):
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


@pytest.mark.parametrize("name", TURNED_OUTSIDE_EXIF)
def test_apply_is_opencvs_rule_and_apply_with_xmp_is_pillows(name):
    content = TURNED_OUTSIDE_EXIF[name]
    for source in (lambda: content, lambda: Image.open(io.BytesIO(content))):
        assert_identical(cp.decode(source(), exif="apply"), with_opencv(content))
        assert_identical(cp.decode(source(), exif="apply_with_xmp"), np.rot90(with_opencv(content), -1))
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert_identical(cp.decode(content, exif="apply_with_xmp"), upright)
    assert_identical(cp.decode(upright, exif="apply_with_xmp"), upright)


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", [1, 3])
def test_the_exif_tag_wins_over_xmp(kind, orientation):
    tags = (
        {"tiffinfo": {274: orientation, 700: XMP}} if kind == "TIFF" else {"exif": exif_with(orientation), "xmp": XMP}
    )
    content = encoded(PICTURE, kind, **tags)
    assert_identical(
        cp.decode(content, exif="apply_with_xmp"), ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    )


def test_only_a_spec_that_needs_format_2_is_written_in_it(tmp_path):
    for exif, number in (("apply", 1), ("apply_with_xmp", 2)):
        pipeline = cp.Pipeline(cp.Spec(format=3 - number, decode={"exif": exif}))
        pipeline.save(tmp_path / "spec.json")
        assert json.loads((tmp_path / "spec.json").read_text())["format"] == number
        assert cp.load(tmp_path / "spec.json").spec == pipeline.spec


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("name", BAD_EXIF)
def test_bad_exif_leaves_an_image_unturned(name):
    for exif in ("apply", "apply_with_xmp"):
        assert_identical(cp.decode(BAD_EXIF[name], exif=exif), cp.decode(BAD_EXIF[name]))


def heic(picture, **options):
    stream = io.BytesIO()
    pillow_heif.from_pillow(picture).save(stream, **options)
    return stream.getvalue()


def test_heic_and_avif(tmp_path, cli, pre):
    (tmp_path / "phone").mkdir()
    (tmp_path / "phone/a.HEIC").write_bytes(heic(PICTURE, exif=exif_with(6)))
    (tmp_path / "phone/b.avif").write_bytes(encoded(PICTURE, "AVIF", exif=exif_with(6)))
    theirs = np.asarray(pillow_heif.open_heif(tmp_path / "phone/a.HEIC"))
    assert theirs.shape == (40, 24, 3)  # the container's rotation, which is no matter of choice
    for exif in ("ignore", "apply"):
        assert_identical(cp.decode(tmp_path / "phone/a.HEIC", exif=exif), theirs)
    with Image.open(tmp_path / "phone/b.avif") as opened:
        assert_identical(cp.decode(tmp_path / "phone/b.avif"), opened)
        assert_identical(cp.decode(tmp_path / "phone/b.avif", exif="apply"), ImageOps.exif_transpose(opened))
    assert "HEIF" not in Image.OPEN
    assert cp.verify(cp.make_golden(pre, "bundle", images="phone")).ok


def test_heic_without_its_extra(monkeypatch):
    content = heic(PICTURE)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(cp.UnavailableError, match=r"reading HEIC needs .*consistent-preproc\[heif\]"):
        cp.decode(content)


@pytest.mark.parametrize("tolerant", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"progressive": True, "restart_marker_blocks": 2}],
)
def test_a_jpeg_may_lack_its_end_marker_and_nothing_else(options, tolerant, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", tolerant)
    content = encoded(PICTURE, "JPEG", exif=exif_with(8), **options)
    whole = cp.decode(content, exif="apply")
    for cut in (content[:-1], content[:-2], Image.open(io.BytesIO(content[:-2]))):
        assert_identical(cp.decode(cut, exif="apply"), whole)
    for length in range(3, len(content) - 2):
        with pytest.raises(cp.InputError, match="truncated"):
            cp.decode(content[:length])


def test_a_damaged_png_is_refused_even_if_pillow_was_told_to_go_on(monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    content = encoded(PICTURE, "PNG").replace(b"IDATx\x9c", b"IDAT\0\0")
    assert Image.open(io.BytesIO(content)).load()
    with pytest.raises(cp.InputError, match="damaged"):
        cp.decode(content)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_pillows_settings_are_never_changed(kind, monkeypatch):
    """Another thread looks at them, and loads a truncated file, whenever ours is in the middle of reading."""
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    truncated, seen = encoded(Image.new("RGB", (9, 9)), "BMP")[:-50], []

    def load_elsewhere():
        seen.append((Image.MAX_IMAGE_PIXELS, Image.open(io.BytesIO(truncated)).copy().size))

    class Watched(io.BytesIO):
        def read(self, *size):
            thread = threading.Thread(target=load_elsewhere)
            thread.start(), thread.join()
            return super().read(*size)

    content = encoded(PICTURE, kind)
    opened, expected = Image.open(Watched(content)), cp.decode(content)
    seen.clear()
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert_identical(cp.decode(opened), expected)
    assert set(seen) == {(100, (9, 9))}


def test_file_objects_and_any_str(tmp_path, pre):
    path = tmp_path / "a.png"
    PICTURE.save(path)
    written = io.BytesIO()
    PICTURE.save(written, "PNG")
    with path.open("rb") as file:
        for source in (file, written, np.str_(path), np.bytes_(path.read_bytes())):
            assert_identical(pre(source), pre(path))
        assert not (file.closed or written.closed)
        with pytest.raises(cp.InputError, match="batch takes a list"):
            pre.batch(file)
    assert_identical(pre.batch(np.array([str(path)] * 2))[1], pre(path))
    with pytest.raises(cp.InputError, match=r"a\.png: can't be read \(it is closed"):
        pre(file)
    with path.open() as text, pytest.raises(cp.InputError, match="open it with 'rb'"):
        pre(text)


def netpbm(magic, largest):
    samples = np.arange(180 if magic == "P6" else 60) * 977 % (largest + 1)
    return (
        f"{magic}\n# a comment\n10 6\n{largest}\n".encode() + samples.astype(">u2" if largest > 255 else "u1").tobytes()
    )


HASH_EVERY_FILE = """
import hashlib, json, pathlib, sys, warnings
import consistent_preproc as cp
warnings.simplefilter("ignore")
def outcome(path, exif):
    try:
        return hashlib.sha256(cp.decode(path, exif=exif).tobytes()).hexdigest()
    except cp.Error as error:
        return "refused: " + str(error)
policies = "ignore", "apply", "apply_with_xmp"
paths = pathlib.Path(sys.argv[1]).iterdir()
print(json.dumps({f"{path.name} {exif}": outcome(path, exif) for path in paths for exif in policies}))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "refusals"),
    [
        ("pillow-9", {"P5-100", "P5-1023", "P6-100", "P6-1023", "P6-65535", "phone.heic", "phone.avif"}),
        ("pillow-10", set()),
    ],
)
def test_older_pillows_decode_alike_or_refuse_by_name(name, refusals, tmp_path):
    files = {**TURNED_OUTSIDE_EXIF, **BAD_EXIF, "no-end.jpg": encoded(PICTURE, "JPEG", progressive=True)[:-2]}
    files.update({f"{magic}-{top}": netpbm(magic, top) for magic in ("P5", "P6") for top in (100, 255, 1023, 65535)})
    # Gray, since libheif's versions round colours differently, which verify-golden reports as it does for JPEG.
    files.update({"phone.heic": heic(PICTURE.convert("L")), "phone.avif": encoded(PICTURE, "AVIF", exif=exif_with(6))})
    for file_name, content in files.items():
        (tmp_path / file_name).write_bytes(content)
    newest = json.loads(python("-c", HASH_EVERY_FILE, tmp_path))
    older = json.loads(
        run(environment(name) / "python", "-c", HASH_EVERY_FILE, tmp_path, env={"PYTHONPATH": str(ROOT)})
    )
    assert not any(outcome.startswith("refused") for outcome in newest.values())
    differing = {key: outcome for key, outcome in older.items() if outcome != newest[key]}
    assert {key.split()[0] for key in differing} == refusals
    assert all(re.match(r"refused: .*(misreads a PPM|\[heif\])", outcome) for outcome in differing.values())


EVERY_WAY_TO_THE_PIXELS = """
import io, resource, sys
import numpy as np
from PIL import Image
import consistent_preproc as cp
from consistent_preproc.inputs import pillow_memory

random = np.random.default_rng(0)
def check(picture, source=None):
    assert np.array_equal(cp.decode(picture if source is None else source), np.asarray(picture.convert("RGB")))
def everything():
    for height, width in ((1, 1), (37, 51), (2049, 2050)):  # the last lies in two blocks
        picture = Image.fromarray(random.integers(0, 256, (height, width, 3), np.uint8))
        check(picture)
        for mode in ("L", "RGB", "RGBA", "P", "CMYK") if height < 100 else ():
            check(picture.convert(mode))
            kinds = {"CMYK": ["JPEG"], "RGBA": ["PNG"], "P": ["PNG", "BMP"]}
            for kind in kinds.get(mode, ["JPEG", "PNG", "BMP", "PPM"]):
                file = io.BytesIO()
                picture.convert(mode).save(file, kind)
                check(Image.open(file), file.getvalue())
    borrowing = Image.fromarray(random.integers(0, 256, (5, 7, 4), np.uint8))
    borrowing.readonly = 0
    check(borrowing)
    if hasattr(Image, "fromarrow") and Image.core.get_alignment() == 1:
        check(Image.fromarrow(borrowing.convert("RGB"), "RGB", (7, 5)))

assert pillow_memory.pasting_works()
everything()
small = Image.new("RGB", (2000, 2000), "red")
lent = pillow_memory.array_of(small)
small.putpixel((0, 0), (1, 2, 3))
small.close()
del small
Image.new("RGB", (2000, 2000), "blue")
assert (lent[1:, :, :3] == (255, 0, 0)).all()
print("lent" if lent[0, 0, 0] == 1 else "copied")
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for _ in range(30):
    pillow_memory.array_of(Image.new("RGB", (2000, 2000), "red"))
assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000, "a leak"
Image.core.set_alignment(64)
everything()
Image.core.map_buffer = lambda pixels, size, decoder, offset, layout: Image.core.new(layout[0], size)
pillow_memory.pasting_works.cache_clear()
assert not pillow_memory.pasting_works()
everything()
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pillow-9", "pillow-10", "pillow-11", "pillow-12.3", "pillow-13"])
def test_pixels_that_are_not_copied_are_still_pillows(name):
    printed = run(environment(name) / "python", "-c", EVERY_WAY_TO_THE_PIXELS, env={"PYTHONPATH": str(ROOT)})
    assert printed.split()[-1] == ("copied" if name in ("pillow-9", "pillow-10") else "lent")


@pytest.fixture
def jpeg_decoder(monkeypatch):
    """Puts a function in the place of simplejpeg's, which has yet to be proved."""
    fast_jpeg.proved_decoder.cache_clear()
    yield lambda function: monkeypatch.setattr("simplejpeg.decode_jpeg", function)
    fast_jpeg.proved_decoder.cache_clear()


def test_simplejpeg_decodes_the_common_files_to_pillows_bytes(jpeg_decoder):
    from simplejpeg import decode_jpeg

    calls, rng = [], np.random.default_rng(0)
    jpeg_decoder(lambda content, *more, **options: calls.append(content) or decode_jpeg(content, *more, **options))
    for number in range(400):
        picture = Image.fromarray(image(*rng.integers(1, 70, 2), seed=number)).convert("RGB" if number % 5 else "L")
        options = {"quality": int(rng.integers(1, 101)), "subsampling": number % 3 if number % 5 else 0}
        is_progressive = number % 7 == 0
        content = encoded(picture, "JPEG", **options, progressive=is_progressive, restart_marker_blocks=number % 4)
        assert_identical(cp.decode(content), np.asarray(Image.open(io.BytesIO(content)).convert("RGB")))
        assert (content in calls) != is_progressive


@pytest.mark.parametrize("shortcut", ["fastdct", "fastupsample"])
def test_a_jpeg_decoder_that_gives_other_bytes_is_not_used(shortcut, jpeg_decoder):
    from simplejpeg import decode_jpeg

    jpeg_decoder(lambda *arguments, **options: decode_jpeg(*arguments, **{**options, shortcut: True}))
    content = encoded(PICTURE, "JPEG")
    assert_identical(cp.decode(content), np.asarray(Image.open(io.BytesIO(content))))
    assert fast_jpeg.proved_decoder() is None


def test_verify_golden_checks_the_jpeg_decoder_that_runs(jpeg_decoder, cli, bundle):
    from simplejpeg import decode_jpeg

    def right_only_in_the_proof(*arguments, **options):
        pixels = decode_jpeg(*arguments, **options)
        return pixels if pixels.shape[:2] == (35, 51) else pixels ^ 1

    jpeg_decoder(right_only_in_the_proof)
    assert "the first stage that differs is decode" in cli("verify-golden", bundle, status=1)


def test_decoding_never_hands_out_the_callers_memory():
    picture = PICTURE.copy()
    pixels = cp.decode(picture)
    pixels[:] = 0
    assert_identical(np.asarray(picture), np.asarray(PICTURE))
