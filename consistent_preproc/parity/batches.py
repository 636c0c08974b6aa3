"""Whether a model gives each image of a batch what it gives that image alone."""

from __future__ import annotations

import collections
import functools

import numpy as np

from ..bundle import Bundle
from ..errors import UnavailableError
from ..models.runtimes import Session
from ..results.report import Check
from ..spec.wording import by
from .judge import Judge
from .tally import OutputTally

_SIZE = 4
_CONSTANT = "the batch size is a constant in the graph, though its input takes any"
_REMEDY = "use -1 or x.shape[0] where the model reshapes, and not len(x) or int(...), or export it for a batch of one"


def check_batch(session: Session, bundle: Bundle, judge: Judge) -> Check:
    if session.batch_size:
        return Check("batch", "skipped", f"the graph has a constant batch of {session.batch_size}")
    ((usual_shape, _),) = collections.Counter(case.tensor_shape for case in bundle.model_cases).most_common(1)
    cases = [case for case in bundle.model_cases if case.tensor_shape == usual_shape]
    cases = sorted(cases, key=lambda case: case.is_probe)[:_SIZE]
    rows = [(case.name, case, bundle.tensor(case)) for case in cases]
    if len(rows) == 1:
        rows.append((f"{cases[0].name}, mirrored", cases[0], rows[0][2][:, ::-1]))
    alone = [session.run_one(tensor) for _, _, tensor in rows]
    if any(values.shape[:1] != (1,) for outputs in alone for values in outputs.values()):
        return Check("batch", "skipped", "an output has no batch axis, so the model is for one image at a time")

    try:
        together = session.run(np.stack([tensor for _, _, tensor in rows]))
    except UnavailableError as error:
        cause = f"; probably {_CONSTANT}: {_REMEDY}" if "shape" in str(error).lower() else ""
        return Check("batch", "failed", f"it runs alone, but not in a batch of {len(rows)}: {error}{cause}", 1)
    for name, values in together.items():
        if values.shape[:1] != (len(rows),):
            found = f"for a batch of {len(rows)}, {name} has shape {by(values.shape)}"
            return Check("batch", "failed", f"{_CONSTANT}: {found}; {_REMEDY}", 1)

    tally = OutputTally("batch", judge)
    for row, (name, case, _) in enumerate(rows):
        own = {output: values[row : row + 1] for output, values in together.items()}
        tally.add(name, alone[row], own, is_probe=case.is_probe, picture=functools.partial(bundle.pixels, case))
    return tally.result()
