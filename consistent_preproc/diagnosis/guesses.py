"""Whole specs to try on the tensors themselves, for candidates whose pixels can't be read back as bytes."""

from __future__ import annotations

import contextlib
import itertools
from typing import Iterator, Sequence, get_args

import numpy as np

from ..errors import SpecError
from ..mistakes.variations import other_kernels
from ..spec import Normalize, Spec
from ..spec.model import on_floats
from ..spec.sections import Order, StatisticsFormula
from ..spec.steps import Floats
from .reading import LevelScale
from .statistics import any_normalize

_MOST_DECIMALS = 8  # CLIP's statistics have so many
_NEAR = 1e-3  # levels, at black and at white: a float resize leaves plain areas far closer than this


def with_float_resizes(
    closest: Spec, kernels: Sequence[str], scale: LevelScale, expected: Spec | None
) -> Iterator[Spec]:
    """The closest spec with each of these kernels, at each place in each formula that gives the scale."""
    normalizes = dict.fromkeys([*([expected.normalize] if expected else []), *_normalizes(scale)])
    for normalize, steps, floats in itertools.product(
        normalizes, other_kernels(closest.steps, kernels), get_args(Floats)
    ):
        with contextlib.suppress(SpecError):
            yield closest.replace(steps=on_floats(steps, floats), normalize=normalize)


def _normalizes(scale: LevelScale) -> Iterator[Normalize]:
    """Those with the shortest numbers first."""
    if abs(scale.black).max() < _NEAR and abs(scale.step * 255 - 255).max() < _NEAR:
        yield Normalize(formula="none")
    for decimals, unit in itertools.product(range(_MOST_DECIMALS + 1), (255, 1)):
        mean, std = np.round([-scale.black / scale.step / unit, 1 / scale.step / unit], decimals)
        ends = (np.array([[0], [255 / unit]]) - mean) / np.where(std, std, np.nan)
        if (abs(ends - [scale.black, scale.black + 255 * scale.step]) <= _NEAR * scale.step).all():
            formulas = [formula for formula in get_args(StatisticsFormula) if ("bytes" in formula) == (unit == 1)]
            yield from (any_normalize(formula, mean.tolist(), std.tolist()) for formula in formulas)


def with_other_values(expected: Spec) -> Iterator[Spec]:
    """The expected steps, with another channel order, layout or formula."""
    normalize, output = expected.normalize, expected.output
    outputs = [output.replace(channels=channels) for channels in ("rgb", "bgr")]
    outputs += [output.replace(layout=layout) for layout in get_args(Order)]
    normalizes = [any_normalize(formula, normalize.mean, normalize.std) for formula in get_args(StatisticsFormula)]
    normalizes += [Normalize(formula="none"), Normalize(formula="divide_then_standardize")]
    for pair in [*itertools.product([normalize], outputs), *itertools.product(normalizes, [output])]:
        with contextlib.suppress(SpecError):
            yield expected.replace(normalize=pair[0], output=pair[1])
