"""The rows that need torch, or ONNX."""

from __future__ import annotations

import collections
import contextlib
import functools
import io
import itertools
import multiprocessing
import os
import sys
import types
from pathlib import Path
from typing import Any, Callable

import cv2
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import PIL
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import consistent_preproc as cp
from consistent_preproc.outputs.tasks import chosen_layout, task_of
from consistent_preproc.predicting.postprocessing import PostProcessor
from consistent_preproc.presets import IMAGENET_MEAN as MEAN
from consistent_preproc.presets import IMAGENET_STD as STD
from consistent_preproc.training import Augment

from .device import IMAGENET
from .rows import Contender, Row, photo

PIL_PEER, V2_PEER = "torchvision on PIL", "torchvision v2 uint8"

torch.set_num_threads(1)

ON_PIL = v1.Compose([v1.Resize(256), v1.CenterCrop(224), v1.ToTensor(), v1.Normalize(MEAN, STD)])
ON_UINT8 = v2.Compose(
    [v2.Resize(256), v2.CenterCrop(224), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
)


class PillowSimd:
    """torchvision on Pillow-SIMD. It takes Pillow's name, so it runs in a process of its own, on request."""

    def __init__(self, source: np.ndarray | bytes) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        sys.path.insert(0, os.environ["PILLOW_SIMD"])  # a spawned process inherits the path
        context.Process(target=self._serve, args=(far_end, source), daemon=True).start()
        sys.path.pop(0)

    @staticmethod
    def _serve(pipe: Any, source: np.ndarray | bytes) -> None:
        assert "post" in PIL.__version__, "this is not Pillow-SIMD"
        contender = (
            Contender(open_on_pil, source) if isinstance(source, bytes) else Contender(ON_PIL, Image.fromarray(source))
        )
        with contextlib.suppress(EOFError):  # the row is done
            while True:
                pipe.send(getattr(contender, pipe.recv())())

    def _ask(self, method: str) -> Any:
        self._pipe.send(method)
        return self._pipe.recv()

    result = functools.partialmethod(_ask, "result")
    seconds_per_call = functools.partialmethod(_ask, "seconds_per_call")


def open_on_pil(content: bytes) -> torch.Tensor:
    return ON_PIL(Image.open(io.BytesIO(content)).convert("RGB"))


def torchvision_peers(source: np.ndarray | bytes) -> dict[str, Any]:
    """For the device's ImageNet rows."""
    peers = {PIL_PEER: Contender(open_on_pil, source)} if isinstance(source, bytes) else _on_arrays([source])
    return {**peers, "torchvision on Pillow-SIMD": PillowSimd(source)}


def _on_arrays(images: list[np.ndarray]) -> dict[str, Contender]:
    return {
        PIL_PEER: Contender(ON_PIL, *map(Image.fromarray, images)),
        # Channels-last, which is v2's fast path.
        V2_PEER: Contender(ON_UINT8, *(torch.from_numpy(pixels).permute(2, 0, 1) for pixels in images)),
    }


def changing_sizes_row() -> Row:
    # Three times as many sizes as a pipeline keeps plans for, so that every call plans.
    images = [photo(368 + i, 493 + j) for i in range(14) for j in range(14)]
    ours = Contender(functools.partial(IMAGENET, format="rgb"), *images)
    return Row(ours, _on_arrays(images), {PIL_PEER: 4}, IMAGENET.spec)


def reference_row() -> Row:
    ours = Contender(functools.partial(IMAGENET.with_backend("reference"), format="rgb"), photo(375, 500))
    return Row(ours, _on_arrays([photo(375, 500)]), {PIL_PEER: 1 / 5}, IMAGENET.spec)


def pil_row() -> Row:
    picture = Image.fromarray(photo(1080, 1920))
    return Row(Contender(IMAGENET, picture), {PIL_PEER: Contender(ON_PIL, picture)}, {PIL_PEER: 8}, IMAGENET.spec)


def crops_row() -> Row:
    """As a detector's, the boxes don't come again."""
    pixels, random = photo(1080, 1920), np.random.default_rng(0)
    corners = random.integers(0, (1500, 660), (20, 32, 2))
    boxes = np.concatenate([corners, corners + random.integers(60, 420, corners.shape)], axis=2).tolist()
    picture = Image.fromarray(pixels)
    theirs = Contender(lambda some: torch.stack([ON_PIL(picture.crop(box)) for box in some]), *boxes)
    ours = Contender(lambda some: IMAGENET.crops(pixels, some, format="rgb", threads=1), *boxes)
    return Row(ours, {PIL_PEER: theirs}, {PIL_PEER: 10}, IMAGENET.spec)


def after_the_model_row() -> Row:
    """Outputs of YOLO11n's shape, made up: a dozen objects, each seen by ten anchors."""
    from ultralytics.models.yolo.detect import DetectionPredictor

    random, frame = np.random.default_rng(0), photo(1080, 1920)
    head = random.uniform(0, 0.001, (1, 84, 8400)).astype(np.float32)
    head[0, :4] = random.uniform(10, 600, (4, 8400))
    for anchors in random.permutation(8400)[:120].reshape(12, 10):
        box = random.uniform((100, 200, 40, 40), (540, 440, 120, 120))
        head[0, :4, anchors] = box + random.uniform(-1, 1, (10, 4))
        head[0, 4 + random.integers(80), anchors] = random.uniform(0.3, 0.9, 10)

    names, yolo = [f"class {number}" for number in range(80)], cp.preset("yolov5")
    outputs = {"output0": head}
    postprocess = PostProcessor(task_of(chosen_layout("ultralytics", None, outputs), [outputs]), names, 0.25)
    ours = Contender(lambda each: postprocess(each, yolo.geometry(frame.shape[:2])).boxes, outputs)

    predictor, tensor = DetectionPredictor(), torch.zeros(1, 3, 640, 640)
    predictor.model, predictor.batch = types.SimpleNamespace(names=dict(enumerate(names))), [["frame"]]
    theirs = Contender(lambda each: predictor.postprocess(each, tensor, [frame])[0].boxes.xyxy, torch.tensor(head))
    assert np.allclose(ours.result(), theirs.result(), atol=0.01)
    return Row(ours, {"Ultralytics": theirs}, {"Ultralytics": 1}, None)


def epoch_row(folder: Path) -> Row:
    """Half the files are 375x500, and the others have a size each. The workers stay, since real epochs are long."""
    (folder / "train/class").mkdir(parents=True)
    for number in range(512):
        picture = Image.fromarray(photo(375, 500) if number % 2 else photo(330 + number % 97, 450 + number % 89))
        picture.save(folder / f"train/class/{number}.jpg", quality=90)

    def epochs(dataset: ImageFolder) -> Contender:
        loader = torch.utils.data.DataLoader(dataset, batch_size=32, num_workers=2, persistent_workers=True)
        return Contender(lambda batches: collections.deque(batches, maxlen=1)[0][0], loader)

    ours = epochs(ImageFolder(folder / "train", IMAGENET.to_torch(), loader=Path))
    return Row(ours, {PIL_PEER: epochs(ImageFolder(folder / "train", ON_PIL))}, {PIL_PEER: 2}, IMAGENET.spec)


def float_row(height: int, width: int, size: tuple[int, int], mode: str, antialias: bool) -> Row:
    """The peer gets its floats for nothing, and we start from the bytes."""
    pixels = photo(height, width)
    resize = v1.Resize(size, v1.InterpolationMode(mode), antialias=antialias)
    pipeline = cp.from_torchvision(v1.Compose([v1.ToTensor(), resize]), threads=torch.get_num_threads())
    peers = {"torch, from floats": Contender(resize, v1.ToTensor()(pixels))}
    return Row(
        Contender(functools.partial(pipeline, format="rgb"), pixels), peers, dict.fromkeys(peers, 1), pipeline.spec
    )


def warp_row(kernel: str, is_perspective: bool = False) -> Row:
    """A pose model's crop of a 1080p frame, turned a little. Both give bytes."""
    pixels, (height, width) = photo(1080, 1920), (256, 192)
    matrix = np.array([[0.45, -0.05, -300], [0.05, 0.45, -150], [2e-5, 1e-5, 1]][: 2 + is_perspective])
    step = cp.spec.Warp(kernel=kernel, size=(height, width), by=cp.spec.FixedMatrix(matrix=matrix))
    pipeline = cp.Pipeline(cp.Spec(steps=[step], output={"layout": "hwc", "dtype": "uint8"}))

    def with_opencv(uses_ipp: bool, frame: np.ndarray) -> np.ndarray:
        cv2.ipp.setUseIPP(uses_ipp)
        warp, flag = cv2.warpPerspective if is_perspective else cv2.warpAffine, int("linear" in kernel)
        return warp(frame, matrix, (width, height), flags=flag)

    peers = {
        "OpenCV without IPP": Contender(functools.partial(with_opencv, False), pixels),
        "OpenCV with IPP": Contender(functools.partial(with_opencv, True), pixels),
    }
    ours = Contender(functools.partial(pipeline, format="rgb"), pixels)
    return Row(ours, peers, {"OpenCV without IPP": 1}, pipeline.spec)


def batch_row() -> Row:
    images = batch_of_photos()
    # Long turns: a virtual machine's scheduler takes a while to wake a second core.
    one, two = (Contender(functools.partial(IMAGENET.batch, format="rgb", threads=n), images, turn=0.5) for n in (1, 2))
    pool = multiprocessing.get_context("spawn").Pool(1)

    def in_two_processes(images: list[np.ndarray]) -> None:
        """What this machine's two cores give with no interpreter lock between them, and no result to send back."""
        other = pool.apply_async(half_a_batch)
        IMAGENET.batch(images[:32], format="rgb", threads=1)
        other.get()

    peers = {"one thread": one, "two processes, half each": Contender(in_two_processes, images, turn=0.5)}
    return Row(two, peers, {"one thread": 1.7}, IMAGENET.spec)


@functools.lru_cache(maxsize=1)
def batch_of_photos() -> list[np.ndarray]:
    return [photo(375, 500) for _ in range(64)]


def half_a_batch() -> None:
    IMAGENET.batch(batch_of_photos()[32:], format="rgb", threads=1)


def augment_row() -> Row:
    pixels, keys, augment = photo(375, 500), itertools.count(), Augment(IMAGENET, seed=0)
    theirs = v1.Compose([v1.RandomResizedCrop(224), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(MEAN, STD)])
    ours = Contender(lambda array: augment(array, key=next(keys), epoch=0, format="rgb"), pixels)
    return Row(ours, {PIL_PEER: Contender(theirs, Image.fromarray(pixels))}, {PIL_PEER: 2}, spec=None)


def with_onnx_resize(height: int, width: int) -> onnx.ModelProto:
    """The same pipeline as it is usually put into a graph."""
    size = [side * 256 // min(height, width) for side in (height, width)]
    top, left = (round((side - 224) / 2) for side in size)
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 18]>
        resize (uint8[1, {height}, {width}, 3] image) => (float[1, 3, 224, 224] tensor) <
            int64[4] size = {{1, 3, {size[0]}, {size[1]}}}, int64[2] axes = {{2, 3}},
            int64[2] start = {{{top}, {left}}}, int64[2] stop = {{{top + 224}, {left + 224}}},
            float[3, 1, 1] mean = {{{", ".join(str(255 * mean) for mean in MEAN)}}},
            float[3, 1, 1] std = {{{", ".join(str(255 * std) for std in STD)}}}
        > {{
            planes = Transpose<perm = [0, 3, 1, 2]>(image)
            resized = Resize<mode = "linear", antialias = 1>(planes, , , size)
            cropped = Slice(resized, start, stop, axes)
            levels = Cast<to = 1>(cropped)
            centered = Sub(levels, mean)
            tensor = Div(centered, std)
        }}""")


def onnx_row(height: int, width: int) -> Row:
    options, pixels = onnxruntime.SessionOptions(), photo(height, width)
    options.intra_op_num_threads = 1

    def running(model: onnx.ModelProto) -> Contender:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return Contender(lambda batch: session.run(None, {"image": batch})[0][0], pixels[None], turn=0.1)

    peers = {
        PIL_PEER: Contender(ON_PIL, Image.fromarray(pixels)),
        "ONNX's antialiased Resize": running(with_onnx_resize(height, width)),
        "our graph for any size": running(IMAGENET.to_onnx()),
    }
    return Row(running(IMAGENET.to_onnx((height, width))), peers, {"ONNX's antialiased Resize": 1 / 2}, IMAGENET.spec)


def training_rows(folder: Path) -> dict[str, Callable[[], Row]]:
    row = functools.partial
    return {
        "imagenet, a new size every call": changing_sizes_row,
        "imagenet, 1080x1920 PIL image": pil_row,
        "imagenet, 32 new boxes of 1080x1920": crops_row,
        "DataLoader epoch, 512 JPEGs, two workers": row(epoch_row, folder),
        "after a YOLO, to boxes in the frame": after_the_model_row,
        "float bilinear, 480x640 to 800x1066": row(float_row, 480, 640, (800, 1066), "bilinear", False),
        "float bilinear, 1080x1920 to 384x384": row(float_row, 1080, 1920, (384, 384), "bilinear", False),
        "float bicubic, 480x640 to 384x384": row(float_row, 480, 640, (384, 384), "bicubic", False),
        "float antialiased, 375x500 to 224x224": row(float_row, 375, 500, (224, 224), "bilinear", True),
        "float antialiased, 1080x1920 to 224x224": row(float_row, 1080, 1920, (224, 224), "bicubic", True),
        "warp, affine and linear": row(warp_row, "opencv.linear@5"),
        "warp, affine and nearest": row(warp_row, "opencv.nearest@5"),
        "warp, perspective and linear": row(warp_row, "opencv.linear@5", is_perspective=True),
        "batch of 64, two threads": batch_row,
        "Augment, 375x500 array": augment_row,
        "ONNX graph, 480x640": row(onnx_row, 480, 640),
        "ONNX graph, 1080x1920": row(onnx_row, 1080, 1920),
        "reference backend, 375x500": reference_row,
    }
