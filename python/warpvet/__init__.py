"""Holds generated GPU kernels to contracts. The names in `__all__` are the whole public interface."""

from warpvet._native import UsageError
from warpvet.api import assert_conforms, check, replay, replay_tensors
from warpvet.grading import reward
from warpvet.report import Finding, Report
from warpvet.testing.errors import ConformanceError
from warpvet.testing.session import simulated_gpu

__version__ = "0.1.0"
__all__ = [
    "ConformanceError",
    "Finding",
    "Report",
    "UsageError",
    "assert_conforms",
    "check",
    "replay",
    "replay_tensors",
    "reward",
    "simulated_gpu",
]
