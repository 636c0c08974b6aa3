"""What a verdict speaks for, and what it does not."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterable

from ..inputs.kinds import KINDS, USUAL_KINDS, Kind, Kinds, in_order, in_words


@dataclass(frozen=True)
class Rivals:
    """The wrong ports of a spec that a bundle's cases tell from it. Each of the others is listed by its mistake."""

    told: int
    untold: tuple[str, ...]  # these gave the spec's bytes wherever they were tried
    need_odd_sizes: tuple[str, ...]  # on YUV frames, which have none
    sizes_searched: int
    largest_size: tuple[int, int]
    of_warps: bool = False  # then matrices or boxes were searched, and not sizes


@dataclass(frozen=True)
class FileKinds:
    """Only `counted` kinds decide a verdict. Any other is in one of the other fields, unless it was equal."""

    counted: Kinds
    differing: Kinds = ()
    left_out: Kinds = ()  # on request
    not_tried: Kinds = ()

    @property
    def notes(self) -> list[str]:
        if not self.differing:
            return []
        advice = " --all-file-kinds makes them count." if set(self.differing).isdisjoint(self.counted) else ""
        return [f"It reads {in_words(self.differing)} differently.{advice}"]

    @classmethod
    def of(cls, counted: Kinds, tried: Iterable[Kind], differing: Iterable[Kind]) -> FileKinds:
        left_out = set(USUAL_KINDS) - set(counted)
        not_tried = set(KINDS) - set(tried) - left_out - set(counted)
        return cls(counted, in_order(set(differing) - set(counted)), in_order(left_out), in_order(not_tried))


def is_tried(kind: Kind | None, counted: Kinds) -> bool:
    """A usual kind that was left out is never shown to code that may not survive it."""
    return kind in counted or kind not in USUAL_KINDS
