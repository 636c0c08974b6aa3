"""HEIC and AVIF files find their items by offsets, so everything keeps its place, and metadata is blanked out.

The orientation and the profile are properties of the image item here, and stay with it.
"""

from __future__ import annotations

import io
import struct
from typing import Iterator, NamedTuple

from .sequential import Orientation

# What takes the place of each kind of metadata item. Decoders refuse EXIF data that has no header.
_BLANK_ITEMS = {b"Exif": bytes(4) + b"II*\0\x08" + bytes(9), b"mime": b"", b"uri ": b""}
_TEXT_BOXES = (b"udes", b"altt", b"crtt", b"mdft", b"xml ", b"bxml", b"uuid")
_VERSION_BYTES = 4  # at the start of some boxes, with their flags


class _Box(NamedTuple):
    name: bytes
    start: int
    body: int
    end: int


def stripped(content: bytes, orientation: Orientation) -> bytes:
    top = list(_boxes(content, 0, len(content)))
    meta = {box.name: box for box in top}[b"meta"]
    parts = {box.name: box for box in _boxes(content, meta.body + _VERSION_BYTES, meta.end)}
    extents = list(_extents(content, parts))
    last_byte = max(meta.end, *(end for _, _, end in extents))
    top = [box for box in top if box.start < last_byte]

    kept = bytearray(top[-1].end)
    for box in top:
        end = box.end if box.name in (b"ftyp", b"meta") else box.body
        kept[box.start : end] = content[box.start : end]
        if box.name not in (b"ftyp", b"meta", b"mdat"):
            _free(kept, box)
    types = dict(_item_types(content, parts[b"iinf"]))
    for item, start, end in extents:
        value = _BLANK_ITEMS.get(types[item], content[start:end])
        kept[start:end] = value.ljust(end - start, b"\0")[: end - start]
    properties = next(_boxes(content, parts[b"iprp"].body, parts[b"iprp"].end))
    for box in [*parts.values(), *_boxes(content, properties.body, properties.end)]:
        if box.name in _TEXT_BOXES:
            _free(kept, box)
    return bytes(kept)


def _free(kept: bytearray, box: _Box) -> None:
    kept[box.start + 4 : box.start + 8] = b"free"
    kept[box.body : box.end] = bytes(box.end - box.body)


def _boxes(content: bytes, start: int, end: int) -> Iterator[_Box]:
    """Up to the first bytes that are no box, as a trailer's are not."""
    while start + 8 <= end:
        size, name = struct.unpack_from(">I4s", content, start)
        body = start + 8
        if size == 1:
            size, body = int.from_bytes(content[body : body + 8], "big"), body + 8
        box_end = start + size if size else end
        if not body <= box_end <= end:
            return
        yield _Box(name, start, body, box_end)
        start = box_end


def _item_types(content: bytes, iinf: _Box) -> Iterator[tuple[int, bytes]]:
    count_bytes = 4 if content[iinf.body] else 2
    for entry in _boxes(content, iinf.body + _VERSION_BYTES + count_bytes, iinf.end):
        form = ">H2x4s" if content[entry.body] == 2 else ">I2x4s"
        item, kind = struct.unpack_from(form, content, entry.body + _VERSION_BYTES)
        yield item, kind


def _extents(content: bytes, parts: dict[bytes, _Box]) -> Iterator[tuple[int, int, int]]:
    """Each item's number, with the start and the end of a stretch of its bytes."""
    stream = io.BytesIO(content[parts[b"iloc"].body : parts[b"iloc"].end])

    def number(size: int) -> int:
        return int.from_bytes(stream.read(size), "big")

    version = number(_VERSION_BYTES) >> 24
    offset_bytes, length_bytes = divmod(number(1), 16)
    base_bytes, index_bytes = divmod(number(1), 16)
    item_bytes = 4 if version == 2 else 2
    for _ in range(number(item_bytes)):
        item = number(item_bytes)
        is_in_idat = version > 0 and number(2) % 16 == 1
        number(2)  # which file holds it: always this one
        base = number(base_bytes) + (parts[b"idat"].body if is_in_idat else 0)
        for _ in range(number(2)):
            number(index_bytes if version else 0)
            start = base + number(offset_bytes)
            yield item, start, start + number(length_bytes)
