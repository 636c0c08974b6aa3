"""Handing an audit's images to the user's own function, in the form that it takes."""

from __future__ import annotations

import numpy as np

from .._support.files import scratch_folder
from ..bundle.rawframes import in_format
from ..inputs.arrays import known_format
from ..inputs.candidates import Candidate, call_candidate, load_candidate
from ..inputs.encoding import png_of
from .items import Seen
from .rewrites import Rewrite


def rewrite_by(candidate: Candidate, format: str | None) -> Rewrite:
    function, wanted = load_candidate(candidate), None if format is None else known_format(format)

    def with_an_array(seen: Seen) -> np.ndarray:
        assert wanted
        return call_candidate(function, in_format(seen.whole, wanted), *filter(None, [seen.item.box]))

    def with_a_file(seen: Seen) -> np.ndarray:
        """What is no file becomes a PNG, which keeps its pixels."""
        if seen.item.sample.is_image_file and not seen.item.box:
            return call_candidate(function, str(seen.item.sample.path))
        with scratch_folder() as folder:
            path = folder / "image.png"
            path.write_bytes(png_of(seen.frame.rgb()))
            return call_candidate(function, str(path))

    return with_an_array if wanted else with_a_file
