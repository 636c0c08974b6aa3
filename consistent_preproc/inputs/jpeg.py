"""Telling a JPEG that lacks only its end marker, as many cameras write them, from one that was cut short."""

from __future__ import annotations

import re
from typing import Any, Callable, Iterator

END_MARKER = b"\xff\xd9"

_MARKER = re.compile(rb"\xff([^\x00\xd0-\xd7\xff])")  # not a stuffed byte, a restart or padding
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_FRAME_HEADERS, _SCAN_HEADER = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA), 0xDA
_COEFFICIENTS = 64


def lacks_only_end_marker(content: bytes, decode: Callable[[bytes], Any]) -> bool:
    """A decoder makes up whatever is missing. So the file is whole if nothing that might follow changes a pixel."""
    if not _has_every_scan(content):
        return False
    try:
        pixels = decode(content + END_MARKER).tobytes()
        return all(decode(content + tail + END_MARKER).tobytes() == pixels for tail in _possible_tails(content))
    except OSError:
        return False


def _possible_tails(content: bytes) -> Iterator[bytes]:
    """Each has the next restart marker, since a file that was cut between two intervals waits for that."""
    last_scan = content[content.rfind(bytes([0xFF, _SCAN_HEADER])) :]
    restart = bytes([0xFF, 0xD0 + len(_RESTART.findall(last_scan)) % 8])
    for filler in (b"\x00\x55\x33", b"\xaa\xcc\x0f", b"\xfe\x7f\xbd"):
        yield filler * 20 + restart + filler * 20


def _has_every_scan(content: bytes) -> bool:
    """A progressive file that was cut between two scans decodes without complaint, only coarser."""
    missing: set[tuple[int, int]] = set()
    for marker, body, _ in segments(content):
        if marker in _FRAME_HEADERS:
            missing = {(component, index) for component in body[6::3] for index in range(_COEFFICIENTS)}
        elif marker == _SCAN_HEADER and len(body) >= 6:
            first, last, precision = body[-3:]
            has_lowest_bit = precision % 16 == 0
            if has_lowest_bit:
                missing -= {(component, index) for component in body[1:-3:2] for index in range(first, last + 1)}
    return not missing


def segments(content: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each marker up to the image's end, with its body, and after a scan's header the coded pixels."""
    found = _MARKER.search(content, 2)
    while found:
        marker, start = found[1][0], found.end()
        if marker == END_MARKER[1]:
            yield marker, b"", b""
            return
        end = start + int.from_bytes(content[start : start + 2], "big")
        found = _MARKER.search(content, end)
        scan = content[end : found.start() if found else None] if marker == _SCAN_HEADER else b""
        yield marker, content[start + 2 : end], scan
