"""The record of one check. The other modules here print it."""

from warpvet.report.record import Finding, Report

__all__ = ["Finding", "Report"]
