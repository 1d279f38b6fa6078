"""Answers the judge's requests about the kernel."""

import contextlib
import functools
import gc
import os
import pickle
import weakref
from collections.abc import Iterator

import torch

from warpvet.protocol.messages import (
    Answer,
    Build,
    Built,
    Conditions,
    Done,
    Observations,
    Open,
    Probe,
    Reply,
    Request,
    Reset,
    RunKernel,
    Setup,
)
from warpvet.worker.candidate.call import Call, Monitors
from warpvet.worker.candidate.excuses import find_excuse
from warpvet.worker.candidate.hollow_call import HollowCall
from warpvet.worker.candidate.kernel_file import KernelFile
from warpvet.worker.clock import Clock
from warpvet.worker.devices.base import NEEDS_GPU, Device
from warpvet.worker.devices.simulated.device import SimulatedDevice
from warpvet.worker.failures import Failed, Obstacle, as_plain_exception, foreign_code
from warpvet.worker.languages.launches import Launches
from warpvet.worker.languages.table import LANGUAGES
from warpvet.worker.model.build import build_model, load_callable
from warpvet.worker.model.instance import Instance, Instances
from warpvet.worker.model.recipe import Recipe
from warpvet.worker.model.results import Exporter
from warpvet.worker.model.weight_draws import WeightDraws
from warpvet.worker.monitors.profiling import Profiles
from warpvet.worker.monitors.simulation import Simulation
from warpvet.worker.monitors.tamper import TamperWatch
from warpvet.worker.scenarios.table import SCENARIOS


class Candidate:
    _file: KernelFile | None
    _instances: Instances

    def __init__(self, device: Device, clock: Clock, opening: Open) -> None:
        self._device = device
        self._clock = clock
        self._opening = opening
        self.has_run_kernel = False
        self._kept: dict[bytes, Instance] = {}
        self._weight_draws = WeightDraws()
        self._hollow: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        launches, heap = Launches(clock, device), device.make_heap()
        simulation, tamper = Simulation(launches, heap), TamperWatch()
        if isinstance(device, SimulatedDevice):
            fake = device.fake_cuda
            fake.refuse, fake.on_address = launches.obstruct, simulation.expose
            simulation.is_out_of_reach, simulation.streams = fake.is_out_of_reach, fake.streams
            os.environ["WARPVET_BACKEND"] = f"sim:{device.info.arch}"
        self._monitors = Monitors(heap, launches, simulation, tamper, Exporter(device), Profiles(launches))

    def answer(self, request: Request) -> Reply:
        match request:
            case Open():
                return self._open()
            case Reset():
                return self._reset()
            case Build():
                return self._build(request)
            case RunKernel():
                return self._run(request)
        raise TypeError(f"the candidate takes no {type(request).__name__}")

    def _open(self) -> Done:
        self._monitors.launches.watch_graphs()
        for language in LANGUAGES:
            language.prepare(self._opening, self._monitors.launches, watching=True)
        if not any(language.builds_as_it_loads(self._opening.code.source or "") for language in LANGUAGES):
            self._start_device()
        self._load()
        self._start_device()
        return Done()

    def _reset(self) -> Done:
        """If it fails, the judge starts another process."""
        self._load()
        if self._hollow:
            gc.collect()
        if self._hollow:
            raise Failed("exception", "a hollow tensor outlives the kernel's file, so a later call might use it")
        return Done()

    def _load(self) -> None:
        code = self._opening.code
        self._instances = Instances()
        with self._kernel_code(Conditions()), self._placing():
            self._file = None if code.source is None else KernelFile(code.source, inherited=code.inherited)
        if self._file is not None:
            self._monitors.launches.coverage.watch_file(self._file.code, self._file.source)
        self._defines_kernels = self._file is not None and self._file.has_gpu_kernels()
        if self._defines_kernels and not self._device.runs_kernels:
            # It may have a path in plain PyTorch for the CPU, which says nothing about its kernels.
            raise Obstacle(NEEDS_GPU)

    def _build(self, request: Build) -> Built:
        if SCENARIOS[request.probe.scenario].is_hollow:
            return Built()
        with self._kernel_code(Conditions()):
            request.probe.dtype = None
            return Built(slots=self._shared_model(self._read(request.recipe), request.probe, Setup()).description)

    def _run(self, request: RunKernel) -> Answer:
        answer, probe = Answer(), request.probe
        scenario = SCENARIOS[probe.scenario](probe, self._device)
        try:
            with self._kernel_code(request.conditions):
                recipe = self._read(request.recipe)
                if scenario.is_hollow:
                    model = functools.partial(self._hollow_model, recipe)
                    HollowCall(self._monitors, scenario, request, self._hollow).make(model, recipe, answer.seen)
                else:
                    instance = self._model_for(request, recipe, scenario.model_to_use(recipe))
                    Call(self._monitors, scenario, instance, recipe, request, answer).make()
        except Failed as failed:
            answer.failure = failed.encode()
            # A launch that was refused, as one with an empty grid is, must not be blamed on the next probe.
            self._device.take_launch_error()
        self._monitors.tamper.report(answer.seen)
        self._monitors.simulation.report(answer.seen)
        # What a hollow call reaches is not judged by its values.
        self._monitors.launches.coverage.report(Observations() if scenario.is_hollow else answer.seen)
        answer.seen.defines_kernels = self._defines_kernels
        return answer

    def _start_device(self) -> None:
        with self._clock.paused():
            self._device.start()

    def _read(self, pickled: bytes) -> Recipe:
        recipe: Recipe = pickle.loads(pickled)
        if self._file is not None:
            self._file.lend(recipe.constants)
        return recipe

    def _model_for(self, request: RunKernel, recipe: Recipe, wanted: str) -> Instance:
        parts = recipe, request.probe, request.setup
        if request.conditions.keep_model:
            self._kept = {recipe.init_arguments: self._new_model(*parts)}
            return self._kept[recipe.init_arguments]
        if wanted == "kept" and recipe.init_arguments in self._kept:
            return self._kept.pop(recipe.init_arguments)
        return self._new_model(*parts) if wanted == "new" else self._shared_model(*parts)

    def _shared_model(self, recipe: Recipe, probe: Probe, setup: Setup) -> Instance:
        # A kernel may keep what it derives from its weights or its inputs, so each dtype, mode and shape gets a model
        # of its own. A model that is slow to build serves every shape with the same arguments, as it would in use.
        shape = recipe.init_arguments if recipe.slow_to_build else repr(probe.sizes)
        key = (
            shape,
            probe.model_seed,
            repr(probe.argument),
            probe.dtype,
            probe.train,
            repr(setup.refills),
            bool(setup.loaded),
        )
        return self._instances.get(key, lambda: self._new_model(recipe, probe, setup))

    def _construct(self, recipe: Recipe) -> torch.nn.Module:
        factory = (
            self._file.model_class if self._file else functools.partial(load_callable, self._opening.code.callable)
        )
        return build_model(factory, pickle.loads(recipe.init_arguments))

    def _hollow_model(self, recipe: Recipe) -> torch.nn.Module:
        return self._construct(recipe).to(self._device.place, non_blocking=self._device.is_gpu)

    def _new_model(self, recipe: Recipe, probe: Probe, setup: Setup) -> Instance:
        self._monitors.heap.configure()
        self._device.seed(probe.model_seed)
        loaded = {one.label: self._device.view(one.tensor) for one in setup.loaded}
        with self._placing():
            with self._weight_draws if recipe.slow_to_build else contextlib.nullcontext():
                model = self._construct(recipe)
            return Instance(model, self._device.place, setup.refills, loaded)

    def _placing(self) -> contextlib.AbstractContextManager[None]:
        """A file's tensors stay on the CPU unless it or its model moves them, on the simulator too."""
        return contextlib.nullcontext() if self._opening.code.source is None else self._device.in_call()

    @contextlib.contextmanager
    def _kernel_code(self, conditions: Conditions) -> Iterator[None]:
        simulation = self._monitors.simulation
        self.has_run_kernel = True
        self._monitors.heap.forget_refusals()
        self._monitors.launches.coverage.watch_again()
        simulation.begin(conditions)
        for language in LANGUAGES:
            language.begin_request(conditions)
        try:
            with foreign_code():
                yield
        except Failed as failed:
            if self._monitors.launches.obstacle is None and simulation.failure is None:
                raise self._reconsider(failed) from None
        finally:
            self._monitors.tamper.inspect()
            torch.set_grad_enabled(True)
        if self._monitors.launches.obstacle is not None:
            raise self._monitors.launches.obstacle
        if simulation.failure is not None:
            raise simulation.failure

    def _reconsider(self, failed: Failed) -> Exception:
        """Goes by what we can measure or see of the exception, whatever it says."""
        if failed.error is None or self._device.has_faulted():
            return failed
        if excuse := find_excuse(failed.error, self._device):
            return Obstacle(f"{excuse} ({failed.message})")
        if self._monitors.heap.asked_for_nearly_all():
            return Failed("memory_limit", "it asks for more memory than the GPU can give it", failed.line)
        if self._monitors.heap.has_run_out(driver_says_so=failed.cause == "device_full"):
            return Failed("device_full", failed.message, failed.line)
        return as_plain_exception(failed) if failed.cause in ("device_full", "stray_access", "crash") else failed
