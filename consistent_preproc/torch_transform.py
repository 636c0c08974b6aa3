"""A pipeline in the shape that torch data sets expect."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Callable, Generic, Iterable, TypeVar

import numpy as np

from ._support.extras import require
from .errors import InputError

if TYPE_CHECKING:
    import torch

_Pipeline = TypeVar("_Pipeline", bound=Callable[..., Any])


@functools.lru_cache(maxsize=None)
def _keep_freed_memory() -> None:
    """glibc hands a batch's tensors back to the kernel, and then faults the next batch in page by page.

    It keeps twice the largest block that it has seen freed, if that is under 32 MB. This one is never touched.
    """
    np.empty(31 * 2**20, np.uint8)


class TorchTransform(Generic[_Pipeline]):
    """Takes what the pipeline takes, and returns a tensor. Given a target too, it returns both.

    The target's boxes, masks and keypoints move with the image, as in a v2 transform of torchvision. Classes, ids and
    text stay as they are. Anything else is refused, unless its key is in `unmoved`.
    """

    unmoved: tuple[int | str, ...] = ()  # for pickles that were made without it

    def __init__(self, pipeline: _Pipeline, unmoved: Iterable[int | str] = ()) -> None:
        require("torch", "to_torch()")
        self.pipeline, self.unmoved = pipeline, (unmoved,) if isinstance(unmoved, (int, str)) else tuple(unmoved)

    def __call__(self, image: Any, *targets: Any, **options: Any) -> Any:
        _keep_freed_memory()
        if not targets:
            return _as_tensor(self.pipeline(image, **options))
        from .targets.moving import Move
        from .targets.parts import parts_to_move, replaced

        pipeline: Any = self.pipeline  # whose own module imports this one
        frame, sample = pipeline.frame_of(image, **options), (None, *targets)
        parts = parts_to_move(sample, self.unmoved, "to_torch()")
        move = Move(frame.size, (0, 0, frame.size[1], frame.size[0]), pipeline.geometry(frame.size))
        for kind, moved in move.all({kind: value for kind, (_, value) in parts.items()}).items():
            sample = replaced(sample, parts[kind][0], moved)
        return _as_tensor(pipeline.run_frame(frame)), *sample[1:]

    def __repr__(self) -> str:
        return f"TorchTransform({self.pipeline!r})"


def _as_tensor(tensor: Any) -> torch.Tensor:
    import torch

    if not isinstance(tensor, (np.ndarray, torch.Tensor)):
        raise InputError(
            "on the GPU, to_torch() takes only torch's tensors, since torch does not wait for another library's stream",
            "convert the frame with torch.from_dlpack, which does",
        )
    return torch.as_tensor(tensor)
