"""from_huggingface against transformers' processors, on both of their backends."""

import pytest
import transformers
from PIL import Image
from support import assert_identical, image, source_sizes

import consistent_preproc as cp

PROCESSORS = [
    ("ViT", {"size": {"height": 30, "width": 41}}),
    ("ViT", {"size": {"height": 30, "width": 41}, "do_normalize": False, "resample": 0}),
    ("ViT", {"size": {"height": 30, "width": 41}, "do_normalize": False, "do_rescale": False}),
    ("CLIP", {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}),
    ("Bit", {"size": {"shortest_edge": 30}, "crop_size": {"height": 35, "width": 33}}),
    ("ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.875}),
    ("ConvNext", {"size": {"shortest_edge": 384}}),
    ("Detr", {"size": {"shortest_edge": 80, "longest_edge": 133}}),
    ("Detr", {"size": {"max_height": 80, "max_width": 90}, "pad_size": {"height": 96, "width": 96}}),
    ("Llava", {"size": {"shortest_edge": 28}, "crop_size": {"height": 28, "width": 28}, "do_pad": True}),
    ("DPT", {"size": {"height": 42, "width": 42}, "keep_aspect_ratio": True, "ensure_multiple_of": 7}),
    ("Swin2SR", {}),
    ("Siglip", {"size": {"height": 24, "width": 24}}),
]


def assert_equals_processor(pipeline, processor, sizes):
    for size in sizes:
        picture = Image.fromarray(image(*size))
        assert_identical(pipeline(picture), processor(picture, return_tensors="pt")["pixel_values"][0], size)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["", "Pil"])
@pytest.mark.parametrize(("family", "options"), PROCESSORS)
def test_processors(family, options, backend):
    processor = getattr(transformers, f"{family}ImageProcessor{backend}")(**options)
    sizes = source_sizes(300)
    if family in ("DPT", "Swin2SR"):  # these fail on a thin strip
        sizes = [size for size in source_sizes(600, smallest=8) if max(size) < 6 * min(size)][:300]
    assert_equals_processor(cp.from_huggingface(processor), processor, sizes)


def test_a_folder_takes_either_backend(tmp_path, cli):
    transformers.CLIPImageProcessor().save_pretrained(tmp_path / "clip")
    assert cp.from_huggingface(tmp_path / "clip").spec.steps[0].kernel == "torch.bicubic"
    cli("init", "--from-huggingface", "clip", "--set", "backend=pil", "--pillow", "11", "-o", "clip.json")
    assert cp.load("clip.json").spec.steps[0].kernel == "pillow.bicubic"


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torchvision", "pil"])
@pytest.mark.parametrize(
    "name", ["google/vit-base-patch16-224", "facebook/dinov2-small", "microsoft/resnet-50", "facebook/detr-resnet-50"]
)
def test_hub_names(name, backend):
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend=backend)
    pipeline = cp.from_huggingface(name, backend=backend)
    assert_equals_processor(pipeline, processor, [(375, 500), (194, 500), (640, 427), (31, 17)])


def test_a_class_of_ones_own_is_judged_by_what_it_does():
    class Darker(transformers.ViTImageProcessorPil):
        def rescale(self, image, scale, **options):
            return super().rescale(image // 2, scale, **options)

    class Trimming(transformers.ViTImageProcessorPil):
        def resize(self, image, *arguments, **options):
            return super().resize(image[:, (image < 255).any(axis=(0, 2))], *arguments, **options)

    darker = Darker(size={"height": 60, "width": 70})
    assert_equals_processor(cp.from_huggingface(darker), darker, source_sizes(20))
    with pytest.raises(cp.UnsupportedError, match="no reading of its settings gives its bytes"):
        cp.from_huggingface(Trimming(size={"height": 60, "width": 70}))


def test_refusals(tmp_path):
    for processor in (transformers.Siglip2ImageProcessor(), transformers.GotOcr2ImageProcessor(crop_to_patches=True)):
        with pytest.raises(cp.UnsupportedError, match="patch sequence, tiles"):
            cp.from_huggingface(processor)
    with pytest.raises(cp.InputError, match="no image processor"):
        cp.from_huggingface(tmp_path)
