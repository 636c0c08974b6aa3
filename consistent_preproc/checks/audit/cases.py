"""What an audit goes through: whole images, or the boxes that a detector finds in them."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from ...errors import InputError, LimitError
from ...inputs.samples import Sample
from ...mistakes import Source
from ...spec import Decode, Spec
from ..stages.crops import BoxFinder


class AuditCase(NamedTuple):
    name: str
    sample: Sample
    box: Sequence[float] | None = None
    decode: Decode | None = None  # the detector's, since the box is in the pixels that it saw

    def read(self, spec: Spec) -> Source:
        whole, file = self.sample.frame(self.decode or spec.decode), self.sample.path
        frame = whole.at_box(spec, self.box) if self.box else whole
        return Source(frame, self.box, self.name, file if self.sample.is_image_file else None)


def cases_in(sample: Sample, finder: BoxFinder | None) -> list[AuditCase]:
    if finder is None:
        return [AuditCase(sample.name, sample)]
    try:
        frame = sample.frame(finder.bundle.spec.decode)
    except (InputError, LimitError):
        return [AuditCase(sample.name, sample)]  # so that the run lists it as unreadable
    boxes, decode = finder.detect(frame).boxes.tolist(), finder.bundle.spec.decode
    return [AuditCase(f"{sample.name} box {number}", sample, box, decode) for number, box in enumerate(boxes)]
