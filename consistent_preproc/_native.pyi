import numpy as np

from .backends.native.cspec import PackedSpec

def run(
    spec: PackedSpec,
    isa: int,
    format: int,
    yuv: int,
    planes: tuple[np.ndarray, ...],
    origin: tuple[int, int],
    size: tuple[int, int],
    out: np.ndarray,
    /,
) -> bool: ...
def isa_name(isa: int, /) -> str | None: ...
