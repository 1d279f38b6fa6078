"""The worker that times a model."""
