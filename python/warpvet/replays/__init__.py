"""Replay files. Each holds a problem, a kernel and one probe. docs/formats.md has the format."""
