"""Just enough of protobuf to read and to shorten an ONNX file: a device has a runtime, but not the onnx package."""

from __future__ import annotations

import hashlib
from typing import Any, Callable, Collection, List, Mapping, Union

Pieces = List[Union[bytes, memoryview]]  # to be written one after another, so that weights are not copied

_NUMBER, _BYTES = 0, 2  # wire types
_FIXED_SIZES = {1: 8, 5: 4}


class Message:
    """One protobuf message. Large fields are only located, never copied."""

    def __init__(self, content: Any, start: int, end: int) -> None:
        self._content = content
        self._fields: list[tuple[int, int, int | None, int]] = []  # each one's number, start, content and end
        self._numbers: dict[int, int] = {}
        self._spans: dict[int, list[tuple[int, int]]] = {}
        while start < end:
            key, position = self._varint(start)
            number, wire_type = divmod(key, 8)
            body = None
            if wire_type == _NUMBER:
                self._numbers[number], position = self._varint(position)
            elif wire_type == _BYTES:
                length, body = self._varint(position)
                position = body + length
                self._spans.setdefault(number, []).append((body, position))
            elif wire_type in _FIXED_SIZES:
                position += _FIXED_SIZES[wire_type]
            else:
                raise ValueError("unknown wire type")
            self._fields.append((number, start, body, position))
            start = position
        if start != end:
            raise ValueError("a field runs past its message")

    def number(self, number: int) -> int | None:
        return self._numbers.get(number)

    def text(self, number: int) -> str:
        return ["", *self.texts(number)][-1]

    def texts(self, number: int) -> list[str]:
        spans = self._spans.get(number, [])
        return [bytes(self._content[start:end]).decode("utf-8", "replace") for start, end in spans]

    def holds(self, number: int, content: bytes) -> bool:
        spans = self._spans.get(number, [])
        return any(end - start == len(content) and self._content[start:end] == content for start, end in spans)

    def digest(self, *numbers: int) -> str:
        digest = hashlib.sha256()
        with memoryview(self._content) as content:
            for start, end in (span for number in numbers for span in self._spans.get(number, [])):
                digest.update(content[start:end])
        return digest.hexdigest()

    def messages(self, number: int) -> list[Message]:
        return [Message(self._content, *span) for span in self._spans[number]] if number in self._spans else []

    def rewritten(self, dropped: Collection[int], rewriters: Mapping[int, Callable[[Message], Pieces]]) -> Pieces:
        """Its bytes without the fields `dropped`, and with some of its messages rewritten."""
        pieces: Pieces = []
        for number, start, body, end in self._fields:
            if number in rewriters and body is not None:
                pieces += bytes_field(number, rewriters[number](Message(self._content, body, end)))
            elif number not in dropped:
                pieces.append(memoryview(self._content)[start:end])
        return pieces

    def _varint(self, position: int) -> tuple[int, int]:
        if (value := self._content[position]) < 0x80:  # as nearly all are
            return value, position + 1
        value = 0
        for index in range(10):
            byte = self._content[position + index]
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value, position + index + 1
        raise ValueError("a number without an end")


def bytes_field(number: int, content: Pieces) -> Pieces:
    return [_as_varint(8 * number + _BYTES) + _as_varint(sum(map(len, content))), *content]


def _as_varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _as_varint(value >> 7)
