"""Every error that the package raises, each with the exit status that the commands give it."""

from __future__ import annotations

import contextlib
import difflib
import warnings
from typing import Iterable, Iterator, Sequence, TypeVar

from typing_extensions import Self

Name = TypeVar("Name", bound=str)

UPGRADE = "upgrade consistent-preproc"


class Error(Exception):
    """Base of every error that this package raises: a `problem`, perhaps the file that has it, and the `advice`."""

    exit_status = 2

    def __init__(self, problem: str, advice: str = "", source: object = "") -> None:
        super().__init__(problem)
        self.problem, self.advice, self.source = problem, advice, str(source)

    @property
    def without_source(self) -> str:
        return f"{self.problem}; {self.advice}" if self.advice else self.problem

    def __str__(self) -> str:
        return f"{self.source}: {self.without_source}" if self.source else self.without_source

    def at(self, source: object) -> Self:
        """The same error, with the image or file that it is about, unless it has a source already."""
        self.source = self.source or str(source)
        return self


class InputError(Error, ValueError):
    """An image, array, path or argument can't be used."""


class SpecError(InputError):
    """A spec breaks a rule of the format. `field` is the path to the offending value."""

    def __init__(self, problem: str, field: Sequence[str | int] = (), source: object = "", advice: str = "") -> None:
        super().__init__(problem, advice, source)
        self.field = tuple(field)

    @property
    def without_source(self) -> str:
        return f"{field_path(self.field)}: {super().without_source}" if self.field else super().without_source


class UnknownNameError(SpecError):
    """A key, value or format that this release does not know: a typing mistake, or the work of a newer release."""


class LimitError(Error):
    """Something is larger than `consistent_preproc.limits` allows."""


class UnsupportedError(Error):
    """An importer or exporter can't reproduce what it was given."""


class WriteError(Error):
    """An output could not be written. What was there before is untouched."""


class MismatchError(Error):
    """An export or a GPU failed its own check, so the one was not written and the other is not used."""

    exit_status = 1


class BundleError(Error):
    """A bundle is damaged, or its parts don't belong together."""

    exit_status = 3


class UnavailableError(Error):
    """A library, backend or provider that the request needs is not on this machine."""

    exit_status = 4


class Caveat(UserWarning):
    """Something succeeded, with a limit that the caller should know of."""


@contextlib.contextmanager
def without_caveats() -> Iterator[None]:
    """For work on our own probes, whose oddities are no news to the caller."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Caveat)
        yield


def field_path(field: Sequence[str | int]) -> str:
    """("steps", 0, "kernel") as steps[0].kernel."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in field).lstrip(".")


def suggest(wrong: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    names = list(known)
    nearest = difflib.get_close_matches(str(wrong)[:100], names, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"


def choice(what: str, value: object, known: Iterable[Name]) -> Name:
    """The known name that `value` spells, in any letter case."""
    names = list(known)
    for name in names:
        if isinstance(value, str) and value.lower() == name.lower():
            return name
    raise InputError(f"unknown {what} {value!r}", suggest(value, names))


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in one of ours."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    lines = str(error).strip().splitlines()
    return lines[0][:400] if lines else type(error).__name__
