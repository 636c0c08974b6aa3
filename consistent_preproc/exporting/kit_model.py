"""A bundle's model as the C kit's verify_golden takes it: golden_model.h, and the files that it names."""

from __future__ import annotations

import functools
from pathlib import Path

from .._support.files import read_bytes
from ..bundle import Bundle, Case
from ..checks.parity import ParityOptions, comparator_for
from ..outputs.comparator import ROOM_FOR_PROBES, Comparator
from ..outputs.controls import negative_controls
from ..outputs.counts import Counts
from ..outputs.recorded import Recorded
from ..outputs.tasks.parts import FEATURES
from ..outputs.verdict import FEWEST_IMAGES
from ..runtimes.onnx_file import read_model_info
from ..runtimes.onnx_stripping import without_paths
from .kit_cases import braced, c_array, c_string, file_entry, kit_probes
from .kit_rules import KitRules, class_scores

_INPUT_TYPES = {"float32": "FLOAT", "float16": "FLOAT16", "uint8": "UINT8", "int8": "INT8"}
_MOST_OUTPUTS = 32  # as in compare_outputs.h
_ADD_IMAGES = "Export the kit with --with-images (with_images=True), which copies the model's inputs for them into it."
_CHECK_ELSEWHERE = "Check the model with consistent-preproc check-parity, and pass --no-model here."


class KitModel:
    """A float32 file is held to fp32, whatever it may be converted to. Any other, to the bundle's precision."""

    def __init__(self, bundle: Bundle, with_images: bool) -> None:
        assert bundle.model, "the caller has looked"
        self._bundle, self._record = bundle, bundle.model
        self._info = read_model_info(self._record.file)
        is_reduced = self._info.is_quantized or self._info.has_float16
        self._comparator = self._bundles_comparator = comparator_for(
            bundle, ParityOptions(None if is_reduced else "fp32")
        )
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
        given, taken = self._bundle.spec.output.dtype, self._info.input.dtype
        if (self._info.input.shape or (None,))[0] not in (None, 1):
            return f"its batch is a constant other than 1. {_CHECK_ELSEWHERE}"
        if given != taken and (given, taken) != ("float32", "float16"):
            return f"it takes {taken}, and the spec gives {given}. {_CHECK_ELSEWHERE}"
        if len(self._info.outputs) > _MOST_OUTPUTS:
            return f"it has more than {_MOST_OUTPUTS} outputs. {_CHECK_ELSEWHERE}"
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
        source = self._bundle.folder
        files = [file_entry(without_paths(self._record.file), folder, "model.onnx")]
        files += [file_entry(read_bytes(source / name), folder, name) for name in sorted(self._info.side_files)]
        return "\n#define GOLDEN_HAS_MODEL_FILES" + c_array("golden_file", "golden_model_files", files)

    def write_runs(self, folder: Path) -> str:
        """Writes the inputs and outputs into `folder`, and returns the header's text."""
        cases = [*self._probes.values(), *self._images]
        rules = KitRules(self._comparator, self._bundle.outputs(cases[0]), [port.name for port in self._info.outputs])
        defined = {
            "INPUT": c_string(self._info.input.name),
            "INPUT_TYPE": f"ONNX_TENSOR_ELEMENT_DATA_TYPE_{_INPUT_TYPES[self._info.input.dtype]}",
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
        return definitions + rules.source() + c_array("golden_run", "golden_runs", runs)

    def _run(self, name: str, case: Case, source: str, rules: KitRules, folder: Path) -> str:
        outputs, entries = self._bundle.outputs(case), []
        for number, (output, values) in enumerate(outputs.items()):
            file = file_entry(values.astype("<f4").tobytes(), folder, f"{name}.output-{number}")
            entries.append(braced([file, *rules.channels(output, outputs)]))
        room = ROOM_FOR_PROBES if case.is_probe else 1
        return braced([c_string(name), source, braced([1, *case.tensor_shape]), room, braced(entries)])


def _varying_parts(comparator: Comparator) -> set[str]:
    return {name for name, scale in comparator.overall_scales.items() if scale.reach.any()}


def _as_recorded(comparator: Comparator) -> Counts:
    return sum((comparator.compare("", outputs, outputs).counts for outputs in comparator.judged), Counts())


def _failed_controls(comparator: Comparator) -> str:
    """What the parity check would say of a model that gives exactly the recorded outputs, if that is not a pass."""
    checks, remedies = negative_controls(comparator, _as_recorded(comparator))
    return " ".join([*(f"{check.summary}." for check in checks if check.status != "passed"), *remedies])
