"""export-onnx: a preprocessing graph, alone or joined to a model, that has been run on probe images."""

from __future__ import annotations

import warnings
from typing import Any, Iterator

import numpy as np
import onnx

from ..._support.files import PathLike
from ...errors import Caveat, MismatchError, UnsupportedError, first_line
from ...inputs import to_frame
from ...mistakes.probes import as_nv12, plan_if_possible, proof_probes, sized_probes
from ...outputs.precisions import PRECISIONS
from ...plan import make_plan
from ...plan.kernels.taps import Arithmetic, FloatArithmetic
from ...plan.stages import NormalizeStage, Resample, Stage, WarpStage
from ...results.distance import distance
from ...runtimes import Runtime, open_session
from ...spec import Spec
from ...spec.wording import by
from ..reference import run_stages
from .graph import PixelInput, build_model
from .graph.joining import join

CHECKED_KEY = "consistent_preproc.checked"


def checked_graph(spec: Spec, pixels: PixelInput, model: PathLike | None = None) -> onnx.ModelProto:
    pixels = pixels.checked()
    frames = list(_frames(spec, pixels))
    if not frames:
        make_plan(spec, (1080, 1920))  # which names the step
        raise UnsupportedError("the spec's steps leave nothing of any probe image, so the graph can't be checked")
    alone, whole = (build_model(spec, pixels), None) if model is None else join(spec, pixels, model)
    run, engine = _runner(alone)
    for frame in frames:
        source = to_frame(frame, spec.decode, pixels.format, pixels.matrix, pixels.range)
        expected = np.ascontiguousarray(run_stages(source.rgb(), make_plan(spec, source.size).stages))
        batch = frame[None].astype(pixels.dtype)
        if gap := distance(expected, run(batch)[0], spec):
            raise MismatchError(f"the graph is not exact on {engine}: on a {by(frame.shape)} probe {gap}")
        if whole is not None and model is not None and frame is frames[0]:
            _check_joined(whole, frame, model, expected)
    result = alone if whole is None else whole
    result.metadata_props.add(key=CHECKED_KEY, value=f"identical on {len(frames)} probe images, on {engine}")
    for caveat in caveats(spec, pixels):
        warnings.warn(caveat, Caveat, stacklevel=3)
    return result


def serialized(model: onnx.ModelProto) -> bytes:
    try:
        return bytes(model.SerializeToString())
    except Exception as error:  # protobuf's limit, under an error type that varies
        raise UnsupportedError(
            f"the joined model is over 2 GB ({first_line(error)})", "keep the two files apart"
        ) from error


def _runner(model: onnx.ModelProto) -> tuple[Any, str]:
    content, name = serialized(model), model.graph.input[0].name
    if not Runtime().is_installed:
        from onnx.reference import ReferenceEvaluator

        def evaluate(batch: np.ndarray) -> Any:
            with np.errstate(all="ignore"):  # in values that a Where discards
                return ReferenceEvaluator(model).run(None, {name: batch})[0]  # type: ignore[index]

        warnings.warn(
            "onnxruntime is not installed, so the graph is checked on onnx's reference evaluator", Caveat, stacklevel=4
        )
        return evaluate, f"the reference evaluator of onnx {onnx.__version__}"
    session = open_session(content)
    return lambda batch: next(iter(session.run_batch(batch).values())), session.description


def _frames(spec: Spec, pixels: PixelInput) -> Iterator[np.ndarray]:
    for probe in sized_probes(pixels.size) if pixels.size else proof_probes(spec):
        if pixels.format != "nv12":
            yield probe.pixels
            continue
        height, width = (side // 2 * 2 for side in probe.pixels.shape[:2])
        if height and width and plan_if_possible(spec, (height, width)):
            yield as_nv12(probe.pixels)


def _check_joined(joined: onnx.ModelProto, pixels: np.ndarray, model: PathLike, tensor: np.ndarray) -> None:
    plain = open_session(model)
    expected, actual = plain.run_one(tensor), open_session(serialized(joined)).run_one(pixels)
    for name, values in expected.items():
        noise = PRECISIONS["fp32"].rounding * np.abs(values.astype(np.float64)).max(initial=1)
        if actual[name].shape != values.shape or not np.allclose(actual[name], values, rtol=1e-3, atol=noise):
            raise MismatchError(f"joined to the preprocessing, {model} gives another {name!r} than it does alone")


def caveats(spec: Spec, pixels: PixelInput) -> Iterator[str]:
    stages = make_plan(spec, pixels.size).stages if pixels.size else ()
    if any(isinstance(stage, Resample) and stage.filter.arithmetic is Arithmetic.FLOAT_SUM for stage in stages):
        yield (
            "opencv.area at this size rounds in float32, so it is exact only on a runtime that keeps the order of "
            "additions; TensorRT does not promise that, so check it with verify-golden --backend onnx --provider"
        )
    if any(map(_rounds_in_float32, stages)):
        yield (
            "this graph rounds in float32, and takes float64 nodes for a kernel that fuses multiply-adds. It is "
            "exact only on onnxruntime, which keeps each node as it is; with TensorRT, use the C kit"
        )


def _rounds_in_float32(stage: Stage) -> bool:
    if isinstance(stage, Resample):
        return isinstance(stage.filter.arithmetic, FloatArithmetic)
    return stage.kernel == "opencv.linear@5" if isinstance(stage, WarpStage) else isinstance(stage, NormalizeStage)
