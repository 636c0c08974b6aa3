"""The kinds of file on which decoders disagree."""

from __future__ import annotations

import io
import re
from typing import Any, Collection, Iterable, NamedTuple, Tuple, get_args

from ..errors import InputError, choice
from ..spec import Decode, Spec
from ..spec.sections import FileKind
from .orientation import exif_orientation, xmp_orientation
from .readers import loaded, open_image

Kind = FileKind
Kinds = Tuple[Kind, ...]

KINDS: Kinds = get_args(Kind)
USUAL_KINDS: Kinds = ("exif", "gray", "palette", "alpha")
TURNED_KINDS: Kinds = ("exif", "xmp")
KIND_WORDS: dict[Kind, str] = {
    "exif": "EXIF-turned",
    "gray": "gray",
    "palette": "palette",
    "alpha": "alpha",
    "16-bit": "16-bit",
    "cmyk": "CMYK",
    "icc": "ICC-tagged",
    "xmp": "XMP-turned",
}

_GROUPS: dict[str, Kinds] = {"jpeg": ("exif", "gray"), "none": ()}


def in_order(kinds: Iterable[Kind]) -> Kinds:
    present = set(kinds)
    return tuple(kind for kind in KINDS if kind in present)


def in_words(kinds: Iterable[Kind]) -> str:
    *others, last = (KIND_WORDS[kind] for kind in in_order(kinds))
    return f"{', '.join(others)} and {last} files" if others else f"{last} files"


def left_out_note(kinds: Kinds) -> str:
    return f"Left out of the check: {in_words(kinds)}."


def usual_kinds(spec: Spec | None) -> Kinds:
    """A spec with a window is there for 16-bit images."""
    return (*USUAL_KINDS, "16-bit") if spec and spec.decode.window else USUAL_KINDS


class KindRules(NamedTuple):
    """Code must read the `required` kinds. It may refuse any other, and is never shown those `left_out`.

    Whatever it does read, it must read as the spec does.
    """

    required: Kinds
    left_out: Kinds = ()

    def with_options(self, file_kinds: str | Iterable[str] | None, all_file_kinds: bool) -> KindRules:
        """The user's options take the place of these rules. A text may list several kinds, with commas between."""
        if file_kinds is None:
            return KindRules(KINDS) if all_file_kinds else self
        if all_file_kinds:
            raise InputError("give either file kinds or all file kinds, not both")
        names = file_kinds if isinstance(file_kinds, Iterable) and not isinstance(file_kinds, str) else [file_kinds]
        chosen: list[Kind] = []
        for word in (word.strip() for name in names for word in str(name).split(",")):
            name = choice("kind of file", word, [*KINDS, *_GROUPS])
            chosen += _GROUPS[name] if name in _GROUPS else [choice("kind of file", name, KINDS)]
        return KindRules.only(chosen)

    @classmethod
    def only(cls, kinds: Collection[Kind]) -> KindRules:
        return cls(in_order(kinds), in_order(set(KINDS) - set(kinds)))

    def without_unmatched(self, spec: Spec | None) -> KindRules:
        """The spec has no right answer for the kinds that it does not read as training did."""
        unmatched = in_doubt(spec.decode.unmatched, spec.decode) if spec else ()
        return KindRules(in_order(set(self.required) - set(unmatched)), in_order([*self.left_out, *unmatched]))

    def requiring(self, kinds: Collection[Kind]) -> KindRules:
        return KindRules(in_order([*self.required, *kinds]), in_order(set(self.left_out) - set(kinds)))


def kind_rules(spec: Spec | None, file_kinds: str | Iterable[str] | None, all_file_kinds: bool) -> KindRules:
    return KindRules(usual_kinds(spec)).with_options(file_kinds, all_file_kinds).without_unmatched(spec)


def is_sixteen_bit_gray(image: Any) -> bool:
    # Pillow widens 16-bit PGM, and before 10.3 16-bit PNG, to 32 bits.
    return bool(image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")))


def has_alpha(image: Any) -> bool:
    return "transparency" in image.info or image.mode[-1] in "Aa"


def kinds_of(content: bytes) -> Kinds:
    """Of a file that is known to decode."""
    return kinds_of_image(open_image(io.BytesIO(content), "the file"))


def kinds_of_image(image: Any, among: Kinds = KINDS) -> Kinds:
    # Colour is cut to 8 bits as it is loaded, and a TIFF is turned, so these show only before.
    raw_format = str([tile[3] for tile in getattr(image, "tile", [])[:1]])
    is_deep = is_sixteen_bit_gray(image) or bool(re.search(r";16[BLN]|'RGB', 65535", raw_format))
    orientation = exif_orientation(image)
    if image.format == "PNG" and not set(among).isdisjoint(TURNED_KINDS):  # its tags may come after the pixels
        orientation = exif_orientation(loaded(image))
    found: dict[Kind, bool] = {
        "exif": orientation in range(2, 9),
        "gray": image.mode in ("1", "L", "LA"),
        "palette": image.mode in ("P", "PA"),
        "alpha": has_alpha(image),
        "16-bit": is_deep,
        "cmyk": image.mode == "CMYK",
        "icc": bool(image.info.get("icc_profile")),
        "xmp": orientation is None and xmp_orientation(image) in range(2, 9),
    }
    return tuple(kind for kind in among if found[kind])


def kind_for_loaders(kind: Kind, image: Any) -> Kind:
    """Pillow resizes a 1-bit image as it does a palette image, so it says nothing about ordinary gray ones."""
    return "palette" if kind == "gray" and image.mode == "1" else kind


def kinds_for_loaders(image: Any, among: Kinds) -> Kinds:
    """Those of `among` that a loader could read in a way of its own."""
    kinds = {kind_for_loaders(kind, image) for kind in kinds_of_image(image, (*among, "gray"))}.intersection(among)
    if "alpha" in kinds and image.mode in ("RGBA", "LA") and loaded(image).getchannel("A").getextrema()[0] == 255:
        kinds.discard("alpha")
    return in_order(kinds)


def in_doubt(listed: Kinds | None, decode: Decode) -> Kinds:
    """Of the kinds that an importer listed. None writes a window, so with one the user has settled 16-bit files."""
    return tuple(kind for kind in listed or () if not (kind == "16-bit" and decode.window))


class UnmatchedError(InputError):
    """A file is of a kind that training's loader reads as no spec does."""


def refuse_unmatched(image: Any, decode: Decode, name: str) -> None:
    if not decode.unmatched or not (kinds := kinds_for_loaders(image, in_doubt(decode.unmatched, decode))):
        return
    advice = "convert such images to plain RGB files, for training too"
    if "16-bit" in kinds:
        advice = f"give the spec the decode.window that your loader applies, or {advice}"
    problem = f"the spec does not give the tensor that training's loader gives for {in_words(kinds)}"
    advice += "; or import with approximate=True (--approximate) to accept the difference"
    raise UnmatchedError(problem, advice, name)
