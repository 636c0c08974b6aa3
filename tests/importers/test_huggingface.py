"""from_huggingface against transformers' processors, on both of their backends."""

import json

import numpy as np
import pytest
import torch
import transformers
from helpers import assert_identical, image, source_sizes
from PIL import Image

import consistent_preproc as cp

pytestmark = pytest.mark.usefixtures("without_4k_probes")

PROCESSORS = [
    ("ViT", {"size": {"height": 30, "width": 41}}),
    ("ViT", {"size": {"height": 30, "width": 41}, "do_normalize": False, "resample": 0}),
    ("ViT", {"size": {"height": 30, "width": 41}, "do_normalize": False, "do_rescale": False}),
    ("CLIP", {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}),
    ("Bit", {"size": {"shortest_edge": 30}, "crop_size": {"height": 35, "width": 33}}),
    ("ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.875}),
    ("ConvNext", {"size": {"shortest_edge": 384}}),
    ("Detr", {"size": {"shortest_edge": 80, "longest_edge": 133}}),
    ("Detr", {"size": {"max_height": 80, "max_width": 90}}),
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
    with pytest.raises(cp.InputError, match=r'backend="pil".*backend="torchvision"'):
        cp.from_huggingface(tmp_path / "clip")
    assert cp.from_huggingface(tmp_path / "clip", backend="torchvision").spec.steps[0].kernel == "torch.bicubic"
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


@pytest.mark.parametrize(
    ("kind", "version", "backend"),
    [
        ("ViTImageProcessor", "4.40.0", "pil"),
        ("ViTImageProcessorFast", "4.52.1", "torchvision"),
        ("ViTImageProcessor", "5.0.0", "torchvision"),
    ],
)
def test_a_checkpoint_gets_the_backend_that_it_was_saved_with(kind, version, backend, tmp_path):
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"image_processor_type": kind, "size": 24}))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "vit", "transformers_version": version}))
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path, backend=backend)
    assert_equals_processor(cp.from_huggingface(tmp_path), processor, source_sizes(5))


PADDED = {"size": {"max_height": 64, "max_width": 64}, "do_pad": True, "pad_size": {"height": 64, "width": 64}}


@pytest.mark.parametrize("backend", ["", "Pil"])
def test_a_mask_of_the_padding_is_not_dropped(backend):
    processor = getattr(transformers, f"DetrImageProcessor{backend}")(**PADDED)
    assert cp.from_huggingface(processor).spec.output.mask_input == "pixel_mask"

    class Inverted(type(processor)):
        def __call__(self, *arguments, **options):
            outputs = super().__call__(*arguments, **options)
            return {**outputs, "pixel_mask": 1 - np.asarray(outputs["pixel_mask"])}

    with pytest.raises(cp.UnsupportedError, match=r"pixel_mask.*model="):
        cp.from_huggingface(Inverted(**PADDED))
    with pytest.warns(cp.Caveat, match="pixel_mask"):
        assert_equals_processor(cp.from_huggingface(processor, approximate=True), processor, source_sizes(300))


def test_the_model_shows_whether_the_mask_matters():
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], out_features=["stage1"])
    layers = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    detr = transformers.DetrForObjectDetection(transformers.DetrConfig(backbone_config=backbone, d_model=32, **layers))
    assert cp.from_huggingface(transformers.DetrImageProcessor(**PADDED), model=detr).spec.output.mask_input

    # A mask of ones, which is what an unpadded image gets, is as good as none.
    inputs = transformers.DetrImageProcessor(size=PADDED["size"])(Image.fromarray(image(50, 90)), return_tensors="pt")
    assert torch.equal(detr.eval()(**inputs).logits, detr(inputs["pixel_values"]).logits)

    layers = {"num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    yolos = transformers.YolosForObjectDetection(transformers.YolosConfig(hidden_size=8, image_size=[64, 64], **layers))
    processor = transformers.DetrImageProcessor(**PADDED)
    assert_equals_processor(cp.from_huggingface(processor, model=yolos), processor, [(50, 90)])
    assert yolos.training and not cp.from_huggingface(processor, model=yolos).spec.output.mask_input


def test_a_task_and_words_from_ocr_are_not_dropped():
    with pytest.raises(cp.UnsupportedError, match="also gives it task_inputs"):
        cp.from_huggingface(transformers.OneFormerImageProcessor(size={"height": 32, "width": 32}))
    with pytest.raises(cp.UnsupportedError, match="apply_ocr=False"):
        cp.from_huggingface(transformers.LayoutLMv3ImageProcessor(size={"height": 24, "width": 24}))


def test_approximate_takes_the_closest_reading():
    class Swapped(transformers.ViTImageProcessorPil):
        def resize(self, image, *arguments, **options):
            resized = super().resize(image, *arguments, **options)[::-1].copy()
            resized[:, 0, 0] = 0
            return resized

    with pytest.warns(cp.Caveat, match="approximate"):
        pipeline = cp.from_huggingface(Swapped(size={"height": 30, "width": 30}), approximate=True)
    assert pipeline.spec.output.channels == "bgr"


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
