"""Optional libraries, imported on first use."""

from __future__ import annotations

import importlib
from typing import Any

from ..errors import UnavailableError, first_line

_INSTALL = {
    "av": "'consistent-preproc[video]'",
    "onnx": "'consistent-preproc[onnx]'",
    "onnxruntime": "'consistent-preproc[runtime]'",
    "torch": "'consistent-preproc[torch]'",
    "onnxscript": "'consistent-preproc[torch]'",
    "pillow_heif": "'consistent-preproc[heif]'",
    "pillow_avif": "'consistent-preproc[heif]'",
    "simplejpeg": "'consistent-preproc[jpeg]'",
    "ai_edge_litert": "'consistent-preproc[litert]'",
    "openvino": "'consistent-preproc[openvino]'",
    "ncnn": "'consistent-preproc[ncnn]'",
    "executorch": "'consistent-preproc[executorch]'",
    "MNN": "'consistent-preproc[mnn]'",
    "flatbuffers": "'consistent-preproc[mnn]'",
    "tensorrt": "'consistent-preproc[tensorrt]'; on a Jetson, use JetPack's, from a venv with --system-site-packages",
    "cv2": "'consistent-preproc[opencv]'",
}
HOW_TO_GET_NATIVE = (
    "install the wheel for this platform; or install a C compiler and Python's headers "
    "(apt install build-essential python3-dev), and run pip install --force-reinstall --no-deps --no-cache-dir again"
)


def require(module: str, purpose: str) -> Any:
    """Import `module`, or say how to install it."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        advice = f"install it with: pip install {_INSTALL.get(package, package)}"
        raise UnavailableError(f"{purpose} needs {package} ({first_line(error)})", advice) from error
