"""Records the bundles in golden/ that don't exist yet.

A bundle that exists is never touched: it is the evidence that a kernel's bytes have not changed.
The tests compare every bundle with the real libraries. Needs the [all] extra.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np

import consistent_preproc as cp
from consistent_preproc._support.files import new_folder
from consistent_preproc.bundle.recording import Recorder
from consistent_preproc.inputs.kinds import KindRules
from consistent_preproc.mistakes.probes import proof_probes
from consistent_preproc.spec import CenterCrop, Exact, FixedMatrix, Normalize, Resize, Warp
from consistent_preproc.spec.kernels import FLOAT_KERNELS

GOLDEN = Path(__file__).resolve().parents[1] / "golden"
KERNEL_PROBES = ("fine-detail", "tall", "small", "whole-ratio", "size-")


def record_kernel(kernel: str, folder: Path) -> None:
    """Small and with few probes, since there is one for every kernel and all of them ship."""
    spec = cp.Spec(
        steps=[Resize(kernel=kernel, to=Exact(size=(26, 38))), CenterCrop(size=(23, 35))],
        normalize=Normalize(formula="divide_then_standardize"),
    )
    if kernel in FLOAT_KERNELS:  # unrounded, and too large for the kernel that torch keeps for small results
        spec = spec.replace(
            steps=[Resize(kernel=kernel, to=Exact(size=(21, 109)), floats="scaled"), CenterCrop(size=(18, 106))]
        )
    with new_folder(folder) as scratch:
        recorder = Recorder(scratch, spec)
        recorder.add_probes(probe for probe in proof_probes(spec) if probe.name.startswith(KERNEL_PROBES))
        recorder.finish(kinds=KindRules(required=()))


def record_warp(kernel: str, folder: Path) -> None:
    """Its own matrix is a perspective, and the given ones are affine too. The width leaves a part of a vector over."""
    matrix = FixedMatrix(matrix=[[0.61, 0.13, -3.3], [-0.09, 0.57, 2.1], [0.0011, -0.0007, 1]])
    spec = cp.Spec(
        steps=[Warp(kernel=kernel, size=(26, 38), by=matrix, fill=(10, 120, 250))],
        normalize=Normalize(formula="divide_then_standardize"),
    )
    with new_folder(folder) as scratch:
        recorder = Recorder(scratch, spec)
        recorder.add_probes(probe for probe in proof_probes(spec) if probe.name in KERNEL_PROBES)
        recorder.add_warps()
        recorder.finish(kinds=KindRules(required=()))


def colored_disc(label: int, random: np.random.Generator) -> np.ndarray:
    """A red, green or blue disc on gray noise, so that swapping red and blue swaps two classes."""
    height, width = random.integers(40, 80, 2)
    y, x = np.ogrid[:height, :width]
    center = random.uniform(0.35, 0.65, 2) * (height, width)
    disc = np.hypot(y - center[0], x - center[1]) < random.uniform(0.2, 0.35) * min(height, width)
    color = random.integers(0, 110, 3) + 140 * (np.arange(3) == label)
    background = random.integers(60, 200) + random.integers(-25, 25, (height, width, 1))
    return np.where(disc[..., None], color, background).astype(np.uint8)


def record_classifier(folder: Path) -> None:
    import tempfile

    import torch
    from PIL import Image
    from torch import nn

    pre = cp.preset("torchvision-imagenet", size=32)
    random = np.random.default_rng(0)
    labels = torch.arange(900) % 3
    images = [colored_disc(int(label), random) for label in labels]
    tensors = torch.from_numpy(pre.batch(images, format="rgb"))

    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, stride=2), nn.ReLU(), nn.Conv2d(8, 8, 3, stride=2), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3)),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(60):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(tensors[:600]), labels[:600]).backward()
        optimizer.step()
    print(f"held-out accuracy: {(model(tensors[600:]).argmax(1) == labels[600:]).float().mean():.1%}")

    with tempfile.TemporaryDirectory() as photos:
        for index, name in enumerate(("red", "green", "blue"), 600):
            Image.fromarray(images[index]).save(Path(photos, f"{name}.png"))
        cp.export(model, pre, folder, images=photos)


def main() -> None:
    recipes = {
        "tiny-classifier": record_classifier,
        "torchvision-imagenet": lambda folder: cp.make_golden(cp.preset("torchvision-imagenet"), folder),
        "yolov5": lambda folder: cp.make_golden(cp.preset("yolov5", size=64), folder),
    }
    for kernel in cp.KERNELS:
        recipes[kernel] = lambda folder, kernel=kernel: record_kernel(kernel, folder)
    for kernel in cp.WARP_KERNELS:
        recipes[f"warp-{kernel}"] = lambda folder, kernel=kernel: record_warp(kernel, folder)
    for name, record in recipes.items():
        if not (GOLDEN / name).exists():
            record(GOLDEN / name)
            print(f"recorded {name}")


if __name__ == "__main__":
    main()
