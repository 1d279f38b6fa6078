"""Builds a PyTorch CUDA extension in a fraction of the usual time. docs/cuda.md describes how."""
