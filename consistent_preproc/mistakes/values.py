"""Mistakes in a tensor's values and padding, which no spec can state."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterator

import numpy as np

from ..inputs import Frame
from ..plan import make_plan
from ..plan.geometry import Geometry
from ..results.report import Difference
from ..spec import Quantization
from .base import Mistake, Runner, Source


def in_values(pipeline: Runner, dtype: np.dtype[Any]) -> Iterator[Mistake]:
    """`dtype` is that of the port's tensors."""
    spec = pipeline.spec
    if spec.output.quantization:
        yield from _other_quantizations(pipeline, spec.output.quantization)
    elif spec.output.dtype == "uint8" or spec.normalize.formula == "none":
        yield from _eight_bit_casts(pipeline, dtype)
    if not spec.warp and not any(vars(step).get("border") for step in spec.steps):
        yield from _other_paddings(pipeline)
    message = "it stretches each image from its own darkest to its own brightest value (NORM_MINMAX)"
    fix = "Use one fixed scale for all images, as the spec does."
    yield Mistake(Difference("min-max", "normalize", message, fix), functools.partial(_stretched, pipeline))
    yield from _other_ranges(pipeline)


def _other_ranges(pipeline: Runner) -> Iterator[Mistake]:
    def act(table: np.ndarray, source: Source) -> np.ndarray:
        pixels = np.clip(np.rint(table), 0, 255).astype(np.uint8)[source.whole.rgb()]
        return pipeline.run_frame(source.frame._replace(format="rgb", planes=(pixels,), yuv=None))

    levels, fix = np.arange(256), "Convert with the range that the frames really have."
    for message, table in (
        ("it stretches levels 16-235 over 0-255, as when full-range YUV is read as limited", (levels - 16) * 255 / 219),
        ("it squeezes the levels into 16-235, as when limited-range YUV is read as full", levels * 219 / 255 + 16),
    ):
        yield Mistake(Difference("yuv-range", "color", message, fix), functools.partial(act, table), slack=2)


def _other_quantizations(pipeline: Runner, quantization: Quantization) -> Iterator[Mistake]:
    spec = pipeline.spec
    floats = pipeline.with_spec(spec.replace(output=spec.output.replace(dtype="float32", quantization=None)))
    scale, zero, bounds = np.float32(quantization.scale), quantization.zero_point, np.iinfo(spec.output.dtype)
    ways: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "it truncates when it quantises": lambda x: np.clip(np.trunc(x / scale + zero), bounds.min, bounds.max),
        "it rounds halves away from zero when it quantises, as std::round does": lambda x: np.clip(
            np.trunc(x / scale + np.copysign(0.5, x)) + zero, bounds.min, bounds.max
        ),
        "it leaves out the zero point": lambda x: np.clip(np.rint(x / scale), bounds.min, bounds.max),
        "its quantised values wrap round, and don't saturate": lambda x: np.rint(x / scale) + zero,
    }

    def act(way: Callable[[np.ndarray], np.ndarray], source: Source) -> np.ndarray:
        return way(floats.run_frame(source.frame)).astype(np.int64).astype(spec.output.dtype)

    fix = "Divide by the scale in float32, round half to even, add the zero point, and saturate."
    for message, way in ways.items():
        yield Mistake(Difference("quantization", "normalize", message, fix), functools.partial(act, way))


def _eight_bit_casts(pipeline: Runner, dtype: np.dtype[Any]) -> Iterator[Mistake]:
    fix = f"Keep the values as {pipeline.spec.output.dtype}. For an int8 model, give the spec its scale and zero point."
    casts: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "its bytes went through int8, so values from 128 wrap round to negative ones": lambda x: x.view(np.int8),
        "it subtracts 128, as for an int8 input whose zero point is -128": lambda x: x.astype(np.int16) - 128,
        "it clamps the values at 127, as a saturating cast to int8 does": lambda x: np.minimum(x, 127),
        "it divides by 255 and then casts to integers, which leaves only 0 and 1": lambda x: x // 255,
    }

    def act(cast: Callable[[np.ndarray], np.ndarray], source: Source) -> np.ndarray:
        return cast(pipeline.run_frame(source.frame).astype(np.uint8)).astype(dtype)

    for message, cast in casts.items():
        yield Mistake(Difference("byte-cast", "normalize", message, fix), functools.partial(act, cast))


def _other_paddings(pipeline: Runner) -> Iterator[Mistake]:
    modes = {
        "reflect": "by mirroring the image about its edge pixels (BORDER_REFLECT_101)",
        "symmetric": "by mirroring the image, edge pixels included (BORDER_REFLECT)",
        "edge": "by repeating the edge pixels (BORDER_REPLICATE)",
        "wrap": "by wrapping the image round (BORDER_WRAP)",
    }

    def act(mode: Any, source: Source) -> np.ndarray:
        tensor = pipeline.run_frame(source.frame)
        image = pipeline.spec.output.as_hwc(tensor)
        left, top, right, bottom = map(round, Geometry(make_plan(pipeline.spec, source.frame.size)).image_box)
        if (shown := image[top:bottom, left:right]).size:
            image[...] = np.pad(shown, ((top, len(image) - bottom), (left, image.shape[1] - right), (0, 0)), mode)
        return tensor

    fix = "Pad with the spec's constant: BORDER_CONSTANT."
    for mode, words in modes.items():
        yield Mistake(Difference("padding-fill", "geometry", f"it pads {words}", fix), functools.partial(act, mode))


def _stretched(pipeline: Runner, source: Source) -> np.ndarray:
    pixels = source.frame.rgb()
    darkest, brightest = int(pixels.min()), int(pixels.max())
    scale = 255 / (brightest - darkest) if brightest > darkest else 0
    levels = np.float32(scale) * np.arange(256, dtype=np.float64) + np.float32(-darkest * scale)
    table = np.clip(np.rint(levels.astype(np.float32)), 0, 255).astype(np.uint8)
    return pipeline.run_frame(Frame.of_pixels(table[pixels])._replace(matrix=source.frame.matrix))
