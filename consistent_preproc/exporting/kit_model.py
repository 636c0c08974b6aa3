"""A bundle's model as the C kit's verify_golden takes it: golden_model.h, and the files that it names."""

from __future__ import annotations

import functools
import math
from pathlib import Path
from typing import Sequence

import numpy as np

from .._support.files import read_bytes
from ..adapters import ModelInputs
from ..bundle import Bundle, Case
from ..bundle.models import is_own
from ..checks.parity import ParityOptions, comparator_for
from ..outputs.comparator import ROOM_FOR_PROBES, Comparator, Recorded, with_names_of
from ..outputs.controls import negative_controls
from ..outputs.counts import Counts
from ..outputs.precisions import PRECISIONS
from ..outputs.tasks import Outputs, Part, Task
from ..outputs.tasks.classifier import Classifier
from ..outputs.tasks.detecting import Detector
from ..outputs.tasks.detr import Detr
from ..outputs.tasks.listing import ListDetector
from ..outputs.tasks.parts import FEATURES, PREDICTIONS, UNKNOWN
from ..outputs.tasks.segmenter import Segmenter
from ..outputs.tasks.yolov5 import YoloV5
from ..outputs.verdict import FEWEST_IMAGES
from ..runtimes import DEFAULT_RUNTIME, Port, Runtime
from ..runtimes.onnx_file import read_model_info, without_paths
from .kit_cases import braced, c_array, c_string, file_entry, kit_probes
from .model_recording import check_side_file

_MOST_OUTPUTS = 32  # as in compare_outputs.h
_ADD_IMAGES = "Export the kit with --with-images (with_images=True), which copies the model's inputs for them into it."
CHECK_ELSEWHERE = "Check the model with consistent-preproc check-parity, and pass --no-model here."


def runs_in_a_kit(file: Path | None) -> bool:
    return file is not None and Runtime().name_for(file) == DEFAULT_RUNTIME


class KitModel:
    """A float32 file is held to fp32, whatever it may be converted to. Any other, to the bundle's precision."""

    def __init__(self, bundle: Bundle, file: Path, inputs: ModelInputs, with_images: bool) -> None:
        assert bundle.model, "the caller has looked"
        self._bundle, self._record = bundle, bundle.model
        self._file, self._inputs, self._info = file, inputs, read_model_info(file)
        precision = None if is_own(bundle, file) and self._info.precision != "fp32" else self._info.precision
        self._comparator = self._bundles_comparator = comparator_for(bundle, ParityOptions(precision))
        images = [case for case in bundle.model_cases if not case.is_probe]
        self._images, self._leaves_images_out = images if with_images else [], bool(images) and not with_images
        self._probes = {
            index: case
            for index, case in enumerate(kit_probes(bundle))
            if case.outputs and not self._comparator.is_apart(is_probe=True)
        }
        if self._leaves_images_out and self._probes:
            self._comparator = self._comparator_of_probes()

    def _comparator_of_probes(self) -> Comparator:
        """So that no tolerance is widened by images that the kit does not have."""
        probes = Recorded(functools.partial(self._bundle.outputs, case) for case in self._probes.values())
        comparator = self._bundles_comparator
        return Comparator(
            comparator.layout,
            Recorded([]),
            probes,
            comparator.precision,
            score_threshold=comparator.rules.score_threshold,
        )

    def obstacle(self) -> str | None:
        """Why the kit can't run it, and what to do."""
        image, recorded = self._inputs.image, self._bundle.outputs(self._bundle.model_cases[0])
        given, taken = self._bundle.spec.output.dtype, image.port.dtype
        if self._inputs.batch_size not in (None, 1):
            return f"its batch is a constant other than 1. {CHECK_ELSEWHERE}"
        if given != taken and (given, taken) != ("float32", "float16"):
            return f"it takes {taken}, and the spec gives {given}. {CHECK_ELSEWHERE}"
        if image.is_adapted and not image.only_rounds:
            return f"it takes {image}, and the spec gives another form. Export the kit with --model."
        ports = with_names_of(recorded, {port.name: port for port in self._info.outputs})
        if not is_own(self._bundle, self._file) and not all(
            name in ports and ports[name].accepts(values.shape) for name, values in recorded.items()
        ):
            return f"its outputs have other names or shapes than the recorded ones. {CHECK_ELSEWHERE}"
        if len(self._info.outputs) > _MOST_OUTPUTS:
            return f"it has more than {_MOST_OUTPUTS} outputs. {CHECK_ELSEWHERE}"
        if self._images or self._probes:
            return None
        return self._too_few_images() or f"only your images have recorded outputs. {_ADD_IMAGES}"

    def _too_few_images(self) -> str | None:
        precision, count = self._comparator.precision, self._bundles_comparator.image_count
        if not precision.is_reduced or len(self._images) >= FEWEST_IMAGES:
            return None
        needs = f"at {precision.name} it is judged on {FEWEST_IMAGES} or more of your images"
        if count >= FEWEST_IMAGES:
            return f"{needs}, and the kit has none. {_ADD_IMAGES}"
        return f"{needs}, and the bundle has {count}. Record it with more (--images). {_ADD_IMAGES}"

    def _doubt(self) -> str | None:
        """Why outputs that agree would prove too little, and what to do."""
        if too_few := self._too_few_images():
            return too_few
        if doubt := _failed_controls(self._bundles_comparator):
            return doubt if self._images else f"{doubt} {_ADD_IMAGES}"
        if self._leaves_images_out and not self._probes_are_enough():
            return f"without your images, a broken model could pass too. {_ADD_IMAGES}"
        return None

    def _probes_are_enough(self) -> bool:
        on_probes, on_all = self._comparator, self._bundles_comparator
        if not _varying_parts(on_all) <= _varying_parts(on_probes) or _failed_controls(on_probes):
            return False
        # Every logit shows on every case. A probability or a class number shows a class only where that is found.
        scores = class_scores(on_all.task)
        has_logits = scores is None or scores.meaning is FEATURES
        return has_logits or _as_recorded(on_all).classes_now <= _as_recorded(on_probes).classes_now

    def write_files(self, folder: Path) -> str:
        """Copies the model into `folder`, and returns the list of its files, which needs no onnxruntime."""
        source = self._file.parent
        files = [file_entry(without_paths(self._file), folder, "model.onnx")]
        for name in self._info.side_files:
            check_side_file(name, self._file)
        files += [file_entry(read_bytes(source / name), folder, name) for name in sorted(self._info.side_files)]
        return "\n#define GOLDEN_HAS_MODEL_FILES" + c_array("golden_file", "golden_model_files", files)

    def write_runs(self, folder: Path) -> str:
        """Writes the inputs and outputs into `folder`, and returns the header's text."""
        cases = [*self._probes.values(), *self._images]
        rules = KitRules(self._comparator, self._bundle.outputs(cases[0]), [port.name for port in self._info.outputs])
        defined = {
            "PRECISION": c_string(self._comparator.precision.name),
            "IS_REDUCED": int(self._comparator.precision.is_reduced),
            "IS_OWN_RECORDING": int(not self._record.has_checkpoints_outputs),
            "DOUBT": c_string(self._doubt() or ""),
        }
        runs = [
            self._run(case.name, case, f"golden_cases + {index}, {{NULL, 0, 0}}", rules, folder)
            for index, case in self._probes.items()
        ]
        for number, case in enumerate(self._images, 1):
            name = f"your-image-{number}"  # its own name may tell of a person or a place
            tensor = file_entry(self._bundle.tensor(case).tobytes(), folder, f"{name}.tensor")
            runs.append(self._run(name, case, f"NULL, {tensor}", rules, folder))
        definitions = "".join(f"#define GOLDEN_{name} {value}\n" for name, value in defined.items())
        ports = [self._inputs.image.port, *self._inputs.others.values()]
        definitions += c_array("char *const", "golden_input_names", (c_string(port.name) for port in ports))
        definitions += c_array("ONNXTensorElementDataType", "golden_input_types", map(_element_type, ports))
        return definitions + rules.source() + c_array("golden_run", "golden_runs", runs)

    def _run(self, name: str, case: Case, source: str, rules: KitRules, folder: Path) -> str:
        outputs, entries = self._bundle.outputs(case), []
        for number, (output, values) in enumerate(outputs.items()):
            file = file_entry(values.astype("<f4").tobytes(), folder, f"{name}.output-{number}")
            entries.append(braced([file, *rules.channels(output, outputs)]))
        size = self._bundle.source_size(case)
        inputs = self._inputs.of([self._bundle.tensor(case)], [size]).values()
        shapes = [braced([values.ndim, braced(values.shape or [0])]) for values in inputs]
        room = ROOM_FOR_PROBES if case.is_probe else 1
        return braced([c_string(name), source, braced(size), braced(shapes), room, braced(entries)])


def _element_type(port: Port) -> str:
    return f"ONNX_TENSOR_ELEMENT_DATA_TYPE_{'FLOAT' if port.dtype == 'float32' else port.dtype.upper()}"


def _varying_parts(comparator: Comparator) -> set[str]:
    return {name for name, scale in comparator.overall_scales.items() if scale.reach.any()}


def _as_recorded(comparator: Comparator) -> Counts:
    return sum((comparator.compare("", outputs, outputs).counts for outputs in comparator.judged), Counts())


def _failed_controls(comparator: Comparator) -> str:
    """What the parity check would say of a model that gives exactly the recorded outputs, if that is not a pass."""
    checks, remedies = negative_controls(comparator, _as_recorded(comparator))
    return " ".join([*(f"{check.summary}." for check in checks if check.status != "passed"), *remedies])


class KitRules:
    """The comparator's rules, as the constants that the kit's compare_outputs.h applies.

    `sample` has the outputs of one case, and `file_names` are those of the outputs in the model's file.
    """

    def __init__(self, comparator: Comparator, sample: Outputs, file_names: Sequence[str]) -> None:
        self._comparator, self._sample = comparator, sample
        # As in the parity check, the name of an only output does not matter.
        self._names = list(file_names if len(sample) == len(file_names) == 1 else sample)

    def source(self) -> str:
        listed = self._comparator.task.listed_outputs if isinstance(self._comparator.task, ListDetector) else []
        tolerances: list[str] = []
        arrays, ports = "", []
        for number, (name, output) in enumerate(zip(self._names, self._sample)):
            by_channel = np.zeros(self.channels(output, self._sample)[0], int)
            for part in self._parts_of(output):
                own = self._tolerances(part)
                channels = slice(None) if part.channels is None else list(part.channels)
                by_channel[channels] = len(tolerances) + np.arange(len(own))
                tolerances += own
            shortest = by_channel[:1] if (by_channel == by_channel[0]).all() else by_channel
            arrays += f"static const int tolerances_of_{number}[] = {braced(shortest.tolist())};\n"
            ports.append(braced([c_string(name), int(output in listed), len(shortest), f"tolerances_of_{number}"]))
        return "".join(
            [
                c_array("golden_tolerance", "golden_tolerances", tolerances),
                arrays,
                c_array("golden_port", "golden_ports", ports),
                f"\nstatic const golden_predictions golden_scores = {self._predictions()};\n",
            ]
        )

    def channels(self, output: str, outputs: Outputs) -> tuple[int, int]:
        """How many there are, and how many values lie between one and the next."""
        axis, shape = self._parts_of(output)[0].axis, outputs[output].shape
        return (1, 1) if axis is None else (shape[axis], max(math.prod(shape[axis % len(shape) + 1 :]), 1))

    def _parts_of(self, output: str) -> list[Part]:
        """They share one axis."""
        return [part for part in self._comparator.task.parts if part.output == output]

    def _tolerances(self, part: Part) -> list[str]:
        """A golden_tolerance for the whole part, or one for each channel of an unknown one."""
        scale, fp32, meaning = self._comparator.scales[part.name], PRECISIONS["fp32"], part.meaning
        rounding, limit = scale.rounding, self._comparator.largest_allowed(part)
        close = rounding + scale.reach * fp32.largest * meaning.largest
        typical = scale.spread * fp32.typical * meaning.typical
        if part.is_whole_numbers:
            is_prediction = meaning is PREDICTIONS and isinstance(self._comparator.task, (Classifier, Segmenter))
            close = limit = np.array([np.inf if is_prediction else 0])  # predictions are counted apart
            rounding, typical = np.zeros(1), np.array([np.inf])
        rows = np.transpose(np.broadcast_arrays(rounding, typical, close, limit)).tolist()
        names = [f"channel {index} of {part.name}" for index in range(len(rows))] if meaning is UNKNOWN else [part.name]
        return [braced([c_string(name), meaning.power, *map(_c_double, row)]) for name, row in zip(names, rows)]

    def _predictions(self) -> str:
        task, precision, sample = self._comparator.task, self._comparator.precision, self._sample
        part = class_scores(task)
        if part is None:
            return braced(["NO_PREDICTIONS", '""', 0, 0, 0, 0, 0, 0, 0])
        channels = part.channels or range(self.channels(part.output, sample)[0])
        classes = channels[-1] + 1 - channels[0]
        scoring, threshold, unit = "PROBABILITIES", -1.0, self._comparator.unit
        if isinstance(task, Detector):
            threshold, unit = (
                task.threshold(self._comparator.rules),
                "boxes before NMS" if task.iou_threshold else "boxes",
            )
        elif classes == 1:  # a lone score stands against its opposite
            threshold = 0.5

        if isinstance(task, ListDetector):
            scoring = "LISTED"
        elif isinstance(task, YoloV5):
            scoring = "TIMES_OBJECTNESS"
        elif part.meaning is PREDICTIONS:
            scoring = "CLASS_NUMBERS"
        elif part.meaning is FEATURES and (task.head.sigmoid or classes == 1):
            scoring = "SIGMOID"
        elif isinstance(task, Detr):
            scoring, classes = "SOFTMAX_WITH_BACKGROUND", classes - 1
        elif part.meaning is FEATURES:
            scoring = "SOFTMAX"
        place = list(sample).index(part.output), channels[0], classes
        has_logit_tie = part.meaning is FEATURES and not isinstance(task, Detector)
        logit_tie = _c_double(float(self._comparator.rules.logit_tie) if has_logit_tie else math.inf)
        return braced([scoring, f'"{unit}"', *place, threshold, precision.score_tie, logit_tie, precision.changed])


def class_scores(task: Task) -> Part | None:
    """The part that predictions are read from, if the kit knows its layout."""
    if isinstance(task, Detector):
        return task.parts[2 if isinstance(task, YoloV5) else 1]
    is_known = isinstance(task, Segmenter) or (isinstance(task, Classifier) and not task.unread)
    return task.parts[0] if is_known else None


def _c_double(value: float) -> str:
    return "HUGE_VAL" if math.isinf(value) else repr(value)
