"""When and where a result came about. It names no host and no user."""

from __future__ import annotations

import datetime
import os
import platform
import re

from .._support.environment import processor
from .._support.version import __version__


def origin_of_run(device_name: str | None) -> dict[str, str | None]:
    return {
        "version": __version__,
        "time": datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "device_name": device_name,
        "system": platform.system(),
        "machine": platform.machine(),
        "cpu": processor(),
    }


def without_home(text: str) -> str:
    """With ~ for the home folder, whose name is the user's."""
    home = os.path.expanduser("~").rstrip("/\\")
    return re.sub(rf"(?<![\w.~-]){re.escape(home)}(?![\w.-])", "~", text) if len(home) > 3 else text
