"""ONNX models: reading their files, running them, and what their outputs mean."""
