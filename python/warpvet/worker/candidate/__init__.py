"""The worker that holds the kernel."""
