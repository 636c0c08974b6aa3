"""Reading with clear errors, and writing so that a failure leaves what was there before."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import hashlib
import json
import os
import shutil
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Callable, Iterable, Iterator, Union

from ..errors import InputError, WriteError, first_line
from .bounds import limits

PathLike = Union[str, "os.PathLike[str]"]

_FILES_OF_A_BUNDLE = ("manifest.sha256", "manifest.json", "table.npy")


def as_path(path: object) -> Path:
    if not isinstance(path, (str, os.PathLike)):
        raise InputError(f"expected a path, not {type(path).__name__}")
    if "\0" in os.fsdecode(path):
        raise InputError("a path can't hold a NUL character")
    return path if isinstance(path, Path) else Path(path)


def read_bytes(path: PathLike, limit: str | None = None) -> bytes:
    """A file's content. `limit` names the entry of `limits` that bounds its size."""
    try:
        with as_path(path).open("rb") as stream:
            if limit is None:
                return stream.read()
            # Counted while reading too, because a pipe or a device has no size to ask for.
            limits.check(limit, os.fstat(stream.fileno()).st_size, "size in bytes", source=path)
            content = bytearray()
            while chunk := stream.read(1 << 20):
                content += chunk
                limits.check(limit, len(content), "size in bytes", source=path)
            return bytes(content)
    except OSError as error:
        raise InputError(f"can't be read ({first_line(error)})", "check the path", path) from error


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while chunk := stream.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def decode_text(content: bytes, source: PathLike) -> str:
    """Text as editors save it: UTF-8 or UTF-16, with or without a byte-order mark."""
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise InputError(f"byte {error.start} is not {error.encoding} text", "save it as UTF-8", source) from None


def write_bytes(path: PathLike, content: bytes) -> None:
    """Replace a file in one step."""
    given = as_path(path)
    with _reporting(given):
        check_outside_bundles(given)
        if given.exists() and not (given.is_file() or given.is_dir()):
            given.write_bytes(content)  # a pipe or /dev/stdout, which a rename would destroy
            return
        with _scratch_beside(given) as (target, scratch):
            scratch.write_bytes(content)
            _flush(scratch)
            if target.is_file():
                shutil.copymode(target, scratch)
            os.replace(scratch, target)


@contextlib.contextmanager
def new_folder(path: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """A scratch folder that takes the place of `path`, whole, if the block ends without an error."""
    given = as_path(path)
    check_outside_bundles(given)
    with _reporting(given), _scratch_beside(given) as (target, scratch):
        scratch.mkdir()
        yield scratch
        for file in scratch.rglob("*"):
            if file.is_file():
                _flush(file)
        try:
            with contextlib.suppress(FileNotFoundError):
                target.rmdir()
            os.rename(scratch, target)
        except OSError as error:  # both refuse a folder that holds anything, so of two writers only one gets through
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            if not overwrite:
                raise InputError(
                    f"{given} was written by something else in the meantime, and is left as it is"
                ) from None
            _swap(scratch, target)


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """For files that the user's code reads. If it leaves one open, Windows can't delete it, which is no error."""
    folder = Path(tempfile.mkdtemp())
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def check_replaceable(
    path: PathLike, *, overwrite: bool, marker: str, what: str, is_ours: Callable[[str], bool]
) -> None:
    """Refuse to replace a folder unasked, or at all unless it has the file `marker` and nothing of the user's."""
    folder = as_path(path)
    with _reporting(folder):
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return
        if not (folder / marker).is_file():
            raise InputError(f"{folder} exists and is not {what}", "choose a new or empty folder")
        if not overwrite:
            raise InputError(f"{folder} already holds {what}", "replace it with --overwrite (overwrite=True)")
        for file in sorted(folder.rglob("*")):
            if not (file.is_dir() or file.name == ".DS_Store" or is_ours(file.relative_to(folder).as_posix())):
                raise InputError(f"is no part of {what}, and overwriting would delete it", "move it out", file)


def check_new_file(path: Path, overwrite: bool) -> None:
    """Refuses to replace a file unasked. An empty one, as mktemp makes it, has nothing to lose."""
    check_outside_bundles(path)
    if not overwrite and os.path.isfile(path) and os.path.getsize(path):
        raise InputError(f"{path} exists already", "replace it with --overwrite, or choose another name")


def check_outside_bundles(path: Path) -> None:
    """A bundle is written once, and is only ever an input after that."""
    for folder in Path(os.path.realpath(path)).parents:
        if all(os.path.isfile(folder / name) for name in _FILES_OF_A_BUNDLE):
            raise InputError(f"{path} lies inside the bundle {folder.name}", "choose a place outside it")


def check_spares_inputs(output: PathLike, inputs: Iterable[object]) -> None:
    """Refuses an output that is one of the inputs, or a folder around one. Inputs that are no paths are passed over."""
    target = Path(os.path.realpath(as_path(output)))
    for given in inputs:
        if isinstance(given, (str, os.PathLike)) and os.path.exists(target):
            source = Path(os.path.realpath(given))
            if target in (source, *source.parents):
                raise InputError(f"writing {output} would replace {given}, which is an input", "choose another name")


@contextlib.contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(f"can't be written ({first_line(error)}); it was left as it was", source=path) from error


@contextlib.contextmanager
def _scratch_beside(path: Path) -> Iterator[tuple[Path, Path]]:
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.parent / f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.partial"
    try:
        yield target, scratch
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch, ignore_errors=True)
        elif scratch.exists():
            scratch.unlink()


def _flush(file: Path) -> None:
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())


def _swap(new: Path, old: Path) -> None:
    """Exchange two folders: in one step on Linux, elsewhere by way of a visible copy of the old one."""
    at_current_folder, exchange = -100, 2
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if renameat2 and renameat2(at_current_folder, bytes(new), at_current_folder, bytes(old), exchange) == 0:
        return
    aside = old.with_name(f"{old.name}.replaced-{uuid.uuid4().hex[:8]}")
    os.rename(old, aside)
    try:
        os.rename(new, old)
    except OSError:
        os.rename(aside, old)
        raise
    os.rename(aside, new)
