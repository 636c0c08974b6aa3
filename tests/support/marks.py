"""The two marks that select tests, `slow` and `thorough`, and the tests that only some machines can run."""

import os

import pytest
from helpers import INSTRUCTION_SETS, IS_ARM

runs_host_programs = pytest.mark.skipif(
    IS_ARM and "QEMU_CPU" in os.environ, reason="under qemu, the compiler and the installed commands are the host's"
)
each_instruction_set = pytest.mark.parametrize(
    "isa",
    [
        pytest.param(isa, marks=pytest.mark.skipif(isa not in INSTRUCTION_SETS, reason=f"this CPU has no {isa}"))
        for isa in (("scalar", "neon", "neon-dot") if IS_ARM else ("scalar", "avx2", "avx512"))
    ],
)


def marked(values, *, quick=None, default=None):
    """Marks the values after the first `quick` as slow, and those after the first `default` as thorough."""
    limits = {"slow": quick, "thorough": default}
    return [
        pytest.param(
            value,
            marks=[
                getattr(pytest.mark, name) for name, count in limits.items() if count is not None and index >= count
            ],
        )
        for index, value in enumerate(values)
    ]
