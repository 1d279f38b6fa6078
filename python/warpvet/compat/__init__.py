"""Stands in for other libraries. Each module is imported by name, and none is imported here."""
