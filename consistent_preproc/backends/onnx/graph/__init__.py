"""Preprocessing as ONNX graphs of standard operators. Needs the onnx package."""

from .model import PixelInput, build_model, model_of_plan

__all__ = ["PixelInput", "build_model", "model_of_plan"]
