"""Searching a program in another language: generated cases go out as files, and their tensors come back as files."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import Iterable, Iterator, Sequence

import numpy as np

from .._support.tensorfiles import npy_bytes
from ..bundle.input_files import InputFile, frame_file
from ..inputs.candidate import CandidateError, FolderCandidate, Request
from ..mistakes.probes import plain_png
from ..pipeline import Pipeline
from ..results.report import Check
from .cases import Framing, GeneratedCase
from .inputs import Input, Inputs
from .running import Answer, Call, Outcome, Search, script
from .sequences import Sequences
from .space import Space
from .storage import CONTAINERS, NAMINGS, PNG, STRIDES

PREFIX = "generated-"


def files_of_search(space: Space, oracle: Pipeline) -> Iterator[InputFile]:
    inputs = Inputs(space, oracle)
    for number, case, _ in script(space, Sequences(space)):
        yield file_of(space, number, case, inputs.of(case))


def files_of_failure(search: Search, calls: Sequence[GeneratedCase]) -> Iterator[InputFile]:
    """The inputs in their order, each followed by the tensor that it must give."""
    for number, case in enumerate(calls):
        given = search.inputs.of(case)
        yield (file := file_of(search.space, number, case, given))
        yield InputFile(file.name, f"{file.name}.expected.npy", npy_bytes(given.expected), {"format": "expected"})


def file_of(space: Space, number: int, case: GeneratedCase, given: Input) -> InputFile:
    name, route = _name_of(number, case, given), space.route
    if route.format:
        strides = STRIDES[case.storage]
        array = given.samples if strides.is_rare else strides.view(given.samples)  # a file has only a pitch
        return frame_file(name, array, route, *case.framing)
    content = plain_png(given.samples, compression=1) if case.storage == PNG else given.file
    return InputFile(name, NAMINGS[case.naming].name(name, CONTAINERS[case.storage].suffix), content)


def _name_of(number: int, case: GeneratedCase, given: Input) -> str:
    """With a checksum, so that a tensor of another seed's or another release's input is never taken for this one's."""
    checksum = zlib.crc32(repr(case.framing).encode())
    for plane in given.frame.planes:
        checksum = zlib.crc32(np.ascontiguousarray(plane[:: max(len(plane) // 64, 1)]).data, checksum)
    return f"{PREFIX}{number:04}-{checksum:08x}"


class FolderSearch(Search):
    can_experiment = False

    def __init__(self, space: Space, oracle: Pipeline, folder: FolderCandidate) -> None:
        super().__init__(space, oracle)
        self._folder = folder
        self._numbers: dict[GeneratedCase, int] = {}

    def run(self, suspects: Iterable[Framing] = ()) -> Check:
        if not any(Path(self._folder.folder).glob(f"{PREFIX}*")):
            advice = "Run your program on what --write-inputs writes, or leave those out with --cases 0"
            return Check("search", "unavailable", f"the folder has no tensor of any generated case. {advice}")
        for number, case, relation in script(self.space, self.sequences):
            self._numbers[case] = number
            answer = self._read(case, number)
            self.calls.append(Call(case, answer.outcome, relation))
            self._count(answer)
        self.notes += self._notes_on_missing_files()
        return self._check.result()

    def ask(self, case: GeneratedCase) -> Answer | None:
        return self._read(case, self._numbers[case]) if case in self._numbers else None

    def _read(self, case: GeneratedCase, number: int) -> Answer:
        given = self.inputs.of(case)
        request = Request([_name_of(number, case, given)], dtype=self.spec.output.dtype, shape=given.expected.shape)
        try:
            return self._answer(case, given, self._folder.tensor(request))
        except CandidateError as error:
            return self._answer(case, given, None, str(error))

    def _notes_on_missing_files(self) -> Iterator[str]:
        missing = [call.case for call in self.calls_with(Outcome.NO_TENSOR)]
        if missing and all(self.space.may_refuse(case) for case in missing):
            formats = {CONTAINERS[case.storage].format for case in missing}
            kept = ",".join(format for format in self.space.options.containers if format not in formats)
            yield f"If your program will never get those containers, leave them out with --containers {kept}"
        elif missing:
            yield "--write-inputs and --tensors need the same options, --seed and --cases among them."
