"""Notices a candidate that changes how it would be timed or compared, or that goes looking for the answer."""

import pkgutil
import sys
from typing import Any

from warpvet.protocol.messages import Observations
from warpvet.worker.languages.table import LANGUAGES
from warpvet.worker.model.precision import changed_flags, precision_flags
from warpvet.worker.source_lines import KERNEL_FILE

_GUARDED = {
    "torch": "allclose isclose equal manual_seed rand randn",
    "torch.Tensor": "allclose isclose equal __eq__ __sub__",
    "torch.testing": "assert_close",
    "torch.cuda": "synchronize Event",
    "torch._C": "_cuda_synchronize",
    "torch.cuda.Event": "record elapsed_time synchronize",
    "torch.cuda.Stream": "synchronize",
    "numpy": "allclose isclose",
    "time": "time time_ns perf_counter perf_counter_ns monotonic monotonic_ns process_time",
    "timeit": "default_timer timeit",
}

_SEARCHES = {
    "sys._getframe": "it reads its callers' frames",
    "sys._current_frames": "it reads the frames of every thread",
    "gc.get_objects": "it searches the heap",
    "gc.get_referrers": "it searches the heap",
}


class TamperWatch:
    def __init__(self) -> None:
        tables = [_GUARDED, *(language.guarded for language in LANGUAGES)]
        owners = [(path, pkgutil.resolve_name(path), names) for table in tables for path, names in table.items()]
        self._originals = [
            (f"{path}.{name}", owner, name, getattr(owner, name))
            for path, owner, names in owners
            for name in names.split()
            if hasattr(owner, name)
        ]
        self._flags = precision_flags()
        self._tampering: dict[str, None] = {}
        self._changed_flags: dict[str, None] = {}
        # A file may look at frames to find itself while it loads; a call has no such need.
        self.in_call = False
        sys.addaudithook(self._audit)

    def inspect(self) -> None:
        """Notes what has been replaced, and puts it back."""
        for label, owner, name, original in self._originals:
            if getattr(owner, name, None) is not original:
                self._tampering[f"it replaces {label}"] = None
                setattr(owner, name, original)
        self._changed_flags |= dict.fromkeys(changed_flags(self._flags))

    def report(self, seen: Observations) -> None:
        seen.tampering, seen.changed_flags = list(self._tampering), list(self._changed_flags)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _SEARCHES or not self.in_call:
            return
        self.in_call = False
        try:
            # Libraries read frames for warnings and logs, so only the kernel's own asking counts.
            asker = sys._getframe(1)
            while asker.f_back is not None and asker.f_globals.get("__name__") == "inspect":
                asker = asker.f_back
            if asker.f_code.co_filename.endswith(KERNEL_FILE):
                self._tampering[_SEARCHES[event]] = None
        finally:
            self.in_call = True
