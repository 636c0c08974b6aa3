"""An importer proves itself through the framework's own loader, and says where it can't."""

import warnings
from pathlib import Path

import cv2
import numpy as np
import pytest
import timm
import torch
import transformers
from helpers import assert_identical, image
from PIL import Image, ImageOps
from torchvision import datasets, transforms

import consistent_preproc as cp
from consistent_preproc.bundle.recording import Recorder
from consistent_preproc.inputs.orientation import xmp_with
from consistent_preproc.inputs.samples import Sampler

pytestmark = [
    pytest.mark.usefixtures("without_4k_probes"),
    pytest.mark.filterwarnings("ignore:Fail to import", "ignore:a 16-bit gray image"),
]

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
    """The files on which the spec does not give their tensor. The pipeline must refuse each of them."""
    heedless = pipeline.with_spec(pipeline.spec.replace(decode=pipeline.spec.decode.replace(unmatched=None)))
    names = {name for name, path in files.items() if not np.array_equal(heedless(path), theirs(path))}
    for name in names:
        with pytest.raises(cp.InputError, match="does not give the tensor that training's loader gives"):
            pipeline(files[name])
    return names


def refused(pipeline, images, folder):
    """The names of the images that a bundle does not take."""
    names = set()
    for name, given in images.items():
        try:
            Recorder(folder, pipeline.spec).add_images(Sampler(1, None, None, None).samples([given]))
        except cp.InputError as error:
            if "loader" not in str(error):
                raise
            names.add(name)
    return names


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"exif", "xmp", "deep", "cmyk"}),
        ({"approximate": True}, {"exif", "xmp", "deep", "cmyk"}),
        ({"exif": "ignore"}, {"deep", "cmyk"}),
        ({"exif": "apply"}, {"xmp", "deep", "cmyk"}),
        ({"exif": "apply_with_xmp"}, {"deep", "cmyk"}),
        ({"loader": datasets.folder.pil_loader}, set()),
        ({"loader": lambda path: Image.fromarray(cv2.imread(path)[..., ::-1])}, {"cmyk"}),
        ({"loader": lambda path: Image.fromarray(cv2.imread(path)[..., ::-1]), "approximate": True}, set()),
    ],
)
def test_a_bundle_takes_no_image_whose_loading_is_in_doubt(options, expected, files, tmp_path):
    imported(cp.from_torchvision, TRANSFORM, **options)[0].save(tmp_path / "spec.json")
    pipeline = cp.load(tmp_path / "spec.json")
    assert refused(pipeline, files, tmp_path) == expected
    assert refused(pipeline, {name: Image.open(path) for name, path in files.items()}, tmp_path) == expected


def test_the_commands_refuse_a_turned_photo_until_they_are_told_the_loader(files, cli):
    Path("data_set.py").write_text("from torchvision.datasets.folder import pil_loader")
    cli("init", "--from-timm", "resnet18.a1_in1k")
    printed = cli("make-golden", "preproc.json", "bundle", "--images", files["exif"], status=2)
    assert "exif.jpg: loaders disagree on EXIF-turned files" in " ".join(printed.split())
    assert not Path("bundle").exists()
    cli("init", "--from-timm", "resnet18.a1_in1k", "--set", "loader=data_set.py:pil_loader")
    assert not refused(cp.load("preproc.json"), files, Path())


@pytest.mark.slow
def test_init_from_a_function_records_what_it_could_not_show(cli):
    Path("own.py").write_text(
        "import cv2\n"
        "def on_array(bgr): return cv2.resize(bgr, (32, 24))\n"
        "def on_file(path): return on_array(cv2.imread(str(path)))\n"
    )
    cli("init", "--from-function", "own:on_file", "-o", "file.json")
    cli("init", "--from-function", "own:on_array", "--set", "format=bgr", "--exif", "apply", "-o", "array.json")
    decodes = [cp.load(name).spec.decode for name in ("file.json", "array.json")]
    assert [(each.guessed, each.unmatched) for each in decodes] == [
        (None, ("cmyk",)),
        (("16-bit", "cmyk", "xmp"), None),
    ]


def test_open_clip_is_refused_only_the_images_on_which_it_differs(files, tmp_path):
    import open_clip

    transform = open_clip.image_transform(24, is_train=False)
    Image.open(files["gray"]).convert("1").save(tmp_path / "1-bit.png")
    Image.open(files["gray"]).convert("RGBA").save(tmp_path / "opaque.png")
    files.update({name: str(tmp_path / f"{name}.png") for name in ("1-bit", "opaque")})
    pipeline = imported(cp.from_torchvision, transform, loader=Image.open)[0]
    del files["cmyk"]  # this one has no black, and so is equal by chance
    expected = {"1-bit", "palette", "rgba", "la", "deep"}
    assert differing(pipeline, lambda path: transform(Image.open(path)), files) == expected
    assert refused(pipeline, files, tmp_path) == expected


@pytest.mark.parametrize(("family", "others"), [("CLIPImageProcessor", {"deep"}), ("CLIPImageProcessorPil", set())])
def test_transformers_reads_files_as_its_processor_does(family, others, files, tmp_path):
    processor = getattr(transformers, family)(size={"shortest_edge": 24}, crop_size={"height": 24, "width": 24})
    pipeline = imported(cp.from_huggingface, processor)[0]
    assert differing(pipeline, lambda path: processor(path)["pixel_values"][0], files) == others
    assert refused(pipeline, files, tmp_path) == {"exif", "xmp", "deep", "cmyk", "rgba", "la"}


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
    assert (pipeline.spec.decode.guessed, pipeline.spec.decode.unmatched) == (None, None)
    assert imported(cp.from_torchvision, TRANSFORM, loader=upright, exif="apply")[0].spec.decode.unmatched == ("xmp",)


def test_a_loader_that_changes_plain_files():
    def drafted(path):
        picture = Image.open(path)
        picture.draft("RGB", (64, 64))
        return picture.convert("RGB")

    def capped(path):
        picture = Image.open(path).convert("RGB")
        picture.thumbnail((2048, 2048))
        return picture

    pipeline, warned = imported(cp.from_torchvision, TRANSFORM, loader=drafted, approximate=True)
    assert "on a 192x341 JPEG" in warned and "kind of file" not in pipeline.spec.decode.note
    for loader, message in [
        (drafted, "192x341 JPEG .* of values differ.*approximate=True"),
        (capped, "JPEG .* of values differ"),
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
    assert pipeline.spec.decode.unmatched == ("palette", "alpha", "16-bit", "cmyk")


@pytest.mark.parametrize("source", ["pil", "tensor"])
def test_a_transform_for_gray_data(source, files):
    convert = transforms.ToTensor() if source == "pil" else transforms.ConvertImageDtype(torch.float32)
    mnist = transforms.Compose([convert, transforms.Normalize((0.1307,), (0.3081,))])
    picture = Image.open(files["gray"])
    theirs = mnist(picture if source == "pil" else transforms.PILToTensor()(picture))
    assert_identical(imported(cp.from_torchvision, mnist, source=source, gray=True)[0](files["gray"]), theirs)
    assert imported(cp.from_torchvision, mnist, source=source, gray=False)[0].spec.output.channels == "rgb"
    with pytest.raises(cp.InputError, match=r"gray=True.*gray=False"):
        cp.from_torchvision(mnist, source=source, approximate=True)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["CLIPImageProcessor", "CLIPImageProcessorPil", "SiglipImageProcessor"])
def test_processors_that_composite_alpha(family, files):
    processor = getattr(transformers, family)()
    pipeline, warned = imported(cp.from_huggingface, processor, exif="ignore")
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
    with pytest.raises(cp.InputError, match=r'channels="rgb".*channels="bgr"'):
        cp.from_mmengine(*cifar)
    for channels in ("rgb", "bgr"):
        pipeline, warned = imported(cp.from_mmengine, *cifar, channels=channels)
        assert_identical(pipeline(pixels, format=channels), theirs)
        assert not warned and "exif" in pipeline.spec.decode.guessed
    decode = imported(cp.from_mmengine, *cifar, channels="bgr", loader=cv2.imread)[0].spec.decode
    assert (decode.exif, decode.guessed, decode.unmatched) == ("apply", None, ("cmyk",))


@pytest.mark.parametrize("option", [{"normalize": False}, {"hflip": 0.0}])
def test_an_option_of_timm_is_read(option):
    config, picture = {"input_size": (3, 24, 24), **option}, Image.fromarray(image(40, 50))
    assert_identical(imported(cp.from_timm, config)[0](picture), timm.data.create_transform(**config)(picture))


@pytest.mark.parametrize(
    ("importer", "source", "message"),
    [
        (cp.from_timm, {"input_size": (3, 24, 24), "naflex": True}, "ResizeToSequence"),
        (cp.from_timm, {"input_size": (3, 24, 24), "use_prefetcher": True}, "pass prefetcher=True"),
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


def test_the_advice_for_a_photo_that_xmp_turns_gives_trainings_bytes(tmp_path):
    photo = tmp_path / "turned.jpg"
    Image.fromarray(image(60, 90)).save(photo, xmp=xmp_with(6))
    for exif in (None, "apply"):
        with pytest.raises(cp.InputError, match='exif="apply_with_xmp"'):
            cp.make_golden(imported(cp.from_torchvision, TRANSFORM, exif=exif)[0], tmp_path / "b", images=[photo])
    pipeline, _ = imported(cp.from_torchvision, TRANSFORM, exif="apply_with_xmp")
    assert_identical(pipeline(photo), TRANSFORM(ImageOps.exif_transpose(Image.open(photo))).numpy())
