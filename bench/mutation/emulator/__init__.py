"""Runs Triton source on PyTorch's CPU tensors, with no compiler and nothing of warpvet's.

All the programs of a launch run in step, as one more dimension of every value, which makes a call cost about a
millisecond. It has only as much of the language as the parents use.
"""
