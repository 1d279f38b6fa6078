"""The languages that kernels are written in. table.py lists them."""
