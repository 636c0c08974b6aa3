"""A batch of images inside a graph, and the stages that are the same for fixed and free sizes."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from ....plan.color import YUV_BITS, YuvRule, gray_rule
from ....plan.stages import is_planar
from ....spec.sections import Order
from ....spec.steps import GrayFormula
from .builder import Count, Value
from .limbs import Limb, shift_right, split_constant


class Images(NamedTuple):
    """Whole levels as float32. `order` names the axes after the batch's, and `channels` what is on axis c."""

    value: Value
    order: str
    height: Count
    width: Count
    channels: str  # "rgb", "bgr", or "y" for gray

    def axis(self, name: str) -> int:
        return self.order.index(name) + 1

    def length(self, name: str) -> Count:
        return {"h": self.height, "w": self.width, "c": len(self.channels)}[name]

    def resized(self, value: Value, name: str, length: Count) -> Images:
        return self._replace(value=value, height=length) if name == "h" else self._replace(value=value, width=length)

    def leading(self, name: str) -> Images:
        """With this axis first. Rotations are the transposes that runtimes do fastest."""
        order = {"h": "hwc", "w": "wch", "c": "chw"}[name]
        if order == self.order:
            return self
        return self._replace(value=self.value.apply("Transpose", perm=[0, *map(self.axis, order)]), order=order)

    def per_channel(self, values: Sequence[float] | np.ndarray) -> np.ndarray:
        return np.reshape(values, [-1 if name == "c" else 1 for name in "n" + self.order])

    def with_channels(self, channels: str) -> Images:
        if channels == self.channels:
            return self
        index = np.array([max(self.channels.find(name), 0) for name in channels])
        return self._replace(value=self.value.gather(index, self.axis("c")), channels=channels)


def from_nv12(stacked: Value, height: Count, width: Count, rule: YuvRule) -> Images:
    """From N x 3H/2 x W."""

    def halves(length: Count) -> Value | np.ndarray:
        return np.arange(length) // 2 if isinstance(length, int) else (stacked.graph.count_to(length) * 0.5).floor()

    luma = (stacked.slice({1: (0, height)}) - rule.black).at_least(0).reshape(0, 1, height, width)
    chroma = stacked.gather(halves(height) + height, 1) - 128
    u, v = (chroma.gather(halves(width) * 2 + offset, 2).reshape(0, 1, height, width) for offset in (0, 1))
    factors = np.array([[rule.luma] * 3, [0, rule.green_u, rule.blue_u], [rule.red_v, rule.green_v, 0]])
    limbs = [
        Limb(luma * float(part[0, 0]) + u * part[1].reshape(1, 3, 1, 1) + v * part[2].reshape(1, 3, 1, 1), shift)
        for part, shift in split_constant(factors, 12)
    ]
    return Images(shift_right(limbs, YUV_BITS, 2 ** (YUV_BITS - 1)).saturate(), "chw", height, width, "rgb")


def cut(images: Images, rows: tuple[Count, Count], columns: tuple[Count, Count]) -> Images:
    value = images.value.slice({images.axis("h"): rows, images.axis("w"): columns})
    return images._replace(value=value, height=rows[1] - rows[0], width=columns[1] - columns[0])


def _pad_with_value(images: Images, margins: Sequence[Count], fill: float) -> Images:
    """`margins` are top, bottom, left and right."""
    top, bottom, left, right = margins
    before, after = (
        [sides.get(name, 0) for name in "n" + images.order]
        for sides in ({"h": top, "w": left}, {"h": bottom, "w": right})
    )
    value = images.value.apply("Pad", images.value.graph.integers(before + after), fill)
    return images._replace(value=value, height=images.height + top + bottom, width=images.width + left + right)


def pad(images: Images, margins: Sequence[Count], fill: Sequence[float]) -> Images:
    if len(set(fill)) == 1:
        return _pad_with_value(images, margins, fill[0])
    # Pad takes one value, so the colour is taken off before it and put back after.
    images = images.with_channels("rgb")
    color = images.per_channel(fill)
    padded = _pad_with_value(images._replace(value=images.value - color), margins, 0)
    return padded._replace(value=padded.value + color)


def to_gray(images: Images, formula: GrayFormula) -> Images:
    rule = gray_rule(formula)
    red, green, blue = (images.with_channels(name).value for name in "rgb")
    total = red * rule.weights[0] + green * rule.weights[1] + blue * rule.weights[2] + rule.bias
    if rule.dip is not None:
        # The half keeps a rounded quotient away from every whole number.
        total = total + total.graph.constant(0.5 - rule.dip.ravel(), np.float32).gather(red * 256 + green, 0)
    return images._replace(value=(total * (1 / rule.divisor)).floor(), channels="y")


def looked_up(images: Images, table: np.ndarray, source_channels: Sequence[int]) -> Images:
    """Channel c becomes table[c][pixel[source_channels[c]]]."""
    images = images.with_channels("".join("rgb"[channel] for channel in source_channels) if len(table) > 1 else "y")
    if (table == np.arange(256)).all():
        return images
    entries = images.value.graph.constant(table.ravel(), np.float32)
    return images._replace(value=entries.gather(images.value + images.per_channel(256 * np.arange(len(table))), 0))


def in_memory_order(images: Images, order: Order) -> Images:
    return images.leading("c" if is_planar(order) else "h")


def as_tensor(images: Images, order: Order, dtype: str) -> Value:
    value = in_memory_order(images, order).value
    if order == "hwc_as_chw":
        value = value.reshape(0, len(images.channels), images.height, images.width)
    return value.cast(dtype)
