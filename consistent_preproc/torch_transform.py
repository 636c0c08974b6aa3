"""A pipeline in the shape that torch data sets expect."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Generic, TypeVar

from ._support.extras import require

if TYPE_CHECKING:
    import torch

_Pipeline = TypeVar("_Pipeline", bound=Callable[..., Any])


class TorchTransform(Generic[_Pipeline]):
    """Takes what the pipeline takes, and returns a tensor."""

    def __init__(self, pipeline: _Pipeline) -> None:
        require("torch", "to_torch()")
        self.pipeline = pipeline

    def __call__(self, image: Any, **options: Any) -> torch.Tensor:
        import torch

        return torch.as_tensor(self.pipeline(image, **options))

    def __repr__(self) -> str:
        return f"TorchTransform({self.pipeline!r})"
