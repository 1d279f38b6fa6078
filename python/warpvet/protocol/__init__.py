"""The messages between the judge and its workers, as Python classes."""
