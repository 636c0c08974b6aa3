"""What goes onto devices and into git holds nothing private: no metadata, trailer, folder, path or source line."""

import io
import struct
import sys
from pathlib import Path

import onnx
import pillow_heif
import pytest
import torch
from helpers import GOLDEN, assert_identical, contents, image
from PIL import Image, ImageCms, PngImagePlugin, TiffImagePlugin

import consistent_preproc as cp
from consistent_preproc.bundle import Bundle
from consistent_preproc.inputs import to_frame
from consistent_preproc.inputs.stripping import without_metadata
from consistent_preproc.spec import Decode

pytestmark = pytest.mark.usefixtures("without_4k_probes")

MODEL = GOLDEN / "tiny-classifier/model.onnx"
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
LATITUDE = 52, 31, 1234567
SECRETS = [
    *(b"OWNER-NAME", b"SERIAL-12345", b"GPS-AREA", b"MOTION-CLIP", b"ward-7"),
    *(struct.pack(f"{order}II", LATITUDE[2], 1) for order in "<>"),
]
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><d tiff:Orientation="8" dc:creator="OWNER-NAME"/></x:xmpmeta>'


def exif(orientation=None):
    tags = Image.Exif()
    tags.update({0x013B: "OWNER-NAME", **({0x0112: orientation} if orientation else {})})
    tags.get_ifd(0x8769)[0xA431] = "SERIAL-12345"
    tags.get_ifd(0x8825).update({2: tuple(map(TiffImagePlugin.IFDRational, LATITUDE)), 28: b"GPS-AREA"})
    return tags.tobytes()


def saved(format, mode="RGB", **options):
    picture, stream = Image.fromarray(image(40, 56)).convert(mode), io.BytesIO()
    if format == "HEIF":
        pillow_heif.from_pillow(picture).save(stream, **options)
    else:
        picture.save(stream, format, **options)
    return stream.getvalue()


def png_text():
    info = PngImagePlugin.PngInfo()
    info.add_text("Author", "OWNER-NAME")
    info.add_itxt("XML:com.adobe.xmp", XMP.decode())
    return info


def other_frames():
    return {"save_all": True, "append_images": [Image.frombytes("L", (56, 40), b"MOTION-CLIP" * 300).convert("RGB")]}


TIFF_TAGS = {315: "OWNER-NAME", 270: "ward-7", 274: 6}
PHOTOS = {
    "turned.jpg": lambda: saved("JPEG", exif=exif(6), icc_profile=PROFILE, comment="OWNER-NAME"),
    "progressive.jpg": lambda: saved("JPEG", exif=exif(), xmp=XMP, progressive=True, restart_marker_rows=1),
    "cmyk.jpg": lambda: saved("JPEG", "CMYK", exif=exif()),
    "stereo.jpg": lambda: saved("MPO", exif=exif(3), **other_frames()),
    "turned.png": lambda: saved("PNG", "RGBA", exif=exif(5), icc_profile=PROFILE),
    "text.png": lambda: saved("PNG", "P", pnginfo=png_text(), transparency=3),
    "moving.png": lambda: saved("PNG", exif=exif(), compress_level=0, **other_frames()),
    "turned.webp": lambda: saved("WEBP", "RGBA", exif=exif(6), xmp=XMP, icc_profile=PROFILE),
    "moving.webp": lambda: saved("WEBP", exif=exif(), lossless=True, **other_frames()),
    "pages.tif": lambda: saved("TIFF", tiffinfo=TIFF_TAGS, icc_profile=PROFILE, **other_frames()),
    "jpeg.tif": lambda: saved("TIFF", tiffinfo=TIFF_TAGS, compression="jpeg"),
    "big.tif": lambda: saved("TIFF", "P", tiffinfo={315: "OWNER-NAME", 700: XMP}, big_tiff=True),
    "deep.tif": lambda: saved("TIFF", "I;16B", tiffinfo=TIFF_TAGS),
    "plain.bmp": lambda: saved("BMP", "P"),
    "moving.gif": lambda: saved("GIF", comment="OWNER-NAME", transparency=1, **other_frames()),
    "plain.ppm": lambda: saved("PPM").replace(b"P6\n", b"P6\n# OWNER-NAME\n", 1),
    "text.pgm": lambda: b"P2 # OWNER-NAME\n2 2 255\n1 2\n3 4\n",
    "turned.avif": lambda: saved("AVIF", exif=exif(6), xmp=XMP, icc_profile=PROFILE),
    "turned.heic": lambda: saved("HEIF", exif=exif(6), xmp=XMP, icc_profile=PROFILE),
}


def secrets_in(content):
    return [secret for secret in SECRETS if secret in content]


@pytest.mark.filterwarnings("ignore::consistent_preproc.Caveat")
@pytest.mark.parametrize("name", PHOTOS)
def test_a_photo_keeps_its_pixels_orientation_and_profile_and_nothing_else(name):
    original = PHOTOS[name]() + (b"" if name == "text.pgm" else b"MOTION-CLIP" * 5)
    stripped = without_metadata(original, to_frame(original, Decode()), Decode(), name)
    assert secrets_in(original) and not secrets_in(stripped)
    for policy in ("ignore", "apply", "apply_with_xmp"):
        assert_identical(cp.decode(stripped, exif=policy), cp.decode(original, exif=policy), policy)
    opener = pillow_heif.HeifImageFile if name.endswith("heic") else Image.open
    before, after = (opener(io.BytesIO(content)) for content in (original, stripped))
    assert after.info.get("icc_profile") == before.info.get("icc_profile")
    assert after.format == before.format.replace("MPO", "JPEG")


def test_a_jpeg_is_not_encoded_again():
    original = PHOTOS["turned.jpg"]()
    stripped = without_metadata(original, to_frame(original, Decode()), Decode(), "a.jpg")
    assert stripped.endswith(original[original.rindex(b"\xff\xda") :])


def test_a_file_that_would_decode_otherwise_is_refused():
    original = PHOTOS["turned.jpg"]()
    with pytest.raises(cp.InputError, match=r"a\.jpg: .*metadata can't be removed"):
        without_metadata(original, to_frame(saved("PNG"), Decode()), Decode(), "a.jpg")


def test_nothing_planted_in_a_photo_reaches_a_bundle_kit_onnx_file_or_report(cli, pre, capsys):
    folder = Path("data/ward-7")
    folder.mkdir(parents=True)
    for name in ("turned.jpg", "text.png", "turned.webp", "pages.tif"):
        (folder / name).write_bytes(PHOTOS[name]() + b"MOTION-CLIP")
    assert secrets_in(b"".join(contents(folder).values()))[:5] == SECRETS[:5]

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.AvgPool2d(8), torch.nn.Flatten(), torch.nn.Linear(48, 5))
    cp.export(model, pre, "out/bundle", images="data", join=True)
    assert "It holds 4 of your images" in capsys.readouterr().err
    cli("export-c", "out/bundle", "out/kit")
    cli("export-onnx", "out/bundle", "-o", "out/graph.onnx", "--model", "out/bundle/model.onnx")
    cli("verify-golden", "out/bundle", "--write-inputs", "out/inputs")
    Path("wrong.py").write_text("import consistent_preproc as cp\nf = lambda path: cp.load('out/bundle')(path) + 1")
    results = "--json", "out/report.json", "--html", "out/report.html"
    printed = cli("verify-golden", "out/bundle", "--candidate", "wrong:f", *results, status=1)

    written = contents(Path("out"))
    assert "image-turned" in written["report.json"].decode()
    assert {name: found for name, content in written.items() if (found := secrets_in(name.encode() + content))} == {}
    assert not secrets_in(printed.encode())
    for case in Bundle("out/bundle").cases:
        if not case.is_probe:
            assert_identical(Bundle("out/bundle").tensor(case), pre(folder / case.origin))


def test_an_older_bundle_shares_its_photos_with_one_that_left_their_metadata_out(tmp_path):
    old = Bundle(GOLDEN.parent / "tests/frozen/format-2/bundle")
    photo = old.folder / "inputs/image-sub-a.jpg"
    (tmp_path / "a.jpg").write_bytes(photo.read_bytes().replace(b"JFIF\0\1\1", b"JFIF\0\1\2", 1))
    new = cp.make_golden(
        cp.load(old.folder), tmp_path / "new", images=tmp_path / "a.jpg", model=old.folder / "model.onnx"
    )
    assert contents(new / "inputs/image-a.jpg") != contents(photo)
    assert cp.compare_bundles(old.folder, new).compared == 1


def test_an_onnx_file_that_is_taken_along_loses_its_exporters_notes(tmp_path, pre):
    model = onnx.load(MODEL)
    nodes = [node.SerializeToString() for node in model.graph.node]
    model.doc_string = model.graph.doc_string = model.graph.node[0].doc_string = "/home/ward-7/net.py"
    for part in (model.graph, model.graph.node[1], model.graph.input[0], model.graph.initializer[0]):
        part.metadata_props.add(key="stack_trace", value="OWNER-NAME")
    model.metadata_props.add(key="description", value=r"Cat/dog model trained on C:\Sean O'Brien\ward-7")
    model.metadata_props.add(key="args", value=str({"data": "/home/Sean O'Brien/ward-7", "nms": False}))
    model.metadata_props.add(key="labels", value="cat/kitten")
    onnx.save(model, tmp_path / "m.onnx")

    bundle = cp.make_golden(pre, tmp_path / "bundle", model=tmp_path / "m.onnx")
    stored = onnx.load(bundle / "model.onnx")
    assert [node.SerializeToString() for node in stored.graph.node] == nodes
    metadata = {entry.key: entry.value for entry in stored.metadata_props}
    assert (metadata["description"], metadata["labels"]) == ("Cat/dog model", "cat/kitten")
    assert metadata["args"] == str({"data": None, "nms": False})
    assert not secrets_in(stored.SerializeToString() + pre.to_onnx(model=tmp_path / "m.onnx").SerializeToString())


@pytest.mark.slow
def test_the_dynamo_exporter_leaves_no_path_or_source_line(tmp_path, pre):
    class Net(torch.nn.Module):
        def forward(self, batch):
            return torch.fft.rfft(batch).abs().mean((2, 3))  # OWNER-NAME

    exported = cp.export(Net(), pre, tmp_path / "bundle", task="values", progress=False)
    content = contents(exported.folder / "model.onnx")
    assert exported.exporter == "dynamo" and not secrets_in(content)
    assert [word for word in (b".py", sys.prefix.encode()) if word in content] == []
