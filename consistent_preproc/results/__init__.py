"""What the results of all checks share."""

from .report import Result
from .scope import CaughtMistakes, FileKinds

__all__ = ["CaughtMistakes", "FileKinds", "Result"]
