"""The frames that an application gets: the user's images, and variations of them in other shapes."""

from __future__ import annotations

import contextlib
import itertools
import os
from typing import Any, Iterator, NamedTuple, Sequence

import numpy as np

from ..._support.files import read_bytes, scratch_folder
from ...bundle import Bundle, Case
from ...bundle.input_files import InputFile, frame_file
from ...bundle.rawframes import frame_of_colors, in_format
from ...bundle.routes import Route
from ...bundle.variations import Variator, name_of
from ...errors import InputError, UnavailableError
from ...inputs import Frame, to_frame
from ...inputs.candidate import FunctionCandidate
from ...inputs.encoding import encoded
from ...mistakes.probes import blocks
from ...plan import Size

USUAL_VARIATIONS = 40
_FURTHER = 20  # times as many


class GivenFrame(NamedTuple):
    """A function gets `array`, or else a file: the one at `path`, or a PNG of the frame."""

    name: str
    frame: Frame
    array: np.ndarray | None = None
    path: str | None = None
    number: str | None = None  # in its video, which a program may name its files after
    is_blank: bool = False

    def result_of(self, function: FunctionCandidate) -> Any:
        if self.array is not None or self.path:
            return function.result(self.path or np.array(self.array))
        with scratch_folder() as folder:
            (folder / f"{self.name}.png").write_bytes(encoded(self.frame.rgb(), "PNG"))
            return function.result(str(folder / f"{self.name}.png"))

    def as_file(self, route: Route) -> InputFile:
        if self.array is not None:
            return frame_file(self.name, self.array, route, self.frame.size, None, None)
        if self.path:
            return InputFile(self.name, self.name + os.path.splitext(self.path)[1], read_bytes(self.path))
        return InputFile(self.name, f"{self.name}.png", encoded(self.frame.rgb(), "PNG"))


def own_cases(bundle: Bundle) -> list[Case]:
    """The user's images and frames, without the tiles that were cut from them."""
    cases = [case for case in bundle.model_cases if not case.is_probe]
    return [case for case in cases if case.tiled is not None] or cases


def own_number(case: Case, cases: Sequence[Case]) -> str | None:
    """Its number in its video, unless another video has a frame of that number."""
    return case.frame_number if [other.frame_number for other in cases].count(case.frame_number) == 1 else None


class FrameSource:
    """With `sizes`, every frame has one of them."""

    def __init__(self, bundle: Bundle, route: Route, sizes: Sequence[Size], variations: int | None) -> None:
        if route.crops or route.warps or route.deep:
            raise InputError("an application takes whole 8-bit frames", "check crops and warps with --candidate")
        self._bundle, self.route, self._sizes = bundle, route, sizes
        self._variations = USUAL_VARIATIONS if variations is None else variations

    def recorded(self) -> Iterator[GivenFrame]:
        cases = own_cases(self._bundle)
        for index, case in enumerate(cases):
            whole = self._bundle.recorded_frame(case)
            if whole is None:
                raise UnavailableError("decodes differently here than it was recorded", source=self._bundle.path(case))
            if self.route.format is None and case.is_file:
                yield GivenFrame(case.name, whole, path=os.path.abspath(self._bundle.path(case)))
            else:
                frame = whole if self._bundle.spec.warp else self._bundle.cropped(case, whole)
                yield self._given(case.name, frame, index)._replace(number=own_number(case, cases))

    def varied(self) -> Iterator[GivenFrame]:
        """The last is black: an application that keeps its last result shows that only when nothing is found."""
        yield from self._variations_between(0, self._variations)
        if self._variations:
            black = Frame.of_pixels(np.zeros((*self._bundle.source_size(own_cases(self._bundle)[0]), 3), np.uint8))
            yield self._given("black", black, 0)._replace(is_blank=True)

    def further(self) -> Iterator[GivenFrame]:
        """More variations, to search among."""
        return self._variations_between(self._variations, _FURTHER * self._variations)

    def _variations_between(self, start: int, stop: int) -> Iterator[GivenFrame]:
        """A blank frame is left out, since all its anchors tie."""
        variator = Variator(self._bundle)
        drawn = ((number, each) for number, each in enumerate(variator.drawn()) if not each.is_probe)
        for number, variation in itertools.islice(drawn, start, stop):
            yield self._given(name_of(number, variation), Frame.of_pixels(variator.pixels(variation)), number)

    def _given(self, name: str, frame: Frame, index: int) -> GivenFrame:
        route = self.route
        if self._sizes and frame.size not in self._sizes:
            frame = Frame.of_pixels(blocks(self._sizes[index % len(self._sizes)], frame.rgb()))
        if route.format is None:
            return GivenFrame(name, frame.converted())
        array = None
        with contextlib.suppress(InputError):  # the format can't hold these very pixels
            array = in_format(frame, route.format)
        array = frame_of_colors(frame.rgb(), route.format) if array is None else array
        return GivenFrame(name, to_frame(array, self._bundle.spec.decode, *route[:3]), array)
