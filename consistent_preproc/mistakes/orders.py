"""Mistakes in the order of things: of channels, of bytes, and of rows and columns."""

from __future__ import annotations

import functools
import itertools
from typing import Callable, Iterator

import numpy as np

from ..inputs import Frame
from ..results.report import Difference
from .base import Mistake, Runner, Source

Turn = Callable[[np.ndarray], np.ndarray]

TURNS: dict[str, Turn] = {
    "mirrored left to right": np.fliplr,
    "upside down": np.flipud,
    "with rows and columns swapped": lambda image: image.swapaxes(0, 1),
    "turned by 180 degrees": lambda image: np.rot90(image, 2),
    "turned clockwise": lambda image: np.rot90(image, -1),
    "turned anticlockwise": np.rot90,
}
_NAMES = "red", "green", "blue", "alpha"


def in_orders(pipeline: Runner) -> Iterator[Mistake]:
    fix = "Write the values little-endian. In Java, give the buffer ByteOrder.LITTLE_ENDIAN."
    swapped = Difference("byte-order", "layout", "its values have the other byte order: they are big-endian", fix)
    yield Mistake(swapped, lambda source: pipeline.run_frame(source.frame).byteswap())
    for words, turn in TURNS.items():
        difference = Difference("turned", "geometry", f"it gives the image {words}", "Remove that step.")
        yield Mistake(difference, functools.partial(_with_pixels, pipeline, turn))
        yield Mistake(difference, functools.partial(_with_turned_tensor, pipeline, turn))
    message = "it takes the frame's height for its width, and so reads rows of the wrong length"
    sides = Difference("sides-swapped", "geometry", message, "Shape the buffer as (height, width, channels).")
    yield Mistake(sides, functools.partial(_with_pixels, pipeline, lambda rgb: rgb.reshape(rgb.shape[1], -1, 3)))
    if not any(step.op == "grayscale" for step in pipeline.spec.steps):
        yield from _other_channels(pipeline)


def _with_pixels(pipeline: Runner, change: Turn, source: Source) -> np.ndarray:
    frame = source.frame
    return pipeline.run_frame(Frame.of_pixels(change(frame.rgb()))._replace(matrix=frame.matrix))


def _with_turned_tensor(pipeline: Runner, turn: Turn, source: Source) -> np.ndarray:
    output = pipeline.spec.output
    turned = turn(output.as_hwc(pipeline.run_frame(source.frame)))
    return turned if output.layout == "hwc" else turned.transpose(2, 0, 1)


def _other_channels(pipeline: Runner) -> Iterator[Mistake]:
    own = pipeline.spec.output.channels.upper()
    fix = f"Convert with cv2.cvtColor(image, cv2.COLOR_{own[::-1]}2{own}) before normalising."
    reversed_order = Difference("channel-order", "color", f"its channels are {own[::-1]}, not {own}", fix)
    yield Mistake(reversed_order, functools.partial(_from_channels, pipeline, (2, 1, 0)))
    with_alpha = (3, 0, 1), (1, 0, 3), (3, 2, 1), (1, 2, 3)  # four bytes that are read from one too early or late
    for sources in [*with_alpha, *itertools.product(range(3), repeat=3)]:
        if sources not in ((0, 1, 2), (2, 1, 0)):
            message = f"it takes {', '.join(_NAMES[source] for source in sources)} for red, green, blue"
            if sorted(sources) == [0, 1, 2]:
                order = "".join("RGB"[sources[channel]] for channel in pipeline.spec.output.source_channels)
                message = f"its channels are in the order {order}"
            if 3 in sources:
                message += ", as when alpha comes first (ARGB) and is read as a colour"
            code = "alpha-first" if 3 in sources else "channel-order"
            difference = Difference(code, "color", message, f"Take each colour from its own byte, and give {own}.")
            yield Mistake(difference, functools.partial(_from_channels, pipeline, sources))


def _from_channels(pipeline: Runner, sources: tuple[int, ...], source: Source) -> np.ndarray:
    whole = source.whole
    has_alpha = whole.format in ("rgba", "bgra")
    alpha = whole.planes[0][..., 3] if has_alpha else np.full(whole.size, 255, np.uint8)
    planes = [*np.moveaxis(whole.rgb(), 2, 0), alpha]
    pixels = np.stack([planes[channel] for channel in sources], axis=2)
    return pipeline.run_frame(source.frame._replace(format="rgb", planes=(pixels,), yuv=None))
