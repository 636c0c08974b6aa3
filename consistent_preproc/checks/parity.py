"""An ONNX model against the outputs recorded in a bundle."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any, Iterator, Sequence

import numpy as np

from ..bounds import limits
from ..bundle import Bundle, Case, ModelRecord, Tolerance
from ..bundle.manifest import Task
from ..bundle.routes import Route, cases_on, input_of
from ..environment import changes, describe_environment
from ..errors import BundleError, Error, InputError, UnavailableError, choice
from ..files import PathLike, as_path
from ..models.onnxfile import PIXELS_KEY, read_model_info
from ..models.runtimes import Outputs, Session, open_session
from ..models.tensorrt import jetpack_5_notes
from ..pipeline import Pipeline
from ..probes import as_nv12, sized_probes
from .engines import read_outputs
from .layers import Run, between_runs
from .outputs import TOLERANCES, OutputTally
from .predictions import TASKS, ends_in_sigmoid
from .report import Check, Difference, Report

_BATCH = 4


def check_parity(
    bundle: PathLike,
    *,
    model: PathLike | None = None,
    runtime: str = "onnxruntime",
    provider: str | None = None,
    precision: str | None = None,
    max_changed: float | None = None,
    task: str | None = None,
    top_k: int = 1,
    outputs_from: PathLike | None = None,
    trace: bool = True,
) -> Report:
    """Runs the bundle's model, or `model`, on the recorded tensors and compares every output.

    `precision` (fp32, tf32, fp16 or int8) takes the place of the recorded tolerance, and `max_changed` of its
    share of predictions that may change. `outputs_from` is a folder that another engine wrote its outputs to.
    On a failure, `trace` looks for the first node that parts from the bundle's model on onnxruntime's CPU.
    """
    opened = Bundle(bundle)
    parity = Parity(opened, precision=precision, max_changed=max_changed, task=task, top_k=top_k)
    if outputs_from is not None:
        if model or provider:
            raise InputError("outputs that were written already can't go with a model or a provider")
        checks, engine = [parity.of_written_outputs(outputs_from)], f"outputs in {outputs_from}"
    else:
        checks, engine = parity.of_models(model, runtime, provider, batches=True)
    environment = changes(opened.manifest.environment, describe_environment())
    report = Report(str(bundle), opened.manifest.fingerprint, engine, [files_check(opened), *checks], environment)
    report.notes = list(dict.fromkeys(parity.notes))
    if trace and parity.failed_run:
        _trace(report, parity, *parity.failed_run)
    return report


def _trace(report: Report, parity: Parity, recorded: Run, failed: Run) -> None:
    if Path(recorded.model).samefile(failed.model) and failed.runtime == recorded.runtime and not failed.provider:
        report.notes.append("No layer is named: the bundle's own model on the CPU has nothing to be traced against.")
        return
    try:
        found = between_runs(recorded, failed, parity.tolerance)
    except Error as error:
        report.notes.append(f"No layer is named: {error}")
        return
    if found is None:
        report.notes.append("No layer is named: the tensors that both graphs have by name agree, once each is exposed.")
        return
    report.first_layer = found.layer
    mend = (
        "Check that layer's weights and precision. If it is meant to be less precise, --precision sets the tolerance."
    )
    report.differences.append(Difference("model", found.message, mend))


def files_check(bundle: Bundle) -> Check:
    """A Bundle exists only once its checksums have held."""
    count = len(bundle.manifest.files)
    return Check("files", "passed", f"{count} checksums match", count)


class Parity:
    """The rules by which one bundle's outputs are compared."""

    def __init__(
        self,
        bundle: Bundle,
        *,
        precision: str | None = None,
        max_changed: float | None = None,
        task: str | None = None,
        top_k: int = 1,
    ) -> None:
        if bundle.manifest.model is None:
            raise UnavailableError(
                f"{bundle.folder}: has no recorded model outputs to compare with; "
                "record them with export() or make-golden --model"
            )
        if not isinstance(top_k, int) or top_k < 1:
            raise InputError(f"top_k must be a whole number from 1, not {top_k!r}")
        self._bundle, self._top_k = bundle, top_k
        self.record: ModelRecord = bundle.manifest.model
        self._task: Task = choice("task", task, TASKS) if task else self.record.task
        self.tolerance: Tolerance = self.record.tolerance
        if precision:
            self.tolerance = TOLERANCES[choice("precision", precision, TOLERANCES)]
        if max_changed is not None:
            self.tolerance = self.tolerance.replace(changed_predictions=max_changed)
        self._sigmoid = ends_in_sigmoid(self._task, map(bundle.outputs, bundle.cases))
        self.session: Session | None = None
        self.notes: list[str] = []
        self.failed_run: tuple[Run, Run] | None = None  # the worst case, as it was recorded and as it failed

    def tally(self, name: str) -> OutputTally:
        return OutputTally(name, self._task, self.tolerance, self._top_k, self._sigmoid)

    def add(self, tally: OutputTally, case: Case, actual: Outputs) -> None:
        tally.add(case.name, self._bundle.outputs(case), actual, functools.partial(self._bundle.pixels, case))

    def of_models(
        self, model: PathLike | None, runtime: str, provider: str | None, *, batches: bool
    ) -> tuple[list[Check], str]:
        """The checks of `model`, or else of the bundle's own files, and what ran them."""
        own = [self._bundle.folder / name for name in (self.record.file, self.record.joined) if name]
        checks, engine = [], runtime
        for path in own if model is None else [model]:
            info = read_model_info(path)
            if info.has_other_spec_than(self._bundle.spec):
                raise BundleError(
                    f"{path}: was exported for another spec than {self._bundle.folder} holds; check both paths"
                )
            is_joined = PIXELS_KEY in info.metadata
            self.notes += jetpack_5_notes(info)
            try:
                session = open_session(path, runtime, provider)
                results = [self._of_joined(session)] if is_joined else self._of_plain(session, batches)
                if results[0].status == "failed" and not self.failed_run:
                    recorded, batch = self._inputs_of(results[0].findings[0].case, session)
                    self.failed_run = Run(own[0], recorded), Run(path, batch, runtime, provider)
                checks += results
                engine = session.description
            except UnavailableError as error:
                checks.append(Check("joined" if is_joined else "model", "unavailable", str(error)))
        return checks, engine

    def of_written_outputs(self, folder: PathLike) -> Check:
        tally = self.tally("model")
        for case in self._bundle.cases:
            actual = read_outputs(as_path(folder), case.name, self._bundle.outputs(case))
            if actual is None:
                tally.missed(case.name, f"no {case.name}.json, or no {case.name}.OUTPUT.npy or .raw for every output")
            else:
                self.add(tally, case, actual)
        return tally.result()

    def _inputs_of(self, name: str, session: Session) -> tuple[np.ndarray, np.ndarray]:
        """A case's tensor, and what this session took for it."""
        cases = {case.name: case for case in self._bundle.cases}
        if PIXELS_KEY not in session.info.metadata:
            return (self._bundle.tensor(cases[name])[None],) * 2
        if name in cases:
            tensor = self._bundle.tensor(cases[name])
            pixels = next(pixels for case, pixels in self._cases_for(session) if case.name == name)
        else:
            pixels, tensor = self._probes_for(session)[name]
        return tensor[None], pixels[None].astype(session.input.dtype)

    def _cases_for(self, joined: Session) -> Iterator[tuple[Case, Any]]:
        """The cases with outputs, each with its pixels, or None where those can't be had on this machine."""
        format, matrix, yuv_range, *_ = *joined.info.metadata[PIXELS_KEY].split(" "), None, None
        for given in cases_on(self._bundle, Route.of(format, matrix, yuv_range)):
            if given.case.outputs:
                is_at_hand = self._bundle.recorded_frame(given.case) is not None
                yield given.case, input_of(self._bundle, given) if is_at_hand else None

    def _probes_for(self, joined: Session) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Frames of the one size that a joined model takes, each with its tensor."""
        options = dict(zip(("format", "matrix", "range"), joined.info.metadata[PIXELS_KEY].split(" ")))
        is_nv12, (_, rows, columns, *_) = options["format"] == "nv12", (*(joined.input.shape or ()), None, None, None)
        if not (rows and columns):
            return {}
        size = rows * 2 // 3 if is_nv12 else rows, columns
        limits.check_image("source_pixels", size, f"the input of {joined.info.name}")
        frames = {
            probe.name + "-made": as_nv12(probe.pixels) if is_nv12 else probe.pixels for probe in sized_probes(size)
        }
        reference = Pipeline(self._bundle.spec, backend="reference")
        return {name: (frame, reference(frame, **options)) for name, frame in frames.items()}

    def _of_plain(self, session: Session, batches: bool) -> list[Check]:
        tally, batched = self.tally("model"), self.tally("batch")
        takes_batches = not session.input.shape or session.input.shape[0] is None
        waiting: list[tuple[str, np.ndarray, Outputs]] = []
        for case in self._bundle.cases:
            tensor = self._bundle.tensor(case)
            actual = session.run(tensor[None])
            self.add(tally, case, actual)
            if batches and takes_batches and case.tensor_shape == self._bundle.cases[0].tensor_shape:
                waiting.append((case.name, tensor, actual))
                if len(waiting) == _BATCH:
                    _compare_batch(session, waiting, batched)
                    waiting.clear()
        self.session = session
        if not batches:
            return [tally.result()]
        if not takes_batches:
            return [tally.result(), Check("batch", "skipped", "the model takes only a batch of one")]
        if len(waiting) == 1:
            name, tensor, _ = waiting[0]
            mirrored = tensor[:, ::-1]
            waiting.append((f"{name}, mirrored", mirrored, session.run(mirrored[None])))
        if waiting:
            _compare_batch(session, waiting, batched)
        return [tally.result(), batched.result()]

    def _of_joined(self, session: Session) -> Check:
        """A file that takes pixels is given every case that has its format and size."""
        tally, fitting = self.tally("joined"), 0
        for case, pixels in self._cases_for(session):
            if pixels is None:
                tally.missed(case.name, "its file decodes differently here")
            elif session.input.accepts((1, *pixels.shape)):
                fitting += 1
                self.add(tally, case, session.run(pixels[None].astype(session.input.dtype)))
        if not fitting and (probes := self._probes_for(session)):
            plain = open_session(self._bundle.folder / self.record.file)
            for name, (pixels, tensor) in probes.items():
                tally.add(name, plain.run(tensor[None]), session.run(pixels[None].astype(session.input.dtype)))
            self.notes.append(
                "No case has the model's input size, so it was compared with the bundle's model on probes."
            )
        return tally.result()


def _compare_batch(session: Session, singles: Sequence[tuple[str, np.ndarray, Outputs]], tally: OutputTally) -> None:
    try:
        together = session.run(np.stack([tensor for _, tensor, _ in singles]))
    except UnavailableError as error:
        tally.failed(singles[0][0], f"it runs alone but not in a batch of {len(singles)}: {error}")
        return
    for row, (name, _, alone) in enumerate(singles):
        tally.add(name, alone, {output: np.atleast_1d(values)[row : row + 1] for output, values in together.items()})
