"""Finds evidence that an exception in the kernel's code comes from our limits. Its words are no evidence."""

import ast
import contextlib
import errno
import importlib.util
import linecache
import re
import traceback

from warpvet.worker.devices.base import NEEDS_GPU, Device
from warpvet.worker.devices.simulated.fake_cuda import STAND_INS
from warpvet.worker.failures import frames_of
from warpvet.worker.languages.base import is_within, module_of
from warpvet.worker.languages.table import LANGUAGES

_NEEDS_DRIVER = ("torch.cuda", "triton.runtime.driver")
_ASKS_FOR_GPU = re.compile(r"\bis_cuda\b|\bis_cpu\b|\bcuda\.(is_available|device_count)\(|\.type\b.*'(cuda|cpu)'")
_DENIED = (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOENT)


def find_excuse(error: BaseException, device: Device) -> str | None:
    """Why the kernel cannot be judged here, if that is what the exception shows."""
    for one in _chain(error):
        if reason := _missing_language(one) or _unsupported_language(one, device) or _denied_library(one):
            return reason
        if not device.is_gpu and (_reached_for_driver(one) or _lacks_attribute(one)):
            return (
                "the kernel uses CUDA in a way that the simulator cannot stand in for"
                if device.runs_kernels
                else NEEDS_GPU
            )
    return NEEDS_GPU if not device.runs_kernels and _checked_for_gpu(error) else None


def _chain(error: BaseException | None) -> list[BaseException]:
    """The error and its stated causes. One that the kernel caught and moved on from excuses nothing."""
    found: list[BaseException] = []
    while error is not None and error.__traceback__ is not None and error not in found:
        found.append(error)
        error = error.__cause__
    return found


def _missing_language(error: BaseException) -> str | None:
    name = error.name if isinstance(error, ModuleNotFoundError) else None
    for language in (one for one in LANGUAGES if name in one.packages):
        with contextlib.suppress(ImportError):
            if importlib.util.find_spec(str(name)) is not None:
                return None
        return f"the kernel is written in {language.name}, which is not installed"
    return None


def _unsupported_language(error: BaseException, device: Device) -> str | None:
    for language in LANGUAGES:
        if language.is_obstacle(error, device):
            return f"the kernel uses {language.name}, which cannot be judged on the {device.info.name}"
    return None


def _denied_library(error: BaseException) -> str | None:
    """An installed library that the sandbox stops as it is imported, or as it writes to its own folder."""
    if not isinstance(error, OSError) or error.errno not in _DENIED or not isinstance(error.filename, str):
        return None
    for frame in frames_of(error):
        folder, found, rest = frame.f_code.co_filename.partition("-packages/")
        library = rest.partition("/")[0]
        in_own_folder = error.errno != errno.ENOENT and error.filename.startswith(f"{folder}{found}{library}/")
        if found and library != "warpvet" and (frame.f_code.co_name == "<module>" or in_own_folder):
            return f"{library.removesuffix('.py')} cannot work in the sandbox"
    return None


def _reached_for_driver(error: BaseException) -> bool:
    innermost = frames_of(error)[-1]
    if module_of(innermost) == "ctypes":
        return isinstance(error, OSError) and bool(
            re.match(r"lib(cuda|cudart|nvrtc)\.", str(innermost.f_locals.get("name")))
        )
    return is_within(module_of(innermost), *_NEEDS_DRIVER)


def _lacks_attribute(error: BaseException) -> bool:
    """One that the real thing has, and our stand-in for it does not."""
    real = STAND_INS.get(type(error.obj)) if isinstance(error, AttributeError) else None
    return real is not None and hasattr(real, str(getattr(error, "name", "")))


def _checked_for_gpu(error: BaseException) -> bool:
    """Whether it was raised by an `assert`, or under an `if`, that asks where a tensor is."""
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))))
    except (SyntaxError, ValueError):
        return False
    around = [node for node in nodes if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)]
    if not any(isinstance(node, ast.Assert | ast.Raise) for node in around):
        return False
    return any(
        isinstance(node, ast.Assert | ast.If) and _ASKS_FOR_GPU.search(ast.unparse(node.test)) for node in around
    )
