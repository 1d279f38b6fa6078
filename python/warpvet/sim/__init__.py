"""Runs PTX on the CPU, and watches it for faults. The names in `__all__` are the whole public interface."""

from warpvet._native import Unsupported
from warpvet.sim.arguments import TensorMap, Unwritten
from warpvet.sim.driver import triton_target
from warpvet.sim.module import Module
from warpvet.sim.results import Fault, Finding, Result

__all__ = ["Fault", "Finding", "Module", "Result", "TensorMap", "Unsupported", "Unwritten", "triton_target"]
