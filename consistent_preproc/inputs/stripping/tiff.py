"""A TIFF file finds its parts by their offsets, so it is put together again from those of its first page."""

from __future__ import annotations

import struct
from typing import NamedTuple

from .sequential import Orientation

_PIXEL_PLACES = {273: 279, 324: 325}  # the offsets of strips and of tiles, each with the tag of their lengths
_KEPT_TAGS = {
    *(256, 257, 258, 262, 274, 277, 284, 320, 332, 338, 339),  # size, orientation, and the meaning of a sample
    *(273, 278, 279, 322, 323, 324, 325),  # strips and tiles
    *(259, 266, 292, 293, 317, 347, 529, 530, 531, 532),  # compression
    34675,  # the colour profile
}
_XMP_TAG = 700
_BYTE, _LONG = 1, 4
_STRUCT_CODES = {1: "B", 3: "H", 4: "I", 5: "II", 7: "B", 8: "h", 9: "i", 10: "ii", 16: "Q"}  # by a field's type


class _Field(NamedTuple):
    type: int
    length: int
    value: bytes


class _Flavour:
    """The byte order, and whether offsets have 32 bits or BigTIFF's 64."""

    def __init__(self, content: bytes) -> None:
        is_big = b"+" in content[2:4]
        self.order = "<" if content.startswith(b"II") else ">"
        self.offset = struct.Struct(self.order + ("Q" if is_big else "I"))
        self.count = struct.Struct(self.order + ("Q" if is_big else "H"))
        self.entry = struct.Struct(self.order + ("HHQ8s" if is_big else "HHI4s"))

    def numbers(self, field: _Field) -> tuple[int, ...]:
        return struct.unpack(f"{self.order}{field.length}{_STRUCT_CODES[field.type]}", field.value)


def stripped(content: bytes, orientation: Orientation) -> bytes:
    flavour = _Flavour(content)
    width, fields = flavour.offset.size, _kept_fields(content, flavour)
    if orientation.xmp:
        fields[_XMP_TAG] = _Field(_BYTE, len(orientation.xmp), orientation.xmp)
    kept = bytearray(content[: 2 * width])  # the header, which ends with the directory's offset

    def add(part: bytes) -> int:
        kept.extend(bytes(len(kept) % 2))
        kept.extend(part)
        return len(kept) - len(part)

    for starts, lengths in _PIXEL_PLACES.items():
        if starts in fields:
            places = zip(flavour.numbers(fields[starts]), flavour.numbers(fields[lengths]))
            moved = [add(content[start : start + length]) for start, length in places]
            fields[starts] = _Field(_LONG, len(moved), struct.pack(f"{flavour.order}{len(moved)}I", *moved))
    directory = flavour.count.pack(len(fields))
    for tag, field in sorted(fields.items()):
        value = field.value if len(field.value) <= width else flavour.offset.pack(add(field.value))
        directory += flavour.entry.pack(tag, field.type, field.length, value)
    flavour.offset.pack_into(kept, width, add(directory + bytes(width)))
    return bytes(kept)


def _kept_fields(content: bytes, flavour: _Flavour) -> dict[int, _Field]:
    (directory,) = flavour.offset.unpack_from(content, flavour.offset.size)
    (count,) = flavour.count.unpack_from(content, directory)
    first = directory + flavour.count.size
    fields = {}
    for tag, kind, length, value in flavour.entry.iter_unpack(content[first : first + count * flavour.entry.size]):
        if tag in _KEPT_TAGS:
            size = length * struct.calcsize(flavour.order + _STRUCT_CODES[kind])
            if size > len(value):  # then the entry holds its offset
                (start,) = flavour.offset.unpack(value)
                value = content[start : start + size]
            fields[tag] = _Field(kind, length, value[:size])
    return fields
