"""Ours beside each peer: one run, interleaved, one thread each. Start it through scripts/benchmark."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple

import cv2
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import PIL
import skimage.data
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import consistent_preproc as cp
from consistent_preproc._support.environment import describe_environment
from consistent_preproc.presets import IMAGENET_MEAN as MEAN
from consistent_preproc.presets import IMAGENET_STD as STD
from consistent_preproc.results.distance import distance
from consistent_preproc.training import Augment

ROUNDS, SECONDS_PER_TURN = 25, 0.03
PIL_PEER, V2_PEER, OPENCV_PEER = "torchvision on PIL", "torchvision v2 uint8", "OpenCV"

torch.set_num_threads(1)
cv2.setNumThreads(1)
ON_PIL = v1.Compose([v1.Resize(256), v1.CenterCrop(224), v1.ToTensor(), v1.Normalize(MEAN, STD)])
ON_UINT8 = v2.Compose(
    [v2.Resize(256), v2.CenterCrop(224), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
)
IMAGENET = cp.preset("torchvision-imagenet", pillow=PIL.__version__)


class Contender:
    """A function, called on each of its inputs in turn. They are prepared in its own native form, untimed."""

    def __init__(self, function: Callable[[Any], Any], *inputs: Any, turn: float = SECONDS_PER_TURN) -> None:
        self._turn = turn
        self._function, self._first, self._inputs = function, inputs[0], itertools.cycle(inputs)

    def result(self) -> np.ndarray:
        return np.asarray(self._function(self._first))

    def seconds_per_call(self) -> float:
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < self._turn:
            self._function(next(self._inputs))
            calls += 1
        return elapsed / calls


class PillowSimd:
    """torchvision on Pillow-SIMD. It takes Pillow's name, so it runs in a process of its own, on request."""

    def __init__(self, source: np.ndarray | Path) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        sys.path.insert(0, os.environ["PILLOW_SIMD"])  # a spawned process inherits the path
        context.Process(target=self._serve, args=(far_end, source), daemon=True).start()
        sys.path.pop(0)

    @staticmethod
    def _serve(pipe: Any, source: np.ndarray | Path) -> None:
        assert "post" in PIL.__version__, "this is not Pillow-SIMD"
        contender = (
            Contender(open_on_pil, source) if isinstance(source, Path) else Contender(ON_PIL, Image.fromarray(source))
        )
        with contextlib.suppress(EOFError):  # the row is done
            while True:
                pipe.send(getattr(contender, pipe.recv())())

    def _ask(self, method: str) -> Any:
        self._pipe.send(method)
        return self._pipe.recv()

    result = functools.partialmethod(_ask, "result")
    seconds_per_call = functools.partialmethod(_ask, "seconds_per_call")


class Row(NamedTuple):
    ours: Contender
    peers: dict[str, Any]  # the first gives the training tensor
    targets: dict[str, float]  # the least that peer's time / ours may be
    spec: cp.Spec | None = IMAGENET.spec  # None where the results are random, and so not compared


def photo(height: int, width: int) -> np.ndarray:
    return np.array(Image.fromarray(skimage.data.coffee()).resize((width, height), Image.LANCZOS))


def open_on_pil(path: Path) -> torch.Tensor:
    with Image.open(path) as picture:
        return ON_PIL(picture.convert("RGB"))


def imagenet_on_opencv(rgb: np.ndarray) -> np.ndarray:
    height, width = (side * 256 // min(rgb.shape[:2]) for side in rgb.shape[:2])
    top, left = round((height - 224) / 2), round((width - 224) / 2)
    crop = cv2.resize(rgb, (width, height))[top : top + 224, left : left + 224]
    return cv2.dnn.blobFromImageWithParams(crop, blob_parameters())[0]


@functools.lru_cache(maxsize=1)
def blob_parameters() -> Any:
    parameters = cv2.dnn.Image2BlobParams()
    parameters.scalefactor, parameters.mean = [1 / (255 * std) for std in STD], [255 * mean for mean in MEAN]
    return parameters


def array_row(images: list[np.ndarray], targets: dict[str, float], pipeline: cp.Pipeline = IMAGENET) -> Row:
    peers: dict[str, Any] = {
        PIL_PEER: Contender(ON_PIL, *map(Image.fromarray, images)),
        # Channels-last, which is v2's fast path.
        V2_PEER: Contender(ON_UINT8, *(torch.from_numpy(pixels).permute(2, 0, 1) for pixels in images)),
        OPENCV_PEER: Contender(imagenet_on_opencv, *images),
    }
    if len(images) == 1 and pipeline is IMAGENET:
        peers["torchvision on Pillow-SIMD"] = PillowSimd(images[0])
    return Row(Contender(functools.partial(pipeline, format="rgb"), *images), peers, targets)


def changing_sizes_row() -> Row:
    # Three times as many sizes as a pipeline keeps plans for, so that every call plans.
    large = photo(390, 510)
    return array_row([large[: 368 + i, : 493 + j].copy() for i in range(14) for j in range(14)], {PIL_PEER: 4})


def jpeg_row(folder: Path, height: int, width: int, target: float) -> Row:
    path = folder / f"{height}x{width}.jpg"
    Image.fromarray(photo(height, width)).save(path, quality=90)
    peers = {
        PIL_PEER: Contender(open_on_pil, path),
        OPENCV_PEER: Contender(lambda name: imagenet_on_opencv(cv2.imread(name, cv2.IMREAD_COLOR_RGB)), str(path)),
        "torchvision on Pillow-SIMD": PillowSimd(path),
    }
    return Row(Contender(IMAGENET, path), peers, {PIL_PEER: target})


def pil_row() -> Row:
    picture = Image.fromarray(photo(1080, 1920))
    return Row(Contender(IMAGENET, picture), {PIL_PEER: Contender(ON_PIL, picture)}, {PIL_PEER: 8})


def crops_row() -> Row:
    pixels, random = photo(1080, 1920), np.random.default_rng(0)
    corners = random.integers(0, (1500, 660), (32, 2))
    boxes = np.hstack([corners, corners + random.integers(60, 420, (32, 2))]).tolist()
    theirs = Contender(
        lambda picture: torch.stack([ON_PIL(picture.crop(box)) for box in boxes]), Image.fromarray(pixels)
    )
    ours = Contender(lambda frame: IMAGENET.crops(frame, boxes, format="rgb", threads=1), pixels)
    return Row(ours, {PIL_PEER: theirs}, {PIL_PEER: 10})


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
    return Row(ours, {PIL_PEER: epochs(ImageFolder(folder / "train", ON_PIL))}, {PIL_PEER: 2})


def yolo_row(height: int, width: int, format: str = "bgr") -> Row:
    small, boxed = np.empty((360, 640, 3), np.uint8), np.empty((640, 640, 3), np.uint8)
    converted = np.empty((height, width, 3), np.uint8)

    def letterbox(frame: np.ndarray) -> np.ndarray:
        bgr = frame if format == "bgr" else cv2.cvtColor(frame, cv2.COLOR_YUV2BGR_NV12, converted)
        cv2.resize(bgr, (640, 360), small)
        return cv2.copyMakeBorder(small, 140, 140, 0, 0, cv2.BORDER_CONSTANT, boxed, (114, 114, 114))

    def as_trained(frame: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(letterbox(frame)[..., ::-1].transpose(2, 0, 1))).float() / 255

    frame = photo(height, width) if format == "bgr" else photo(height * 3 // 2, width)[..., 0].copy()
    peers = {
        "YOLOv5's own steps": Contender(as_trained, frame),
        OPENCV_PEER: Contender(lambda frame: cv2.dnn.blobFromImage(letterbox(frame), 1 / 255, swapRB=True)[0], frame),
    }
    yolo = cp.preset("yolov5")
    as_opencv = {} if format == "bgr" else {"matrix": "bt601", "range": "limited"}
    return Row(
        Contender(functools.partial(yolo, format=format, **as_opencv), frame),
        peers,
        {OPENCV_PEER: 1.2} if format == "bgr" else {},
        yolo.spec,
    )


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
    return Row(two, peers, {"one thread": 1.7})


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
    return Row(running(IMAGENET.to_onnx((height, width))), peers, {"ONNX's antialiased Resize": 1 / 2})


def rows(folder: Path) -> dict[str, Callable[[], Row]]:
    return {
        "imagenet, 375x500 array": lambda: array_row([photo(375, 500)], {PIL_PEER: 5, V2_PEER: 2}),
        "imagenet, 1080x1920 array": lambda: array_row([photo(1080, 1920)], {PIL_PEER: 8, V2_PEER: 2}),
        "imagenet, a new size every call": changing_sizes_row,
        "imagenet, 375x500 JPEG file": lambda: jpeg_row(folder, 375, 500, 2.6),
        "imagenet, 12-megapixel JPEG file": lambda: jpeg_row(folder, 3000, 4000, 3),
        "imagenet, 1080x1920 PIL image": pil_row,
        "imagenet, 32 crops of 1080x1920": crops_row,
        "DataLoader epoch, 512 JPEGs, two workers": lambda: epoch_row(folder),
        "yolov5, 1080x1920 BGR": lambda: yolo_row(1080, 1920),
        "yolov5, 720x1280 BGR": lambda: yolo_row(720, 1280),
        "yolov5, 1080x1920 NV12": lambda: yolo_row(1080, 1920, "nv12"),
        "float bilinear, 480x640 to 800x1066": lambda: float_row(480, 640, (800, 1066), "bilinear", False),
        "float bilinear, 1080x1920 to 384x384": lambda: float_row(1080, 1920, (384, 384), "bilinear", False),
        "float bicubic, 480x640 to 384x384": lambda: float_row(480, 640, (384, 384), "bicubic", False),
        "float antialiased, 375x500 to 224x224": lambda: float_row(375, 500, (224, 224), "bilinear", True),
        "float antialiased, 1080x1920 to 224x224": lambda: float_row(1080, 1920, (224, 224), "bicubic", True),
        "warp, affine and linear": lambda: warp_row("opencv.linear@5"),
        "warp, affine and nearest": lambda: warp_row("opencv.nearest@5"),
        "warp, perspective and linear": lambda: warp_row("opencv.linear@5", is_perspective=True),
        "batch of 64, two threads": batch_row,
        "Augment, 375x500 array": augment_row,
        "ONNX graph, 480x640": lambda: onnx_row(480, 640),
        "ONNX graph, 1080x1920": lambda: onnx_row(1080, 1920),
        "reference backend, 375x500": lambda: array_row(
            [photo(375, 500)], {PIL_PEER: 1 / 5}, IMAGENET.with_backend("reference")
        ),
    }


def measure(name: str, row: Row) -> Iterator[tuple[str, bool]]:
    contenders = {"ours": row.ours, **row.peers}
    results = {who: contender.result() for who, contender in contenders.items()}
    times: dict[str, list[float]] = {who: [] for who in contenders}
    for _ in range(ROUNDS):
        for who, contender in contenders.items():
            times[who].append(contender.seconds_per_call())
    trained = results[next(iter(row.peers))]
    for who, seconds in times.items():
        ratio = statistics.median(theirs / ours for theirs, ours in zip(seconds, times["ours"]))
        is_met = ratio >= row.targets.get(who, 0)
        target = f"{row.targets[who]:.2g}x{'' if is_met else ' MISSED'}" if who in row.targets else ""
        gap = distance(trained, results[who], row.spec) if row.spec and results[who].ndim else "not compared"
        speed = "" if who == "ours" else f"{ratio:.2f}x"
        cells = [name if who == "ours" else "", who, f"{1000 * statistics.median(seconds):.2f}", speed, target, gap]
        yield f"| {' | '.join(map(str, cells))} |", is_met


def measure_named(name: str, folder: Path) -> list[tuple[str, bool]]:
    return list(measure(name, rows(folder)[name]()))


def measure_apart(name: str, folder: Path) -> list[tuple[str, bool]]:
    """What earlier rows leave on the heap decides how many pages the next one faults in, so each gets a process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(measure_named, name, folder).result()


def in_new_process(code: str) -> float:
    return float(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)


def import_seconds(then: str = "pass") -> float:
    code = f"import numpy, time; t = time.perf_counter(); import consistent_preproc as cp; {then}\n"
    code += "print(time.perf_counter() - t)"
    return statistics.median(in_new_process(code) for _ in range(7))


def extra_megabytes(warm_up: str, work: str) -> float:
    """How far `work` raises the peak of resident memory. Linux only."""
    return in_new_process(f"""
import numpy as np, consistent_preproc as cp
pre = cp.preset("torchvision-imagenet")
def changing(first, last, image=np.ones((700, 700, 3), np.uint8)):
    for i in range(first, last): pre(image[: 100 + i % 599, : 100 + i % 587], format="rgb")
def peak(): return next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line) / 1000
{warm_up}
before = peak()
{work}
print(peak() - before)""")


def resources(folder: Path) -> Iterator[tuple[str, bool]]:
    for name, size in (("first.jpg", (375, 500)), ("second.jpg", (3000, 4000))):
        Image.fromarray(photo(*size)).save(folder / name, quality=90)
    files = f"pre('{folder}/first.jpg')", f"pre('{folder}/second.jpg')"
    large = "image = np.ones((6000, 8000, 3), np.uint8)", "pre(image, format='rgb')"
    yield f"""| Seconds to import and build a first pipeline | {import_seconds("cp.preset('yolov5')"):.2f} | |""", True
    for what, value, limit in (
        ("Seconds that the import adds to NumPy's", import_seconds(), 0.2),
        ("MB beyond the input, for a 144 MB image", extra_megabytes(*large), 144 + 8),
        ("Bytes a pixel, for a 12-megapixel JPEG", extra_megabytes(*files) / 12, 5),
        (
            "MB gained over 100,000 calls with changing sizes",
            extra_megabytes("changing(0, 2000)", "changing(0, 100000)"),
            1,
        ),
    ):
        yield f"| {what} | {value:.2f} | under {limit}{'' if value < limit else ' MISSED'} |", value < limit


def scaling(folder: Path) -> Iterator[tuple[str, bool]]:
    """Whole commands, at a usual size and at ten times that."""

    def cost(*arguments: object) -> np.ndarray:
        code = "import atexit, runpy; atexit.register(lambda: print(open('/proc/self/status').read()))\n"
        code += "runpy.run_module('consistent_preproc', run_name='__main__')"
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return np.array([time.perf_counter() - start, int(done.stdout.split("VmHWM:")[1].split()[0]) / 1000])

    costs, spec = collections.defaultdict(list), folder / "spec.json"
    IMAGENET.save(spec)
    for times, size in ((1, (3000, 4000)), (10, (9487, 12649))):
        Image.fromarray(photo(*size)).save(folder / "large.jpg")
        for backend in ("native", "reference"):
            command = "apply", spec, folder / "large.jpg", "-o", folder / "out", "--backend", backend, "--overwrite"
            costs[f"apply on {backend}, a 12-megapixel JPEG"].append(cost(*command))
        (folder / f"{times}").mkdir()
        Image.fromarray(photo(375, 500)).save(folder / "small.jpg")
        for number in range(50 * times):
            shutil.copy(folder / "small.jpg", folder / f"{times}/{number}.jpg")
        bundle = folder / f"bundle-{times}"
        costs["make-golden, 50 images"].append(cost("make-golden", spec, bundle, "--images", folder / f"{times}"))
        costs["verify-golden, 50 images"].append(cost("verify-golden", bundle))
    for what, (usual, large) in costs.items():
        is_met = (large / usual).max() < 11
        cells = [f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes in (usual, large)]
        yield f"| {what} | {' | '.join(cells)}{'' if is_met else ' MISSED'} |", is_met


def main(words: list[str]) -> int:
    print(f"{describe_environment()}, {IMAGENET.backend_description}", flush=True)
    missed = 0

    def is_wanted(name: str) -> bool:
        return not words or any(word in name for word in words)

    with tempfile.TemporaryDirectory() as folder:
        work = (line for name in filter(is_wanted, rows(Path(folder))) for line in measure_apart(name, Path(folder)))
        for header, lines in {
            "Work | Who | ms | Their time / ours | Target | Against the training tensor": work,
            "Resource | Measured | Target": resources(Path(folder)) if is_wanted("resources") else (),
            "Command | Usual size | Ten times that": scaling(Path(folder)) if is_wanted("scaling") else (),
        }.items():
            for number, (line, is_met) in enumerate(lines):
                if not number:
                    print(f"\n| {header} |\n|{'---|' * (header.count('|') + 1)}")
                print(line, flush=True)
                missed += not is_met
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
