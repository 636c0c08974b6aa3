"""compare-runs: where two training runs diverge, from the traces that `training.RunTrace` writes."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, Literal

from .._support.environment import changes
from .._support.files import PathLike, as_path
from .._support.plurals import counted
from ..errors import InputError
from ..results import Result
from .traces import Trace, read_trace

Cause = Literal["initial weights", "data", "arithmetic"]


@dataclass
class RunComparison(Result):
    """`cause` is None if the runs agree as far as both go. `step` is None too if they never had the same weights."""

    cause: Cause | None
    step: int | None
    message: str
    is_complete: bool = True
    environment_changes: dict[str, tuple[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        return 1 if self.cause else 0 if self.is_complete else 4


def compare_runs(first: PathLike, second: PathLike) -> RunComparison:
    """Each is a folder with a file per rank, or one such file. Ranks are compared with the same rank."""
    runs = _ranks_of(as_path(first)), _ranks_of(as_path(second))
    pairs = list(zip(*runs))
    partings = [
        (parting, rank) for rank, (ours, theirs) in enumerate(pairs) if (parting := next(_partings(ours, theirs), None))
    ]
    shared = min(len(ours.steps.keys() & theirs.steps.keys()) for ours, theirs in pairs)
    if partings:
        # One rank's data moves every rank's weights within the same step, so data comes first.
        (step, cause, message), rank = min(partings, key=lambda found: (found[0][0], found[0][1] != "data"))
        where = f", on rank {rank}" if len(pairs) > 1 else ""
        result = RunComparison(cause, None if step < 0 else step, message + where)
    else:
        lack = next(_lacks(*runs), "")
        if not lack and as_path(first).samefile(second):
            lack = "A and B are the same trace, which can't differ from itself; give two runs"
        agreed = (
            f"they agree over {counted(shared, 'steps')}, but {lack}"
            if lack
            else f"inputs, losses and weights agree over {counted(shared, 'steps')}"
        )
        result = RunComparison(None, None, agreed, is_complete=not lack)
    result.environment_changes = changes(pairs[0][0].header.environment, pairs[0][1].header.environment)
    if len(runs[0]) != len(runs[1]):
        result.notes.append(
            f"A has {counted(len(runs[0]), 'ranks')} and B has {len(runs[1])}, so only the first are compared."
        )
    return result


def _lacks(first: list[Trace], second: list[Trace]) -> Iterator[str]:
    """Why agreement on what both have is not yet a pass."""
    if len(first) != len(second):
        yield "only on the ranks that both have"
    for name, run in (("A", first), ("B", second)):
        ranks = run[0].header.environment.get("ranks", str(len(run)))
        if ranks != str(len(run)):
            yield f"{name} ran on {ranks} ranks, and the files of {len(run)} are here"
    for ours, theirs in zip(first, second):
        if not ours.steps or ours.steps.keys() != theirs.steps.keys():
            yield f"A has {len(ours.steps)} and B has {len(theirs.steps)}"
        elif not all(trace.steps[max(trace.steps)].weights for trace in (ours, theirs)):
            yield "the last step's weights were not hashed; call the trace's finish() at the end"


def _ranks_of(path: Path) -> list[Trace]:
    files = sorted(path.glob("rank-*.jsonl"), key=lambda file: (len(file.name), file.name)) if path.is_dir() else [path]
    if not files:
        raise InputError("has no rank-0.jsonl", "give the folder that RunTrace wrote", path)
    return list(map(read_trace, files))


def _partings(ours: Trace, theirs: Trace) -> Iterator[tuple[int, Cause, str]]:
    if ours.header.weights != theirs.header.weights:
        yield -1, "initial weights", "the initial weights differ, before the first step"
    for step in sorted(ours.steps.keys() & theirs.steps.keys()):
        a, b = ours.steps[step], theirs.steps[step]
        if a.inputs != b.inputs:
            yield step, "data", f"the data diverged first: the inputs of step {step} differ"
        elif a.loss != b.loss or (a.weights and b.weights and a.weights != b.weights):
            result = (
                f"the losses {a.loss_value} and {b.loss_value}" if a.loss != b.loss else "one loss but other weights"
            )
            clue = (
                "" if a.generators == b.generators else "; torch's generators differ too, so look at dropout and seeds"
            )
            yield step, "arithmetic", f"the arithmetic diverged first: at step {step} equal inputs gave {result}{clue}"
