"""Preprocessing as ONNX graphs of standard operators. Needs the onnx package."""

from .model import PixelInput, build_model

__all__ = ["PixelInput", "build_model"]
