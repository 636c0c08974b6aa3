"""Inputs with the tensors that the candidate made of them."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

import numpy as np

from ..bundle.choosing import Box
from ..errors import InputError, LimitError, without_caveats
from ..inputs import Frame, to_frame
from ..inputs.kinds import Kind
from ..pipeline import Pipeline
from ..results.distance import has_same_values
from ..spec import Decode, Spec


class Role(enum.Enum):
    """What an image is good for."""

    MARKERS = "markers"  # never repeats and has no plain row, so it shows where it was put
    LEVELS = "levels"  # large areas of 0 and 255
    TEXTURE = "texture"  # any other pixels that every decoder reads alike
    SIZE = "size"  # catches a mistake; looked at only once the others are explained
    JPEG = "jpeg"
    KIND = "kind"  # a kind of file on which decoders disagree
    CHECK = "check"  # held out of the inference


LOSSLESS = (Role.MARKERS, Role.LEVELS, Role.TEXTURE)
WRONG_SHAPE = 256.0  # levels: worse than any picture of the right shape
UPRIGHT_JPEG = "kind-exif-1"  # as large as the probes of other kinds, and so their control


@dataclass(eq=False)
class Observation:
    name: str
    role: Role
    source: Frame | bytes  # a file's content, where its decoding is in question
    tensor: np.ndarray
    kind: Kind | None = None
    box: Box | None = None  # that the candidate was given, and that `source` shows
    decoded: dict[Decode, Frame] = field(default_factory=dict, repr=False)

    def frame(self, policy: Decode) -> Frame:
        if not isinstance(self.source, bytes):
            return self.source
        if self.kind is None:  # every policy reads it alike, and it may be a large photo
            policy = Decode()
        if policy not in self.decoded:
            with without_caveats():
                self.decoded[policy] = to_frame(self.source, policy)
        return self.decoded[policy]

    def is_given_by(self, tensor: np.ndarray | None) -> bool:
        if tensor is None or (tensor.shape, tensor.dtype) != (self.tensor.shape, self.tensor.dtype):
            return False
        return has_same_values(tensor, self.tensor) or tensor.tobytes() == self.tensor.tobytes()  # NaN equals no value


def tensor_if_possible(pipeline: Pipeline, frame: Frame) -> np.ndarray | None:
    try:
        return pipeline.run_frame(frame)
    except (InputError, LimitError):
        return None


def all_given_by(pipeline: Pipeline, seen: list[Observation]) -> bool:
    return all(each.is_given_by(tensor_if_possible(pipeline, each.frame(pipeline.spec.decode))) for each in seen)


def comparable(expected: Spec | None) -> Spec | None:
    """The spec as it reads every probe. The kinds of file that it would refuse are left out by the kind rules."""
    return expected and expected.replace(decode=expected.decode.replace(unmatched=None))
