"""What the results of all checks share."""

from .base import Result
from .scope import FileKinds, Rivals

__all__ = ["FileKinds", "Result", "Rivals"]
