from warpvet.worker.scenarios.base import Scenario
from warpvet.worker.scenarios.gradients import Gradients


class Tuning(Scenario):
    name = "tuning"
    description = "on the first call, in which the autotuner runs"
    sweeps_configs = True


class TuningBackward(Tuning, Gradients):
    name = "tuning_backward"
    description = "on the first backward pass, in which the autotuner runs"
