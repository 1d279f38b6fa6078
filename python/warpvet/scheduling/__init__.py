"""Runs many checks at once, for `audit` and `serve`.

A `Scheduler` places each `Task` on one of a machine's devices. An `Executor` spreads tasks over the schedulers of one
machine or of a cluster. A `Dispatcher` keeps an executor busy, and `retry` decides what becomes of a task that ended
with no report.
"""
