"""The usual ways in which a pipeline is rewritten for deployment, done with the real OpenCV and Pillow."""

from __future__ import annotations

import dataclasses
import functools
from pathlib import Path
from typing import Any, Callable

import numpy as np
from PIL import Image

from .._support.extras import require
from .._support.files import read_bytes
from ..backends.reference import run_stage
from ..errors import InputError
from ..inputs import Frame
from ..pipeline import Pipeline
from ..plan import Cut, Resample, Size, make_plan
from ..plan.extent import fixed_size
from ..spec import CenterCrop, Exact, Grayscale, Resize, ShortSide, Spec, Step
from ..spec.model import on_floats

Rewrite = Callable[[Path, Frame], np.ndarray]
"""From a file, and its pixels as the spec decodes them, to a tensor."""
Resizer = Callable[[np.ndarray, Size], np.ndarray]

_SHIFTS = {"left": (0, -1), "right": (0, 1), "up": (-1, 0), "down": (1, 0)}


def usual_rewrites(pipeline: Pipeline) -> dict[str, Rewrite]:
    cv2, spec = require("cv2", "an audit without a candidate"), pipeline.spec
    resizers: dict[str, Resizer] = {}
    if any(isinstance(step, Resize) for step in spec.steps):
        for flag in ("INTER_LINEAR", "INTER_AREA", "INTER_CUBIC", "INTER_NEAREST"):
            resizers[f"cv2.resize {flag}"] = functools.partial(_with_opencv, cv2, flag)
        for flag in ("BILINEAR", "BICUBIC"):
            resizers[f"Pillow {flag}"] = functools.partial(_with_pillow, flag)

    def with_imread(path: Path, frame: Frame) -> np.ndarray:
        pixels = cv2.imdecode(np.frombuffer(read_bytes(path), np.uint8), cv2.IMREAD_COLOR)
        if pixels is None:
            raise InputError("OpenCV can't decode it")
        return np.asarray(pipeline(pixels, format="bgr"))

    rewrites: dict[str, Rewrite] = {name: functools.partial(_run, spec, how, (0, 0)) for name, how in resizers.items()}
    rewrites["cv2.imread"] = with_imread
    rewrites["BGR left unswapped"] = lambda path, frame: pipeline(frame.rgb(), format="bgr")
    for name, steps in _other_geometries(spec).items():
        if steps != list(spec.steps):
            rewrites[name] = functools.partial(_through, pipeline.with_spec(spec.replace(steps=steps)))
    for name, shift in _SHIFTS.items():
        rewrites[f"crop 1 px {name}"] = functools.partial(_run, spec, None, shift)
    return rewrites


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


def _through(pipeline: Pipeline, path: Path, frame: Frame) -> np.ndarray:
    return pipeline.run_frame(frame)


def _with_opencv(cv2: Any, flag: str, pixels: np.ndarray, size: Size) -> np.ndarray:
    return np.asarray(cv2.resize(np.ascontiguousarray(pixels), size[::-1], interpolation=getattr(cv2, flag)))


def _with_pillow(flag: str, pixels: np.ndarray, size: Size) -> np.ndarray:
    return np.asarray(Image.fromarray(np.ascontiguousarray(pixels)).resize(size[::-1], getattr(Image, flag)))


def _run(spec: Spec, resizer: Resizer | None, shift: Size, path: Path, frame: Frame) -> np.ndarray:
    """The spec's plan with another resize, or with its last window moved."""
    if resizer:  # a rewrite resizes bytes
        spec = spec.replace(steps=on_floats(spec.steps, None))
    plan, pixels = make_plan(spec, frame.size), frame.rgb()
    windows = [stage for stage in plan.stages if isinstance(stage, (Resample, Cut))]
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
        elif isinstance(stage, Cut):
            pixels = _window(pixels, stage.rows, stage.columns, moved)
        else:
            pixels = run_stage(pixels, stage)
    return np.ascontiguousarray(pixels)


def _window(pixels: np.ndarray, rows: range, columns: range, shift: Size) -> np.ndarray:
    """Past an edge, the edge is repeated."""
    for axis, kept in enumerate((rows, columns)):
        pixels = pixels.take(np.arange(kept.start, kept.stop) + shift[axis], axis, mode="clip")
    return pixels
