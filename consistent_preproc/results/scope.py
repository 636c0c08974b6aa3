"""What a verdict speaks for, and what it does not."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Collection, Iterable, Iterator

from ..inputs.kinds import KINDS, Kind, KindRules, Kinds, in_order, in_words, left_out_note
from ..spec.wording import by


@dataclass(frozen=True)
class CaughtMistakes:
    """The wrong ports of a spec that a bundle's cases tell from it. Each of the others is listed by its mistake."""

    told: int
    untold: tuple[str, ...]  # these gave the spec's bytes wherever they were tried
    need_odd_sizes: tuple[str, ...]  # on YUV frames, which have none
    sizes_searched: int
    largest_size: tuple[int, int]
    of_warps: bool = False  # then matrices or boxes were searched, and not sizes

    def __str__(self) -> str:
        """The mistakes that never changed a byte are harmless, so only the JSON lists them."""
        kinds = "kernels, borders and matrices" if self.of_warps else "rounding, kernels, shortcuts and order of steps"
        covered = f"The cases, up to {by(self.largest_size)}, expose {self.told} known porting mistakes in {kinds}."
        if not self.need_odd_sizes:
            return covered
        return f"YUV frames have no odd sizes, so mistakes that need one can't affect them. {covered}"


@dataclass(frozen=True)
class FileKinds:
    """What became of each kind of file. Those that were `counted` were compared, and the `differing` ones failed."""

    counted: Kinds
    differing: Kinds = ()
    left_out: Kinds = ()  # on request
    refused: Kinds = ()  # rare kinds for which the code gave no tensor, so that no wrong one can reach the model

    @classmethod
    def of(cls, rules: KindRules, differing: Collection[Kind], refused: Collection[Kind]) -> FileKinds:
        counted = set(KINDS) - set(rules.left_out) - set(refused)
        return cls(in_order([*counted, *differing]), in_order(differing), rules.left_out, in_order(refused))

    def notes(self, unavoidable: Collection[Kind] = ()) -> Iterator[str]:
        """`unavoidable` kinds are among the user's own images, so they can't be left out."""
        if self.left_out:
            yield left_out_note(self.left_out)
        if self.refused:
            yield f"It gave no tensor for {in_words(self.refused)}, which is safe: they can't reach the model."
        if self.differing and set(self.differing).isdisjoint(unavoidable):
            advice = _keeping(kind for kind in self.counted if kind not in (*self.differing, *self.refused))
            yield f"It reads {in_words(self.differing)} differently. If it will never get those, {advice}"


def missing_note(rules: KindRules, missing: Collection[Kind]) -> str:
    advice = _keeping(kind for kind in KINDS if kind not in (*missing, *rules.left_out))
    problem = f"There is no tensor for some {in_words(missing)}"
    return f"{problem}. If your program refuses those, or will never get them, {advice}"


def _keeping(kinds: Iterable[Kind]) -> str:
    return f"check only the other kinds, with --file-kinds {','.join(kinds) or 'none'}"
