"""Inputs with the tensors that the candidate made of them."""

from __future__ import annotations

import enum
from dataclasses import dataclass

import numpy as np

from ...inputs import Frame, to_frame
from ...spec import Decode


class Role(enum.Enum):
    """What an image is good for. A designed probe's name starts with its role."""

    MARKERS = "markers"  # never repeats and has no plain row, so it shows where it was put
    LEVELS = "levels"  # large areas of 0 and 255
    TEXTURE = "texture"  # any other pixels that every decoder reads alike
    JPEG = "jpeg"
    PALETTE = "palette"
    ALPHA = "alpha"
    DEEP = "deep"  # 16-bit gray
    CHECK = "check"  # held out of the inference


LOSSLESS = (Role.MARKERS, Role.LEVELS, Role.TEXTURE)
UNUSUAL = (Role.PALETTE, Role.ALPHA, Role.DEEP)  # files that working code need not be able to read


@dataclass(eq=False)
class Observation:
    name: str
    role: Role
    source: Frame | bytes  # a file's content, where its decoding is in question
    tensor: np.ndarray

    def frame(self, policy: Decode) -> Frame:
        return to_frame(self.source, policy) if isinstance(self.source, bytes) else self.source
