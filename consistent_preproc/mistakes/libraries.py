"""The usual mistakes of a port to a device, acted out with the real OpenCV and Pillow. `audit` measures each."""

from __future__ import annotations

import dataclasses
import functools
import random
from typing import Any, Callable

import numpy as np
from PIL import Image

from .._support.extras import require
from .._support.files import read_bytes
from ..errors import InputError
from ..inputs import Frame, to_frame
from ..inputs.encoding import encoded
from ..plan import Size, make_plan
from ..plan.color import YUV_NAMES, yuv_rule
from ..plan.extent import fixed_size
from ..plan.stages import CropStage, Resample, Stage
from ..spec import CenterCrop, Exact, Grayscale, Resize, ShortSide, Spec, Step
from ..spec.model import on_floats
from .base import Runner, Source

Port = Callable[[Source], np.ndarray]
RunStage = Callable[[np.ndarray, Stage], np.ndarray]
Resizer = Callable[[np.ndarray, Size], np.ndarray]

_SHIFTS = {"left": (0, -1), "right": (0, 1), "up": (-1, 0), "down": (1, 0)}
_JPEG_QUALITIES = 95, 75  # the defaults of OpenCV and of Pillow
_SWAPS = {"matrix": {"bt601": "bt709", "bt709": "bt601"}, "range": {"limited": "full", "full": "limited"}}


def usual_ports(pipeline: Runner, run_stage: RunStage, has_files: bool, has_yuv: bool) -> dict[str, Port]:
    """By the names of their rows in the audit. `run_stage` is the reference backend's."""
    cv2, spec = require("cv2", "an audit without a candidate"), pipeline.spec
    resizers: dict[str, Resizer] = {}
    if any(isinstance(step, Resize) for step in spec.steps):
        for flag in ("INTER_LINEAR", "INTER_AREA", "INTER_CUBIC", "INTER_NEAREST"):
            resizers[f"cv2.resize {flag}"] = functools.partial(_with_opencv, cv2, flag)
        for flag in ("BILINEAR", "BICUBIC"):
            resizers[f"Pillow {flag}"] = functools.partial(_with_pillow, flag)

    ports: dict[str, Port] = {
        name: functools.partial(_run, spec, run_stage, how, (0, 0)) for name, how in resizers.items()
    }
    if has_files:
        ports["cv2.imread"] = functools.partial(_with_imread, cv2, pipeline)
    if has_yuv:
        for what, swaps in _SWAPS.items():
            ports[f"the other YUV {what}"] = functools.partial(_converted_otherwise, pipeline, swaps)
    ports["BGR left unswapped"] = functools.partial(_unswapped, pipeline)
    for name, steps in _other_geometries(spec).items():
        if steps != list(spec.steps):
            ports[name] = functools.partial(_through, pipeline.with_spec(spec.replace(steps=steps)))
    for name, shift in _SHIFTS.items():
        ports[f"crop 1 px {name}"] = functools.partial(_run, spec, run_stage, None, shift)
    for pixels in (1, 2):
        ports[f"box edges moved {pixels} px"] = functools.partial(_with_moved_box, pipeline, pixels)
    for quality in _JPEG_QUALITIES:
        ports[f"through JPEG {quality}"] = functools.partial(_through_jpeg, pipeline, quality)
    return ports


def _with_imread(cv2: Any, pipeline: Runner, source: Source) -> np.ndarray:
    if source.file is None:
        return pipeline.run_frame(source.frame)
    pixels = cv2.imdecode(np.frombuffer(read_bytes(source.file), np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise InputError("OpenCV can't decode it")
    whole = Frame.of_pixels(pixels[..., ::-1])
    return pipeline.run_frame(whole.at_box(pipeline.spec, source.box) if source.box else whole)


def _converted_otherwise(pipeline: Runner, swaps: dict[str, str], source: Source) -> np.ndarray:
    if source.frame.yuv is None:
        return pipeline.run_frame(source.frame)
    conversion: Any = [swaps.get(word, word) for word in YUV_NAMES[source.frame.yuv]]
    return pipeline.run_frame(source.frame._replace(yuv=yuv_rule(*conversion)))


def _unswapped(pipeline: Runner, source: Source) -> np.ndarray:
    return pipeline.run_frame(source.frame.converted()._replace(format="bgr"))


def _with_moved_box(pipeline: Runner, pixels: int, source: Source) -> np.ndarray:
    """Each edge goes one way or the other, by a draw that depends only on the name. A whole image is its own box."""
    height, width = source.whole.size
    box = source.box or (0, 0, width, height)
    draw = random.Random(source.name.encode("utf-8", "replace"))
    moves = [draw.choice((-pixels, pixels)) for _ in box]
    moved = np.clip(np.add(box, moves), 0, [width, height] * 2).tolist()
    return pipeline.run_frame(source.whole.at_box(pipeline.spec, moved, "the moved box"))


def _through_jpeg(pipeline: Runner, quality: int, source: Source) -> np.ndarray:
    """Saved before it is resized, as crops for training are."""
    decoded = to_frame(encoded(source.frame.rgb(), "JPEG", quality=quality), pipeline.spec.decode)
    return pipeline.run_frame(decoded._replace(matrix=source.frame.matrix))


def _other_geometries(spec: Spec) -> dict[str, list[Step]]:
    def rounded(step: Step) -> Step:
        if isinstance(step, Resize) and isinstance(step.to, ShortSide):
            return step.replace(to=step.to.replace(rounding="round_half_even"))
        return step

    others = {
        "crop offset floored": [s.replace(offset="floor") if isinstance(s, CenterCrop) else s for s in spec.steps],
        "long side rounded": list(map(rounded, spec.steps)),
    }
    resizes, size = [step for step in spec.steps if isinstance(step, Resize)], fixed_size(spec)
    if resizes and size:
        gray = [step for step in spec.steps if isinstance(step, Grayscale)]
        others["stretched to size"] = (
            [*gray, resizes[0].replace(to=Exact(size=size))]
            if spec.floats
            else [resizes[0].replace(to=Exact(size=size)), *gray]
        )
    return others


def _through(pipeline: Runner, source: Source) -> np.ndarray:
    return pipeline.run_frame(source.frame)


def _with_opencv(cv2: Any, flag: str, pixels: np.ndarray, size: Size) -> np.ndarray:
    return np.asarray(cv2.resize(np.ascontiguousarray(pixels), size[::-1], interpolation=getattr(cv2, flag)))


def _with_pillow(flag: str, pixels: np.ndarray, size: Size) -> np.ndarray:
    return np.asarray(Image.fromarray(np.ascontiguousarray(pixels)).resize(size[::-1], getattr(Image, flag)))


def _run(spec: Spec, run_stage: RunStage, resizer: Resizer | None, shift: Size, source: Source) -> np.ndarray:
    """The spec's plan with another resize, or with its last window moved."""
    if resizer:  # a port resizes bytes
        spec = spec.replace(steps=on_floats(spec.steps, None))
    frame = source.frame
    plan, pixels = make_plan(spec, frame.size, frame.matrix), frame.rgb()
    windows = [stage for stage in plan.stages if isinstance(stage, (Resample, CropStage))]
    if not windows:
        pixels = _window(pixels, range(frame.size[0]), range(frame.size[1]), shift)
    for stage in plan.stages:
        moved = shift if windows and stage is windows[-1] else (0, 0)
        if isinstance(stage, Resample):
            size = stage.rows.target, stage.columns.target
            rows, columns = (axis._replace(kept=range(axis.target)) for axis in (stage.rows, stage.columns))
            own = dataclasses.replace(stage, rows=rows, columns=columns)
            resized = run_stage(pixels, own) if resizer is None else resizer(pixels, size)
            pixels = _window(resized, stage.rows.kept, stage.columns.kept, moved)
        elif isinstance(stage, CropStage):
            pixels = _window(pixels, stage.rows, stage.columns, moved)
        else:
            pixels = run_stage(pixels, stage)
    return np.ascontiguousarray(pixels)


def _window(pixels: np.ndarray, rows: range, columns: range, shift: Size) -> np.ndarray:
    """Past an edge, the edge is repeated."""
    for axis, kept in enumerate((rows, columns)):
        pixels = pixels.take(np.arange(kept.start, kept.stop) + shift[axis], axis, mode="clip")
    return pixels
