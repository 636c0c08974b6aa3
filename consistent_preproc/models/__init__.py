"""ONNX models: reading their files, and running them."""
