"""Results as one self-contained page. It has no script, and all text passes through `_tag`, which escapes it."""

from __future__ import annotations

import base64
import html
from pathlib import Path
from typing import Iterable, Iterator, Sequence

import numpy as np
from PIL import Image

from ..inputs.encoding import encoded
from .layout import Block, Cases, Causes, Checks, Layout, Notes, Table, status_word

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_LISTED = 30


class _Markup(str):
    """Text that is HTML already."""


def page(layout: Layout) -> bytes:
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">{_tag("title", layout.verdict)}'
        f"<style>{Path(__file__).with_name('report.css').read_text('ascii')}</style>"
    )
    body = "\n".join(_section(layout, "h1"))
    text = f'<!doctype html>\n<html lang="en"><head>{head}</head>\n<body>\n{body}\n</body></html>\n'
    return text.encode("utf-8", "backslashreplace")


def _tag(name: str, *children: str, kind: str = "") -> _Markup:
    inside = "".join(child if isinstance(child, _Markup) else html.escape(child) for child in children)
    return _Markup(f'<{name} class="{kind}">{inside}</{name}>' if kind else f"<{name}>{inside}</{name}>")


def _table(rows: Iterable[Sequence[str]], *, has_header: bool = False) -> _Markup:
    lines = [
        _tag("tr", *(_tag("th" if has_header and not number else "td", cell) for cell in row))
        for number, row in enumerate(rows)
    ]
    return _tag("div", _tag("table", *lines, kind="figures" if has_header else ""), kind="scroll")


def _section(layout: Layout, heading: str) -> Iterator[_Markup]:
    yield _tag(heading, layout.verdict, kind="" if layout.exit_status is None else f"status-{layout.exit_status}")
    yield _tag("p", _tag("small", layout.subject, layout.details))
    for block in sorted(layout.blocks, key=lambda block: not isinstance(block, Causes)):
        yield from _block(block)


def _block(block: Block) -> Iterator[_Markup]:
    if isinstance(block, Layout):
        yield from _section(block, "h2")
    elif isinstance(block, Checks):
        yield _table([check.name, f"{status_word(check)}: {check.summary}"] for check in block.checks)
    elif isinstance(block, Causes):
        for difference in block.differences:
            cause = _tag("p", _tag("b", f"{difference.heading}: "), difference.hedge, difference.message)
            yield _tag("div", cause, _tag("p", _tag("small", "fix: "), difference.mend), kind="cause")
    elif isinstance(block, Table):
        yield _table(block.rows, has_header=block.has_header)
    elif isinstance(block, Notes):
        yield from (_tag("p", _tag("small", line)) for line in block.lines)
    elif block.findings:
        yield from _cases(block)


def _cases(block: Cases) -> Iterator[_Markup]:
    yield _tag("h2", block.heading)
    changed, rest = [], []
    for finding in block.findings:
        if finding.pictures is None:
            rest.append(_tag("p", _tag("b", finding.case), f": {finding.message}"))
        elif finding.pictures.actual is None:
            changed.append(
                _figure(finding.pictures.expected, _tag("b", finding.case), f": {finding.message}", small=True)
            )
        else:
            three = _tag("div", *_side_by_side(finding.pictures.expected, finding.pictures.actual), kind="three")
            yield _tag("div", _tag("p", _tag("b", finding.case), f": {finding.message}"), three, kind="case")
    if changed:
        yield from (_tag("p", block.caption), _tag("div", *changed, kind="many"))
    yield from rest[:_LISTED]
    if rest[_LISTED:]:
        yield _tag("p", _tag("small", f"and {len(rest) - _LISTED} more"))


def _side_by_side(expected: np.ndarray, actual: np.ndarray) -> Iterator[_Markup]:
    yield from (_figure(expected, "expected"), _figure(actual, "actual"))
    gap = abs(expected.astype(np.int32) - actual)
    # By a high percentile and not the maximum, so that one sharp edge does not leave the rest black.
    gain = 255 // max(int(np.percentile(gap[gap > 0], 95)), 1) if gap.any() else 1
    caption = f"difference \u00d7{gain}" if gap.any() else "difference: under one level"
    yield _figure(np.minimum(gap * gain, 255).astype(np.uint8), caption)


def _figure(pixels: np.ndarray, *caption: str, small: bool = False) -> _Markup:
    picture, format = Image.fromarray(pixels), "jpeg" if small else "png"
    if small:
        picture.thumbnail((224, 224))
    content = base64.b64encode(encoded(picture, format)).decode()
    image = _Markup(f'<img alt="" src="data:image/{format};base64,{content}">')
    return _tag("figure", image, _tag("figcaption", *caption))
