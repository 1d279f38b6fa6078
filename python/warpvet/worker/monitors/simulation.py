"""The candidate's launches on the simulator: the conditions that a probe asks for, and what the checks find."""

import contextlib
import dataclasses
import functools
import weakref
from collections.abc import Callable, Iterator

import torch

from warpvet import _native
from warpvet.protocol.messages import CompiledKernel, Conditions, Fault, Kind, Observations
from warpvet.sim.arguments import TensorMap, Unwritten, View
from warpvet.sim.launcher import Launch, Launcher
from warpvet.sim.results import Finding, Result
from warpvet.worker.devices.heap import Heap
from warpvet.worker.devices.simulated.runtime.memory import host_bytes
from warpvet.worker.devices.simulated.streams import Streams
from warpvet.worker.failures import Failed
from warpvet.worker.languages.launches import Compiled, Launches, evidence_in
from warpvet.worker.monitors.stores import StoreLog
from warpvet.worker.source_lines import KERNEL_FILE, line_in

# This is in effort. Sizes are chosen so that a call needs a small part of it.
_CALL_BUDGET = 100_000_000
# Far past the stated sizes a call is worth less, unless the kernel's own constants point there.
_FAR_CALL_BUDGET = 8_000_000
# One launch that is too long leaves enough for those after it.
_SAMPLED_LAUNCH_BUDGET = 2_000_000
_SAMPLED_CALL_BUDGET = 3 * _SAMPLED_LAUNCH_BUDGET
# A launch or one of PyTorch's operations takes the host about so much. A deep network's do not shrink with its sizes.
_STEP_EFFORT = 10_000
_FREE_STEPS = 1024
# A warp that runs so many instructions is taken to be endless.
_WARP_BUDGET = 2**24

_KINDS: dict[str, Kind] = {
    "stray-access": "out-of-bounds",
    "misaligned": "misaligned",
    "race": "race",
    "missing-wait": "race",
    "deadlock": "deadlock",
    "endless": "hang",
    "tensor-memory": "tensor-memory",
}
# These are faults only if the results show them.
_CLUES: dict[str, Kind] = {"unwritten": "unwritten", "lost-nan": "lost-nan"}


class Simulation(Launcher):
    def __init__(self, launches: Launches, heap: Heap) -> None:
        self._heap = heap
        self._launches = launches
        self._described: dict[tuple[str, int], Compiled] = {}
        self._exposed: weakref.WeakValueDictionary[int, torch.UntypedStorage] = weakref.WeakValueDictionary()
        self.is_out_of_reach: Callable[[torch.Tensor], bool] = lambda tensor: False
        self.streams = Streams()
        self.begin(Conditions())
        Launcher.current = self

    def begin(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self.streams.synchronize()
        self._budget = _FAR_CALL_BUDGET if conditions.far_past_stated and not conditions.is_aimed else _CALL_BUDGET
        self._is_sampled = False
        self._faults: dict[Kind, Fault] = {}
        self._clues: dict[Kind, Fault] = {}
        # Kept here too, since the candidate may catch it and carry on.
        self.failure: Failed | None = None
        self.begin_call()

    def sample_blocks(self) -> None:
        """Until the next `begin`, only a few blocks of each launch run, and they write nothing."""
        self._is_sampled = True
        self._budget = _CALL_BUDGET if self._conditions.is_decisive else _SAMPLED_CALL_BUDGET

    def require_whole_sample(self) -> None:
        if self._was_cut:
            raise _too_long()

    def begin_call(self) -> None:
        self._spent, self._was_cut = 0, False
        self.stores = StoreLog()

    def charge_steps(self, steps: int) -> None:
        """So sizes are fitted to a loop on the host too, with a step for each row."""
        self._spent += max(steps - _FREE_STEPS, 0) * _STEP_EFFORT

    def expose(self, tensor: torch.Tensor) -> None:
        """The candidate has asked for its address, which a kernel may get as a number or in a table."""
        self._exposed[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    def report(self, seen: Observations) -> None:
        seen.faults, seen.clues, seen.effort = list(self._faults.values()), list(self._clues.values()), self._spent

    def compiling(self) -> contextlib.AbstractContextManager[None]:
        return self._simulating()

    def launch(self, launch: Launch) -> Result:
        if self.failure is not None:
            raise self.failure
        if launch.is_generated:
            self._refuse_host_tensors(launch)
        else:
            if self._launches.is_muted:
                return _not_run(launch)
            self._launches.record(
                self._describe(launch), [*launch.arguments, *(tensor for _, tensor in launch.reached)]
            )
        budget = max(self._budget - self._spent, 0)
        launch.settings = dataclasses.replace(
            launch.settings,
            poison=self._heap.poison,
            budget=min(budget, _SAMPLED_LAUNCH_BUDGET) if self._is_sampled else budget,
            warp_budget=_WARP_BUDGET,
            seed=self._conditions.schedule,
            trace_nan=self._conditions.trace_nan,
            trace_stores=self._is_sampled or self._conditions.sought is not None,
            trace_lines=not self._is_sampled,
            is_sampled=self._is_sampled,
        )
        exposed = [("a tensor that it has the address of", storage) for storage in self._exposed.values()]
        launch.reached = [*launch.reached, *exposed]
        try:
            run = functools.partial(self._run, self._kept(launch) if self.streams.has_delayed_work else launch)
            result = self.streams.launch(run, _storages_of(launch), functools.partial(_run_again, run))
        except _native.TooLong:
            if self._is_sampled:
                # No result depends on it, and a later launch may still stray, or have a grid that a GPU refuses.
                self._spent, self._was_cut = self._spent + _SAMPLED_LAUNCH_BUDGET, True
                return _not_run(launch)
            self._spent = 2 * _CALL_BUDGET
            self.failure = _too_long()
            raise self.failure from None
        # A sweep of an autotuner's configurations stands for as many calls.
        self._spent += 0 if self._launches.sweeping else result.effort
        self._launches.coverage.add_simulated(result.lines, launch.is_generated)
        self.stores.add(launch.plain_name, result.stores, () if self._is_sampled else launch.arguments)
        for finding in result.findings:
            self._note(finding, launch.is_generated, result.finished)
        if not result.finished:
            self.failure = Failed("simulated", result.findings[0].message)
            raise self.failure
        return result

    def _kept(self, launch: Launch) -> Launch:
        """It may run again after the kernel has let go of its tensors."""
        arguments = [self.streams.keep(one) if type(one) is torch.Tensor else one for one in launch.arguments]
        return dataclasses.replace(launch, arguments=arguments)

    def _run(self, launch: Launch) -> Result:
        with self._simulating():
            return launch.run(self._heap.poisoned)

    def _refuse_host_tensors(self, launch: Launch) -> None:
        """As Triton's launcher does on a GPU."""
        for name, value in zip(launch.names, launch.arguments, strict=True):
            if isinstance(value, torch.Tensor) and value.numel() > 0 and self.is_out_of_reach(value):
                raise ValueError(f"{launch.name} cannot reach its argument {name}, which is on the CPU")

    @contextlib.contextmanager
    def _simulating(self) -> Iterator[None]:
        try:
            with self._launches.clock.paused():
                yield
        except _native.Unsupported as error:
            raise self._launches.obstruct(str(error), inside_launch=True) from None
        except _native.Malformed as error:
            raise self._launches.obstruct(
                f"the simulator cannot read the kernel's PTX: {error}", inside_launch=True
            ) from None

    def _note(self, finding: Finding, is_generated: bool, finished: bool) -> None:
        if finding.severity == "departure" and is_generated:
            return  # It is the compiler's doing.
        is_clue = finding.kind in _CLUES and finished
        if finding.kind in _CLUES and not finished:
            return
        kind = _CLUES[finding.kind] if is_clue else _KINDS.get(finding.kind, "crash")
        kind = "departure" if finding.severity == "departure" else kind
        line = line_in(finding.file, finding.line)
        detail = finding.message.replace(f"{KERNEL_FILE}:", "line ")
        (self._clues if is_clue else self._faults).setdefault(kind, Fault(kind=kind, detail=detail, line=line))

    def _describe(self, launch: Launch) -> Compiled:
        resources = CompiledKernel(name=launch.name, shared_memory=launch.shared)
        key = launch.ptx, launch.shared
        if key not in self._described:
            self._described[key] = Compiled([resources], evidence_in(launch.ptx))
        return self._described[key]


def _too_long() -> Failed:
    return Failed("too_long", "the call would take too long to simulate")


def _not_run(launch: Launch) -> Result:
    return Result([], True, 0, 0, set(), launch.ptx)


def _run_again(run: Callable[[], Result]) -> None:
    """On inputs that another stream has changed. Whatever goes wrong then shows in the output."""
    with contextlib.suppress(_native.TooLong):
        run()


def _storages_of(launch: Launch) -> Iterator[torch.UntypedStorage]:
    yield from (host_bytes(*place).untyped_storage() for place in launch.machine.variables() if place[1])
    for value in [*launch.arguments, *(one for _, one in launch.reached)]:
        value = value.map if isinstance(value, View) else value
        value = value.tensor if isinstance(value, TensorMap | Unwritten) else value
        if isinstance(value, torch.Tensor | torch.UntypedStorage):
            yield value.untyped_storage() if isinstance(value, torch.Tensor) else value
