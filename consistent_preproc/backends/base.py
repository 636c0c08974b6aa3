"""What a backend is."""

from __future__ import annotations

import abc
from typing import Any, Callable, ClassVar, NamedTuple, Sequence

import numpy as np

from ..inputs import Frame
from ..plan import Plan, Size
from ..spec import Spec


class DeviceRequest(NamedTuple):
    """The rest of a call whose images are tensors that stay on their device."""

    plan_for: Callable[[Size], Plan]
    format: str | None
    matrix: str | None
    range: str | None
    out: Any = None
    pad: bool = False
    boxes: np.ndarray | None = None
    empty_shape: tuple[int, ...] = ()


class Backend(abc.ABC):
    """Executes the plans of one spec. Safe to call from several threads."""

    name: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    @property
    def description(self) -> str:
        """The name, and whatever else says what really runs."""
        return self.name

    @abc.abstractmethod
    def run(self, frame: Frame, plan: Plan, out: np.ndarray) -> None:
        """Fills `out`, which is C-contiguous and has the plan's shape and dtype."""

    def keeps_on_device(self, images: object) -> bool:
        """Whether this is a tensor that the backend takes, and answers, in its own kind."""
        return False

    def run_on_device(self, batches: Sequence[Any], request: DeviceRequest) -> Any:
        """One stack of the results of such tensors, each of which has a batch axis."""
        raise NotImplementedError

    def resize(self, pixels: np.ndarray, plan: Plan) -> np.ndarray:
        """For a spec that only resizes to uint8 HWC: the result for 1, 3 or 4 independent channels."""
        groups = [pixels[..., :3], pixels[..., 3:]] if pixels.shape[2] == 4 else [pixels]
        results = np.empty((len(groups), *plan.shape), np.uint8)
        for group, result in zip(groups, results):
            self.run(Frame.of_pixels(group), plan, result)
        if pixels.shape[2] == 3:
            return results.reshape(plan.shape)
        return np.concatenate([result[..., : group.shape[2]] for group, result in zip(groups, results)], axis=2)
