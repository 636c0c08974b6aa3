"""A small seeded model for each task, and the faults that each can have. All take 64x64 and share one trunk."""

import shutil
import warnings
from typing import Callable, NamedTuple

import numpy as np
import torch
from conversions import at, swapped
from torch import nn

import consistent_preproc as cp
from consistent_preproc._support.files import new_folder
from consistent_preproc.bundle.recording import Recorder
from consistent_preproc.exporting.model_recording import ModelRecording
from consistent_preproc.inputs.samples import Sampler
from consistent_preproc.mistakes.probes import lossless_probes
from consistent_preproc.outputs.verdict import FEWEST_IMAGES
from consistent_preproc.runtimes import open_session

SIDE, CELLS, CLASSES = 64, 8, 3
PIXELS = 640  # the range of the coordinates, as in a real head, beside scores within 1
_SHIFT = 24


class Net(nn.Module):
    """Each channel of the last layer is standardised over `tensors`, so that the outputs depend on the image."""

    def __init__(self, animal, tensors, seed=0, loses_a_class=False):
        super().__init__()
        torch.manual_seed(seed)
        self.head = animal.head
        self.trunk = nn.Sequential(nn.Conv2d(3, 32, 8, 8), nn.ReLU(), nn.Conv2d(32, animal.channels, 1))
        with torch.no_grad():
            last, maps = self.trunk[-1], self.trunk(torch.tensor(np.stack(tensors)))
            mean, deviation = maps.mean((0, 2, 3)), maps.std((0, 2, 3))
            last.weight /= deviation[:, None, None, None]
            last.bias.copy_((last.bias - mean) / deviation)
            if loses_a_class:
                last.weight[animal.class_channel], last.bias[animal.class_channel] = 0, -4

    def forward(self, batch):
        return self.head(self.trunk(batch))


def written(animal, path, tensors, **options):
    axes = {name: {0: "batch"} for name in ("input", *animal.outputs)} if animal.takes_batches else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        net, sample = Net(animal, tensors, **options).eval(), torch.zeros(1, 3, SIDE, SIDE)
        names = {"input_names": ["input"], "output_names": animal.outputs}
        torch.onnx.export(net, sample, path, dynamo=False, opset_version=13, dynamic_axes=axes, **names)
    return path


def _boxes(maps):
    """Centre and size for each cell, from the first four channels."""
    rows, columns = torch.meshgrid(*[(torch.arange(CELLS) + 0.5) * PIXELS / CELLS] * 2, indexing="ij")
    centers = torch.stack([columns, rows]) + 20 * torch.tanh(maps[:, :2])
    return torch.cat([centers, 40 + 100 * torch.sigmoid(maps[:, 2:4])], 1).flatten(2)


def _scores(maps):
    return torch.sigmoid(2 * maps[:, 4 : 4 + CLASSES] - 3).flatten(2)


def _raw(maps, *extras):
    return torch.cat([_boxes(maps), _scores(maps), *extras], 1)


def _keypoints(maps):
    centers, cells = _boxes(maps)[:, :2], maps.flatten(2)
    points = [
        (centers + 30 * cells[:, at : at + 2], torch.sigmoid(cells[:, at + 2 : at + 3] + 1)) for at in range(7, 58, 3)
    ]
    return torch.cat([values for point in points for values in point], 1)


def _best(maps, *extras, count=20):
    """Rows of corners, score, class and extras."""
    boxes, (scores, classes) = _boxes(maps), _scores(maps).max(1, keepdim=True)
    corners = torch.cat([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2], 1)
    rows = torch.cat([corners, scores, classes.float(), *extras], 1)
    return rows.gather(2, scores.topk(count, 2)[1].expand(-1, rows.shape[1], -1)).transpose(1, 2)


def _listed(maps):
    rows = _best(maps, count=CELLS**2)[0]
    rows = rows[rows[:, 4] > 0.05]
    return rows[:, :4], rows[:, 4], rows[:, 5].long()


def _queries(maps):
    logits = 3 * maps[:, 4 : 4 + CLASSES].flatten(2)
    return torch.cat([logits, logits[:, :1] * 0 + 3], 1).transpose(1, 2), _boxes(maps).transpose(1, 2) / PIXELS


def _sigmoid_queries(maps):
    logits, boxes = _queries(maps)
    return logits[..., :CLASSES] - 3, boxes


def _yolov5(maps):
    objectness, scores = torch.sigmoid(2 * maps[:, 7:8]).flatten(2), torch.sigmoid(2 * maps[:, 4:7]).flatten(2)
    return torch.cat([_boxes(maps), objectness, scores], 1).transpose(1, 2)


def _logits(maps):
    return 4 * maps.mean((2, 3))


def _upsampled(maps):
    return nn.functional.interpolate(3 * maps, scale_factor=4, mode="bilinear")


def _score_faults(output, axis, count, scores):
    return {
        "scores zeroed": (output, {"axis": axis, "gain": at(count, scores, 0, 1)}),
        "scores scaled": (output, {"axis": axis, "gain": at(count, scores, 0.75, 1)}),
    }


def _box_faults(output, axis, count, moved=slice(2), shift=_SHIFT):
    return {
        "boxes shifted": (output, {"axis": axis, "offset": at(count, moved, shift, 0)}),
        "boxes scaled": (output, {"axis": axis, "gain": at(count, slice(4), 1.25, 1)}),
        "x and y swapped": (output, {"axis": axis, "order": swapped(count, [0, 2], [1, 3])}),
    }


def _class_faults(output, axis, count, first=0):
    faults = _score_faults(output, axis, count, slice(first, first + CLASSES) if first else slice(None))
    return {**faults, "classes swapped": (output, {"axis": axis, "order": swapped(count, [first], [first + 1])})}


def _raw_faults(count):
    return {**_class_faults("output0", 1, count, first=4), **_box_faults("output0", 1, count)}


def _list_faults(count):
    return {
        **_score_faults("output0", 2, count, 4),
        **_box_faults("output0", 2, count, moved=slice(4)),
        "class numbers off by one": ("output0", {"axis": 2, "offset": at(count, 5, 1, 0)}),
    }


def _keypoint_faults(axis, first):
    count, x = first + 51, np.arange(first, first + 51, 3)
    return {
        "keypoints shifted": ("output0", {"axis": axis, "offset": at(count, [*x, *x + 1], _SHIFT, 0)}),
        "keypoint scores zeroed": ("output0", {"axis": axis, "gain": at(count, x + 2, 0, 1)}),
        "left and right swapped": ("output0", {"axis": axis, "order": swapped(count, x[1::2], x[2::2])}),
    }


def _map_faults(output, side, axis=3):
    return {
        "a flat map": (output, {"gain": 0, "offset": 1}),
        "a mirrored map": (output, {"axis": axis, "order": np.arange(side)[::-1]}),
    }


_OFF_BY_ONE = {"axis": 0, "offset": 1}
FAULTS_OF_ANY = {
    "the input ignored": ("input", {"gain": 0}),
    "the input's channels swapped": ("input", {"order": [2, 1, 0]}),
}


class Animal(NamedTuple):
    task: str
    channels: int
    outputs: list
    head: Callable
    faults: dict
    class_channel: int = 4
    takes_batches: bool = True


ZOO = {
    "classifier": Animal(
        "classifier",
        10,
        ["logits"],
        _logits,
        {**_class_faults("logits", 1, 10), "NaN": ("logits", {"gain": at(10, 7, np.nan, 1)})},
    ),
    "ultralytics": Animal("ultralytics", 7, ["output0"], _raw, _raw_faults(7)),
    "softmax": Animal("classifier", 5, ["y"], lambda maps: _logits(maps).softmax(1), _class_faults("y", 1, 5), 0),
    "class number": Animal(
        "classifier",
        3,
        ["y"],
        lambda maps: _logits(maps).argmax(1),
        {"class numbers off by one": ("y", _OFF_BY_ONE)},
        0,
    ),
    "segmenter": Animal("segmenter", 5, ["y"], _upsampled, {**_class_faults("y", 1, 5), **_map_faults("y", 32)}),
    "label map": Animal(
        "segmenter",
        3,
        ["y"],
        lambda maps: _upsampled(maps).argmax(1),
        {"class numbers off by one": ("y", _OFF_BY_ONE), **_map_faults("y", 32, axis=2)},
        class_channel=0,
    ),
    "embedding": Animal(
        "embedding",
        64,
        ["y"],
        _logits,
        {**_score_faults("y", 1, 64, slice(None)), "channels swapped": ("y", {"order": np.roll(np.arange(64), 1)})},
        class_channel=None,
    ),
    "density": Animal(
        "values",
        1,
        ["y"],
        lambda maps: 9e-4 * torch.sigmoid(maps),
        {**_score_faults("y", 1, 1, 0), **_map_faults("y", CELLS)},
        class_channel=None,
    ),
    "detr": Animal(
        "detr-softmax",
        7,
        ["logits", "pred_boxes"],
        _queries,
        {**_class_faults("logits", 2, 4), **_box_faults("pred_boxes", 2, 4, shift=_SHIFT / PIXELS)},
    ),
    "sigmoid detr": Animal(
        "detr-sigmoid",
        7,
        ["logits", "pred_boxes"],
        _sigmoid_queries,
        {**_class_faults("logits", 2, 3), **_box_faults("pred_boxes", 2, 4, shift=_SHIFT / PIXELS)},
    ),
    "box list": Animal(
        "detector",
        7,
        ["boxes", "scores", "labels"],
        _listed,
        {
            **_score_faults("scores", 0, 1, 0),
            **_box_faults("boxes", 1, 4, moved=slice(4)),
            "class numbers off by one": ("labels", _OFF_BY_ONE),
        },
        takes_batches=False,
    ),
    "yolov5": Animal(
        "yolov5",
        8,
        ["y"],
        _yolov5,
        {
            **_class_faults("y", 2, 8, first=5),
            **_box_faults("y", 2, 8),
            "objectness zeroed": ("y", {"axis": 2, "gain": at(8, 4, 0, 1)}),
        },
    ),
    "segment": Animal(
        "ultralytics-segment",
        15,
        ["output0", "output1"],
        lambda maps: (_raw(maps, maps[:, 7:11].flatten(2)), _upsampled(maps[:, 11:])),
        {
            **_raw_faults(11),
            **_map_faults("output1", 32),
            "mask coefficients negated": ("output0", {"gain": at(11, slice(7, None), -1, 1)}),
        },
    ),
    "pose": Animal(
        "ultralytics-pose",
        58,
        ["output0"],
        lambda maps: _raw(maps, _keypoints(maps)),
        {**_raw_faults(58), **_keypoint_faults(1, 7)},
    ),
    "obb": Animal(
        "ultralytics-obb",
        8,
        ["output0"],
        lambda maps: _raw(maps, (torch.sigmoid(maps[:, 7:]).flatten(2) - 0.25) * np.pi),
        {**_raw_faults(8), "angles turned": ("output0", {"offset": at(8, 7, 0.4, 0)})},
    ),
    "end to end": Animal("ultralytics", 7, ["output0"], _best, _list_faults(6)),
    "end-to-end pose": Animal(
        "ultralytics-pose",
        58,
        ["output0"],
        lambda maps: _best(maps, _keypoints(maps)),
        {**_list_faults(57), **_keypoint_faults(2, 6)},
    ),
    "several labels": Animal("classifier-sigmoid", 10, ["logits"], _logits, _class_faults("logits", 1, 10)),
}


PRE = cp.preset("torchvision-imagenet", size=SIDE)


def checkpoints(animal, folder, tensors):
    files = {"": written(animal, folder / "sound.onnx", tensors)}
    files["another checkpoint"] = written(animal, folder / "another.onnx", tensors, seed=1)
    if animal.class_channel is not None:
        files["a class lost"] = written(animal, folder / "lost.onnx", tensors, loses_a_class=True)
    return files


def record(model, task, precision, photos, folder, score_threshold=None, run_model=None):
    """A bundle that has only the photos and a few probes, since the model is what is in question."""
    with new_folder(folder / "bundle") as scratch:
        shutil.copy(model, scratch / "model.onnx")
        options = {"task": task, "declared": None, "precision": precision, "score_threshold": score_threshold}
        run_one = run_model or open_session(model).run_one
        # Whatever their true count is: an earlier release recorded too few, and its bundles still become kits.
        recording = ModelRecording(
            lambda tensor, size: run_one(tensor), "onnxruntime", image_count=FEWEST_IMAGES, variations=0, **options
        )
        recorder = Recorder(scratch, PRE.spec, recording)
        recorder.add_probes(lossless_probes(PRE.spec))
        recorder.add_images(Sampler(1).samples(photos))
        recording.finish(recorder, None, None)
    return folder / "bundle"
