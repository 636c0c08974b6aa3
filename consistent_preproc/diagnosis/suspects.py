"""Mistakes that no spec can state. Each is acted out, and is named only if it gives the candidate's very bytes."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any, Callable, Iterator, NamedTuple, Optional, Sequence

import numpy as np

from ..bundle.rawframes import whole_rows
from ..errors import InputError
from ..inputs import Frame
from ..pipeline import Pipeline
from ..plan import make_plan
from ..plan.rivals.warping import MATRIX_FIX, MATRIX_SLIPS, BoxRule, box_slips, slipped
from ..results.report import Difference
from ..spec import AroundBox, Quantization, Spec, Warp
from .evidence import Observation, tensor_if_possible
from .scoring import content_of

Act = Callable[[Frame, Observation], Optional[np.ndarray]]


class Suspect(NamedTuple):
    difference: Difference
    act: Act


def suspects(spec: Spec, seen: Sequence[Observation]) -> Iterator[Suspect]:
    """Those that do what `spec` does, but for one thing."""
    pipeline = Pipeline(spec)
    if spec.output.quantization:
        yield from _other_quantizations(spec, spec.output.quantization)
    elif spec.output.dtype == "uint8" or spec.normalize.formula == "none":
        yield from _eight_bit_casts(pipeline)
    if not spec.warp and not any(vars(step).get("border") for step in spec.steps):
        yield from _other_paddings(pipeline)
    yield _stretched(pipeline)
    if any(not isinstance(each.source, bytes) for each in seen):
        yield from _misread_frames(pipeline)
    if spec.warp and any(each.frame(spec.decode).matrix for each in seen):
        yield from _other_matrices(pipeline, spec.warp)
    elif any(each.box for each in seen):
        yield from _other_boxes(pipeline)


def _other_quantizations(spec: Spec, quantization: Quantization) -> Iterator[Suspect]:
    floats = Pipeline(spec.replace(output=spec.output.replace(dtype="float32", quantization=None)))
    scale, zero, bounds = np.float32(quantization.scale), quantization.zero_point, np.iinfo(spec.output.dtype)
    ways: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "it truncates when it quantises": lambda x: np.clip(np.trunc(x / scale + zero), bounds.min, bounds.max),
        "it rounds halves away from zero when it quantises, as std::round does": lambda x: np.clip(
            np.trunc(x / scale + np.copysign(0.5, x)) + zero, bounds.min, bounds.max
        ),
        "it leaves out the zero point": lambda x: np.clip(np.rint(x / scale), bounds.min, bounds.max),
        "its quantised values wrap round, and don't saturate": lambda x: np.rint(x / scale) + zero,
    }

    def act(way: Callable[[np.ndarray], np.ndarray], frame: Frame, seen: Observation) -> np.ndarray | None:
        tensor = tensor_if_possible(floats, frame)
        return None if tensor is None else way(tensor).astype(np.int64).astype(spec.output.dtype)

    fix = "Divide by the scale in float32, round half to even, add the zero point, and saturate."
    for message, way in ways.items():
        yield Suspect(Difference("normalize", message, fix), functools.partial(act, way))


def _other_matrices(pipeline: Pipeline, warp: Warp) -> Iterator[Suspect]:
    def changed(change: Callable[[np.ndarray], np.ndarray], frame: Frame, seen: Observation) -> np.ndarray | None:
        try:
            return pipeline.run_frame(frame._replace(matrix=frame.matrix and slipped(change, frame.matrix)))
        except InputError:
            return None

    def by_rule(rule: BoxRule, frame: Frame, seen: Observation) -> np.ndarray | None:
        return tensor_if_possible(pipeline, frame._replace(matrix=seen.box and rule(seen.box)))

    for message, change in MATRIX_SLIPS.items():
        yield Suspect(Difference("geometry", message, MATRIX_FIX), functools.partial(changed, change))
    for message, rule in box_slips(warp.by, warp.size).items() if isinstance(warp.by, AroundBox) else ():
        yield Suspect(Difference("geometry", message, MATRIX_FIX), functools.partial(by_rule, rule))


def _eight_bit_casts(pipeline: Pipeline) -> Iterator[Suspect]:
    dtype = pipeline.spec.output.dtype
    fix = f"Keep the values as {dtype}. For an int8 model, give the spec its scale and zero point."
    casts: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "its bytes went through int8, so values from 128 wrap round to negative ones": lambda x: x.view(np.int8),
        "it subtracts 128, as for an int8 input whose zero point is -128": lambda x: x.astype(np.int16) - 128,
        "it clamps the values at 127, as a saturating cast to int8 does": lambda x: np.minimum(x, 127),
        "it divides by 255 and then casts to integers, which leaves only 0 and 1": lambda x: x // 255,
    }

    def act(cast: Callable[[np.ndarray], np.ndarray], frame: Frame, seen: Observation) -> np.ndarray | None:
        tensor = tensor_if_possible(pipeline, frame)
        return None if tensor is None else cast(tensor.astype(np.uint8)).astype(seen.tensor.dtype)

    for message, cast in casts.items():
        yield Suspect(Difference("normalize", message, fix), functools.partial(act, cast))


def _other_paddings(pipeline: Pipeline) -> Iterator[Suspect]:
    modes = {
        "reflect": "by mirroring the image about its edge pixels (BORDER_REFLECT_101)",
        "symmetric": "by mirroring the image, edge pixels included (BORDER_REFLECT)",
        "edge": "by repeating the edge pixels (BORDER_REPLICATE)",
        "wrap": "by wrapping the image round (BORDER_WRAP)",
    }

    def act(mode: Any, frame: Frame, seen: Observation) -> np.ndarray | None:
        tensor = tensor_if_possible(pipeline, frame)
        if tensor is not None:
            image, shown = pipeline.spec.output.as_hwc(tensor), content_of(make_plan(pipeline.spec, frame.size))
            margins = (shown.top, len(image) - shown.bottom), (shown.left, image.shape[1] - shown.right), (0, 0)
            if shown.of(image).size:
                image[...] = np.pad(shown.of(image), margins, mode)
        return tensor

    for mode, words in modes.items():
        difference = Difference("geometry", f"it pads {words}", "Pad with the spec's constant: BORDER_CONSTANT.")
        yield Suspect(difference, functools.partial(act, mode))


def _stretched(pipeline: Pipeline) -> Suspect:
    def act(frame: Frame, seen: Observation) -> np.ndarray | None:
        pixels = frame.rgb()
        darkest, brightest = int(pixels.min()), int(pixels.max())
        scale = 255 / (brightest - darkest) if brightest > darkest else 0
        levels = np.float32(scale) * np.arange(256, dtype=np.float64) + np.float32(-darkest * scale)
        table = np.clip(np.rint(levels.astype(np.float32)), 0, 255).astype(np.uint8)
        return tensor_if_possible(pipeline, Frame.of_pixels(table[pixels])._replace(matrix=frame.matrix))

    message = "it stretches each image from its own darkest to its own brightest value (NORM_MINMAX)"
    return Suspect(Difference("normalize", message, "Use one fixed scale for all images, as the spec does."), act)


def _misread_frames(pipeline: Pipeline) -> Iterator[Suspect]:
    def act(misread: Callable[[Frame], Frame], frame: Frame, seen: Observation) -> np.ndarray | None:
        return tensor_if_possible(pipeline, misread(frame))

    def suspect(message: str, fix: str, misread: Callable[[Frame], Frame]) -> Suspect:
        return Suspect(Difference("color", message, fix), functools.partial(act, misread))

    fix = "NV12 and I420 have U first, and NV21 and YV12 have V first."
    yield suspect("it swaps the chroma planes U and V", fix, _with_swapped_chroma)
    fix = "NV12 has U and V side by side in one plane, and I420 has a plane for each."
    yield suspect("it takes NV12 for I420, or the other way round", fix, _with_the_other_chroma_layout)
    fix = "Step from row to row by the pitch, in the chroma plane too. It starts at pitch * height."
    pitches: dict[str, Callable[[int, int], int]] = {
        "the width": lambda width, pitch: width,
        "half the width": lambda width, pitch: width // 2,
        "half the pitch": lambda width, pitch: pitch // 2,
        "twice the pitch": lambda width, pitch: 2 * pitch,
    }
    for words, step in pitches.items():
        message = f"it reads the chroma plane with the wrong pitch: its rows are {words} apart"
        yield suspect(message, fix, functools.partial(_with_chroma_pitch, step))
    yield suspect("it looks for the chroma plane at width * height, and not pitch * height", fix, _with_early_chroma)
    yield suspect("it ignores the pitch, and reads the rows' padding as pixels", fix, _without_pitch)


def _with_swapped_chroma(frame: Frame) -> Frame:
    first, *chroma = frame.planes
    if frame.format in ("yuyv", "uyvy"):
        pairs, place = first.copy(), int(frame.format == "yuyv")
        pairs[:, 0::2, place], pairs[:, 1::2, place] = first[:, 1::2, place], first[:, 0::2, place]
        return frame._replace(planes=(pairs,))
    return frame._replace(planes=(first, *([chroma[0][..., ::-1]] if len(chroma) == 1 else chroma[::-1])))


def _with_the_other_chroma_layout(frame: Frame) -> Frame:
    if frame.format not in ("nv12", "i420"):
        return frame
    luma, *chroma = frame.planes
    samples, half = np.concatenate([plane.ravel() for plane in chroma]), chroma[0].shape[:2]
    if frame.format == "nv12":
        return frame._replace(format="i420", planes=(luma, *samples.reshape(2, *half)))
    return frame._replace(format="nv12", planes=(luma, samples.reshape(*half, 2)))


def _read_again(frame: Frame, *places: tuple[int, int]) -> Frame:
    """Each plane from this offset, and with this pitch, in the frame's own memory."""
    memory = np.concatenate([whole_rows(plane).ravel() for plane in frame.planes])
    planes = []
    for plane, (offset, pitch) in zip(frame.planes, places):
        starts = offset + pitch * np.arange(len(plane))
        planes.append(memory.take(starts[:, None] + np.arange(plane[0].size), mode="wrap").reshape(plane.shape))
    return frame._replace(planes=tuple(planes))


def _with_chroma_pitch(step: Callable[[int, int], int], frame: Frame) -> Frame:
    (height, width), pitch = frame.planes[0].shape[:2], frame.planes[0].strides[0]
    return _read_again(frame, (0, pitch), (pitch * height, step(width, pitch))) if len(frame.planes) == 2 else frame


def _with_early_chroma(frame: Frame) -> Frame:
    (height, width), pitch = frame.planes[0].shape[:2], frame.planes[0].strides[0]
    return _read_again(frame, (0, pitch), (width * height, pitch)) if len(frame.planes) == 2 else frame


def _without_pitch(frame: Frame) -> Frame:
    first = frame.planes[0]
    return frame if frame.format == "i420" else _read_again(frame, (0, first[0].size), (first.size, first[0].size))


def _other_boxes(pipeline: Pipeline) -> Iterator[Suspect]:
    rules: dict[str, Callable[[float, float], tuple[int, int]]] = {
        "": lambda low, high: (round(low), round(high)),
        "truncates a box's edges": lambda low, high: (int(low), int(high)),
        "rounds a box's edges down": lambda low, high: (math.floor(low), math.floor(high)),
        "rounds a box's edges half up": lambda low, high: (math.floor(low + 0.5), math.floor(high + 0.5)),
        "rounds a box's edges outwards": lambda low, high: (math.floor(low), math.ceil(high)),
        "rounds a box's corner and size, not its edges": lambda low, high: (round(low), round(low) + round(high - low)),
        "truncates a box's corner and size": lambda low, high: (int(low), int(low) + int(high - low)),
        "takes a box's far edges for its last pixels": lambda low, high: (round(low), round(high) + 1),
        "moves a box's edges to even pixels": lambda low, high: (round(low) // 2 * 2, round(high) // 2 * 2),
    }

    def act(words: str, clips: bool, frame: Frame, seen: Observation) -> np.ndarray | None:
        if seen.box is None:
            return tensor_if_possible(pipeline, frame)
        height, width = frame.planes[0].shape[:2]
        (left, right), (top, bottom) = rules[words](*seen.box[0::2]), rules[words](*seen.box[1::2])
        box = (
            (max(left, 0), max(top, 0), min(right, width), min(bottom, height)) if clips else (left, top, right, bottom)
        )
        try:
            return tensor_if_possible(pipeline, frame._replace(origin=(0, 0)).crop(box))
        except InputError:
            return None

    fix = "Round each edge half to even, and fill what lies outside the frame with black, as pre.crops does."
    for clips, words in itertools.product((False, True), rules):
        mistakes = " and ".join(filter(None, [words, "clips a box to the frame" * clips]))
        if mistakes:
            yield Suspect(Difference("geometry", f"it {mistakes}", fix), functools.partial(act, words, clips))
