"""The report of one check, and the ways of printing it."""

from warpvet.report.fields import Finding
from warpvet.report.record import Report

__all__ = ["Finding", "Report"]
