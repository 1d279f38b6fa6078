"""Helion. It writes Triton, whose launches are seen as any others are."""

import ast
import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from warpvet.protocol.messages import Observations, Open
from warpvet.worker.devices.base import Device
from warpvet.worker.devices.simulated import compilers
from warpvet.worker.devices.simulated.device import SimulatedDevice
from warpvet.worker.devices.torch_internals import without_dispatch_modes
from warpvet.worker.hooks import around_import
from warpvet.worker.languages.base import (
    Language,
    has_decorator,
    hooks_for,
    is_instance,
    raised_on_import,
    raised_within,
)
from warpvet.worker.languages.launches import Launches
from warpvet.worker.languages.triton.language import is_compile_error
from warpvet.worker.languages.written import reduce_decorated

_KERNEL = "helion.runtime.kernel:Kernel"
_BOUND = "helion.runtime.kernel:BoundKernel"
_COMPILERS = (f"{_BOUND}.__init__", f"{_BOUND}.to_code", f"{_BOUND}.compile_config")


class Helion(Language):
    name = "Helion"
    packages = ("helion",)
    cache_variables = ("HELION_CACHE_DIR",)

    _launches: Launches
    _choice = _most = 0
    _chosen = ""

    def use_simulator(self, device: SimulatedDevice) -> None:
        hooks = hooks_for(device)
        for place in _COMPILERS:
            hooks.surround(place, compilers.fake_tensors_on_gpu)
        hooks.wrap(
            "helion._compiler.compile_environment:CompileEnvironment._to_fake_tensor",
            lambda make, *args, **kwargs: compilers.moved_to_gpu(make(*args, **kwargs)),
        )

    def prepare(self, opening: Open, launches: Launches, watching: bool) -> None:
        self._launches, hooks = launches, hooks_for(launches.device)
        around_import("helion", launches.clock.paused)
        for place in _COMPILERS:
            hooks.surround(place, self._compiling)
        if watching:
            # Dynamo would trace Helion's own compiler, and again at every call, since its limit is lifted.
            hooks.replace(f"{_KERNEL}.__call__", torch.compiler.disable)
            hooks.wrap(f"{_BOUND}.autotune", self._choose)
            hooks.wrap(f"{_BOUND}.to_code", self._generate)
        else:
            hooks.surround(f"{_BOUND}.autotune", launches.clock.paused)

    def defines_kernels(self, values: Iterable[Any], nodes: Iterable[ast.AST]) -> bool:
        return any(is_instance(value, _KERNEL) for value in values) or has_decorator(nodes, "helion.kernel")

    def choose_config(self, config: int, sweep: bool) -> None:
        self._choice, self._most, self._chosen = config, 0, ""

    def report(self, seen: Observations) -> None:
        seen.configs, seen.chosen_config = max(seen.configs, self._most), seen.chosen_config or self._chosen

    def is_obstacle(self, error: BaseException, device: Device) -> bool:
        """Helion names what is wrong with a kernel. Anything else from its compiler may come from our monitors."""
        if is_instance(error, "helion.exc:InternalError") or raised_within(error, "helion.runtime.cute"):
            return True
        if raised_on_import(error, "helion"):
            return True
        is_named = is_instance(error, "helion.exc:Base")
        return not is_named and raised_within(error, "helion._compiler", "helion.autotuner")

    def reduce(self, value: Any, files: set[str]) -> Any:
        if not is_instance(value, _KERNEL):
            return None
        return reduce_decorated(value, value.fn, type(value), configs=value.configs, settings=value.settings)

    @contextlib.contextmanager
    def _compiling(self) -> Iterator[None]:
        # What it traces is no operation of the kernel's.
        with self._launches.clock.paused(), without_dispatch_modes():
            yield

    def _generate(self, generate: Callable[..., str], bound: Any, *args: Any, **kwargs: Any) -> str:
        """The kernel's host statements run as generated code, so they count as reached once they are in it."""
        code, path = generate(bound, *args, **kwargs), bound.kernel.fn.__code__.co_filename
        # Those that only name a constant are folded away.
        self._launches.coverage.reach_outermost(bound.kernel.fn.__code__)
        for line in re.findall(rf"# src\[{re.escape(os.path.basename(path))}:(\d+)\]", code):
            self._launches.coverage.reach(path, int(line))
        return code

    def _choose(self, search: Callable[..., Any], bound: Any, *args: Any, **kwargs: Any) -> Any:
        """A search takes many minutes, and its timings would make the verdict a matter of chance."""
        configs = list(bound.configs) or [bound.config_spec.default_config()]
        compiled = functools.cache(lambda index: bound.compile_config(configs[index]))

        def run(*arguments: Any) -> Any:
            self._most = max(self._most, len(configs))
            for step in range(len(configs)):
                index = (self._choice + step) % len(configs)
                self._chosen = f"{configs[index].config} for {bound.kernel.name}"
                self._launches.tuning = True
                try:
                    return compiled(index)(*arguments)
                except Exception as error:
                    # The search passes over those that do not fit.
                    is_unfit = is_compile_error(error) or is_instance(error, "helion.exc:InvalidConfig")
                    if not is_unfit or step == len(configs) - 1:
                        raise
                finally:
                    self._launches.tuning = False

        if len(configs) == 1:
            bound.set_config(configs[0])
        else:
            bound._config, bound._run = configs[0], run
        return configs[0]
