"""Answers the judge's requests to time a model, with no monitor in its way."""

import contextlib
import functools
import pickle
from time import perf_counter
from typing import Any

import torch

from warpvet.protocol.messages import (
    Answer,
    Build,
    Built,
    Collect,
    Coverage,
    Done,
    Finished,
    Go,
    Open,
    Profile,
    Reply,
    Request,
    Setup,
    Stage,
)
from warpvet.worker.candidate.kernel_file import KernelFile
from warpvet.worker.clock import Clock
from warpvet.worker.devices.base import Device
from warpvet.worker.devices.jobs import Fingerprints
from warpvet.worker.devices.torch_internals import set_deterministic
from warpvet.worker.failures import foreign_code
from warpvet.worker.languages.launches import Launches
from warpvet.worker.languages.table import LANGUAGES
from warpvet.worker.model import results
from warpvet.worker.model.build import build_model, load_callable
from warpvet.worker.model.instance import Instance
from warpvet.worker.model.layouts import lay_out
from warpvet.worker.model.recipe import Recipe, placeholders_in, put_tensors
from warpvet.worker.model.results import Labelled
from warpvet.worker.monitors.tamper import TamperWatch
from warpvet.worker.timing.coverage import profile_call
from warpvet.worker.timing.seal import SealedTensors


class Timed:
    _recipe: Recipe
    _setup: Setup
    _sealed: SealedTensors
    _outputs: Labelled

    def __init__(self, device: Device, clock: Clock, opening: Open) -> None:
        self._opening = opening
        self._device = device
        self._clock = clock
        self.has_run_kernel = False
        self._tamper = TamperWatch()
        self._exporter = results.Exporter(device)
        self._instance: Instance | None = None
        self._has_loaded_weights = False
        self._evictor = torch.empty(0)

    def answer(self, request: Request) -> Reply:
        match request:
            case Open():
                return self._open()
            case Build():
                return Built(slots=self._built(request).description)
            case Stage():
                return self._stage(request)
            case Go():
                return self._go(request)
            case Collect():
                return self._collect()
            case Profile():
                return self._profile()
        raise TypeError(f"a timed worker takes no {type(request).__name__}")

    def _open(self) -> Done:
        # These are PyTorch's own defaults, under which either program would be used.
        set_deterministic(False)
        torch.backends.cudnn.allow_tf32 = self._opening.tf32
        with self._clock.paused():
            self._device.start(spins=True)
        launches = Launches(self._clock, self._device)
        for language in LANGUAGES:
            language.prepare(self._opening, launches, watching=False)
        if self._device.is_gpu:
            cache = torch.cuda.get_device_properties(self._device.place).L2_cache_size
            self._evictor = torch.empty(2 * cache, dtype=torch.uint8, device=self._device.place)
        self.has_run_kernel = True
        with foreign_code():
            code, is_reference = self._opening.code, self._opening.role == "timed_reference"
            self._file = None if code.source is None else KernelFile(code.source, is_reference, code.inherited)
        return Done()

    def _stage(self, request: Stage) -> Done:
        self._setup = request.setup
        if request.setup.loaded and not self._has_loaded_weights:
            self._instance, self._has_loaded_weights = None, True
        instance = self._built(request)
        with foreign_code():
            instance.restore((), self._setup.kept_dtype)
            instance.model.train(request.probe.train)
        self._sealed = SealedTensors(request.inputs, self._device)
        self._device.synchronize()
        return Done()

    def _go(self, request: Go) -> Finished:
        self._sealed.open(request.key)
        arguments = self._arguments()
        self._evictor.zero_()
        self._device.synchronize()
        # The first calls compile and autotune.
        with self._clock.paused() if request.warming else contextlib.nullcontext(), foreign_code():
            returned, seconds = self._call(arguments)
            self._outputs = results.label_outputs(returned)
            prints = Fingerprints(list(self._outputs.values())).values
        return Finished(seconds=seconds, fingerprints=dict(zip(self._outputs, prints, strict=True)))

    def _collect(self) -> Answer:
        assert self._instance is not None
        with foreign_code():
            self._instance.find_changes(self._instance.fingerprints())
            others = results.returned_slots(self._instance, self._setup)
            others |= {f"input {label}": self._sealed.tensors[label] for label in self._setup.returned_inputs}
            exported = self._exporter.export(self._outputs, others, self._sealed.tensors)
        # Its memory serves the next call, which then waits for no allocation.
        self._outputs = {}
        self._tamper.inspect()
        answer = Answer(results=exported)
        self._tamper.report(answer.seen)
        return answer

    def _profile(self) -> Coverage:
        with foreign_code():
            return profile_call(functools.partial(self._call, self._arguments()))

    def _built(self, request: Build | Stage) -> Instance:
        if self._instance is None:
            with foreign_code():
                self._recipe = pickle.loads(request.recipe)
                if self._file is not None:
                    self._file.lend(self._recipe.constants)
                file = self._file
                factory = file.model_class if file else functools.partial(load_callable, self._opening.code.callable)
                self._device.seed(request.probe.model_seed)
                model = build_model(factory, pickle.loads(self._recipe.init_arguments))
                given = request.setup.loaded if isinstance(request, Stage) else []
                loaded = {one.label: self._device.view(one.tensor) for one in given}
                self._instance = Instance(model, self._device.place, [], loaded)
        return self._instance

    def _arguments(self) -> list[Any]:
        given = zip(self._sealed.tensors.values(), placeholders_in(self._recipe.arguments), strict=True)
        return put_tensors(
            self._recipe.arguments, [lay_out(tensor, "dense", placeholder.order) for tensor, placeholder in given]
        )

    def _call(self, arguments: list[Any]) -> tuple[Any, float]:
        assert self._instance is not None
        model = self._instance.model
        with torch.no_grad():
            started = perf_counter()
            returned = model(*arguments)
            # It waits for every stream, which a pair of events would not.
            self._device.synchronize()
            return returned, perf_counter() - started
