"""Files and arrays as they really come."""

import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from helpers import BT601_LIMITED, assert_identical, encoded, image
from PIL import Image, ImageFile, ImageOps

import consistent_preproc as cp
from consistent_preproc.inputs.folders import find_images

PLAIN = cp.Pipeline(cp.Spec(output={"layout": "hwc", "dtype": "uint8"}), backend="reference")
MODES = {
    "JPEG": ["L", "RGB", "CMYK"],
    "PNG": ["1", "L", "LA", "P", "RGB", "RGBA"],
    "WEBP": ["RGB", "RGBA"],
    "TIFF": ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "YCbCr"],
    "BMP": ["1", "L", "P", "RGB"],
    "GIF": ["L", "P"],
    "PPM": ["1", "L", "RGB"],
}


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_header(height, width, depth=8, color_type=0):
    return b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0))


@pytest.mark.parametrize(("kind", "mode"), [(kind, mode) for kind in MODES for mode in MODES[kind]])
def test_every_format_and_mode_whatever_the_extension(kind, mode, tmp_path, pre):
    source = Image.fromarray(image(33, 47, 4))
    path = tmp_path / "picture.JPG"
    path.write_bytes(encoded(source.convert(mode) if "A" in mode else source.convert("RGB").convert(mode), kind))
    with Image.open(path) as opened:
        assert_identical(pre(opened), pre(path))
        assert_identical(cp.decode(path), opened.convert("RGB"))
    assert_identical(pre(path.read_bytes()), pre(str(path)))


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_exif(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(Image.fromarray(image(20, 30)), kind, exif=exif.tobytes())
    opened = Image.open(io.BytesIO(content))
    upright = ImageOps.exif_transpose(opened)
    assert_identical(cp.decode(content), opened)
    for source in (content, opened, opened.convert("RGB"), upright):
        assert_identical(cp.decode(source, exif="apply"), upright)


@pytest.mark.parametrize("exif", ["ignore", "apply"])
def test_a_tiffs_orientation_applies_exactly_once(exif, tmp_path):
    pixels = image(20, 30)
    Image.fromarray(pixels).save(tmp_path / "turned.tif", tiffinfo={0x0112: 6})
    with Image.open(tmp_path / "turned.tif") as opened:
        for source in (tmp_path / "turned.tif", opened):
            assert_identical(cp.decode(source, exif=exif), np.rot90(pixels, -1))


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "TIFF", "PNG"])
def test_the_first_frame_is_taken(kind):
    first, second = (Image.new("RGB", (8, 6), color) for color in ("red", "blue"))
    assert_identical(cp.decode(encoded(first, kind, save_all=True, append_images=[second], lossless=True)), first)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
def test_sixteen_bit_samples_give_their_high_byte(suffix, channels):
    deep = image(9, 11, 2 * channels).view("<u2")
    content = cv2.imencode(suffix, deep[..., ::-1])[1].tobytes()
    expected = np.broadcast_to((deep >> 8).astype(np.uint8), (9, 11, 3))
    assert_identical(cp.decode(content), expected)
    assert_identical(cp.decode(Image.open(io.BytesIO(content))), expected)


@pytest.mark.filterwarnings("error")
def test_sixteen_bit_gray_warns_only_where_detail_is_lost():
    def png(values):
        return cv2.imencode(".png", values.astype(np.uint16).reshape(20, 30))[1].tobytes()

    bright, ramp = png(np.arange(600)), np.arange(600)
    with pytest.warns(cp.Caveat, match="turns to white"):
        assert_identical(cp.decode(bright, sixteen_bit="clip_gray"), Image.open(io.BytesIO(bright)).convert("RGB"))
    with pytest.warns(cp.Caveat, match="narrow band"):
        cp.decode(png(51200 + ramp))
    assert cp.decode(png(ramp % 256), sixteen_bit="clip_gray").max() == cp.decode(png(ramp * 109)).max() == 255


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_compositing_equals_pillows_paste(mode):
    content = encoded(Image.fromarray(image(200, 200, 4)).convert(mode), "PNG")
    rgba = Image.open(io.BytesIO(content)).convert("RGBA")
    expected = Image.new("RGB", rgba.size, (10, 130, 250))
    expected.paste(rgba, mask=rgba)
    assert_identical(cp.decode(content, alpha="composite", background=(10, 130, 250)), expected)
    assert_identical(cp.decode(content), np.array(rgba)[..., :3])
    pipeline = cp.Pipeline(PLAIN.spec.replace(decode={"alpha": "composite", "background": (10, 130, 250)}))
    assert_identical(pipeline(np.array(rgba)[..., [2, 1, 0, 3]], format="bgra"), expected)


@pytest.mark.parametrize("tolerant", [False, True])
@pytest.mark.parametrize("kind", MODES)
def test_a_truncated_file_is_refused_even_if_pillow_was_told_to_go_on(kind, tolerant, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", tolerant)
    content = encoded(Image.fromarray(image(64, 64)), kind)
    with pytest.raises(cp.InputError, match="truncated"):
        cp.decode(content[: len(content) // 2])
    assert ImageFile.LOAD_TRUNCATED_IMAGES is tolerant


def test_unsupported_files_name_the_cause(tmp_path):
    jpeg = encoded(Image.new("RGB", (8, 8)), "JPEG")
    for content, message in [
        (jpeg.replace(b"\xff\xc0\x00\x11\x08", b"\xff\xc1\x00\x11\x0c"), "12-bit JPEG"),
        (encoded(Image.new("F", (4, 4)), "TIFF"), "floating-point"),
        (encoded(Image.new("I", (4, 4)), "TIFF"), "32-bit"),
        (encoded(Image.new("RGB", (4, 4)), "EPS"), "not a JPEG"),
        (b"", "is empty"),
    ]:
        (tmp_path / "bad.jpg").write_bytes(content)
        with pytest.raises(cp.InputError, match=f"bad.jpg: .*{message}"):
            cp.decode(tmp_path / "bad.jpg")
    with pytest.raises(cp.InputError, match=r"gone\.jpg: can't be read"):
        cp.decode(tmp_path / "gone.jpg")


def test_packed_formats_and_strides(pre):
    rgba = image(40, 50, 4)
    rgb = np.ascontiguousarray(rgba[..., :3])
    expected = pre(Image.fromarray(rgb))
    read_only = np.frombuffer(rgb.tobytes(), np.uint8).reshape(rgb.shape)
    for array, format in [
        (rgba, "rgba"),
        (rgba[..., :3], "RGB"),
        (rgba[..., [2, 1, 0, 3]], "bgra"),
        (rgb[..., ::-1], "bgr"),
        (rgb[::-1].copy()[::-1], "rgb"),
        (rgb[:, ::-1].copy()[:, ::-1], "rgb"),
        (np.pad(rgb, ((0, 0), (3, 9), (0, 0)))[:, 3:-9], "rgb"),
        (np.asfortranarray(rgb), "rgb"),
        (read_only, "rgb"),
    ]:
        assert_identical(pre(array, format=format), expected, format)
    assert_identical(pre(rgb[..., 0], format="gray"), pre(Image.fromarray(rgb[..., 0])))


@pytest.mark.parametrize("backend", ["reference", None])
@pytest.mark.parametrize("format", ["nv12", "i420", "yuyv", "uyvy"])
def test_yuv_equals_opencv(format, backend):
    pipeline = PLAIN.with_backend(backend)
    for height, width in [(2, 2), (6, 10), (34, 66), (120, 162)]:
        frame = image(height, width, 2) if format in ("yuyv", "uyvy") else image(height * 3 // 2, width, 1)[..., 0]
        expected = cv2.cvtColor(frame, getattr(cv2, f"COLOR_YUV2RGB_{format.upper()}"))
        rows = frame.reshape(len(frame), -1)
        planes = {
            "nv12": lambda rows=rows, height=height: np.split(rows, [height]),
            "i420": lambda rows=rows, h=height, w=width: [rows[:h], *rows[h:].reshape(2, h // 2, w // 2)],
        }.get(format, lambda rows=rows: [rows])()
        pitched = [
            np.pad(plane, ((0, 0), (0, 3 + index)))[:, : -3 - index] for index, plane in enumerate([rows, *planes])
        ]
        for given in (frame, pitched[0], tuple(pitched[1:])):
            assert_identical(pipeline(given, format=format, **BT601_LIMITED), expected, (height, width))


@pytest.mark.parametrize("yuv_range", ["limited", "full"])
@pytest.mark.parametrize(("matrix", "red", "blue"), [("bt601", 0.299, 0.114), ("bt709", 0.2126, 0.0722)])
def test_yuv_is_within_a_level_of_the_standards_formula(matrix, red, blue, yuv_range):
    """OpenCV has no answer for three of these four, so the standard is the oracle."""
    frame = image(300, 300, 2)
    y, u, v = frame[..., 0] / 1, *(frame[:, start::2, 1].repeat(2, axis=1) - 128.0 for start in (0, 1))
    if yuv_range == "limited":
        y, u, v = np.maximum(y - 16, 0) * 255 / 219, u * 255 / 224, v * 255 / 224
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    exact = np.dstack([r, (y - red * r - blue * b) / (1 - red - blue), b]).clip(0, 255)
    assert np.abs(PLAIN(frame, format="yuyv", matrix=matrix, range=yuv_range) - exact).max() < 1


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (image(8, 8), {}, "must name its format"),
        (image(12, 8, 1)[..., 0], {}, "must name its format"),
        (image(8, 8).astype(np.float32), {"format": "rgb"}, "not float32"),
        (image(8, 8).astype(np.uint16), {"format": "rgb"}, "not uint16"),
        (image(3, 8, 8), {"format": "rgb"}, "channels-first"),
        (image(3, 8, 8), {}, "channels-first"),
        (image(8, 8)[None], {"format": "rgb"}, "batch"),
        (image(8, 8, 4), {"format": "rgb"}, "H x W x 3"),
        (image(8, 8)[:0], {"format": "rgb"}, "empty"),
        (image(8, 8), {"format": "yv12"}, "with format='i420'"),
        (image(8, 8), {"format": "rgb", "matrix": "bt709"}, "apply to YUV"),
        (image(8, 8, 1)[..., 0], {"format": "nv12"}, "3H/2"),
        (image(12, 8, 1)[..., 0], {"format": "nv12", "matrix": "bt601", "range": "tv"}, "unknown range"),
        (image(12, 8, 1)[..., 0], {"format": "nv12"}, "HD video usually has matrix='bt709', range='limited'"),
        (image(12, 8, 1)[..., 0], {"format": "i420", "matrix": "bt709"}, "must name its matrix and its range"),
        (image(8, 8, 2), {"format": "yuyv", "range": "full"}, "must name its matrix and its range"),
        ((image(8, 8, 1)[..., 0], image(4, 16, 1)[..., 0]), {"format": "nv12"}, "4 x 8 UV plane"),
        (image(8, 7, 2), {"format": "yuyv"}, "even W"),
        (Image.new("RGB", (8, 8)), {"format": "bgr"}, "describe arrays"),
        (None, {}, "not NoneType"),
    ],
)
def test_nothing_is_guessed(array, options, message, pre):
    with pytest.raises(cp.InputError, match=message):
        pre(array, **options)


def test_folders_as_people_keep_them(tmp_path, cli, pre):
    names = ["A/IMG 1.JPG", "B/IMG 1.JPG", "B/img 1.png", "caf\u00e9 \u732b.PNG", "no-extension"]
    for seed, name in enumerate([*names, ".hidden/x.png"]):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image(40, 40, seed=seed)).save(tmp_path / "in" / name, "PNG")
    for litter in (".DS_Store", "A/._IMG 1.JPG", "Thumbs.db", "labels.csv"):
        (tmp_path / "in" / litter).write_bytes(b"\0\5\26\7")
    (tmp_path / "in" / "A" / "loop").symlink_to(tmp_path / "in")
    assert [found.name for found in find_images(tmp_path / "in")] == names

    pre.save("spec.json")
    cli("apply", "spec.json", "in", "-o", "out")
    assert_identical(np.load("out/A/IMG 1.npy"), pre("in/A/IMG 1.JPG"))
    assert_identical(np.load("out/B/img 1.png.npy"), pre("in/B/img 1.png"))
    assert len(list((tmp_path / "out").rglob("*.npy"))) == len(names)
    assert f"{len(names)} of your images" in cli("make-golden", "spec.json", "bundle", "--images", "in")
    cli("verify-golden", "bundle")
