"""How far a sound model may stray at each precision.

tests/checks/test_real_models.py measures these typical errors, on ten photos with onnxruntime's CPU:
- fp32: up to 3e-7 for ResNet-18, DINOv2 and DETR. The limit is far wider, which deep untrained networks need.
- tf32 and fp16: up to 0.004. The limits leave a factor of three to ten, since onnxruntime's CPU computes much of an
  FP16 graph in float32. They were not fitted to a GPU. DETR's boxes shifted by 2% gave 0.05.
- int8: 0.15 for a sound ResNet-18, and 0.45 for the same model given BGR.

DETR's boxes have no limit on the largest error at a reduced precision: in a sound FP16 model, a query that found
nothing jumped by 0.6 of the image.
"""

from __future__ import annotations

import numbers
from typing import NamedTuple

from ..errors import InputError, choice


class Precision(NamedTuple):
    name: str
    rounding: float  # of a part's peak. Errors count only beyond this
    typical: float  # the mean error, as a share of the part's standard deviation over the cases
    largest: float  # any one error, as a share of the widest range that one of its values has over the cases
    logit_tie: float  # a near tie's margin, as a share of that standard deviation
    score_tie: float  # how far a probability may move in a near tie
    changed: float  # the share of predictions that may really change

    @property
    def is_reduced(self) -> bool:
        return self.name != "fp32"

    @property
    def gain(self) -> float:
        """By how much all of a part may be scaled. That is no noise, so it gets less room."""
        return 0.4 * self.typical

    @property
    def gross(self) -> float:
        """The mean error that fails even a probe. At 1, it is as large as all that the input changes."""
        return min(10 * self.typical, 1.0)


PRECISIONS = {
    precision.name: precision
    for precision in (
        # float32 rounds by 2^-24, but a long sum in another order differs by a hundred of those.
        Precision("fp32", rounding=1e-5, typical=2e-4, largest=0.001, logit_tie=0.001, score_tie=0.001, changed=0),
        Precision("tf32", rounding=2**-11, typical=0.02, largest=0.06, logit_tie=0.02, score_tie=0.02, changed=0.005),
        Precision("fp16", rounding=2**-10, typical=0.04, largest=0.1, logit_tie=0.04, score_tie=0.03, changed=0.01),
        Precision("bf16", rounding=2**-8, typical=0.2, largest=0.3, logit_tie=0.3, score_tie=0.1, changed=0.02),
        Precision("int8", rounding=1 / 255, typical=0.35, largest=0.45, logit_tie=0.6, score_tie=0.15, changed=0.05),
    )
}


def precision_named(name: str) -> Precision:
    return PRECISIONS[choice("precision", name, PRECISIONS)]


def coarsest(*names: str) -> Precision:
    return max((PRECISIONS[name] for name in names), key=lambda precision: precision.typical)


def check_share(name: str, value: float | None) -> None:
    if value is not None and not (isinstance(value, numbers.Real) and 0 <= value <= 1):
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}")
