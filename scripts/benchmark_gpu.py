"""The cuda backend beside torchvision on CUDA and a copy of the same bytes. Start it through scripts/test-gpu."""

from __future__ import annotations

import statistics
import sys
import time
from typing import Any, Callable

import numpy as np
import torch
from torchvision.transforms import v2

import consistent_preproc as cp
from consistent_preproc.presets import IMAGENET_MEAN, IMAGENET_STD

ROUNDS, CALLS = 9, 20
Work = Callable[[], Any]


def milliseconds_of_a_loop(work: Work) -> float:
    """What a caller sees, with Python's share."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        work()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start) / CALLS


def milliseconds_of_the_gpu(work: Work) -> float:
    """One call queues up behind other work, so the GPU never waits for Python. More could fill the driver's queue."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(200_000_000)  # clock cycles
    start.record()
    work()
    end.record()
    if start.query():
        print("the GPU began before the call was queued, so its time can't be told from Python's", file=sys.stderr)
        raise SystemExit(4)
    end.synchronize()
    return start.elapsed_time(end)


def compare(name: str, preset: str, theirs: Work, frame: torch.Tensor, boxes: list[list[int]] | None = None) -> None:
    def run(pipeline: cp.Pipeline, image: Any, out: Any = None) -> Any:
        return pipeline.crops(image, boxes, format="rgb", out=out) if boxes else pipeline(image, format="rgb", out=out)

    cuda = cp.preset(preset).with_backend("cuda")
    out = run(cuda, frame)
    if out.cpu().numpy().tobytes() != run(cuda.with_backend("reference"), frame.cpu().numpy()).tobytes():
        raise SystemExit(f"{name}: the bytes differ from the reference's")
    # A copy reads and writes each byte, so this one moves as many as the frame and the tensor have together.
    source, target = torch.zeros(2, (frame.nbytes + out.nbytes) // 2, dtype=torch.uint8, device=frame.device)
    contenders = {"ours": lambda: run(cuda, frame, out), "torchvision": theirs, "copy": lambda: target.copy_(source)}
    for clock, measure in (("loop", milliseconds_of_a_loop), ("GPU alone", milliseconds_of_the_gpu)):
        rounds = [[measure(work) for work in contenders.values()] for _ in range(ROUNDS)]
        ours, torchvision, copy = map(statistics.median, zip(*rounds))
        times = f"{ours:.3f} | {torchvision:.3f} | {copy:.3f}"
        lead = f"{torchvision / ours:.1f}x{' MISSED' if torchvision < 3 * ours else ''}"
        copies = f"{ours / copy:.1f}x{' MISSED' if name == 'letterbox' and ours > 2 * copy else ''}"
        print(f"| {name} | {clock} | {times} | {lead} | {copies} |", flush=True)


def main() -> None:
    random = np.random.default_rng(0)
    frame = torch.from_numpy(random.integers(0, 256, (1080, 1920, 3), np.uint8)).cuda()
    planes, to_float = frame.permute(2, 0, 1), v2.ToDtype(torch.float32, scale=True)
    # v2.Normalize would upload these in every call, with a copy that waits for the stream.
    mean, std = (torch.tensor(values).view(3, 1, 1).cuda() for values in (IMAGENET_MEAN, IMAGENET_STD))
    imagenet = v2.Compose([v2.Resize(256), v2.CenterCrop(224), to_float, lambda image: image.sub_(mean).div_(std)])
    letterbox = v2.Compose([v2.Resize((360, 640), antialias=False), v2.Pad((0, 140), 114), to_float])
    corners = random.integers(0, (1500, 660), (32, 2))
    boxes = np.hstack([corners, corners + random.integers(60, 420, (32, 2))]).tolist()

    def crops() -> torch.Tensor:
        return torch.stack([imagenet(planes[:, top:bottom, left:right]) for left, top, right, bottom in boxes])

    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, from a 1080p RGB frame on the GPU")
    print("The aims: torchvision / ours at least 3x, and for the letterbox ours / copy at most 2x.\n")
    print("| Work | Clock | Ours, ms | torchvision | Copy | torchvision / ours | Ours / copy |\n" + "|---" * 7 + "|")
    compare("imagenet", "torchvision-imagenet", lambda: imagenet(planes), frame)
    compare("letterbox", "yolov5", lambda: letterbox(planes), frame)
    compare("32 crops", "torchvision-imagenet", crops, frame, boxes)


if __name__ == "__main__":
    main()
