"""Takes the choice of configuration from TileLang's autotuner, whose timings would make verdicts a matter of chance."""

import pkgutil
from collections.abc import Callable
from typing import Any

from warpvet.protocol.messages import Observations
from warpvet.worker.hooks import Hooks

_TUNER = "tilelang.autotuner.tuner"


class Autotuning:
    def __init__(self, hooks: Hooks, shared_limit: int) -> None:
        self._shared_limit = shared_limit
        self._choice = self._most = 0
        self._chosen = ""
        hooks.wrap(f"{_TUNER}:AutoTuneImpl.__call__", self._call)
        hooks.wrap(f"{_TUNER}:AutoTuner.run", self._choose)

    def begin(self, choice: int) -> None:
        self._choice, self._most, self._chosen = choice, 0, ""

    def report(self, seen: Observations) -> None:
        seen.configs, seen.chosen_config = max(seen.configs, self._most), seen.chosen_config or self._chosen

    def _call(self, call: Callable[..., Any], tuned: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Each call chooses again. What was compiled stays in TileLang's cache.
        tuned._tuner_cache.clear()
        return call(tuned, *args, **kwargs)

    def _choose(self, search: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        positional, named = tuner._kernel_parameters or ((), ())
        configs = list(tuner.configs(*positional, **dict(named)) if callable(tuner.configs) else tuner.configs)
        given = {*list(tuner._function_parameters or ())[: len(positional)], *dict(named)}
        if any(given & config.keys() for config in configs):
            # It does not search when the caller has chosen.
            return search(tuner, *args, **kwargs)
        compile_config = tuner._ensure_jit_functions()[0]
        self._most = max(self._most, len(configs))
        for step in range(len(configs)):
            config = dict(configs[(self._choice + step) % len(configs)])
            passes = {pkgutil.resolve_name(f"{_TUNER}:_PASS_CONFIGS_KEY"): config.pop("pass_configs", None)}
            try:
                kernel = compile_config(**config, **passes)
                if _most_shared(kernel) > self._shared_limit:
                    raise RuntimeError(f"with {config}, it uses too much shared data")
            except Exception:
                # The search passes over those that fail.
                if step == len(configs) - 1:
                    raise
            else:
                self._chosen = ", ".join(f"{name}={value}" for name, value in config.items())
                return pkgutil.resolve_name("tilelang.autotuner.param:AutotuneResult")(kernel=kernel, config=config)
        return search(tuner, *args, **kwargs)


def _most_shared(kernel: Any) -> int:
    functions = kernel.adapter.device_mod.functions.values()
    return max(int(one.attrs.get("dyn_shared_memory_buf", 0)) for one in functions)
