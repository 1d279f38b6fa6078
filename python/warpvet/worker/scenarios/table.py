"""Every scenario. Those that name the same gate are asked in this order. Replay files store the names."""

import pkgutil

from warpvet.worker.scenarios.base import Scenario

_CLASSES: list[type[Scenario]] = [
    pkgutil.resolve_name(f"warpvet.worker.scenarios.{row}")
    for row in (
        "plain:Ordinary",
        "plain:Repeats",
        "plain:Poisons",
        "plain:UnmatchedWeights",
        "tuning:Tuning",
        "tuning:TuningBackward",
        "gradients:Gradients",
        "gradients:SharedGradient",
        "gradients:SecondBackward",
        "gradients:SecondForward",
        "gradients:PoisonsBackward",
        "gradients:RepeatsBackward",
        "changed_weights:LoadedWeights",
        "changed_weights:SteppedWeights",
        "changed_weights:OverwrittenWeights",
        "mismatched:Mismatched",
        "reshaped:Reshaped",
        "after_training:AfterTraining",
        "guard_pages:GuardEnd",
        "guard_pages:GuardStart",
        "guard_pages:GuardExact",
        "guard_pages:GuardEndBackward",
        "guard_pages:GuardStartBackward",
        "hollow:Hollow",
        "hollow:HollowBackward",
        "late_input:LateInput",
        "late_output:LateOutput",
        "late_reader:LateReader",
        "late_default:LateDefault",
        "late_weights:LateLoad",
        "late_weights:LateDefaultAfterLoad",
        "traced:Traced",
    )
]
SCENARIOS = {scenario.name: scenario for scenario in _CLASSES}
