"""What watches a call of the kernel."""
