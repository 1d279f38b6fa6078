from warpvet.worker.scenarios.base import Scenario


class Tuning(Scenario):
    name = "tuning"
    description = "on the first call, in which the autotuner runs"
    sweeps_configs = True
