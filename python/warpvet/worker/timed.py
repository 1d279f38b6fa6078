"""The worker that times a model, with no instrument in its way. Each public method answers the request of that name."""

import contextlib
import functools
import os
import pickle
from time import perf_counter
from typing import Any

import torch

from warpvet.worker import Message, results
from warpvet.worker.clock import Clock
from warpvet.worker.coverage import profile_call
from warpvet.worker.device import Device, Fingerprints
from warpvet.worker.examples import load_callable
from warpvet.worker.extensions import Extensions
from warpvet.worker.failures import foreign_code
from warpvet.worker.instance import Instance
from warpvet.worker.kernel_file import KernelFile
from warpvet.worker.launches import Launches
from warpvet.worker.layouts import lay_out
from warpvet.worker.outline import build_model
from warpvet.worker.recipe import Recipe, holes_in, put_tensors
from warpvet.worker.results import Labelled
from warpvet.worker.seal import Sealed
from warpvet.worker.tamper import TamperWatch


class Timed:
    _recipe: Recipe
    _setup: Message
    _sealed: Sealed
    _outputs: Labelled

    def __init__(self, device: Device, clock: Clock) -> None:
        self._device = device
        self._clock = clock
        self.has_run_kernel = False
        self._tamper = TamperWatch()
        self._exporter = results.Exporter(device)
        self._instance: Instance | None = None
        self._evictor = torch.empty(0)

    def open(self, request: Message) -> Message:
        self._opening = request
        # PyTorch's own defaults, under which either program would be used.
        torch._C._set_deterministic_algorithms(False)
        torch.backends.cudnn.deterministic = False
        torch.backends.cudnn.allow_tf32 = request["tf32"]
        with self._clock.paused():
            self._device.start(spins=True)
            if "cpp_extension" in request.get("source", "cpp_extension"):
                launches = Launches(self._clock, self._device, watching=False)
                Extensions(launches, self._device, request.get("build_folder") or os.getcwd())
        if self._device.is_gpu:
            cache = torch.cuda.get_device_properties(self._device.ordinal).L2_cache_size
            self._evictor = torch.empty(2 * cache, dtype=torch.uint8, device=self._device.place)
        self.has_run_kernel = True
        with foreign_code():
            source, inherited = request.get("source"), request.get("inherited", "")
            self._file = None if source is None else KernelFile(source, "is_reference" in request, inherited)
        return {}

    def build(self, request: Message) -> Message:
        return {"slots": self._built(request).description}

    def stage(self, request: Message) -> Message:
        self._setup = request["setup"]
        instance = self._built(request)
        with foreign_code():
            instance.restore((), self._setup["kept_dtype"])
            instance.model.train(request["probe"]["train"])
        self._sealed = Sealed(request["inputs"], self._device)
        self._device.synchronize()
        return {}

    def go(self, request: Message) -> Message:
        self._sealed.open(request["key"])
        arguments = self._arguments()
        self._evictor.zero_()
        self._device.synchronize()
        # The first calls compile and autotune.
        with self._clock.paused() if request["warming"] else contextlib.nullcontext(), foreign_code():
            returned, seconds = self._call(arguments)
            self._outputs = results.label_outputs(returned)
            prints = Fingerprints(list(self._outputs.values())).values
        return {"seconds": seconds, "fingerprints": dict(zip(self._outputs, prints, strict=True))}

    def collect(self, request: Message) -> Message:
        assert self._instance is not None
        with foreign_code():
            self._instance.find_changes(self._instance.fingerprints())
            others = results.returned_slots(self._instance, self._setup)
            others |= {f"input {label}": self._sealed.tensors[label] for label in self._setup["returned_inputs"]}
            exported = self._exporter.export(self._outputs, others, self._sealed.tensors)
        # Its memory serves the next call, which then waits for no allocation.
        self._outputs = {}
        self._tamper.inspect()
        return {"results": exported, "seen": self._tamper.report()}

    def profile(self, request: Message) -> Message:
        if not self._device.is_gpu:
            return {}
        with foreign_code():
            return profile_call(functools.partial(self._call, self._arguments()))

    def _built(self, request: Message) -> Instance:
        if self._instance is None:
            with foreign_code():
                self._recipe = pickle.loads(request["recipe"])
                if self._file is not None:
                    self._file.lend(self._recipe.constants)
                file = self._file
                factory = file.model_class if file else functools.partial(load_callable, self._opening["callable"])
                self._device.seed(request["probe"]["model_seed"])
                model = build_model(factory, pickle.loads(self._recipe.init_arguments))
                self._instance = Instance(model, self._device.place, [])
        return self._instance

    def _arguments(self) -> list[Any]:
        given = zip(self._sealed.tensors.values(), holes_in(self._recipe.arguments), strict=True)
        return put_tensors(self._recipe.arguments, [lay_out(tensor, "dense", hole.order) for tensor, hole in given])

    def _call(self, arguments: list[Any]) -> tuple[Any, float]:
        assert self._instance is not None
        model = self._instance.model
        with torch.no_grad():
            started = perf_counter()
            returned = model(*arguments)
            # It waits for every stream, which a pair of events would not.
            self._device.synchronize()
            return returned, perf_counter() - started
