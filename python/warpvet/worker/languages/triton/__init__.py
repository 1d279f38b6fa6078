"""Triton. No other part of the verifier imports it."""
