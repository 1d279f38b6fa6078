"""`warpvet serve`: KernelGYM's routes, answered with warpvet's verdict. docs/harnesses.md describes it."""


class Refusal(Exception):
    """A request that gets this HTTP status, and these words."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status
