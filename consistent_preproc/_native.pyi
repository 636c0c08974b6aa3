import numpy as np

from .backends.native.constants import FixedFloats, FixedStep

def prepare(
    source_size: tuple[int, int],
    steps: list[FixedStep],
    channels: int,
    source_channels: tuple[int, ...],
    planar: bool,
    table: bytes,
    tensor_fill: bytes,
    floats: FixedFloats | None,
    /,
) -> object: ...
def run(
    plan: object,
    isa: int,
    format: int,
    yuv: int,
    planes: tuple[np.ndarray, ...],
    origin: tuple[int, int],
    out: np.ndarray,
    /,
) -> bool: ...
def enum_lengths() -> dict[str, int]: ...
def isa_name(isa: int, /) -> str | None: ...
