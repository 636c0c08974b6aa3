"""What every runtime offers: a model that tells its own inputs and outputs, and runs on named arrays."""

from __future__ import annotations

import abc
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Collection, Mapping, NamedTuple

import numpy as np

from .._support.files import PathLike, as_path
from ..errors import Error, InputError, UnavailableError, first_line, suggest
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
    quantization: tuple[float, int] | None = None  # its scale and zero point

    def accepts(self, shape: tuple[int, ...]) -> bool:
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(own in (None, given) for own, given in zip(self.shape, shape))

    def converted(self, values: np.ndarray) -> np.ndarray:
        """As the caller of a float16 model has to convert its input."""
        is_converted = self.dtype.startswith("float") and values.dtype.kind == "f"
        return values.astype(self.dtype, copy=False) if is_converted else values

    def __str__(self) -> str:
        return f"{self.dtype} {'x'.join('?' if side is None else str(side) for side in self.shape or ())}".strip()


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
    side_files: set[str] = field(default_factory=set)  # with its weights, relative to its folder
    largest_batch: int | None = None  # of an input that takes batches of several sizes
    has_batch_axis: bool = True  # False for a format that never has one
    may_give_shares: bool = False  # its exporter may have divided the boxes by the input's size

    @property
    def loads_code(self) -> bool:
        return False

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
            raise InputError(f"has the inputs {names}, and this works only on a model with one", source=self.name)
        return self.inputs[0]


class ExactOption(NamedTuple):
    """A setting that turns off a shortcut which the runtime takes by default."""

    key: str
    value: str
    without_it: str


class Session(abc.ABC):
    """A model that is ready to run. `description` says what runs it, and with which settings."""

    takes_gpu_arrays: ClassVar[bool] = False
    info: ModelInfo
    description: str
    exact_option: ExactOption | None = None
    arithmetic: str | None = None  # the precision in which it computes with floats, if that is known
    seconds = 0.0  # that the last run took

    @abc.abstractmethod
    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]: ...

    @property
    def precision(self) -> str | None:
        """The coarser of the file's and the runtime's. None if the runtime does not say."""
        if self.arithmetic is None:
            return "int8" if self.info.precision == "int8" else None
        return max(self.info.precision, self.arithmetic, key=_FINEST_FIRST.index)

    def run_batch(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """For a model whose only input is the images. One that does its own preprocessing may take them as floats."""
        port = self.info.input
        return self.run({port.name: images.astype(port.dtype, copy=False) if self.info.pixel_input else images})

    def run_one(self, image: np.ndarray) -> dict[str, np.ndarray]:
        """The outputs for a batch of one. A graph with a larger constant batch gets the image that many times."""
        count = (self.info.input.shape or (1,))[0] or 1
        return first_rows(self.run_batch(image[None].repeat(count, axis=0)), count)


class FileSession(Session):
    """A model's file that is loaded on a runtime. Each runtime is a subclass."""

    library: ClassVar[str]  # the module that it needs
    may_crash: ClassVar[bool] = False  # on a damaged file, so one that we can't read ourselves gets its own process

    def __init__(self, model: PathLike | bytes, provider: str | None, options: dict[str, str]) -> None:
        self.info, self.description = self.describe(model), self.library
        try:
            # The runtimes take paths as UTF-8 whatever the locale is.
            self._load(model if isinstance(model, bytes) else os.fsencode(model).decode(), provider, options)
        except Error:
            raise
        except Exception as error:  # each runtime has error types of its own
            raise self._not_loaded(first_line(error)) from error
        if options:
            self.description += f", with {', '.join(f'{key}={value}' for key, value in options.items())}"

    @staticmethod
    @abc.abstractmethod
    def describe(model: Any) -> ModelInfo:
        """Without the runtime. `_load` adds what only that can tell."""

    @staticmethod
    def for_bundle(file: Path) -> dict[str, bytes]:
        return {}

    @abc.abstractmethod
    def _load(self, model: Any, provider: str | None, options: dict[str, str]) -> None: ...

    @abc.abstractmethod
    def _run(self, inputs: dict[str, Any]) -> list[Any]:
        """The outputs in their order, in memory that the next run leaves alone."""

    def _not_loaded(self, why: str) -> Error:
        if self.info.inputs:  # we have read the file ourselves, so it is whole
            return UnavailableError(f"{self.info} does not load on {self.description}: {why}")
        problem = f"does not load on {self.description} ({why}), so it is damaged, or was made for another version"
        return InputError(problem, "copy or convert it again", self.info.name)

    def _check_settings(self, provider: str | None, options: Mapping[str, str], known: Collection[str]) -> None:
        """For a runtime that is run on the CPU only."""
        if (provider or "cpu").lower() != "cpu":
            advice = "for another device, give a function that runs the model (--model MODULE:FUNCTION)"
            raise UnavailableError(f"{self.description} is run on the CPU only, not on {provider!r}", advice)
        for key in options:
            if key not in known:
                advice = suggest(key, known) if known else "it takes none"
                raise InputError(f"{self.description} has no runtime option {key!r}", advice)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        ports = {port.name: port for port in self.info.inputs}
        if set(inputs) != set(ports):
            raise InputError(f"{self.info.name} takes {', '.join(ports)}, but was given {', '.join(inputs)}")
        arrays = {
            name: values if is_on_gpu(values) else np.asarray(ports[name].converted(values), order="C")
            for name, values in inputs.items()
        }
        for name, values in arrays.items():
            if not ports[name].accepts(values.shape) or values.dtype.name != ports[name].dtype:
                raise InputError(
                    f"{self.info.name} takes {ports[name]}, but was given {values.dtype} {by(values.shape)}"
                )
        try:
            started = time.perf_counter()
            outputs = self._run(arrays)
            self.seconds = time.perf_counter() - started
        except Error:
            raise
        except Exception as error:
            raise UnavailableError(f"{self.info.name} failed on {self.description}: {first_line(error)}") from error
        return {port.name: np.atleast_1d(values) for port, values in zip(self.info.outputs, outputs)}


def first_rows(outputs: Mapping[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
    """From the outputs for one image that was given `count` times, those for a batch of one."""
    return {name: values[:1] if values.shape[:1] == (count,) else values for name, values in outputs.items()}


def is_on_gpu(values: object) -> bool:
    return hasattr(type(values), "__cuda_array_interface__")


def first_bytes(model: PathLike, count: int) -> bytes:
    """Raises InputError for what can be no model in any format."""
    try:
        with as_path(model).open("rb") as stream:
            start = stream.read(max(count, 16))
    except OSError as error:
        raise InputError(f"can't be read ({first_line(error)})", "check the path", model) from error
    if not start:
        raise InputError("is empty", "copy or convert it again", model)
    if start.startswith(b"version https://"):
        raise InputError("is a Git LFS pointer", "run git lfs pull", model)
    return start[:count]


def with_weights_beside(model: PathLike) -> ModelInfo:
    """Of a graph whose weights are in a .bin file of the same name."""
    first_bytes(model, 1)
    weights = as_path(model).with_suffix(".bin")
    if not weights.is_file():
        raise InputError(f"its weights are missing: there is no {weights.name}", "put it beside the model", model)
    return ModelInfo(str(model), side_files={weights.name})


def whole_number(options: Mapping[str, str], key: str) -> int:
    if not options[key].isdecimal():
        raise InputError(f"the runtime option {key} takes a whole number, not {options[key]!r}")
    return int(options[key])
