"""From a framework's own preprocessing to a pipeline with the same bytes."""

from .huggingface import from_huggingface
from .mmengine import from_mmengine
from .timm import from_timm
from .torchvision import from_torchvision

__all__ = ["from_huggingface", "from_mmengine", "from_timm", "from_torchvision"]
