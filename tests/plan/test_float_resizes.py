"""Resizes of floats: each kernel against its library, each place in a formula, and finding this process's kernel."""

import warnings
from fractions import Fraction

import numpy as np
import pytest
import torch
from float_oracles import compare_with_torch
from helpers import IS_ARM, MEAN, ROOT, STD, assert_identical, environment, image, python, run, source_sizes
from marks import marked
from PIL import Image
from torchvision import models
from torchvision import transforms as v1
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.transforms import v2

import consistent_preproc as cp
from consistent_preproc.plan.arrays import NUMPY, Arrays
from consistent_preproc.spec.kernels import FLOAT_KERNELS

pytestmark = pytest.mark.usefixtures("without_4k_probes")

ORACLES = ROOT / "tests/support/float_oracles.py"
BICUBIC = v1.InterpolationMode.BICUBIC
ANTIALIAS = "antialias@2.5" if IS_ARM else "antialias"


def of_build(build):
    return [kernel for kernel in FLOAT_KERNELS if kernel.startswith("torch") and build in kernel.partition("@")[2]]


@pytest.mark.parametrize(
    "name", ["bilinear", "bilinear@one_thread", "bicubic", f"bilinear_{ANTIALIAS}", f"bicubic_{ANTIALIAS}"]
)
def test_torch_as_installed(name):
    assert compare_with_torch(f"torch.float_{name}") == torch.__version__


@pytest.mark.slow
@pytest.mark.skipif(IS_ARM, reason="on ARM, torch's generic build fuses too")
def test_torchs_generic_build():
    assert python(ORACLES, *of_build("generic"), env={"ATEN_CPU_CAPABILITY": "default"}).count(" equals ") == 5


@pytest.mark.slow
@pytest.mark.thorough  # it installs 5 GB
def test_torch_2_5():
    printed = run(environment("torch-2.5") / "python", ORACLES, *of_build("2.5"), env={"PYTHONPATH": str(ROOT)})
    assert printed.count(" equals 2.5.") == 4


@pytest.mark.slow
def test_tensorflow():
    kernels = "tensorflow.bilinear", "tensorflow.nearest"
    printed = run(environment("tensorflow") / "python", ORACLES, *kernels, "keras", env={"PYTHONPATH": str(ROOT)})
    assert printed.count(" equals ") == 3


@pytest.mark.parametrize("fma", [NUMPY.fma, lambda *operands: Arrays.fma(NUMPY, *operands)], ids=["numpy", "general"])
def test_a_multiply_add_is_rounded_once(fma):
    """Each product lies halfway between two float32s, and the addend is too small for float64 to keep."""
    a = np.float32(1 + np.arange(1, 2000, 2) * 2.0**-12)
    b, c = np.full_like(a, 1 + 2.0**-12), np.float32(2.0**-60 * (-1) ** (np.arange(len(a)) // 3))
    for x, y, z, result in zip(*(each.tolist() for each in (a, b, c, fma(a, b, c)))):
        assert abs(Fraction(result) - (Fraction(x) * Fraction(y) + Fraction(z))) < Fraction(2) ** -24
    assert (np.float32(a.astype(float) * b + c) != fma(a, b, c)).sum() > 400


def to_float():
    return v2.ToImage(), v2.ToDtype(torch.float32, scale=True)


TRANSFORMS = {
    "ToTensor first": v1.Compose([v1.ToTensor(), v1.Resize(72), v1.CenterCrop((64, 80)), v1.Normalize(MEAN, STD)]),
    "normalised first": v2.Compose([*to_float(), v2.Normalize(MEAN, STD), v2.Resize((60, 90), antialias=False)]),
    "v1 on bytes": v1.Compose([v1.PILToTensor(), v1.Resize(70, BICUBIC), v1.ConvertImageDtype(torch.float32)]),
    "unscaled": v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32), v2.Resize((50, 90), BICUBIC, antialias=False)]),
    "padded": v1.Compose([v1.ToTensor(), v1.Resize((50, 90), BICUBIC), v1.Pad(3, fill=1), v1.Normalize(MEAN, STD)]),
    "mirrored": v1.Compose([v1.ToTensor(), v1.Resize((50, 90)), v1.Pad((3, 7), padding_mode="reflect")]),
    "gray": v1.Compose([v1.Grayscale(), v1.ToTensor(), v1.Resize((50, 90), antialias=False), v1.Normalize(0.5, 0.2)]),
    "to float16": v2.Compose([*to_float(), v2.Resize((50, 90)), v2.Normalize(MEAN, STD), v2.ToDtype(torch.float16)]),
    "v2 on bytes": v2.Compose([v2.ToImage(), v2.Resize((50, 90), antialias=False)]),
}


@pytest.mark.parametrize("name", marked(TRANSFORMS, quick=3))
def test_torchvision(name):
    transform = TRANSFORMS[name]
    pipeline = cp.from_torchvision(transform)
    for size in source_sizes(300, smallest=2):
        picture = Image.fromarray(image(*size))
        assert_identical(pipeline(picture), transform(picture), size)


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_a_dataloaders_worker_gets_another_kernel_and_the_importer_says_so(two_threads):
    transform, pictures = TRANSFORMS["normalised first"], [Image.fromarray(image(90, 140))]
    with pytest.raises(cp.InputError, match=r"threads=1 .*DataLoader's worker.*threads=2"):
        cp.from_torchvision(transform, approximate=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error", cp.Caveat)
        in_worker = cp.from_torchvision(transform, threads=1)
        here = cp.from_torchvision(transform, threads=2)
        assert here != in_worker
        cp.from_torchvision(TRANSFORMS["ToTensor first"])
    assert torch.get_num_threads() == 2
    (loaded,) = torch.utils.data.DataLoader(pictures, None, collate_fn=transform, num_workers=1)
    assert_identical(in_worker(pictures[0]), loaded)
    assert_identical(here(pictures[0]), transform(pictures[0]))


def test_verify_golden_names_the_other_build(two_threads, tmp_path):
    transform = TRANSFORMS["normalised first"]
    bundle = cp.make_golden(cp.from_torchvision(transform, threads=1), tmp_path / "bundle")
    assert cp.verify(bundle).ok
    report = cp.verify(bundle, candidate=lambda rgb: transform(Image.fromarray(rgb)), candidate_format="rgb")
    (difference,) = report.differences
    assert not report.ok and difference.certain
    assert "torch.float_bilinear, not torch.float_bilinear@one_thread: that is the same filter" in difference.message


@pytest.mark.parametrize("name", marked(["ToTensor first", "normalised first", "unscaled", "v1 on bytes"], quick=1))
def test_diagnose_recovers_a_float_resize(name):
    transform = TRANSFORMS[name]
    found = cp.diagnose(lambda rgb: transform(Image.fromarray(rgb)), format="rgb")
    assert found.exact
    for size in source_sizes(40, smallest=2):
        assert_identical(found.pipeline(image(*size), format="rgb"), transform(Image.fromarray(image(*size))), size)


def test_diagnose_names_a_resize_at_another_place_in_the_formula():
    right = v2.Compose([*to_float(), v2.Resize((60, 90), antialias=False), v2.Normalize(MEAN, STD)])
    found = cp.diagnose(
        lambda rgb: TRANSFORMS["normalised first"](rgb.copy()), cp.from_torchvision(right), format="rgb"
    )
    assert [each.message for each in found.differences] == ["it resizes normalized floats, not scaled floats"]


@pytest.mark.slow
def test_detectors():
    inner = GeneralizedRCNNTransform((40, 80), 133, MEAN, STD)  # in training mode, where it would pick a size
    pipeline = cp.from_torchvision(v1.Compose([v1.ToTensor(), inner]))
    assert inner.training and cp.from_torchvision(inner) == pipeline
    for size in source_sizes(300, smallest=2):
        assert_identical(
            pipeline(image(*size), format="rgb"), inner.eval()([v1.ToTensor()(image(*size))])[0].tensors[0]
        )
    ssd = models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None).eval()
    theirs = ssd.transform([v1.ToTensor()(image(300, 500))])[0].tensors[0]
    assert_identical(cp.from_torchvision(ssd)(image(300, 500), format="rgb"), theirs)


def test_what_no_spec_can_keep_in_floats_is_refused():
    twice = v1.Compose([v1.ToTensor(), v1.Resize(40), v1.Resize((30, 30))])
    with pytest.raises(cp.UnsupportedError, match="at most one crop or padding may follow"):
        cp.from_torchvision(twice)
    with pytest.warns(cp.Caveat, match="approximate"):
        assert cp.from_torchvision(twice, approximate=True).spec.steps[0].floats is None
    with pytest.raises(cp.UnsupportedError, match="give input_size"):
        cp.from_torchvision(TRANSFORMS["ToTensor first"]).to_onnx()
