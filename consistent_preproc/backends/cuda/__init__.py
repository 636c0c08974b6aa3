"""NVIDIA GPUs, through the host code and the kernel of csrc/cuda/."""
