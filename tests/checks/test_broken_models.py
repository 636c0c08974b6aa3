"""The measure of the parity check: faults in real ONNX files that it must not pass, and conversions that it must."""

import pytest
from conversions import EXACT_INT8, PRECISIONS, computing_in, converted, planted, tensors_of
from helpers import read_once
from marks import marked
from zoo import FAULTS_OF_ANY, PRE, ZOO, checkpoints

import consistent_preproc as cp
from consistent_preproc.checks.parity import checking
from consistent_preproc.outputs.tasks import DETR_TASKS, TASKS

pytestmark = pytest.mark.usefixtures("without_4k_probes")


def statuses(name, folder, photos, monkeypatch, one_in):
    """The exit status by fault, precision, and whether the task was named. The sound conversion's fault is "".

    A fault has eight such settings, and one in every `one_in` of them is run. The choice moves on with each fault.
    """
    animal, tensors = ZOO[name], [PRE(path) for path in sorted(photos.iterdir())]
    sources = checkpoints(animal, folder, tensors)
    required_task = animal.task if animal.task in DETR_TASKS else None
    bundle = cp.make_golden(PRE, folder / "bundle", images=photos, model=sources[""], task=required_task)
    read_once(bundle, monkeypatch, checking)
    found = {}
    in_outputs = {**animal.faults, **FAULTS_OF_ANY}
    for number, precision in enumerate(PRECISIONS):
        options = {"op_types_to_quantize": ["Conv", "Relu"]} if precision == "int8" else {}
        for turn, fault in enumerate([*sources, *in_outputs], list(ZOO).index(name)):
            file = folder / f"{fault}.{precision}.onnx"
            settings = enumerate((animal.task, None))
            tasks = [task for step, task in settings if not fault or (number + 2 * step + turn) % one_in == 0]
            if tasks and fault in sources:
                converted(sources[fault], file, precision, tensors_of(bundle), **options)
            elif tasks:
                port, change = in_outputs[fault]
                planted(folder / f".{precision}.onnx", file, port, **change)
            for task in tasks:
                checked = {"precision": precision, "task": task, "runtime_options": EXACT_INT8}
                with computing_in("tf32" if precision == "tf32" else "fp32"):
                    report = cp.check_parity(bundle, model=file, trace=False, **checked)
                found[fault, precision, task is not None] = report.exit_status
    return found


@pytest.mark.parametrize("name", marked(ZOO, quick=0))
@pytest.mark.parametrize("one_in", marked([4, 1], default=1))
def test_no_broken_model_passes_and_every_sound_one_does(name, one_in, tmp_path, ten_photos, monkeypatch):
    found = statuses(name, tmp_path, ten_photos, monkeypatch, one_in)
    assert {key: status for key, status in found.items() if key[0] and status != 1} == {}
    named, unnamed = ([found["", precision, has_task] for precision in PRECISIONS] for has_task in (True, False))
    # An untrained detector's scores crowd the threshold, so INT8 really changes about as many boxes as it may.
    finds_boxes = ZOO[name].task not in ("classifier", "classifier-sigmoid", "segmenter", "embedding", "values")
    assert named in ([[0, 0, 0, 0], [0, 0, 0, 4]] if finds_boxes else [[0, 0, 0, 0]])
    if name == "end-to-end pose":  # its rows change places, and nothing says that they may
        assert unnamed[0] == 4 and 0 not in unnamed
    else:  # a raw head has no predictions that could be compared
        assert unnamed == ([4] * 4 if name in ("ultralytics", "yolov5", "segment", "pose", "obb") else named)


def test_those_are_every_task_and_over_fifteen_kinds_of_fault():
    assert {animal.task for animal in ZOO.values()} == set(TASKS)
    assert len({fault for animal in ZOO.values() for fault in animal.faults}) >= 15
