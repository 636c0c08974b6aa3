"""Source sizes that tell steps from others which agree with them on every image so far."""

from __future__ import annotations

from typing import Any, Iterable, Iterator

from ...plan import Arithmetic, Resample, Size
from ...plan.extent import fixed_size
from ...plan.kernels.pillow import is_vertical_first
from ...probes import natural_size, noise, plan_if_possible
from ...spec import Spec
from ...spec.kernels import split_kernel
from .proposals import Steps
from .scoring import pixel_spec

_LARGEST_RESULT = 8_000_000


def telling_sizes(steps: Steps, rivals: Iterable[Steps]) -> list[Size]:
    spec = pixel_spec(steps)
    untold = [pixel_spec(rival) for rival in dict.fromkeys(rivals) if rival != steps]
    sizes = []
    for size in _sizes_to_try(spec):
        if not untold:
            break
        own = _outcome(spec, size)
        alike = [rival for rival in untold if own is None or _outcome(rival, size) == own]
        if len(alike) < len(untold):
            sizes.append(size)
            untold = alike
    return sizes


def _sizes_to_try(spec: Spec) -> Iterator[Size]:
    height, width = natural_size(spec)
    # Halving an odd side gives a tie, and so tells rounding half up from half to even.
    for step in range(1, 9):
        yield from ((2 * height, 2 * width + step), (2 * height + step, 2 * width))
        yield from ((2 * height, max(2 * width - step, 1)), (max(2 * height - step, 1), 2 * width))
        yield from ((height, width + step), (height + step, width), (max(height - step, 1), max(width - step, 1)))
    yield from ((5 * height // 2, width * 9 // 8 + 1), (3 * height, 3 * width))
    if fixed_size(spec) and (needle := max(2 * height, 707)) < 2000:
        yield needle, needle // 101
    for number, (y, x) in enumerate(noise((300, 2), "sizes").tolist()):
        size = 16 + height * (60 + y) // 150, 16 + width * (60 + x) // 150
        # Float error shows where the true result is a whole number.
        yield [size, (size[0], size[0]), (size[0] // 2 * 2, size[0] // 2 * 3)][number % 3]


def _outcome(spec: Spec, size: Size) -> Any:
    """Equal for two specs if they make the same pixels from a source of this size."""
    plan = plan_if_possible(spec, size)
    resamples = [stage for stage in plan.stages if isinstance(stage, Resample)] if plan else []
    if plan is None or any(stage.rows.target * stage.columns.target > _LARGEST_RESULT for stage in resamples):
        return None
    return [_arithmetic(stage) if isinstance(stage, Resample) else stage for stage in plan.stages]


def _arithmetic(stage: Resample) -> Any:
    library, name, revision = split_kernel(stage.kernel)
    if name.startswith("nearest"):
        return Arithmetic.PICK, stage.filter.vertical.index.tobytes(), stage.filter.horizontal.index.tobytes()
    has_two_passes = stage.rows.source != stage.rows.target and stage.columns.source != stage.columns.target
    order = library == "pillow" and has_two_passes and is_vertical_first(revision, stage.rows, stage.columns)
    return library, name, order, stage.rows, stage.columns
