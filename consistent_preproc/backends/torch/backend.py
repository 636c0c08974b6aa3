"""Batches of torch tensors, on any device. Nothing here is a matrix product, so autocast and TF32 can't reach it."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ..._support.extras import require
from ...errors import UnavailableError, first_line
from ...inputs import HOST, Frame, Memory
from ...plan import Plan
from ..base import Backend, Run

require("torch", "the torch backend")
import torch  # noqa: E402

from .colors import stacked_rgb  # noqa: E402
from .memory import TorchMemory  # noqa: E402
from .stages import OnTensors, prepare_stage  # noqa: E402


class TorchBackend(Backend):
    """Tensors stay on their own device. Arrays and files go to `device`, and come back as arrays."""

    name = "torch"
    options = ("device",)

    def __init__(self, device: str = "cpu") -> None:
        try:
            self._memory = TorchMemory(torch.zeros(1, device=device).device)
        except Exception as error:  # a build without CUDA asserts
            raise UnavailableError(f"torch can't use the device {device!r} here: {first_line(error)}") from error

    @property
    def description(self) -> str:
        return f"torch ({torch.__version__}, {self._memory.device})"

    def memory_of(self, image: object) -> Memory:
        return TorchMemory.of(image) if isinstance(image, torch.Tensor) else HOST

    def prepare(self, plan: Plan, memory: Memory) -> Run:
        device = memory if isinstance(memory, TorchMemory) else self._memory

        def upload() -> list[OnTensors]:
            return [prepare_stage(stage, device) for stage in plan.stages]

        # Constants that are made during a trace have no data, or belong to that trace, so they must not be kept.
        kept = None if _is_tracing() else upload()

        def run_stages(images: torch.Tensor) -> torch.Tensor:
            nonlocal kept
            if kept is None and not _is_tracing():
                kept = upload()
            for operation in kept or upload():
                images = operation(images)
            return images

        def run_in_place(frames: Sequence[Frame], out: torch.Tensor) -> None:
            out.copy_(run_stages(stacked_rgb(frames)))

        def run_there_and_back(frames: Sequence[Frame], out: np.ndarray) -> None:
            out[...] = run_stages(device.upload([frame.rgb() for frame in frames])).cpu().numpy()

        return run_there_and_back if memory is HOST else run_in_place


def _is_tracing() -> bool:
    """Under torch.export and its like, a new tensor is a stand-in of another class."""
    return type(torch.empty(0)) is not torch.Tensor or bool(torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]
