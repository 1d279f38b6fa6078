"""What is done before, round and after a call. table.py lists them."""
