"""One checkpoint, its bundle, and its files for every runtime, beside those of two wrong checkpoints."""

import copy

import numpy as np
import torch
from helpers import SUPPORT, environment, run
from PIL import Image
from torch import nn

import consistent_preproc as cp

# The ending of each file's name, by what converts it.
FILES = {
    "litert": ".tflite",
    "litert_int8": ".int8.tflite",
    "openvino": ".xml",
    "openvino_int8": ".int8.xml",
    "ncnn": ".ncnn.param",
    "mnn": ".mnn",
    "executorch": ".pte",
}


def crops_of(photos, count):
    """Random parts of the photos, which take turns."""
    pictures = [np.asarray(Image.open(path).convert("RGB")) for path in sorted(photos.iterdir())]
    rng = np.random.default_rng(0)
    for index in range(count):
        picture = pictures[index % len(pictures)]
        left, top = (rng.uniform(0, 0.4, 2) * picture.shape[1::-1]).astype(int)
        right, bottom = (rng.uniform(0.6, 1, 2) * picture.shape[1::-1]).astype(int)
        yield picture[top:bottom, left:right]


def tensors_of(pre, photos, count):
    return pre.batch(crops_of(photos, count), format="rgb")


def trained_classifier(tensors, classes, seed):
    """It learns which photo a tensor is from."""
    torch.manual_seed(seed)
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, classes)),
    )
    optimizer, labels = torch.optim.Adam(model.parameters(), 0.02), torch.arange(len(tensors)) % classes
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(torch.from_numpy(tensors)), labels, label_smoothing=0.1).backward()
        optimizer.step()
    return model.eval()


def with_swapped_classes(model, first, second):
    swapped = copy.deepcopy(model)
    *_, head = swapped.modules()
    for values in (head.weight.data, head.bias.data):
        values[[first, second]] = values[[second, first]]
    return swapped


def convert(folder, models, tensors, formats=FILES):
    np.save(folder / "calibration.npy", tensors)
    for name, model in models.items():
        torch.save(model, folder / f"{name}.pt")
        torch.onnx.export(
            model, (torch.from_numpy(tensors[:1]),), folder / f"{name}.onnx", dynamo=False, opset_version=13
        )
    run(environment("converters") / "python", SUPPORT / "converting.py", folder, ",".join(formats), *models)


def record_and_convert(folder, photos):
    pre = cp.preset("torchvision-imagenet", size=32)
    tensors = tensors_of(pre, photos, 100)
    sound, other = (trained_classifier(tensors, 10, seed) for seed in (0, 1))
    cp.export(sound, pre, folder / "bundle", images=photos, progress=False)
    convert(folder, {"sound": sound, "other": other, "swapped": with_swapped_classes(sound, 2, 7)}, tensors)
