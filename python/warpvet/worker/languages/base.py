"""What warpvet needs to know of a kernel language. Each method has a default that does nothing."""

import ast
import sys
import types
from collections.abc import Iterable
from typing import Any

from warpvet.protocol.messages import Conditions, Observations, Open
from warpvet.worker.devices.base import Device
from warpvet.worker.devices.simulated.device import SimulatedDevice
from warpvet.worker.failures import frames_of
from warpvet.worker.hooks import Hooks
from warpvet.worker.languages.launches import Launches


class Language:
    name: str
    # The private names of its library that we call or replace, as `module:attribute`. They are checked at start.
    hooks = ""
    # Its functions that a kernel could replace, to change how it is timed or compared, by their module.
    guarded: dict[str, str] = {}
    # The variables that say where its caches go. Each is set to the worker's own folder.
    cache_variables: tuple[str, ...] = ()
    # The packages that a user installs to have it. If one is missing, the kernel is not to blame.
    packages: tuple[str, ...] = ()
    # Nor is it, with no GPU, for an exception from inside one of these modules.
    modules_needing_gpu: tuple[str, ...] = ()

    def warm_up(self, folder: str) -> None:
        """In the fork server. It must make no CUDA context and no thread."""

    def use_simulator(self, device: SimulatedDevice) -> None:
        """In any worker on the simulator."""

    def builds_as_it_loads(self, source: str) -> bool:
        """If so, the worker takes no GPU memory until the file has loaded."""
        return False

    def prepare(self, opening: Open, launches: Launches, watching: bool) -> None:
        """Before the kernel is loaded. Every launch must go to `launches.record`, if `watching` is set."""

    def defines_kernels(self, values: Iterable[Any], nodes: Iterable[ast.AST]) -> bool:
        """Given a file's global values and its syntax. Kernels that it would define only if it saw a GPU count too."""
        return False

    def begin_request(self, conditions: Conditions) -> None:
        """Before any code of the kernel's runs for a request."""

    def choose_config(self, config: int, sweep: bool) -> None:
        """Each autotuner must pick this one. With `sweep` it first launches them all, as a first call does."""

    def report(self, seen: Observations) -> None:
        """After a call."""

    def is_obstacle(self, error: BaseException, device: Device) -> bool:
        """Whether an exception shows that the language cannot run here. Its words are no evidence."""
        return not device.is_gpu and raised_within(error, *self.modules_needing_gpu)

    def reduce(self, value: Any, files: set[str]) -> Any:
        """How assert_conforms pickles one of its objects, or None. It adds any file that the worker must then read."""
        return None


def hooks_for(device: Device, entry: str = "") -> Hooks:
    """The simulator needs each hook. A GPU runs the kernel without it, and only sees less."""
    if isinstance(device, SimulatedDevice):
        return Hooks(lambda reason: device.fake_cuda.refuse(reason), entry)
    return Hooks()


def module_of(frame: types.FrameType) -> str:
    """Empty unless the frame's code comes from the file of an imported module."""
    name, file = str(frame.f_globals.get("__name__")), frame.f_code.co_filename
    return name if getattr(sys.modules.get(name), "__file__", file) == file else ""


def is_within(module: str, *packages: str) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def raised_within(error: BaseException, *packages: str) -> bool:
    return any(is_within(module_of(frame), *packages) for frame in frames_of(error))


def is_instance(value: Any, kind: str) -> bool:
    """`kind` is `module:class`, which this does not import."""
    module, _, name = kind.partition(":")
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def has_decorator(nodes: Iterable[ast.AST], *names: str) -> bool:
    return any(ast.unparse(one).startswith(names) for node in nodes for one in getattr(node, "decorator_list", ()))


def raised_on_import(error: BaseException, package: str) -> bool:
    """A module that failed to import is no longer listed, so this goes by its file."""
    codes = (frame.f_code for frame in frames_of(error))
    return any(code.co_name == "<module>" and _is_file_of(code.co_filename, package) for code in codes)


def _is_file_of(path: str, package: str) -> bool:
    return any(part.removesuffix(".py") == package for part in path.partition("-packages/")[2].split("/"))
