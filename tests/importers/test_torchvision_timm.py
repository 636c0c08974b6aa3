"""from_torchvision and from_timm against the transforms that they were given."""

import pickle

import numpy as np
import PIL
import pytest
import timm
import torch
from helpers import MEAN, STD, assert_identical, image, source_sizes
from PIL import Image
from torchvision import models
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import consistent_preproc as cp

BICUBIC = InterpolationMode.BICUBIC
TO_FLOAT = v2.ToDtype(torch.float32, scale=True)
PIL_TRANSFORMS = {
    "imagenet": [v1.Resize(37), v1.CenterCrop(32), v1.ToTensor(), v1.Normalize(MEAN, STD)],
    "stretch": [v1.Resize((31, 24), BICUBIC), v1.ToTensor()],
    "cap and a crop that pads": [v1.Resize(30, max_size=45), v1.CenterCrop((33, 40)), v1.PILToTensor()],
    "any order": [
        *(v1.Pad((1, 2, 3, 4), fill=(9, 99, 199)), v1.CenterCrop(51), v1.Resize(40, InterpolationMode.LANCZOS)),
        *(v1.Grayscale(3), v1.Pad((2, 0), fill=(1, 2, 3)), v1.Resize((20, 21), InterpolationMode.HAMMING)),
        *(v1.Pad(-1), v1.Grayscale(), v1.ToTensor(), v1.Normalize([0.45], [0.22])),
    ],
    "nested": [v1.Compose([v1.Resize([28], InterpolationMode.BOX)]), torch.nn.Sequential(v1.CenterCrop(25))],
    "crop after normalising": [v1.Resize(36), v1.ToTensor(), v1.Normalize(MEAN, STD), v1.CenterCrop(31), v1.Pad(2)],
    "v2": [v2.Resize(37, BICUBIC), v2.CenterCrop(32), v2.ToImage(), TO_FLOAT, v2.Normalize(MEAN, STD)],
    "v2 on its own tensors": [v2.ToImage(), v2.Resize(37), v2.CenterCrop(32), TO_FLOAT, v2.Normalize(MEAN, STD)],
    "v2 unscaled, half": [
        *(v2.Resize((9, 9), InterpolationMode.NEAREST), v2.PILToTensor(), v2.ToDtype(torch.float32)),
        *(v2.Normalize([120.0] * 3, [60.0] * 3), v2.ToDtype(torch.float16), v2.ToPureTensor()),
    ],
}
TENSOR_TRANSFORMS = {
    "v2": [v2.Resize(37, BICUBIC), v2.CenterCrop(32), TO_FLOAT, v2.Normalize(MEAN, STD)],
    "v2 gray": [v2.Grayscale(), v2.Pad(3, fill=7), v2.Resize((30, 20)), TO_FLOAT],
    "v1 gray": [v1.Grayscale(3), v1.Resize((30, 20), InterpolationMode.NEAREST), v1.ConvertImageDtype(torch.float)],
    "v1 through PIL": [v1.ToPILImage(), v1.Resize(30), v1.ToTensor()],
}


def assert_equals_on_seeded_sizes(pipeline, transform, count=500, prepare=Image.fromarray, smallest=1):
    for size in source_sizes(count, smallest=smallest):
        pixels = image(*size)
        assert_identical(pipeline(pixels, format="rgb"), transform(prepare(pixels)), size)


def as_tensor(pixels):
    return torch.from_numpy(pixels).permute(2, 0, 1).contiguous()


@pytest.mark.parametrize("name", PIL_TRANSFORMS)
def test_torchvision_on_pil(name):
    transform = v1.Compose(PIL_TRANSFORMS[name])
    assert_equals_on_seeded_sizes(cp.from_torchvision(transform), transform)


@pytest.mark.parametrize("name", TENSOR_TRANSFORMS)
def test_torchvision_on_uint8_tensors(name):
    transform = v2.Compose(TENSOR_TRANSFORMS[name])
    assert_equals_on_seeded_sizes(cp.from_torchvision(transform, source="tensor"), transform, prepare=as_tensor)


@pytest.mark.parametrize(
    "weights",
    [
        models.ResNet50_Weights.IMAGENET1K_V2,
        models.EfficientNet_B0_Weights.DEFAULT,
        models.detection.SSD300_VGG16_Weights.DEFAULT,
        pytest.param(models.segmentation.FCN_ResNet50_Weights.DEFAULT, marks=pytest.mark.thorough),
    ],
    ids=str,
)
def test_weights_transforms(weights):
    assert_equals_on_seeded_sizes(cp.from_torchvision(weights.transforms()), weights.transforms(), 300)


def test_the_imagenet_preset_is_torchvisions_recipe():
    transform = v1.Compose([v1.Resize(256), v1.CenterCrop(224), v1.ToTensor(), v1.Normalize(MEAN, STD)])
    preset = cp.preset("torchvision-imagenet", pillow=PIL.__version__, sixteen_bit="clip_gray")
    assert preset == cp.from_torchvision(transform)
    assert cp.preset("torchvision-imagenet", sixteen_bit="clip_gray") == cp.from_torchvision(transform, pillow="11")
    assert_equals_on_seeded_sizes(preset, transform, 300)


@pytest.mark.parametrize(
    ("formula", "convert"),
    [
        ("torchvision_tensor", lambda colors: v1.Grayscale()(as_tensor(colors))[0]),
        ("torchvision_v2_tensor", lambda colors: v2.Grayscale()(as_tensor(colors))[0]),
        ("pillow", lambda colors: Image.fromarray(colors).convert("L")),
        ("opencv", lambda colors: __import__("cv2").cvtColor(colors, 7)),
    ],
)
def test_gray_formulas_on_every_color(formula, convert):
    colors = np.ascontiguousarray(np.arange(2**24, dtype="<u4").view("u1").reshape(4096, 4096, 4)[..., :3])
    spec = cp.Spec(steps=[{"op": "grayscale", "formula": formula}], output={"channels": "gray", "dtype": "uint8"})
    theirs = convert(colors)
    for backend in ("reference", None):
        assert_identical(cp.Pipeline(spec, backend=backend)(colors, format="rgb")[0], theirs)


class OwnResize(v1.Resize):
    pass


@pytest.mark.parametrize(
    ("steps", "name"),
    [
        ([v1.RandomHorizontalFlip(), v1.ToTensor()], "RandomHorizontalFlip"),
        ([v1.ToTensor(), v1.GaussianBlur(3)], "GaussianBlur"),
        ([v1.Lambda(lambda x: x)], "Lambda"),
        ([OwnResize(8)], "OwnResize"),
        ([v1.ToTensor(), v1.Normalize(MEAN, STD), v1.Normalize(MEAN, STD)], "Normalize"),
        ([v1.ToTensor(), v1.Normalize(MEAN, STD), v1.CenterCrop(8)], "CenterCrop after Normalize"),
        ([v1.ToTensor(), v1.Normalize(MEAN, STD), v1.Grayscale()], "Grayscale after Normalize"),
        ([v1.PILToTensor(), v1.ConvertImageDtype(torch.float64)], "float64"),
    ],
)
def test_a_step_that_cannot_be_reproduced_is_refused_by_name(steps, name):
    with pytest.raises(cp.UnsupportedError, match=name):
        cp.from_torchvision(v1.Compose(steps), approximate=True)


@pytest.mark.parametrize(
    ("steps", "kernel"),
    [
        ([v1.ToTensor(), v1.Resize(32)], "torch.float_bilinear_antialias"),
        ([v1.ToTensor(), v1.Resize(32, antialias=False)], "torch.float_bilinear"),
        ([v1.PILToTensor(), v1.Resize(32, BICUBIC)], "torch.float_bicubic_antialias"),
    ],
)
def test_approximate_is_not_used_where_a_float_resize_is_exact(steps, kernel):
    pipeline = cp.from_torchvision(v1.Compose(steps), approximate=True, threads=1)
    assert pipeline.spec.steps[0].kernel.partition("@")[0] == kernel
    assert "identical" in pipeline.spec.decode.note


def test_a_source_whose_bytes_differ_is_refused():
    resize = v1.Resize(32)
    resize.forward = lambda picture: v1.Resize(32, BICUBIC)(picture)
    with pytest.raises(cp.UnsupportedError, match=r"probe image .* values differ"):
        cp.from_torchvision(v1.Compose([resize, v1.ToTensor()]))


def test_an_unusual_scale_is_kept_and_pointed_out():
    with pytest.warns(cp.Caveat, match="0-255 scale"):
        pipeline = cp.from_torchvision(v1.Compose([v1.ToTensor(), v1.Normalize([123.0] * 3, [58.0] * 3)]))
    assert pipeline.spec.normalize.allow_unusual_scale


@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
@pytest.mark.parametrize("input_size", [(3, 48, 48), (3, 40, 56)])
def test_timm_data_configs(crop_mode, input_size):
    config = {"input_size": input_size, "interpolation": "bicubic", "crop_pct": 0.9, "crop_mode": crop_mode}
    assert_equals_on_seeded_sizes(cp.from_timm(config), timm.data.create_transform(**config))


@pytest.mark.slow
def test_timm_models_and_names():
    model = timm.create_model("resnet18.a1_in1k")
    pipeline = cp.from_timm(model)
    assert_equals_on_seeded_sizes(
        pipeline, timm.data.create_transform(**timm.data.resolve_data_config(model=model)), 300
    )
    assert pipeline == cp.from_timm("resnet18.a1_in1k") == cp.from_timm(model.pretrained_cfg)
    assert pipeline.spec.normalize.mean == MEAN
    assert cp.from_timm(model, use_test_size=True).output_shape == (3, 288, 288)
    assert cp.from_timm(model, exif="apply").spec.decode.exif == "apply"


def test_timm_prefetcher():
    from timm.data.loader import PrefetchLoader

    config = {"input_size": (3, 32, 32), "mean": MEAN, "std": STD}
    transform = timm.data.create_transform(**config, use_prefetcher=True)

    def load(picture):
        batches = [(transform(picture)[None], torch.zeros(1))]
        return next(iter(PrefetchLoader(batches, MEAN, STD, device=torch.device("cpu"))))[0][0]

    assert_equals_on_seeded_sizes(cp.from_timm(config, prefetcher=True), load, 100)


def test_timm_gray_models_and_refusals():
    assert cp.from_timm({"input_size": (1, 32, 32), "mean": (0.5,), "std": (0.2,)}).output_shape == (1, 32, 32)
    on_tensors = cp.from_timm({"input_size": (3, 32, 32)}, source="tensor")
    assert on_tensors.spec.steps[0].kernel.startswith("torch.float_bilinear_antialias")
    for wrong in (torch.nn.Linear(1, 1), {}, "no-such-model"):
        with pytest.raises(cp.InputError):
            cp.from_timm(wrong)


def test_to_torch_works_in_loader_workers(pre):
    transform = pickle.loads(pickle.dumps(pre.to_torch()))
    pictures = [Image.fromarray(image(40, 50, seed=seed)) for seed in range(4)]
    loader = torch.utils.data.DataLoader(pictures, batch_size=None, num_workers=2, collate_fn=transform)
    assert_identical(torch.stack(list(loader)), pre.batch(pictures))
