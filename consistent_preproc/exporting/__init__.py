"""What leaves the training machine: bundles, ONNX files and the C kit. Each is checked before it is kept."""
