"""A stored manifest of any format, as today's checks need it. No other code asks which format a bundle has."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import NamedTuple

from .._support.files import read_bytes
from ..adapters import OtherInput, Reading
from ..errors import without_caveats
from ..inputs import to_frame
from ..inputs.kinds import KindRules, kinds_of, usual_kinds
from ..outputs.precisions import PRECISIONS, Precision
from ..outputs.tasks import Layout, chosen_layout, layout_in
from ..runtimes import DEFAULT_RUNTIME
from ..runtimes.onnx_file import read_model_info
from ..spec import Spec
from .manifest import Case, Manifest, ModelRecord, Tiling, Tolerance, array_digest
from .output_files import read_output

_LEAST_SHARE_OF_PEAK = {"int8": 0.2, "fp16": 0.02, "tf32": 0.005, "fp32": 0}


class RecordedModel(NamedTuple):
    file: Path | None
    joined: Path | None
    outputs: tuple[str, ...]
    layout: Layout
    precision: Precision
    score_threshold: float | None
    has_checkpoints_outputs: bool  # or else those of the model's file itself
    other_inputs: tuple[OtherInput, ...]
    reading: Reading  # of that file
    recorded_in: str | None  # the precision, unless that is the checkpoint's or the ONNX file's
    classes: tuple[str, ...] | None  # their names
    tiling: Tiling | None


class Contents(NamedTuple):
    cases: tuple[Case, ...]
    model: RecordedModel | None
    kind_rules: KindRules
    turned_by_xmp: frozenset[str] = frozenset()  # the cases that were recorded so, whatever the spec says


def upgrade(manifest: Manifest, spec: Spec, folder: Path) -> Contents:
    """For a bundle whose checksums have held."""
    rules = KindRules(manifest.file_kinds, manifest.file_kinds_left_out or ())
    if manifest.format == 2 and set(manifest.file_kinds) != set(usual_kinds(spec)):  # so the user chose them
        rules = KindRules.only(manifest.file_kinds)
    model = _model(manifest.model, manifest.cases, folder) if manifest.model else None
    contents = Contents(manifest.cases, model, rules.requiring(manifest.file_kinds_seen))
    if manifest.format > 1:
        return contents
    cases = tuple(case.replace(kind="exif") if case.name == "exif-rotated" else case for case in manifest.cases)
    turned = frozenset(case.name for case in cases if _was_turned_by_xmp(case, spec, folder))
    return contents._replace(cases=cases, turned_by_xmp=turned)


def _model(record: ModelRecord, cases: tuple[Case, ...], folder: Path) -> RecordedModel:
    if record.head:
        layout = Layout(record.task, record.head, record.task_is_guess, names_class_scores=True)
    else:  # format 1 has "values" wherever it could not tell, and does not say whether its task was a guess
        files = next(case.outputs for case in cases if case.outputs)
        sample = {name: read_output(folder / files[name]) for name in record.outputs}
        declared = (
            layout_in(read_model_info(folder / record.file).metadata) if record.file and not record.converted else None
        )
        layout = chosen_layout(None if record.task == "values" else record.task, declared, sample)
        layout = layout._replace(is_guess=True, names_class_scores=True)
    converted = record.converted
    return RecordedModel(
        file=folder / record.file if record.file else None,
        joined=folder / record.joined if record.joined else None,
        outputs=record.outputs,
        layout=layout,
        precision=_precision_of(record.tolerance) if record.tolerance else PRECISIONS[record.precision],
        score_threshold=record.score_threshold,
        has_checkpoints_outputs=not (converted or record.recorded_by.startswith(DEFAULT_RUNTIME)),
        other_inputs=record.other_inputs or (),
        reading=Reading.of(converted.model_input, None, converted.model_boxes) if converted else Reading(),
        recorded_in=converted.precision or record.precision if converted else None,
        classes=record.classes,
        tiling=record.tiling,
    )


def _precision_of(tolerance: Tolerance) -> Precision:
    name = next(name for name, share in _LEAST_SHARE_OF_PEAK.items() if tolerance.of_peak >= share)
    return PRECISIONS[name]._replace(changed=tolerance.changed_predictions)


def _was_turned_by_xmp(case: Case, spec: Spec, folder: Path) -> bool:
    """Format 1 left the orientation to the recording machine's Pillow, which may have taken it from XMP."""
    if case.input and case.is_file and not case.is_probe:
        with contextlib.suppress(Exception), without_caveats():  # a file that does not decode is reported elsewhere
            content = read_bytes(folder / case.input)
            if "xmp" in kinds_of(content):
                frame = to_frame(content, spec.decode.replace(exif="apply_with_xmp"))
                return frame.size == case.decoded_size and array_digest(frame.rgb()) == case.decoded_sha256
    return False
