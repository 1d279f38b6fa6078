from warpvet.worker.scenarios.base import Scenario


class Hollow(Scenario):
    """The reference does not run, and candidate/hollow_call.py makes the kernel's call."""

    name = "hollow"
    description = "with offsets past 2^31"
    level = "general"
    is_hollow = True


class HollowBackward(Hollow):
    name = "hollow_backward"
    description = "with offsets past 2^31, and a backward pass"
    differentiates = True
