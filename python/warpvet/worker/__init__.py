"""The processes that load PyTorch code. Nothing here is public."""
