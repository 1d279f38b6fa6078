"""Judges a corpus of kernels into a database. docs/audit.md describes it."""


class Unfinished(Exception):
    """Some rows are still pending, and a rerun will go on with them."""
