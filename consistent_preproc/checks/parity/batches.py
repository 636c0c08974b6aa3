"""Whether each row of a batch gives what its image gives alone."""

from __future__ import annotations

import collections
import functools
import itertools
import time
from typing import Iterator, NamedTuple, Sequence

import numpy as np

from ...adapters import AdaptedModel
from ...bundle import Bundle
from ...errors import UnavailableError
from ...outputs.comparator import Comparator
from ...outputs.tasks import Outputs
from ...outputs.verdict import OutputCheck
from ...plan import Size
from ...results.report import Check
from ...spec.wording import by

_SIZES = (2, 3, 8, 17)
_MOST_BYTES = 64 * 2**20  # of a batch's inputs and outputs, which stand for the memory that the model needs
_SECONDS = 10  # that a batch of over two may be expected to take
_CONSTANT = "the batch size is a constant in the graph, though its input takes any"
_REMEDY = "use -1 or x.shape[0] where the model reshapes, and not len(x) or int(...), or export it for a batch of one"


class _Row(NamedTuple):
    tensor: np.ndarray
    source_size: Size
    is_probe: bool


def check_batch(model: AdaptedModel, bundle: Bundle, comparator: Comparator) -> Check:
    batch_size = model.inputs.batch_size
    if batch_size == 1:
        return Check("batch", "skipped", "the model takes one image at a time")
    rows = list(itertools.islice(_distinct_rows(bundle), batch_size or max(_SIZES)))
    started = time.monotonic()
    first = model.run_one(rows[0].tensor, rows[0].source_size)
    seconds, size = time.monotonic() - started, rows[0].tensor.nbytes + sum(values.nbytes for values in first.values())
    if any(values.shape[:1] != (1,) for values in first.values()):
        return Check("batch", "skipped", "an output has no batch axis, so the model is for one image at a time")
    sizes = [count for count in _SIZES if count == 2 or (count * size <= _MOST_BYTES and count * seconds < _SECONDS)]
    sizes = [count for count in sizes if count <= (model.info.largest_batch or count)]
    # Small outputs are kept. Large ones are computed again, so that only one is held at a time.
    alone = functools.lru_cache(maxsize=max(sizes) if sizes[1:] else 0)(
        lambda row: model.run_one(rows[row].tensor, rows[row].source_size)
    )
    del first
    check, sizes = OutputCheck("batch", comparator, is_partial=True), [batch_size] if batch_size else sizes
    for count in sizes:
        together = _run(model, rows[:count])
        if isinstance(together, str):
            return Check("batch", "failed", together, 1)
        for row, (_, _, is_probe) in enumerate(rows[:count]):
            own = {name: values[row : row + 1] for name, values in together.items()}
            if sizes[1:] and (source := _source_of(own, [alone(other) for other in range(count)], row)) != row:
                return Check(
                    "batch", "failed", f"in a batch of {count}, row {row} has the outputs of image {source}", 1
                )
            check.add(f"row {row} of a batch of {count}", alone(row), own, is_probe=is_probe)
    result = check.result()
    if check.judged.off:  # rounding that differs with the batch is no reason for that
        result.status = "failed"
    result.summary = f"in batches of {', '.join(map(str, sizes))}: {result.summary}"
    return result


def _distinct_rows(bundle: Bundle) -> Iterator[_Row]:
    """Tensors of the usual shape. The images come first, and then again, shifted."""
    cases = [case for case in bundle.model_cases if not case.is_probe] or list(bundle.model_cases)
    ((usual_shape, _),) = collections.Counter(case.tensor_shape for case in cases).most_common(1)
    width_axis = 1 if bundle.spec.output.layout == "hwc" else 2
    for shift in itertools.count():
        for case in cases:
            if case.tensor_shape == usual_shape:
                tensor = np.roll(bundle.tensor(case), shift // 2 * 5, width_axis)
                yield _Row(
                    np.flip(tensor, width_axis) if shift % 2 else tensor, bundle.source_size(case), case.is_probe
                )


def _source_of(outputs: Outputs, alone: Sequence[Outputs], row: int) -> int:
    """The image whose outputs these are. A wide tolerance would take those of a similar image for the row's own."""
    name, values = next(iter(outputs.items()))
    gaps = [
        np.abs(each[name] - values.astype(np.float64)).mean() if each[name].shape == values.shape else np.inf
        for each in alone
    ]
    is_another = 10 * min(gaps) < gaps[row] and gaps[row] > 0.01 * np.abs(values).mean()
    return int(np.argmin(gaps)) if is_another else row


def _run(model: AdaptedModel, batch: Sequence[_Row]) -> Outputs | str:
    """The outputs, or else what is wrong."""
    try:
        together = model.run_batch([row.tensor for row in batch], [row.source_size for row in batch])
    except UnavailableError as error:
        return f"it runs alone, but not in a batch of {len(batch)}: {error}; probably {_CONSTANT}: {_REMEDY}"
    for name, values in together.items():
        if values.shape[:1] != (len(batch),):
            return f"{_CONSTANT}: for a batch of {len(batch)}, {name} has shape {by(values.shape)}; {_REMEDY}"
    return together
