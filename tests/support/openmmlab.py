"""mmdet, mmseg and mmpose, made importable beside mmcv-lite. Nothing that touches an image is replaced."""

import contextlib
import functools
import importlib
import sys
import warnings
from unittest import mock

LIBRARIES = ("mmpretrain", "mmdet", "mmseg", "mmpose")
# Compiled operators, and tools for annotations that no longer build.
_NEVER_CALLED = ("mmcv._ext", "xtcocotools", "xtcocotools.coco", "xtcocotools.cocoeval", "xtcocotools.mask")


@contextlib.contextmanager
def _importable():
    import mmcv

    for name in _NEVER_CALLED:
        sys.modules.setdefault(name, mock.MagicMock(__spec__=None if name == "mmcv._ext" else mock.Mock()))
    # mmdet and mmseg were released before mmcv 2.2, and assert that it is older.
    with mock.patch.object(mmcv, "__version__", "2.1.0"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Its language models need an older transformers.
        importlib.import_module("mmpretrain.utils.dependency").WITH_MULTIMODAL = False
        yield


@functools.lru_cache(maxsize=None)
def load(module):
    with _importable():
        return importlib.import_module(module)
