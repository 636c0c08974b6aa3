"""Keeping out of a bundle the user's images for which the spec may not give what training gave."""

from __future__ import annotations

import io

from PIL import Image

from .._support.files import read_bytes
from ..errors import InputError
from ..spec import Decode
from .kinds import TURNED_KINDS, Kinds, in_doubt, in_words, kinds_for_loaders, refuse_unmatched
from .readers import open_image
from .samples import Sample

# Pillow, OpenCV and torchvision's decoder give different pixels for these.
DISPUTED_KINDS: Kinds = (*TURNED_KINDS, "16-bit", "cmyk")


def settled_by(exif: str | None) -> Kinds:
    """The kinds that a named policy leaves no doubt about. Of the loaders that apply EXIF, only Pillow reads XMP."""
    if exif is None:
        return ()
    return ("exif",) if exif.lower() == "apply" else TURNED_KINDS


def require_known_loader(sample: Sample, decode: Decode) -> None:
    """Raises if the image, which is known to decode, is of a kind that `decode` lists as guessed or unmatched."""
    if not (decode.guessed or decode.unmatched):
        return
    if sample.path and sample.is_image_file:
        image = open_image(io.BytesIO(read_bytes(sample.path)), str(sample.path))
    elif sample.path or not isinstance(image := sample.read(), Image.Image):
        return  # no loader has a part in a video frame or an array
    if guessed := kinds_for_loaders(image, in_doubt(decode.guessed, decode)):
        advice = "pass the importer loader=, your data set's function from a path to an image"
        if guessed == ("xmp",):
            advice = f'pass the importer exif="apply_with_xmp" if training used ImageOps.exif_transpose; or {advice}'
        elif guessed == ("exif",):
            advice = f'pass the importer exif="apply" if training turned them upright, or exif="ignore"; or {advice}'
        raise InputError(
            f"loaders disagree on {in_words(guessed)}, and the spec's loader is a guess",
            f'{advice}. If the spec\'s decode section is right as it is, remove its key "guessed"',
        )
    if not sample.is_image_file:  # a file was refused as it was decoded
        refuse_unmatched(image, decode, "the PIL image")
