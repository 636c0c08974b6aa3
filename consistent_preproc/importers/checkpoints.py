"""Looking into a torch checkpoint that holds a whole pickled model, without running any code that it names."""

from __future__ import annotations

import pickle
import types
import zipfile
from pathlib import Path
from typing import Any

from .._support.bounds import limits
from .._support.extras import require
from ..errors import InputError, LimitError, first_line

# These only hold data.
_REAL = {
    "collections": ("OrderedDict",),
    "torch._utils": ("_rebuild_tensor_v2", "_rebuild_parameter"),
    "torchvision.transforms.transforms": ("Compose", "Resize", "CenterCrop", "ToTensor", "Normalize"),
    "torchvision.transforms.functional": ("InterpolationMode",),
}


class _StandIn:
    """Takes the place of any other class or function. It keeps an object's attributes, and drops its items."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass

    def __call__(self, *arguments: Any, **options: Any) -> _StandIn:
        return _StandIn()

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def extend(self, items: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state if isinstance(state, dict) else {})


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name in _REAL.get(module, ()):
            return super().find_class(module, name)
        return type(name, (_StandIn,), {"__module__": module})


def read_inert(path: Path) -> Any:
    if not path.is_file():
        raise InputError("no such file", "check the path", path)
    limits.check("checkpoint_bytes", path.stat().st_size, "size in bytes", source=path)
    torch = require("torch", "reading a .pt file")
    inert = types.SimpleNamespace(__name__="pickle", Unpickler=_Unpickler)
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            limits.check("checkpoint_bytes", unpacked, "size in bytes when unpacked", source=path)
            if any(name.endswith("constants.pkl") for name in archive.namelist()):
                raise ValueError("it is TorchScript")
        return torch.load(path, map_location="cpu", pickle_module=inert, weights_only=False)
    except LimitError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"can't be read as a checkpoint ({first_line(error)})", "check the file", path) from error
