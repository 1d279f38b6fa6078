from warpvet.worker.scenarios.base import Scenario


class Gradients(Scenario):
    """Each output is given a random gradient, and those of the inputs and weights are results."""

    name = "gradients"
    differentiates = may_be_refused = True
