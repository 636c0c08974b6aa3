"""What every op can say of its step."""

from __future__ import annotations

import abc
from typing import Generic, TypeVar

from ...spec.sizes import SizeRule
from ..moves import Move
from ..stages import Form, Size, Stage

OwnStep = TypeVar("OwnStep", covariant=True)


class NothingLeft(Exception):
    """A step keeps no pixel of its input. The planner adds which step and which image."""


class Op(abc.ABC, Generic[OwnStep]):
    """The meaning of a step, which is only data."""

    def __init__(self, step: OwnStep) -> None:
        self.step = step

    @abc.abstractmethod
    def describe(self) -> str: ...

    @abc.abstractmethod
    def move(self, size: Size) -> Move:
        """What the step does to an image of this size."""

    @abc.abstractmethod
    def lower(self, source: Form) -> list[Stage]:
        """The stages that do so: none if the step would change nothing."""

    def is_after_normalizing(self) -> bool:
        return False

    def natural_size(self) -> Size | None:
        """The size that the step names, if it names one."""
        return None

    def forced_size(self, resized_by: SizeRule | None) -> Size | None:
        """The result's size, if it is the same for every input. `resized_by` is the rule that sized the input."""
        return None
