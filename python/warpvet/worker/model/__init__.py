"""Building a model, calling it and reading its results, which every worker does alike."""
