"""Whether a model gives each image of a batch what it gives that image alone."""

from __future__ import annotations

import collections
import functools

import numpy as np

from ...bundle import Bundle
from ...errors import UnavailableError
from ...outputs.comparator import Comparator
from ...outputs.verdict import OutputCheck
from ...results.report import Check
from ...runtimes import Session
from ...spec.wording import by

_SIZE = 4
_CONSTANT = "the batch size is a constant in the graph, though its input takes any"
_REMEDY = "use -1 or x.shape[0] where the model reshapes, and not len(x) or int(...), or export it for a batch of one"


def check_batch(session: Session, bundle: Bundle, comparator: Comparator) -> Check:
    if session.batch_size:
        return Check("batch", "skipped", f"the graph has a constant batch of {session.batch_size}")
    ((usual_shape, _),) = collections.Counter(case.tensor_shape for case in bundle.model_cases).most_common(1)
    cases = [case for case in bundle.model_cases if case.tensor_shape == usual_shape]
    cases = sorted(cases, key=lambda case: case.is_probe)[:_SIZE]
    rows = [(case.name, case, bundle.tensor(case)) for case in cases]
    if len(rows) == 1:
        rows.append((f"{cases[0].name}, mirrored", cases[0], rows[0][2][:, ::-1]))
    shapes = ([values.shape for values in session.run_one(tensor).values()] for _, _, tensor in rows)
    if any(shape[:1] != (1,) for of_one in shapes for shape in of_one):
        return Check("batch", "skipped", "an output has no batch axis, so the model is for one image at a time")

    try:
        together = session.run_batch(np.stack([tensor for _, _, tensor in rows]))
    except UnavailableError as error:
        summary = f"it runs alone, but not in a batch of {len(rows)}: {error}; probably {_CONSTANT}: {_REMEDY}"
        return Check("batch", "failed", summary, 1)
    for name, values in together.items():
        if values.shape[:1] != (len(rows),):
            found = f"for a batch of {len(rows)}, {name} has shape {by(values.shape)}"
            return Check("batch", "failed", f"{_CONSTANT}: {found}; {_REMEDY}", 1)

    check = OutputCheck("batch", comparator)
    for row, (name, case, tensor) in enumerate(rows):  # each is run alone again, so that only one is held at a time
        own = {output: values[row : row + 1] for output, values in together.items()}
        picture = functools.partial(bundle.pixels, case)
        check.add(name, session.run_one(tensor), own, is_probe=case.is_probe, picture=picture)
    return check.result()
