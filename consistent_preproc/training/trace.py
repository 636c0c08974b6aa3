"""A record of a training run, step by step, for compare-runs."""

from __future__ import annotations

from typing import Any

import torch

from .._support.files import PathLike, as_path, write_bytes
from .._support.plurals import counted
from .._support.ranks import own_rank_and_world_size
from ..checks.traces import FORMAT, Header, StepRecord, read_trace
from ..errors import InputError, WriteError, first_line
from .hashing import digest, weights_digest, whole_number
from .seeding import current_settings, torch_rng_state, training_environment


class RunTrace:
    """Writes this rank's file in `folder`. Make it before the first step, while the weights are the initial ones.

    `resume_at` is the number of steps in the checkpoint: the lines after those are dropped, and the trace goes on.
    Hashing the weights copies them to the CPU, so a large model may want `weights_every` above 1, and `finish`.
    """

    def __init__(
        self, folder: PathLike, model: Any, *, resume_at: int = 0, weights_every: int = 1, overwrite: bool = False
    ) -> None:
        self._model, self._weights_every = model, whole_number(weights_every, "weights_every", least=1)
        rank, world_size = own_rank_and_world_size()
        self._path = as_path(folder) / f"rank-{rank}.jsonl"
        self.steps = whole_number(resume_at, "resume_at")
        self._last: StepRecord | None = None
        if self.steps:
            header, steps = read_trace(self._path)
            if self.steps - 1 not in steps:
                raise InputError(
                    f"{self._path} has {counted(len(steps), 'steps')}, so it can't go on after {self.steps}"
                )
            records = [header, *(record for step, record in steps.items() if step < self.steps)]
        elif self._path.exists() and not overwrite:
            raise InputError(f"{self._path} holds another run's trace", "pass resume_at=, or overwrite=True")
        else:
            facts = {**training_environment(), **current_settings(), "ranks": world_size}
            environment = {key: str(value) for key, value in facts.items()}
            records = [Header(format=FORMAT, environment=environment, weights=weights_digest(model))]
        write_bytes(self._path, "".join(record.model_dump_json() + "\n" for record in records).encode())

    def step(self, inputs: Any, loss: Any) -> None:
        """Call it after the optimiser's step. `inputs` is the batch with its labels, nested in any way."""
        record = StepRecord(
            step=self.steps,
            inputs=digest(inputs),
            loss=digest(loss),
            loss_value=repr(loss.tolist() if torch.is_tensor(loss) else loss)[:60],
            weights=None if (self.steps + 1) % self._weights_every else weights_digest(self._model),
            generators=digest(torch_rng_state()),
        )
        self._append(record)
        self.steps += 1

    def finish(self) -> None:
        """Hashes the last step's weights, if `weights_every` passed over them."""
        if self._last and not self._last.weights:
            self._append(self._last.replace(weights=weights_digest(self._model)))

    def _append(self, record: StepRecord) -> None:
        try:
            with self._path.open("ab") as stream:  # closed at once, so that a kill loses nothing
                stream.write(record.model_dump_json().encode() + b"\n")
        except OSError as error:
            raise WriteError(f"can't be written ({first_line(error)})", source=self._path) from error
        self._last = record
