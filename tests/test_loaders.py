"""An importer proves itself through the framework's own loader, and says where it can't."""

import warnings

import cv2
import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image, ImageOps
from support import assert_identical, image
from torchvision import datasets, transforms

import consistent_preproc as cp

pytestmark = pytest.mark.filterwarnings("ignore:Fail to import", "ignore:a 16-bit gray image")

TRANSFORM = transforms.Compose([transforms.Resize(24), transforms.ToTensor()])
RESIZE = {"type": "Resize", "scale": (32, 24)}


@pytest.fixture
def files(tmp_path):
    """By name, one class folder of every kind. None of them is one of the importers' own probes."""
    folder, color = tmp_path / "data/class", Image.fromarray(image(45, 70, 4))
    folder.mkdir(parents=True)
    exif = Image.Exif()
    exif[274] = 7
    color.convert("RGB").save(folder / "exif.jpg", exif=exif)
    color.convert("RGB").save(folder / "xmp.jpg", xmp=b'<rdf:Description tiff:Orientation="8"/>')
    color.convert("CMYK").save(folder / "cmyk.jpg")
    for name, mode in (("rgba", "RGBA"), ("la", "LA"), ("gray", "L")):
        color.convert(mode).save(folder / f"{name}.png")
    color.convert("RGB").convert("P").save(folder / "palette.png")
    cv2.imwrite(str(folder / "deep.png"), image(45, 70, 1).astype(np.uint16) * 3)
    return {path.stem: str(path) for path in folder.iterdir()}


def imported(importer, *arguments, **options):
    """The pipeline, and its warnings as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pipeline = importer(*arguments, **options)
    return pipeline, " ".join(str(warning.message) for warning in caught if warning.category is cp.Caveat)


def differing(pipeline, theirs, files):
    return {name for name, path in files.items() if not np.array_equal(pipeline(path), theirs(path))}


def test_torchvision_and_timm_equal_their_data_sets(files, tmp_path):
    config = {"input_size": (3, 24, 24)}
    by_timm = timm.data.ImageDataset(str(tmp_path / "data"), transform=timm.data.create_transform(**config))
    by_torchvision = datasets.ImageFolder(tmp_path / "data", TRANSFORM)
    for (pipeline, warned), data, paths in [
        (imported(cp.from_torchvision, TRANSFORM), by_torchvision, [path for path, _ in by_torchvision.samples]),
        (imported(cp.from_timm, config), by_timm, by_timm.filenames(absolute=True)),
    ]:
        assert not warned and len(paths) == len(files) and "every kind of file" in pipeline.spec.decode.note
        for index, path in enumerate(paths):
            assert_identical(pipeline(path), data[index][0], path)


def test_a_loader_of_ones_own(files):
    def upright(path):
        return ImageOps.exif_transpose(Image.open(path)).convert("RGB")

    pipeline, warned = imported(cp.from_torchvision, TRANSFORM, loader=upright)
    assert pipeline.spec.decode.exif == "apply_with_xmp" and not warned
    assert not differing(pipeline, lambda path: TRANSFORM(upright(path)), files)
    assert "XMP-turned" in imported(cp.from_torchvision, TRANSFORM, loader=upright, exif="apply")[1]


def test_a_loader_that_changes_plain_files():
    def drafted(path):
        picture = Image.open(path)
        picture.draft("RGB", (64, 64))
        return picture.convert("RGB")

    pipeline, warned = imported(cp.from_torchvision, TRANSFORM, loader=drafted)
    assert "on a 192x341 JPEG" in warned and "kind of file" not in pipeline.spec.decode.note
    for loader, message in [
        (lambda path: Image.fromarray(cv2.imread(path)), "PNG .* of values differ"),
        (lambda path: 1 / 0, "division by zero"),
    ]:
        with pytest.raises(cp.UnsupportedError, match=f"your loader: on a .*{message}"):
            cp.from_torchvision(TRANSFORM, loader=loader)


def test_a_kind_that_no_spec_reads_alike_is_named(files):
    late = transforms.Compose([transforms.Resize(24), transforms.Grayscale(), transforms.ToTensor()])
    pipeline, warned = imported(cp.from_torchvision, late, loader=Image.open)
    assert differing(pipeline, lambda path: late(Image.open(path)), files) == {"palette", "rgba", "la", "deep"}
    for text in (warned, pipeline.spec.decode.note):
        assert "palette, alpha, 16-bit and CMYK files as no spec does" in text


@pytest.mark.parametrize("source", ["pil", "tensor"])
def test_a_transform_for_gray_data(source, files):
    convert = transforms.ToTensor() if source == "pil" else transforms.ConvertImageDtype(torch.float32)
    mnist = transforms.Compose([convert, transforms.Normalize((0.1307,), (0.3081,))])
    picture = Image.open(files["gray"])
    theirs = mnist(picture if source == "pil" else transforms.PILToTensor()(picture))
    assert_identical(imported(cp.from_torchvision, mnist, source=source, gray=True)[0](files["gray"]), theirs)
    assert "gray=True" in imported(cp.from_torchvision, mnist, source=source)[1]
    assert "gray=True" not in imported(cp.from_torchvision, mnist, source=source, gray=False)[1]


@pytest.mark.slow
@pytest.mark.parametrize("family", ["CLIPImageProcessor", "CLIPImageProcessorPil", "SiglipImageProcessor"])
def test_processors_that_composite_alpha(family, files):
    processor = getattr(transformers, family)()
    pipeline, warned = imported(cp.from_huggingface, processor)
    assert pipeline.spec.decode.alpha == "composite" and not warned
    assert not differing(pipeline, lambda path: processor(Image.open(path))["pixel_values"][0], files)

    def through_load_image(path):
        return processor(transformers.image_utils.load_image(path))["pixel_values"][0]

    for exif, others in (("apply", {"xmp"}), ("apply_with_xmp", set())):
        pipeline, warned = imported(cp.from_huggingface, processor, exif=exif)
        assert differing(pipeline, through_load_image, files) == others and ("XMP" in warned) == bool(others)


@pytest.mark.parametrize(("backend", "name", "words"), [("cv2", "cmyk", "CMYK"), ("pillow", "la", "alpha")])
def test_mmcvs_loaders(backend, name, words, files):
    from mmcv.transforms import LoadImageFromFile, Resize

    def theirs(path):
        loaded = LoadImageFromFile(imdecode_backend=backend)({"img_path": path})
        return Resize(scale=(32, 24))(loaded)["img"].transpose(2, 0, 1)

    pipeline, warned = imported(cp.from_mmengine, [{"type": "LoadImageFromFile", "imdecode_backend": backend}, RESIZE])
    assert differing(pipeline, theirs, files) == {name} and f"reads {words} files as no spec does" in warned


def test_an_openmmlab_pipeline_with_no_loader():
    cifar = (
        [{"type": "PackInputs"}],
        {"type": "ClsDataPreprocessor", "mean": [1, 2, 3], "std": [4, 5, 6], "to_rgb": False},
    )
    pixels = image(8, 8)
    theirs = ((pixels - np.float32([1, 2, 3])) / np.float32([4, 5, 6])).transpose(2, 0, 1)
    pipeline, warned = imported(cp.from_mmengine, *cifar)
    assert_identical(pipeline(pixels, format="rgb"), theirs)
    assert "taken to give RGB" in warned
    pipeline, warned = imported(cp.from_mmengine, *cifar, channels="bgr")
    assert_identical(pipeline(pixels, format="bgr"), theirs)
    assert not warned


@pytest.mark.parametrize("option", [{"normalize": False}, {"use_prefetcher": True}, {"hflip": 0.0}])
def test_an_option_of_timm_is_read(option):
    config, picture = {"input_size": (3, 24, 24), **option}, Image.fromarray(image(40, 50))
    assert_identical(imported(cp.from_timm, config)[0](picture), timm.data.create_transform(**config)(picture))


@pytest.mark.parametrize(
    ("importer", "source", "message"),
    [
        (cp.from_timm, {"input_size": (3, 24, 24), "naflex": True}, "ResizeToSequence"),
        (cp.from_timm, {"input_size": (3, 24, 24), "crop_pc": 0.5}, "did you mean 'crop_pct'"),
        (cp.from_mmengine, [{"type": "LoadImageFromFile", "channel_order": "rgb"}], "channel_order"),
        (
            cp.from_torchvision,
            type("Compose", (), {"__module__": "albumentations", "transforms": []})(),
            "albumentations'",
        ),
    ],
)
def test_or_refused(importer, source, message):
    with pytest.raises(cp.Error, match=message):
        importer(source)


def test_no_probe_is_skipped_silently():
    def failing_on(is_refused):
        step = transforms.Resize(24)
        step.forward = lambda picture: 1 / 0 if is_refused(picture) else transforms.Resize(24)(picture)
        return transforms.Compose([step, transforms.ToTensor()])

    pipeline, warned = imported(cp.from_torchvision, failing_on(lambda picture: picture.width > 2.5 * picture.height))
    assert "probe images (such as 29x79: division by zero)" in warned and "it fails on" in pipeline.spec.decode.note
    with pytest.raises(cp.UnsupportedError, match="it fails on"):
        cp.from_torchvision(failing_on(lambda picture: picture.size != (79, 29)))


@pytest.mark.parametrize(
    ("name", "settled", "words"),
    [
        ("ultralytics", {"auto": False}, "RT-DETR stretches"),
        ("yolov5-val", {"rounding": "ceil", "batch_shape": None}, "up to v7.0 truncates"),
        ("detectron2", {"size_divisibility": 0}, "FPN model pads to 32"),
    ],
)
def test_a_preset_warns_of_a_choice_until_it_is_made(name, settled, words):
    (unsure, warned), (sure, silent) = imported(cp.preset, name), imported(cp.preset, name, **settled)
    assert words in warned and not silent and unsure == sure
