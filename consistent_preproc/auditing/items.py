"""What an audit goes through: whole images, or the boxes that a detector finds in them."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from ..errors import InputError, LimitError
from ..inputs import Frame
from ..inputs.samples import Sample
from ..spec import Decode, Spec
from ..twostage.crops import BoxFinder


class Item(NamedTuple):
    name: str
    sample: Sample
    box: Sequence[float] | None = None
    decode: Decode | None = None  # the detector's, since the box is in the pixels that it saw

    def read(self, spec: Spec) -> Seen:
        whole = self.sample.frame(self.decode or spec.decode)
        return Seen(self, whole, self.part_of(whole, spec))

    def part_of(self, whole: Frame, spec: Spec) -> Frame:
        return whole.at_box(spec, self.box) if self.box else whole


class Seen(NamedTuple):
    """An item's pixels as the spec decodes them. `frame` is the part of `whole` that the model gets."""

    item: Item
    whole: Frame
    frame: Frame


def items_in(sample: Sample, finder: BoxFinder | None) -> list[Item]:
    if finder is None:
        return [Item(sample.name, sample)]
    try:
        frame = sample.frame(finder.bundle.spec.decode)
    except (InputError, LimitError):
        return [Item(sample.name, sample)]  # so that the run lists it as unreadable
    boxes, decode = finder.detect(frame).boxes.tolist(), finder.bundle.spec.decode
    return [Item(f"{sample.name} box {number}", sample, box, decode) for number, box in enumerate(boxes)]
