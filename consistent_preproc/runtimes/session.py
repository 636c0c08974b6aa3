"""What every runtime offers: a model that tells its own inputs and outputs, and runs on named arrays."""

from __future__ import annotations

import abc
import os
from dataclasses import dataclass, field
from typing import Any, ClassVar, Mapping, NamedTuple

import numpy as np

from .._support.files import PathLike
from ..errors import Error, InputError, UnavailableError, first_line
from ..spec import Spec
from ..spec.storage import parse_spec
from ..spec.wording import by

SPEC_KEY = "consistent_preproc.spec"
CHECKPOINT_KEY = "consistent_preproc.checkpoint"  # a hash of its weights, which converters carry along
PIXELS_KEY = "consistent_preproc.input_format"  # present when the file does the preprocessing itself


_FINEST_FIRST = "fp32", "tf32", "fp16", "bf16", "int8"


class Port(NamedTuple):
    """An input or output. A dimension that may vary is None."""

    name: str
    dtype: str
    shape: tuple[int | None, ...] | None

    def accepts(self, shape: tuple[int, ...]) -> bool:
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(own in (None, given) for own, given in zip(self.shape, shape))

    def converted(self, values: np.ndarray) -> np.ndarray:
        """As the caller of a float16 model has to convert its input."""
        is_converted = self.dtype.startswith("float") and values.dtype.kind == "f"
        return values.astype(self.dtype, copy=False) if is_converted else values

    def __str__(self) -> str:
        return f"{self.dtype} {'x'.join('?' if side is None else str(side) for side in self.shape or ())}"


@dataclass
class ModelInfo:
    """What a model's file says of it, in any format."""

    name: str
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)
    precision: str = "fp32"  # the coarsest in which it keeps weights or computes
    training_nodes: list[str] = field(default_factory=list)  # that use a batch's statistics, or drop values at random
    portability_notes: list[str] = field(default_factory=list)

    @property
    def pixel_input(self) -> dict[str, str]:
        """The format, matrix and range of its input, if it does the preprocessing itself."""
        return dict(zip(("format", "matrix", "range"), self.metadata.get(PIXELS_KEY, "").split()))

    @property
    def spec(self) -> Spec | None:
        text = self.metadata.get(SPEC_KEY)
        return None if text is None else parse_spec(text, f"{self.name}: the spec in its metadata")

    def __str__(self) -> str:
        return self.name

    def has_other_spec_than(self, spec: Spec) -> bool:
        """A file with no spec in it, which we did not export, goes with any."""
        return (self.spec or spec).fingerprint != spec.fingerprint

    @property
    def input(self) -> Port:
        if len(self.inputs) != 1:
            names = ", ".join(port.name for port in self.inputs) or "none"
            raise InputError(f"has the inputs {names}", "export it with the image as its only input", self.name)
        return self.inputs[0]


class ExactOption(NamedTuple):
    """A setting that turns off a shortcut which the runtime takes by default."""

    key: str
    value: str
    without_it: str


class Session(abc.ABC):
    """A model that is loaded on a runtime. `description` says what runs it, and with which settings."""

    library: ClassVar[str]  # the module that it needs
    description: str
    exact_option: ExactOption | None = None
    arithmetic: str | None = None  # the precision in which it computes with floats, if that is known

    def __init__(self, model: PathLike | bytes, provider: str | None, options: dict[str, str]) -> None:
        self.info, self.description = self.describe(model), self.library
        try:
            # The runtimes take paths as UTF-8 whatever the locale is.
            self._load(model if isinstance(model, bytes) else os.fsencode(model).decode(), provider, options)
        except Error:
            raise
        except Exception as error:  # each runtime has error types of its own
            raise UnavailableError(f"{self.info} does not load on {self.description}: {first_line(error)}") from error
        if options:
            self.description += f", with {', '.join(f'{key}={value}' for key, value in options.items())}"

    @staticmethod
    @abc.abstractmethod
    def describe(model: PathLike | bytes) -> ModelInfo:
        """Without loading it."""

    @abc.abstractmethod
    def _load(self, model: str | bytes, provider: str | None, options: dict[str, str]) -> None: ...

    @abc.abstractmethod
    def _run(self, inputs: dict[str, np.ndarray]) -> list[Any]:
        """The outputs in their order, in memory that the next run leaves alone."""

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        ports = {port.name: port for port in self.info.inputs}
        if set(inputs) != set(ports):
            raise InputError(f"{self.info.name} takes {', '.join(ports)}, but was given {', '.join(inputs)}")
        arrays = {name: np.asarray(ports[name].converted(values), order="C") for name, values in inputs.items()}
        for name, values in arrays.items():
            if not ports[name].accepts(values.shape) or values.dtype.name != ports[name].dtype:
                raise InputError(
                    f"{self.info.name} takes {ports[name]}, but was given {values.dtype} {by(values.shape)}"
                )
        try:
            return {port.name: np.atleast_1d(values) for port, values in zip(self.info.outputs, self._run(arrays))}
        except Error:
            raise
        except Exception as error:
            raise UnavailableError(f"{self.info.name} failed on {self.description}: {first_line(error)}") from error

    @property
    def precision(self) -> str | None:
        """The coarser of the file's and the runtime's. None if the runtime does not say."""
        if self.arithmetic is None:
            return "int8" if self.info.precision == "int8" else None
        return max(self.info.precision, self.arithmetic, key=_FINEST_FIRST.index)

    @property
    def batch_size(self) -> int | None:
        """None if it takes any."""
        return (self.info.input.shape or (None,))[0]

    def run_batch(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """For a model whose only input is the images. One that does its own preprocessing may take them as floats."""
        port = self.info.input
        return self.run({port.name: images.astype(port.dtype, copy=False) if self.info.pixel_input else images})

    def run_one(self, image: np.ndarray) -> dict[str, np.ndarray]:
        """The outputs for a batch of one. A graph with a larger constant batch gets the image that many times."""
        count = self.batch_size or 1
        outputs = self.run_batch(image[None].repeat(count, axis=0))
        return {name: values[:1] if values.shape[:1] == (count,) else values for name, values in outputs.items()}
