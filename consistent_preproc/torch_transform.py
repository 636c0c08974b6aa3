"""A pipeline in the shape that torch data sets expect."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Callable, Generic, TypeVar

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
    """Takes what the pipeline takes, and returns a tensor."""

    def __init__(self, pipeline: _Pipeline) -> None:
        require("torch", "to_torch()")
        self.pipeline = pipeline

    def __call__(self, image: Any, **options: Any) -> torch.Tensor:
        import torch

        _keep_freed_memory()
        tensor = self.pipeline(image, **options)
        if not isinstance(tensor, (np.ndarray, torch.Tensor)):
            raise InputError(
                "on the GPU, to_torch() takes only torch's tensors, since torch does not wait for another library's "
                "stream",
                "convert the frame with torch.from_dlpack, which does",
            )
        return torch.as_tensor(tensor)

    def __repr__(self) -> str:
        return f"TorchTransform({self.pipeline!r})"
