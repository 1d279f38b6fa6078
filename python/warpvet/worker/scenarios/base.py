"""The hooks of a scenario. Each has a default that does nothing, which makes the ordinary scenario."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import torch

from warpvet.protocol.messages import Level, Observations, Probe, ScenarioInfo
from warpvet.worker.devices.base import Device
from warpvet.worker.devices.heap import Placement
from warpvet.worker.model.recipe import Recipe
from warpvet.worker.model.results import Labelled, gradients
from warpvet.worker.monitors.streams import OtherWork, StreamWatch
from warpvet.worker.monitors.trace import Trace


@dataclasses.dataclass
class PendingCall:
    """The call that either worker is about to make."""

    model: torch.nn.Module
    inputs: Labelled
    # Calls the model on other tensors with the same labels. In the candidate's worker, the monitors watch.
    run: Callable[[Labelled], Any]
    # The same, from inside that call, as `backward` is.
    run_inside: Callable[[Labelled], Any]
    # Those that hold the same values in both workers, in whatever order.
    weights: list[torch.Tensor]


class Scenario:
    """One is made for each run of a probe, in each worker."""

    name: ClassVar[str]
    # src/verify/model/scenario.hpp describes these.
    description = ""
    gate = ""
    differentiates = False
    may_be_refused = False
    level: Level = "stated"
    is_hollow = False
    changes_weights = False
    # The judge compares the bytes of several runs.
    is_rerun = False

    # The rest of these apply to the candidate alone.
    placement: Placement = "roomy"
    # Fresh memory holds this byte, unless the judge asks for another.
    poison = 0
    sweeps_configs = False
    least_earlier_calls = 0
    other_work: OtherWork = "awaited"

    def __init__(self, probe: Probe, device: Device) -> None:
        self.probe = probe
        self.device = device

    @classmethod
    def applies_to(cls, device: Device) -> bool:
        """Whether its `gate` asks it on this device."""
        return True

    @classmethod
    def describe(cls, device: Device) -> ScenarioInfo:
        return ScenarioInfo(
            name=cls.name,
            description=cls.description,
            gate=cls.gate if cls.applies_to(device) else "",
            differentiates=cls.differentiates,
            may_be_refused=cls.may_be_refused,
            level=cls.level,
            is_hollow=cls.is_hollow,
            concerns_reference=cls.concerns_reference(),
        )

    @classmethod
    def concerns_reference(cls) -> bool:
        has_hooks = cls.change_inputs is not Scenario.change_inputs or cls.before is not Scenario.before
        return has_hooks or cls.differentiates or cls.is_hollow or cls.changes_weights

    def change_inputs(self, tensors: list[torch.Tensor]) -> None:
        """In the oracle, once it has drawn them. The candidate is sent the same."""

    def before(self, call: PendingCall) -> None:
        """In both workers, just before the call whose results are judged."""

    def backward(self, outputs: Labelled, leaves: Labelled, incoming: Labelled) -> dict[str, torch.Tensor | None]:
        """In both workers, if it differentiates."""
        return gradients(outputs, leaves, incoming)

    def model_to_use(self, recipe: Recipe) -> Literal["shared", "new", "kept"]:
        """The candidate's model is one that other probes use too, a new one, or the one that the last run kept."""
        return "shared"

    def around(self) -> contextlib.AbstractContextManager[Any]:
        """In the candidate, round all the probe's calls."""
        return contextlib.nullcontext()

    def before_inputs_arrive(self) -> None:
        """In the candidate, after the earlier calls and before their values are replaced by the real ones."""

    def hold_back(self) -> None:
        """In the candidate, after `before` and the last wait for the device, so that a delay lasts into the call."""

    def start_trace(self, inputs: Labelled, muted: bool) -> Trace | None:
        """In the candidate. A trace is shown every operation of the call."""
        return None

    def after(self, outputs: Labelled, streams: StreamWatch, seen: Observations) -> None:
        """In the candidate, to add to what was seen. The outputs include any input that is a result."""
