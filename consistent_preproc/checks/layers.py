"""Which layer of a model is the first to diverge."""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple, Sequence

import numpy as np

from ..bundle import Tolerance
from ..extras import require
from ..files import PathLike
from ..models.runtimes import open_session

_KEPT_VALUES = 20_000
_NODES_PER_RUN = 120  # every output that is exposed stays in memory until the run ends
_FLOAT32_NOISE = 1e-4  # of a tensor's peak


class Sample(NamedTuple):
    """An even spread of one intermediate tensor's values."""

    name: str
    layer: str
    shape: tuple[int, ...]
    values: np.ndarray

    @classmethod
    def of(cls, name: str, layer: str, tensor: np.ndarray) -> Sample:
        positions = np.linspace(0, tensor.size - 1, min(tensor.size, _KEPT_VALUES)).astype(np.int64)
        return cls(name, layer, tensor.shape, tensor.ravel()[positions].astype(np.float64))

    def error_of(self, other: Sample) -> float:
        """The largest difference, as a share of this sample's peak."""
        if self.shape != other.shape:
            return np.inf
        finite = np.abs(self.values[np.isfinite(self.values)])
        with np.errstate(all="ignore"):
            same = (self.values == other.values) | (np.isnan(self.values) & np.isnan(other.values))
            error = np.where(same, 0, np.abs(self.values - other.values)).max(initial=0)
        return np.inf if np.isnan(error) else float(error / max(finite.max(initial=0), 1e-3))


class Divergence(NamedTuple):
    layer: str
    message: str


class Run(NamedTuple):
    model: PathLike
    batch: np.ndarray
    runtime: str = "onnxruntime"
    provider: str | None = None


def node_samples(run: Run) -> Iterator[Sample]:
    """The float output of every node, in the order of the graph."""
    onnx = require("onnx", "tracing layers")
    from ..graph.joining import load_model

    model = onnx.shape_inference.infer_shapes(load_model(run.model))
    floats = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
    typed = {entry.name: entry for entry in (*model.graph.value_info, *model.graph.output)}
    typed = {
        name: entry.SerializeToString() for name, entry in typed.items() if entry.type.tensor_type.elem_type in floats
    }
    computed, layers = {model.graph.input[0].name}, {}
    for node in model.graph.node:
        if computed.intersection(node.input):
            computed.update(node.output)
            layers.update({name: node.name or f"{node.op_type} -> {name}" for name in node.output if name in typed})
    names = list(layers)
    for start in range(0, len(names), _NODES_PER_RUN):
        del model.graph.output[:]
        model.graph.output.extend(
            onnx.ValueInfoProto.FromString(typed[name]) for name in names[start : start + _NODES_PER_RUN]
        )
        outputs = open_session(model.SerializeToString(), run.runtime, run.provider).run(run.batch)
        yield from [Sample.of(name, layers[name], tensor) for name, tensor in outputs.items()]


def between_runs(expected: Run, actual: Run, tolerance: Tolerance) -> Divergence | None:
    """Node against node. Tensors correspond by their names."""
    reference: dict[str, Sample] = {}
    remaining = node_samples(expected)
    for sample in node_samples(actual):
        while sample.name not in reference and (further := next(remaining, None)):
            reference[further.name] = further
        error = reference[sample.name].error_of(sample) if sample.name in reference else 0
        if error > max(tolerance.of_peak, _FLOAT32_NOISE):
            return Divergence(sample.layer, f"the first layer that diverges is the node {sample.layer}, {_by(error)}")
    return None


def against_modules(modules: Sequence[Sample], actual: Run) -> Divergence | None:
    """torch's modules against the nodes. Exporters rename and merge, so tensors correspond by shape and value."""
    nodes: dict[tuple[int, ...], list[Sample]] = {}
    for sample in (Sample.of("", "the input", actual.batch), *node_samples(actual)):
        nodes.setdefault(sample.shape, []).append(sample)
    matched: set[str] = set()
    for module in modules:
        errors = sorted((module.error_of(node), node.layer) for node in nodes.get(module.shape, []))
        if errors and errors[0][0] > _FLOAT32_NOISE:
            error, node = next((entry for entry in errors if entry[1] not in matched), errors[0])
            where = f"{module.name} of the module {module.layer}"
            return Divergence(
                module.layer, f"the first to diverge is the {where}; the nearest node is {node}, {_by(error)}"
            )
        matched.update(node for error, node in errors if error <= _FLOAT32_NOISE)
    return None


def _by(error: Any) -> str:
    return "with another shape, or NaN" if error == np.inf else f"off by {100 * error:.2f}% of its peak"
