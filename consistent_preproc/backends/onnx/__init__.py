"""Preprocessing as ONNX graphs, and those graphs run as a backend."""
