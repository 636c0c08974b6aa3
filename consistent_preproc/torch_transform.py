"""A pipeline in the shape that torch data sets expect."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .extras import require

if TYPE_CHECKING:
    import torch

    from .pipeline import Pipeline


class TorchTransform:
    """Takes what the pipeline takes, and returns a tensor."""

    def __init__(self, pipeline: Pipeline) -> None:
        require("torch", "to_torch()")
        self.pipeline = pipeline

    def __call__(self, image: Any, **options: Any) -> torch.Tensor:
        import torch

        return torch.as_tensor(self.pipeline(image, **options))

    def __repr__(self) -> str:
        return f"TorchTransform({self.pipeline!r})"
