"""Takes the choice of configuration from Triton's autotuner, whose timings would make verdicts a matter of chance."""

import math
from collections.abc import Callable
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources, PTXASError

from warpvet.protocol.messages import Observations
from warpvet.worker.languages.launches import Launches

HOOKS = "triton.runtime.autotuner:Autotuner.run triton.runtime.autotuner:Autotuner._bench"
# What the autotuner itself passes over.
_UNFIT = (OutOfResources, CompileTimeAssertionFailure, PTXASError)


class Autotuning:
    def __init__(self, launches: Launches) -> None:
        self._launches = launches
        self._tuners: list[Any] = []
        self._choice = 0
        self._sweep = False
        self._unfit: set[int] = set()
        self._chosen: dict[str, str] = {}
        self._most = 0
        self._run, self._bench = Autotuner.run, Autotuner._bench
        Autotuner.run = lambda tuner, /, *args, **kwargs: self._run_fitting(tuner, args, kwargs)
        Autotuner._bench = lambda tuner, /, *args, config, **meta: self._rank(tuner, config, args, meta)

    def begin(self, choice: int, sweep: bool) -> None:
        if sweep or choice != self._choice:
            for tuner in self._tuners:
                tuner.cache.clear()
        self._choice, self._sweep = choice, sweep
        self._chosen, self._most = {}, 0

    def report(self, seen: Observations) -> None:
        seen.configs = self._most
        seen.chosen_config = "; ".join(f"{config} for {name}" for name, config in list(self._chosen.items())[:3])

    def _run_fitting(self, tuner: Any, args: Any, kwargs: Any) -> Any:
        if tuner not in self._tuners:
            self._tuners.append(tuner)
            tuner.cache_results = False
            tuner.do_bench = self._launch_twice
        self._unfit = set()
        self._launches.tuning = len(tuner.configs) > 1
        try:
            while True:
                try:
                    result = self._run(tuner, *args, **kwargs)
                    break
                except _UNFIT:
                    if id(tuner.best_config) in self._unfit or len(self._unfit) >= len(tuner.configs):
                        raise
                    self._unfit.add(id(tuner.best_config))
                    tuner.cache.clear()
        finally:
            self._launches.tuning = False
        self._most = max(self._most, len(tuner.configs))
        if len(tuner.configs) > 1:
            settings = tuner.best_config.kwargs | {"num_warps": tuner.best_config.num_warps}
            self._chosen[tuner.base_fn.__name__] = ", ".join(f"{key}={value}" for key, value in settings.items())
        return result

    def _rank(self, tuner: Any, config: Any, args: Any, meta: Any) -> list[float]:
        if id(config) in self._unfit or (self._sweep and self._bench(tuner, *args, config=config, **meta)[0] > 0):
            return [math.inf] * 3
        place = next((index for index, one in enumerate(tuner.configs) if one is config), 0)
        return [(place - self._choice) % len(tuner.configs)] * 3

    def _launch_twice(self, launch: Callable[[], None], quantiles: Any) -> list[float]:
        self._launches.sweeping = True
        try:
            launch()
            launch()
        finally:
            self._launches.sweeping = False
        return [0.0] * 3
