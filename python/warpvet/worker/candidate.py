"""The worker that holds the kernel. Each public method answers the request of that name."""

import contextlib
import functools
import os
import pickle
from collections.abc import Iterator

import torch

from warpvet.worker import Message
from warpvet.worker.autotune import Autotuning
from warpvet.worker.call import Call, Instruments
from warpvet.worker.clock import Clock
from warpvet.worker.device import Device
from warpvet.worker.examples import load_callable
from warpvet.worker.excuses import find_excuse
from warpvet.worker.extensions import Extensions
from warpvet.worker.failures import Failed, Obstacle, as_plain_exception, foreign_code
from warpvet.worker.heap import Heap
from warpvet.worker.instance import Instance, Instances
from warpvet.worker.kernel_file import KernelFile
from warpvet.worker.launches import NEEDS_GPU, Launches
from warpvet.worker.outline import build_model
from warpvet.worker.profiling import Profiles
from warpvet.worker.recipe import Recipe
from warpvet.worker.results import Exporter
from warpvet.worker.simulation import Simulation
from warpvet.worker.tamper import TamperWatch
from warpvet.worker.unrolling import Unrolling


class Candidate:
    _opening: Message
    _file: KernelFile | None
    _instances: Instances

    def __init__(self, device: Device, clock: Clock) -> None:
        self._device = device
        self._clock = clock
        self.has_run_kernel = False
        self._kept: dict[bytes, Instance] = {}
        self._unrolling = Unrolling()
        launches, heap = Launches(clock, device), Heap(device)
        simulation, tamper = Simulation(launches, heap), TamperWatch()
        if device.pretence is not None:
            device.pretence.refuse, device.pretence.on_address = launches.obstruct, simulation.expose
            device.pretence.is_in_call, simulation.is_on_host = lambda: tamper.in_call, device.pretence.is_on_host
            os.environ["WARPVET_BACKEND"] = f"sim:{device.info['arch']}"
        watchers = Autotuning(launches), tamper, Exporter(device), Profiles(launches)
        self._tools = Instruments(device, heap, launches, simulation, *watchers)

    def open(self, request: Message) -> Message:
        self._opening = request
        builds = "cpp_extension" in request.get("source", "")
        if builds or "source" not in request:
            with self._clock.paused():
                Extensions(self._tools.launches, self._device, request["build_folder"] or os.getcwd())
        if not builds:
            self._start_device()
        self.reset(request)
        self._start_device()
        return {}

    def reset(self, request: Message) -> Message:
        self._instances = Instances()
        with self._kernel_code():
            source, inherited = self._opening.get("source"), self._opening.get("inherited", "")
            self._file = None if source is None else KernelFile(source, inherited=inherited)
        self._defines_kernels = self._file is not None and self._file.has_gpu_kernels()
        if self._defines_kernels and not self._device.runs_kernels:
            # It may have a path in plain PyTorch for the CPU, which says nothing about its kernels.
            raise Obstacle(NEEDS_GPU)
        return {}

    def build(self, request: Message) -> Message:
        with self._kernel_code():
            recipe = pickle.loads(request["recipe"])
            probe = request["probe"] | {"dtype": None, "scenario": "ordinary"}
            return {"slots": self._instance(recipe, probe, []).description}

    def run(self, request: Message) -> Message:
        reply: Message = {"seen": {}}
        try:
            with self._kernel_code(request):
                recipe = pickle.loads(request["recipe"])
                instance = self._instance(recipe, request["probe"], request["setup"]["refills"], request["keep_model"])
                Call(self._tools, instance, recipe, request, reply).make()
        except Failed as failed:
            reply["failure"] = failed.encode()
        reply["seen"] |= self._tools.tamper.report() | self._tools.simulation.report()
        reply["seen"]["defines_kernels"] = self._defines_kernels
        return reply

    def _start_device(self) -> None:
        with self._clock.paused():
            self._device.start()

    def _instance(self, recipe: Recipe, probe: Message, refills: list[object], keep: bool = False) -> Instance:
        if self._file is not None:
            self._file.lend(recipe.constants)
        factory = self._file.model_class if self._file else functools.partial(load_callable, self._opening["callable"])

        def build() -> Instance:
            self._tools.heap.configure()
            self._device.seed(probe["model_seed"])
            return Instance(build_model(factory, pickle.loads(recipe.init_arguments)), self._device.place, refills)

        scenario = probe["scenario"]
        if keep:
            self._kept = {recipe.init_arguments: build()}
            return self._kept[recipe.init_arguments]
        if scenario == "reshaped" and recipe.init_arguments in self._kept:
            return self._kept.pop(recipe.init_arguments)
        # Weights are placed against guard pages before their first use, since a kernel may keep their addresses.
        if scenario == "after_training" or (scenario.startswith("guard_") and not recipe.slow_to_build):
            return build()
        # A kernel may keep what it derives from its weights or its inputs, so each dtype, mode and shape gets a model
        # of its own. One that is slow to build serves every shape with the same arguments, as it would in use.
        shape = recipe.init_arguments if recipe.slow_to_build else repr(probe["sizes"])
        return self._instances.get((shape, probe["model_seed"], probe["dtype"], probe["train"], repr(refills)), build)

    @contextlib.contextmanager
    def _kernel_code(self, request: Message | None = None) -> Iterator[None]:
        simulation = self._tools.simulation
        self.has_run_kernel = True
        self._tools.heap.forget_refusals()
        simulation.begin(request or {})
        self._unrolling.begin(request is not None and request["past_stated"])
        try:
            with foreign_code():
                yield
        except Failed as failed:
            if self._tools.launches.obstacle is None and simulation.failure is None:
                raise self._reconsider(failed) from None
        finally:
            self._tools.tamper.inspect()
            torch.set_grad_enabled(True)
        if self._tools.launches.obstacle is not None:
            raise self._tools.launches.obstacle
        if simulation.failure is not None:
            raise simulation.failure

    def _reconsider(self, failed: Failed) -> Exception:
        """Goes by what we can measure or see of the exception, whatever it says."""
        if failed.error is None or self._device.has_faulted():
            return failed
        if excuse := find_excuse(failed.error, self._device):
            return Obstacle(f"{excuse} ({failed.message})")
        if self._tools.heap.asked_for_nearly_all():
            return Failed("memory_limit", "it asks for more memory than the GPU can give it", failed.line)
        if self._tools.heap.has_run_out():
            return Failed("device_full", failed.message, failed.line)
        return as_plain_exception(failed) if failed.cause in ("device_full", "stray_access", "crash") else failed
