"""A result as JUnit's XML, which CI servers show: a test for each check, and one for the verdict."""

from __future__ import annotations

import re
from typing import Iterator
from xml.etree import ElementTree

from ..results.report import Check
from .layout import Checks, Layout
from .origin import origin_of_run, without_home
from .terminal import plain_text

START = b'<?xml version="1.0" encoding="utf-8"?>\n<testsuite name="consistent-preproc"'
# A check that could not run is an error, and never a skipped test, which would leave the build green.
_TAGS = {"failed": "failure", "unavailable": "error", "skipped": "skipped"}
_COUNTS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def junit(layout: Layout, device_name: str | None = None) -> bytes:
    origin = origin_of_run(device_name)
    suite = ElementTree.Element("testsuite", name="consistent-preproc", timestamp=str(origin["time"]))
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in origin.items():
        if value:
            ElementTree.SubElement(properties, "property", name=name, value=_text(value))
    for subject, check in _checks_in(layout):
        details = "\n".join(f"{finding.case}: {finding.message}" for finding in check.findings[:20])
        _add_test(suite, subject, check.name, _TAGS.get(check.status), check.summary, details)
    tag = {None: None, 0: None, 1: "failure"}.get(layout.exit_status, "error")
    _add_test(suite, layout.subject, "verdict", tag, layout.verdict, plain_text(layout))
    suite.set("tests", str(len(suite.findall("testcase"))))
    for tag, attribute in _COUNTS.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    declaration = START.partition(b"\n")[0]
    return b"%s\n%s\n" % (declaration, ElementTree.tostring(suite, "unicode").encode())


def _checks_in(layout: Layout) -> Iterator[tuple[str, Check]]:
    for block in layout.blocks:
        if isinstance(block, Layout):
            yield from _checks_in(block)
        elif isinstance(block, Checks):
            yield from ((layout.subject, check) for check in block.checks)


def _add_test(suite: ElementTree.Element, subject: str, name: str, tag: str | None, message: str, details: str) -> None:
    test = ElementTree.SubElement(suite, "testcase", classname=_text(subject or "consistent-preproc"), name=name)
    if tag:
        ElementTree.SubElement(test, tag, message=_text(message)).text = _text(details)
    else:
        ElementTree.SubElement(test, "system-out").text = _text(details if name == "verdict" else message)


def _text(text: str) -> str:
    """Without the characters that XML can't hold."""
    return re.sub("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]", "?", without_home(text))
