"""What the user says of a file's inputs and outputs, where the file itself leaves two readings."""

from __future__ import annotations

from typing import Mapping, NamedTuple

from ..errors import InputError, choice

_INPUT_WORDS = {"values": ("tensor", "pixels"), "channels": ("rgb", "bgr"), "layout": ("chw", "hwc")}


class Reading(NamedTuple):
    """None leaves a question to the file."""

    values: str | None = None  # "pixels" if the normalisation is compiled in
    channels: str | None = None  # of those pixels
    layout: str | None = None
    outputs: Mapping[str, str] = {}  # by each recorded name, the file's
    boxes: str | None = None  # "shares" of the input, or "pixels"

    @classmethod
    def of(
        cls, model_input: str | None, model_outputs: Mapping[str, str] | None = None, model_boxes: str | None = None
    ) -> Reading:
        """From a caller's options, checked."""
        fields = {word: field for field, words in _INPUT_WORDS.items() for word in words}
        words = [choice("model input", word, fields) for word in str(model_input or "").replace(",", " ").split()]
        said = {fields[word]: word for word in words}
        if len(said) < len(set(words)):
            raise InputError(f"the words of the model input {model_input!r} contradict each other")
        if not isinstance(model_outputs or {}, Mapping):
            raise InputError(f"model_outputs must be a dict, not {type(model_outputs).__name__}")
        boxes = None if model_boxes is None else choice("unit of boxes", model_boxes, ("shares", "pixels"))
        return cls(said.get("values"), said.get("channels"), said.get("layout"), dict(model_outputs or {}), boxes)

    @property
    def model_input(self) -> str | None:
        return ",".join(filter(None, (self.values, self.channels, self.layout))) or None
