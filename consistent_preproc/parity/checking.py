"""check_parity: the options, and the runs that they ask for."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Iterator, Mapping

from .._support.environment import changes, describe_environment
from .._support.files import PathLike, as_path
from ..bundle import Bundle, Case, ModelRecord
from ..errors import BundleError, Error, InputError, UnavailableError
from ..models.onnxfile import PIXELS_KEY, ModelInfo, read_model_info
from ..models.precisions import precision_named
from ..models.runtimes import Runtime, Session, open_session
from ..models.tasks import Layout, Outputs, chosen_layout, layout_in
from ..models.tensorrt import jetpack_5_notes
from ..results.report import Check, Difference, Report
from .batches import check_batch
from .engines import read_outputs
from .judge import Judge
from .layers import Run, between_runs
from .recorded import Recorded
from .remarks import ONNX_OUTPUTS, notes_on_layout, notes_on_precision, training_mode
from .spoiling import self_test
from .tally import OutputTally
from .totals import Totals
from .trials import Trial, scope_checks, trials_for


def check_parity(
    bundle: PathLike,
    *,
    model: PathLike | None = None,
    runtime: str = "onnxruntime",
    provider: str | None = None,
    runtime_options: Mapping[str, str] | None = None,
    precision: str | None = None,
    max_changed: float | None = None,
    task: str | None = None,
    top_k: int = 1,
    score_threshold: float | None = None,
    outputs_from: PathLike | None = None,
    trace: bool = True,
) -> Report:
    """Runs the bundle's model, or `model`, on the recorded tensors and compares every output.

    The runtime has its own defaults. `runtime_options` are the settings that your program gives it: onnxruntime's
    session config entries, or OpenVINO's properties.
    `precision` (fp32, tf32, fp16 or int8) takes the place of the recorded one, and `max_changed` of its share of
    predictions that may change. `score_threshold` is the one that your application applies to a detector's boxes.
    `outputs_from` is a folder that another engine wrote its outputs to.
    On a failure, `trace` looks for the first node that diverges from the bundle's model on onnxruntime's CPU.
    """
    if outputs_from is not None and (model or provider):
        raise InputError("outputs that were written already can't go with a model or a provider")
    opened = Bundle(bundle)
    parity = Parity(
        opened, precision=precision, max_changed=max_changed, task=task, top_k=top_k, score_threshold=score_threshold
    )
    if outputs_from is not None:
        checks, engine = parity.of_written_outputs(outputs_from), f"outputs in {outputs_from}"
    else:
        checks, engine = parity.of_models(model, Runtime(runtime, provider, runtime_options))
    environment = changes(opened.manifest.environment, describe_environment())
    report = Report(str(bundle), opened.manifest.fingerprint, engine, [files_check(opened), *checks], environment)
    report.notes = list(dict.fromkeys([*parity.notes, *parity.portability_notes]))
    report.differences, report.against_onnx_outputs = parity.causes, parity.is_against_onnx_outputs
    if trace and parity.failed_run and not parity.causes:
        _trace(report, parity.judge, *parity.failed_run)
    return report


def _trace(report: Report, judge: Judge, recorded: Run, failed: Run) -> None:
    if Path(recorded.model).samefile(failed.model) and failed.runtime.is_default:
        report.notes.append("No layer is named: the bundle's own model on the CPU has nothing to be traced against.")
        return
    try:
        found = between_runs(recorded, failed, judge.precision)
    except Error as error:
        report.notes.append(f"No layer is named: {error}")
        return
    if found is None:
        report.notes.append("No layer is named: the tensors that both graphs have by name agree, once each is exposed.")
        return
    report.first_layer = found.layer
    report.differences.append(Difference("model", found.message, found.remedy, found.is_certain))


def files_check(bundle: Bundle) -> Check:
    """A Bundle exists only once its checksums have held."""
    count = len(bundle.checked_files)
    return Check("files", "passed", f"{count} checksums match", count)


class Parity:
    """Checks models against one bundle, and keeps what the report will say of them."""

    def __init__(
        self,
        bundle: Bundle,
        *,
        precision: str | None = None,
        max_changed: float | None = None,
        task: str | None = None,
        top_k: int = 1,
        score_threshold: float | None = None,
    ) -> None:
        if bundle.manifest.model is None:
            raise UnavailableError(
                f"{bundle.folder}: has no recorded model outputs to compare with; "
                "record them with export() or make-golden --model"
            )
        self._bundle = bundle
        self._record: ModelRecord = bundle.manifest.model
        self._own_file = bundle.folder / self._record.file
        readers = [(case.is_probe, functools.partial(bundle.outputs, case)) for case in bundle.model_cases]
        self.judge = Judge(
            self._layout(task),
            Recorded(read for is_probe, read in readers if not is_probe),
            Recorded(read for is_probe, read in readers if is_probe),
            precision_named(precision) if precision else self._record.recorded_precision,
            max_changed=max_changed,
            top_k=top_k,
            score_threshold=self._record.score_threshold if score_threshold is None else score_threshold,
        )
        self.session: Session | None = None
        self.notes = list(notes_on_layout(self.judge))
        self.is_against_onnx_outputs = self._record.is_own_recording
        if self.is_against_onnx_outputs:
            self.notes.append(ONNX_OUTPUTS)
        self.portability_notes: list[str] = []
        self.causes: list[Difference] = []
        self.failed_run: tuple[Run, Run] | None = None  # the worst case, as it was recorded and as it failed

    def _layout(self, task: str | None) -> Layout:
        record, sample = self._record, self._bundle.outputs(self._bundle.model_cases[0])
        if record.head is not None:
            return chosen_layout(task, Layout(record.task, record.head, record.task_is_guess), sample)
        # Format 1 has no head, "values" wherever it could not tell, and no word on whether its task was a guess.
        named = task or (None if record.task == "values" else record.task)
        layout = chosen_layout(named, layout_in(read_model_info(self._own_file).metadata), sample)
        return layout if task else layout._replace(is_guess=True)

    def tally(self, name: str) -> OutputTally:
        return OutputTally(name, self.judge)

    def add(self, tally: OutputTally, case: Case, actual: Outputs) -> None:
        picture = functools.partial(self._bundle.pixels, case)
        tally.add(case.name, self._bundle.outputs(case), actual, is_probe=case.is_probe, picture=picture)

    def of_models(self, model: PathLike | None, runtime: Runtime) -> tuple[list[Check], str]:
        """The checks of `model`, or else of the bundle's own files, and what ran them."""
        own = [self._bundle.folder / name for name in (self._record.file, self._record.joined) if name]
        checks: list[Check] = []
        seen: list[Totals] = []
        engine = runtime.name
        for path in own if model is None else [as_path(model)]:
            info = self._inspected(path)
            name = "joined" if PIXELS_KEY in info.metadata else "model"
            if cause := training_mode(info):
                self.causes.append(cause)
                checks.append(Check(name, "failed", cause.message))
                continue
            try:
                session, tally = runtime.open(path), self.tally(name)
                self._run(session, tally)
                result = tally.result()
                more = (
                    [check_batch(session, self._bundle, self.judge)]
                    if name == "model"
                    else list(scope_checks(self._bundle, info))
                )
            except UnavailableError as error:
                checks.append(Check(name, "unavailable", str(error)))
                continue
            if result.status == "failed" and result.findings and not self.failed_run:
                worst = self._worst_trial(session, result)
                assert worst.given is not None, "a trial that was missed is not chosen"
                self.failed_run = Run(self._own_file, worst.tensor), Run(path, worst.given, runtime)
                self.notes += notes_on_precision(info, self.judge)
                self._try_exact_options(path, runtime, session)
            if name == "model":
                self.session = session
            checks, engine, seen = [*checks, result, *more], session.description, [*seen, tally.judged]
        return self._with_self_test(checks, seen), engine

    def of_written_outputs(self, folder: PathLike) -> list[Check]:
        tally, is_list = self.tally("model"), not self.judge.task.has_fixed_rows
        for case in self._bundle.model_cases:
            actual = read_outputs(as_path(folder), case.name, self._bundle.outputs(case), is_list)
            if actual is None:
                tally.missed(case.name, f"no {case.name}.json, or no {case.name}.OUTPUT.npy or .raw for every output")
            else:
                self.add(tally, case, actual)
        return self._with_self_test([tally.result()], [tally.judged])

    def _with_self_test(self, checks: list[Check], seen: list[Totals]) -> list[Check]:
        if any(check.status in ("failed", "unavailable") for check in checks):
            return checks
        more_checks, notes = self_test(self.judge, seen[0])
        self.notes += notes
        return [*checks, *more_checks]

    def _inspected(self, path: Path) -> ModelInfo:
        info = read_model_info(path)
        if info.has_other_spec_than(self._bundle.spec):
            raise BundleError(
                f"{path}: was exported for another spec than {self._bundle.folder} holds; check both paths"
            )
        self.portability_notes += jetpack_5_notes(info)
        return info

    def _run(self, session: Session, tally: OutputTally) -> None:
        plain = None
        for trial in self._trials(session):
            if trial.given is None:
                tally.missed(trial.name, "its file decodes differently here")
            elif trial.case:
                self.add(tally, trial.case, session.run_one(trial.given))
            else:
                plain = plain or open_session(self._own_file)
                actual = session.run_one(trial.given)
                tally.add(trial.name, plain.run_one(trial.tensor), actual, is_probe=trial.is_probe)
        if plain:
            made = "probes and images" if self.judge.precision.is_reduced else "probes"
            self.notes.append(f"It was compared with the bundle's model on {made} of its own size and format.")

    def _try_exact_options(self, path: Path, runtime: Runtime, failed: Session) -> None:
        """Some runtimes cut their arithmetic short by default. If the model passes without that, it is the cause."""
        if failed.exact_option is None:
            return
        key, value, without_it = failed.exact_option
        tally = self.tally("model")
        self._run(runtime._replace(options={**(runtime.options or {}), key: value}).open(path), tally)
        if tally.result().status == "passed":
            fix = f"Set {key} to {value} in your program, and check with --runtime-option {key}={value}."
            self.causes.append(Difference("model", f"{without_it}; with {key}={value} the model passes", fix))

    def _worst_trial(self, session: Session, check: Check) -> Trial:
        """An image if any failed. A probe lies outside a quantised model's ranges, so it diverges early anyway."""
        ranks = {finding.case: rank for rank, finding in reversed(list(enumerate(check.findings)))}
        failed = (trial for trial in self._trials(session) if trial.name in ranks and trial.given is not None)
        return min(failed, key=lambda trial: (self.judge.is_apart(trial.is_probe), ranks[trial.name]))

    def _trials(self, session: Session) -> Iterator[Trial]:
        return trials_for(self._bundle, session.info, needs_images=self.judge.precision.is_reduced)
