"""The global generators, and the settings that decide whether arithmetic repeats."""

from __future__ import annotations

import os
import random
import warnings
from typing import Any, Mapping

import numpy as np
import torch

from .._support.environment import describe_environment
from ..errors import Caveat, InputError, first_line
from .hashing import whole_number

_CUBLAS, _CUBLAS_VALUES = "CUBLAS_WORKSPACE_CONFIG", (":4096:8", ":16:8")


def seed_everything(seed: int, deterministic: bool = True) -> dict[str, Any]:
    """Seeds Python, NumPy and torch, and returns a plain record of the settings and the environment.

    `deterministic` also turns off cuDNN's autotuner and TF32, fixes cuBLAS's workspace, and makes torch raise
    at an operation that it can't repeat. Call it before anything uses CUDA.
    """
    seed = whole_number(seed, "seed")
    if deterministic and os.environ.get(_CUBLAS) not in _CUBLAS_VALUES:
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            raise InputError(
                "CUDA has started, so it is too late to make cuBLAS repeatable",
                "call seed_everything before anything "
                f"uses the GPU, or start the program with {_CUBLAS}={_CUBLAS_VALUES[0]}",
            )
        os.environ[_CUBLAS] = _CUBLAS_VALUES[0]
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)
    torch.use_deterministic_algorithms(deterministic)
    torch.backends.cudnn.deterministic = deterministic
    too_late = []
    if deterministic:
        torch.backends.cudnn.benchmark = False
        _turn_tf32_off()
        if not os.environ.get("PYTHONHASHSEED", "").isdigit():
            too_late.append("a set of strings has another order in every run; sort it, or start with PYTHONHASHSEED=0")
    for problem in too_late:
        warnings.warn(problem, Caveat, stacklevel=2)
    return {"seed": seed, "settings": current_settings(), "environment": training_environment(), "too_late": too_late}


def _turn_tf32_off() -> None:
    """torch has older switches and newer ones, and its getters raise unless they agree."""
    parents: list[Any] = [torch.backends, torch.backends.cudnn]
    for backend in parents:
        if hasattr(backend, "fp32_precision"):  # what an operation inherits once its own switch is off
            backend.fp32_precision = "none"
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False


def current_settings() -> dict[str, Any]:
    return {
        "deterministic_algorithms": torch.are_deterministic_algorithms_enabled(),
        "cudnn_deterministic": torch.backends.cudnn.deterministic,
        "cudnn_benchmark": torch.backends.cudnn.benchmark,
        "tf32_matmul": _uses_tf32(torch.backends.cuda.matmul),
        "tf32_cudnn": _uses_tf32(torch.backends.cudnn),
        "cublas_workspace": os.environ.get(_CUBLAS),
        "python_hash_seed": os.environ.get("PYTHONHASHSEED"),
        "threads": torch.get_num_threads(),
    }


def _uses_tf32(backend: Any) -> bool:
    try:
        return bool(backend.allow_tf32)
    except RuntimeError:  # torch refuses the older switch once its newer one has been used
        return bool(getattr(backend, "conv", backend).fp32_precision == "tf32")


def training_environment() -> dict[str, str]:
    found = {**describe_environment(), "cpu_kernels": torch.backends.cpu.get_cpu_capability()}
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        cudnn = torch.backends.cudnn.version()  # type: ignore[no-untyped-call]
        found.update(gpu=torch.cuda.get_device_name(), cuda=str(torch.version.cuda), cudnn=str(cudnn))
    return found


def get_rng_state() -> dict[str, Any]:
    """This rank's generators, in types that `torch.load` accepts with weights_only."""
    name, keys, *rest = np.random.get_state()
    return {"python": random.getstate(), "numpy": (name, keys.tolist(), *rest), **torch_rng_state()}  # type: ignore[attr-defined]


def torch_rng_state() -> dict[str, Any]:
    is_up = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
    return {"torch": torch.get_rng_state(), "cuda": torch.cuda.get_rng_state_all() if is_up else []}


def set_rng_state(state: Mapping[str, Any]) -> None:
    """Restores what `get_rng_state` returned."""
    try:
        python, numpy, cpu, cuda = (state[key] for key in ("python", "numpy", "torch", "cuda"))
        if len(cuda) > torch.cuda.device_count():
            raise ValueError(f"it is of {len(cuda)} GPUs, and there are {torch.cuda.device_count()}")
        random.setstate((python[0], tuple(python[1]), python[2]))
        np.random.set_state(tuple(numpy))
        torch.set_rng_state(cpu.cpu())  # map_location may have moved them
        torch.cuda.set_rng_state_all([each.cpu() for each in cuda])
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(f"this state can't be restored ({first_line(error)})", "use get_rng_state()'s") from error
