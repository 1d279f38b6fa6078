"""Copies Triton's kernels and autotuners to a worker, for assert_conforms."""

import pkgutil
from typing import Any

from triton.runtime import driver
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from warpvet.worker.languages.written import reduce_decorated

_SETTINGS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")
_TUNER_STATE = ("cache", "nargs", "do_bench", "configs_timings")


def reduce(value: Any) -> Any:
    if value is driver:
        return pkgutil.resolve_name, ("triton.runtime:driver",)
    if isinstance(value, JITFunction):
        settings = {name: getattr(value, name) for name in _SETTINGS}
        return reduce_decorated(value, value.fn, type(value), **settings)
    if isinstance(value, Autotuner):
        return _rebuild_tuner, ({name: one for name, one in vars(value).items() if name not in _TUNER_STATE},)
    return None


def _rebuild_tuner(state: dict[str, Any]) -> Any:
    tuner = Autotuner.__new__(Autotuner)
    vars(tuner).update(state, cache={})
    return tuner
