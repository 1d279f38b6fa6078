"""The processes that load PyTorch code. Nothing here is public, and the judge's process never imports it."""

from typing import Any

Message = dict[str, Any]
