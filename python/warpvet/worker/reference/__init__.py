"""The worker that holds the problem, which is called the oracle."""
