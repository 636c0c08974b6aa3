"""From a framework's own preprocessing to a pipeline with the same bytes."""

from __future__ import annotations

import inspect
from typing import Any, Callable, NamedTuple, Sequence

from ..errors import choice
from ..pipeline import Pipeline
from .albumentations import from_albumentations
from .function import from_function
from .huggingface import from_huggingface
from .mmengine import from_mmengine
from .mmengine_files import read_config
from .timm import from_timm
from .torchvision import from_torchvision, transforms_of_weights
from .ultralytics import from_ultralytics


class Importer(NamedTuple):
    """`init` gets the option --from-NAME, whose text `arguments` turns into the positional arguments of `function`."""

    name: str
    function: Callable[..., Pipeline]
    metavar: str
    help: str
    arguments: Callable[[str], Sequence[Any]] = lambda text: [text]

    def from_text(self, text: str, options: dict[str, Any]) -> Pipeline:
        arguments = self.arguments(text)
        for option in options:
            choice("option", option, list(inspect.signature(self.function).parameters)[len(arguments) :])
        return self.function(*arguments, **options)


IMPORTERS = (
    Importer("timm", from_timm, "NAME", "Import the preprocessing of this timm model."),
    Importer(
        "torchvision",
        from_torchvision,
        "WEIGHTS",
        "Import the transform of weights such as ResNet50_Weights.IMAGENET1K_V2.",
        transforms_of_weights,
    ),
    Importer("huggingface", from_huggingface, "NAME", "Import a transformers processor, by its hub name or folder."),
    Importer("mmengine", from_mmengine, "CONFIG", "Import an OpenMMLab config, as .py or .json.", read_config),
    Importer("ultralytics", from_ultralytics, "FILE", "Import the preprocessing of a YOLO's .pt or .onnx file."),
    Importer(
        "function",
        from_function,
        "MODULE:FUNCTION",
        "Work the spec out from any function that turns a file into a tensor.",
    ),
)

__all__ = [
    "from_albumentations",
    "from_huggingface",
    "from_mmengine",
    "from_timm",
    "from_torchvision",
    "from_ultralytics",
]
