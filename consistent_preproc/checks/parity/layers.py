"""Which layer of a model is the first to diverge."""

from __future__ import annotations

from typing import Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from ..._support.files import PathLike
from ...outputs.precisions import Precision
from ...runtimes import Runtime
from ...runtimes.onnx_tensors import Intermediate, intermediate_tensors
from ...runtimes.session import first_rows

_KEPT_VALUES = 20_000
_FLOAT32_NOISE = 1e-4  # of a tensor's peak
_FEWEST_STEPS = 4  # of a quantised tensor, in which any signal is left
_CHECK_THE_LAYER = "Check how that layer is converted, and how the runtime computes it."
_AS_RECORDED = "Convert the model with the nodes that it was recorded with."
_ONLY_CONVOLUTIONS = 'Quantise only the convolutions (op_types_to_quantize=["Conv"] in onnxruntime)'
_MORE_PRECISE = "Keep that layer in a higher precision."


class LayerSample(NamedTuple):
    """An even spread of one intermediate tensor's values."""

    name: str
    layer: str
    shape: tuple[int, ...]
    values: np.ndarray
    peak: float

    @classmethod
    def of(cls, name: str, layer: str, tensor: np.ndarray) -> LayerSample:
        positions = np.linspace(0, tensor.size - 1, min(tensor.size, _KEPT_VALUES)).astype(np.int64)
        peak = float(np.abs(tensor[np.isfinite(tensor)]).max(initial=0))
        return cls(name, layer, tensor.shape, tensor.ravel()[positions].astype(np.float64), peak)

    def error_of(self, other: LayerSample) -> float:
        """The largest difference, as a share of this sample's peak."""
        return float(self._differences(other).max(initial=0) / max(self.peak, 1e-3))

    def typical_error_of(self, other: LayerSample) -> float:
        """The length of the difference, as a share of this sample's."""
        size = np.linalg.norm(self.values[np.isfinite(self.values)])
        return float(np.linalg.norm(self._differences(other)) / max(float(size), 1e-3))

    def _differences(self, other: LayerSample) -> np.ndarray:
        if self.shape != other.shape:
            return np.array([np.inf])
        with np.errstate(all="ignore"):
            same = (self.values == other.values) | (np.isnan(self.values) & np.isnan(other.values))
            differences = np.where(same, 0, np.abs(self.values - other.values))
        return np.where(np.isnan(differences), np.inf, differences)


class Divergence(NamedTuple):
    layer: str
    message: str
    remedy: str = _CHECK_THE_LAYER
    is_certain: bool = True


class Run(NamedTuple):
    model: PathLike
    inputs: Mapping[str, np.ndarray]  # of which the first is the image, once or several times
    runtime: Runtime = Runtime()

    def first_outputs(self, graph: bytes) -> dict[str, np.ndarray]:
        return first_rows(self.runtime.open(graph).run(self.inputs), len(self.images))

    @property
    def images(self) -> np.ndarray:
        return next(iter(self.inputs.values()))


def node_samples(run: Run) -> Iterator[tuple[Intermediate, LayerSample]]:
    """The float output of every node, in the order of the graph."""
    for tensor, values in intermediate_tensors(run.model, run.first_outputs):
        yield tensor, LayerSample.of(tensor.name, tensor.layer, values)


def between_runs(expected: Run, actual: Run, precision: Precision) -> Divergence | None:
    """Node against node. Tensors correspond by their names."""
    reference: dict[str, LayerSample] = {}
    nodes: dict[str, Intermediate] = {}
    remaining = node_samples(expected)

    def recorded(name: str | None) -> LayerSample | None:
        while name and name not in reference and (further := next(remaining, None)):
            exposed, sample = further
            reference[sample.name], nodes[sample.name] = sample, exposed
        return reference.get(name or "")

    worst_yet, steepest = 0.0, (0.0, "", 0.0)
    for tensor, sample in node_samples(actual):
        original = recorded(sample.name)
        if original is None:
            continue
        if tensor.step and not tensor.activated:
            original = recorded(nodes[sample.name].activated) or original
        if found := _too_coarse(tensor, reference):
            return found
        first = f"the first layer that diverges is the node {sample.layer}"
        if not precision.is_reduced:
            if (error := original.error_of(sample)) > _FLOAT32_NOISE:
                why, remedy = _how_it_differs(nodes[sample.name], tensor, precision) or ("", _CHECK_THE_LAYER)
                return Divergence(sample.layer, f"{first}, {_by(error, 'peak')}{why}", remedy)
            continue
        # Rounding touches every layer, and its largest error says little.
        error = original.typical_error_of(sample)
        if error > precision.typical:
            why, remedy = _how_it_differs(nodes[sample.name], tensor, precision) or ("", _remedy(tensor))
            return Divergence(sample.layer, f"{first}, {_by(error, 'size')}{why}", remedy)
        steepest, worst_yet = max(steepest, (error - worst_yet, sample.layer, error)), max(worst_yet, error)
    rise, layer, error = steepest
    if rise <= _FLOAT32_NOISE:
        return None
    message = f"the node {layer}: no layer diverges by itself, but the error grows most there, to {error:.1%}"
    remedy = _MORE_PRECISE
    if precision.name == "int8":  # where the error is spread over many nodes, keeping one in float seldom helps
        remedy = f"{_ONLY_CONVOLUTIONS}, and per channel. If that fails too, keep the first layers in float."
    return Divergence(layer, message, remedy, is_certain=False)


def _how_it_differs(was: Intermediate, now: Intermediate, precision: Precision) -> tuple[str, str] | None:
    """The end of the message, and the remedy. A quantiser changes every node, so its nodes say nothing."""
    if now.step:
        return None
    added = [layer for name, layer in now.fed_by if name not in dict(was.fed_by)]
    if was.operator != now.operator:
        return f": it is a {now.operator}, where the bundle's model has a {was.operator}", _AS_RECORDED
    if added and len(now.fed_by) > len(was.fed_by):
        return f": its input comes through the node {added[0]}, which the bundle's model lacks", _AS_RECORDED
    own = dict(was.settings)
    for name, value in now.settings:
        if own.get(name, value) != value:
            return f": its {name} is {value}, not {own[name]}", f"Convert the model so that {name} stays {own[name]}."
    for old, new in zip(was.weights, now.weights) if len(was.weights) == len(now.weights) else ():
        room = 4 * precision.rounding * float(np.abs(old).max(initial=0))
        if old.shape != new.shape or (np.abs(old.astype(np.float32) - new) > room).any():
            return ": its weights differ", "Convert the checkpoint that the bundle was recorded from."
    return None


def _too_coarse(tensor: Intermediate, reference: dict[str, LayerSample]) -> Divergence | None:
    """Scores that are joined to coordinates get the coordinates' step, and vanish in an error that looks small."""
    if tensor.step:
        for name in tensor.joins:
            if name in reference and 0 < reference[name].peak < _FEWEST_STEPS * tensor.step:
                return Divergence(
                    tensor.layer,
                    f"the first layer that diverges is the node {tensor.layer}, which is quantised in steps of "
                    f"{tensor.step:.3g}, while its input {name} reaches only {reference[name].peak:.3g}",
                    f"{_ONLY_CONVOLUTIONS}, so that this node and the arithmetic before it stay in float.",
                )
    return None


def _remedy(tensor: Intermediate) -> str:
    if tensor.step:
        return (
            "Calibrate on more images, with cropped, darker and brighter copies, since the check runs such variations. "
            "Quantise weights per channel if you don't yet, or leave that node in float."
        )
    return _MORE_PRECISE


def against_modules(modules: Sequence[LayerSample], actual: Run) -> Divergence | None:
    """torch's modules against the nodes. Exporters rename and merge, so tensors correspond by shape and value."""
    nodes: dict[tuple[int, ...], list[LayerSample]] = {}
    for sample in (
        LayerSample.of("", "the input", actual.images[:1]),
        *(sample for _, sample in node_samples(actual)),
    ):
        nodes.setdefault(sample.shape, []).append(sample)
    matched: set[str] = set()
    for module in modules:
        errors = sorted((module.error_of(node), node.layer) for node in nodes.get(module.shape, []))
        if errors and errors[0][0] > _FLOAT32_NOISE:
            error, node = next((entry for entry in errors if entry[1] not in matched), errors[0])
            where = f"{module.name} of the module {module.layer}"
            return Divergence(
                module.layer, f"the first to diverge is the {where}; the nearest node is {node}, {_by(error, 'peak')}"
            )
        matched.update(node for error, node in errors if error <= _FLOAT32_NOISE)
    return None


def _by(error: float, measure: str) -> str:
    return "with another shape, or NaN" if error == np.inf else f"off by {error:.2%} of its {measure}"
