"""Scenarios in which a worker makes an ordinary call. src/verify/examining/procedures has the judge's part in them."""

from warpvet.worker.scenarios.base import Scenario


class Ordinary(Scenario):
    name = "ordinary"


class Repeats(Scenario):
    """Several runs, which are compared with each other."""

    name = "repeats"
    is_rerun = True

    @classmethod
    def concerns_reference(cls) -> bool:
        # Only what drifts under this scenario excuses the kernel.
        return True


class Poisons(Scenario):
    """Runs with different bytes in fresh memory, which are compared with each other."""

    name = "poisons"
    is_rerun = True


class UnmatchedWeights(Scenario):
    """The reference also runs with other values in each weight that the candidate has no match for."""

    name = "unmatched_weights"
