"""Every scenario. Those that name the same gate are asked in this order. Replay files store the names."""

import pkgutil

from warpvet.worker.scenarios.base import Scenario

_CLASSES: list[type[Scenario]] = [
    pkgutil.resolve_name(f"warpvet.worker.scenarios.{row}")
    for row in (
        "plain:Ordinary",
        "plain:Repeats",
        "plain:Poisons",
        "tuning:Tuning",
        "gradients:Gradients",
        "gradients:SharedGradient",
        "mismatched:Mismatched",
        "reshaped:Reshaped",
        "after_training:AfterTraining",
        "guard_pages:GuardEnd",
        "guard_pages:GuardStart",
        "late_input:LateInput",
        "late_output:LateOutput",
        "traced:Traced",
    )
]
SCENARIOS = {scenario.name: scenario for scenario in _CLASSES}
