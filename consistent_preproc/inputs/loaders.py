"""Keeping out of a bundle the user's images for which the spec may not give what training gave."""

from __future__ import annotations

import io
from typing import Any

from PIL import Image

from .._support.files import read_bytes
from ..errors import InputError
from ..spec import Decode
from .kinds import Kind, Kinds, in_words, kinds_of_image
from .readers import open_image
from .samples import Sample

TURNED_KINDS: Kinds = ("exif", "xmp")
# Pillow, OpenCV and torchvision's decoder give different pixels for these.
DISPUTED_KINDS: Kinds = (*TURNED_KINDS, "16-bit", "cmyk")


def require_known_loader(sample: Sample, decode: Decode) -> None:
    """Raises if the image, which is known to decode, is of a kind that `decode` lists as guessed or unmatched."""
    if not (decode.guessed or decode.unmatched):
        return
    kinds = _kinds_of_sample(sample)
    if decode.window:  # which no importer writes, so the user has said how these are read
        kinds.discard("16-bit")
    if guessed := kinds.intersection(decode.guessed or ()):
        advice = "pass the importer loader=, your data set's function from a path to an image"
        if guessed.issubset(TURNED_KINDS):
            advice = f'pass the importer exif="apply" if training turned them upright, or exif="ignore"; or {advice}'
        raise InputError(
            f"loaders disagree on {in_words(guessed)}, and the spec's loader is a guess; {advice}. "
            'If the spec\'s decode section is right as it is, remove its key "guessed"'
        )
    if unmatched := kinds.intersection(decode.unmatched or ()):
        advice = "convert such images to plain RGB files, for training too"
        if "16-bit" in unmatched:
            advice = f"give the spec the decode.window that your loader applies, or {advice}"
        raise InputError(
            f"the spec does not give the tensor that training's loader gives for {in_words(unmatched)}; {advice}; "
            "or import with approximate=True (--approximate) to accept the difference"
        )


def kind_for_loaders(kind: Kind, image: Any) -> Kind:
    """Pillow resizes a 1-bit image as it does a palette image, so it says nothing about ordinary gray ones."""
    return "palette" if kind == "gray" and image.mode == "1" else kind


def _kinds_of_sample(sample: Sample) -> set[Kind]:
    if sample.path and sample.is_image_file:
        image = open_image(io.BytesIO(read_bytes(sample.path)), str(sample.path))
    elif sample.path or not isinstance(image := sample.read(), Image.Image):
        return set()  # no loader has a part in a video frame or an array
    kinds = {kind_for_loaders(kind, image) for kind in kinds_of_image(image)}
    if image.mode in ("RGBA", "LA") and image.getchannel("A").getextrema()[0] == 255:
        kinds.discard("alpha")
    return kinds
