"""A real GPU."""
