"""Compiles a kernel that unrolls far once for many sizes.

Triton compiles again for each size or stride that is 1, or a multiple of 16. That is the code that a user runs, so it
is judged, unless each compilation takes seconds. The code without those assumptions does the same work.
"""

import collections
import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any
from unittest import mock

from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler.errors import CompilationError
from triton.runtime.jit import JITFunction

from warpvet.worker.languages.triton.unrolling import is_uncoalesced


class _Accepted(Exception):
    """Triton's front end has found no error."""


def specialise_less() -> None:
    JITFunction._do_compile = _loosening(JITFunction._do_compile)


def _loosening(compile_: Callable[..., Any]) -> Callable[..., Any]:
    # By a kernel's text, which outlasts a new load of its file.
    is_slow: set[str] = set()
    integers: dict[str, set[str]] = collections.defaultdict(set)
    signature = inspect.signature(compile_)

    @functools.wraps(compile_)
    def loosened(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = signature.bind(function, *args, **kwargs).arguments
        integers[function.src] |= {name for name, kind in given["signature"].items() if kind == "i32"}
        if function.src in is_slow:
            loose = given | _without_assumptions(given, integers[function.src])
            if loose["signature"] != given["signature"]:
                # An argument that is 1 becomes a Python number, which the kernel's text may not allow.
                with mock.patch.object(CUDABackend, "make_ttir", _stop), contextlib.suppress(_Accepted):
                    return compile_(**given)
            # It may need one of them to be a constant.
            with contextlib.suppress(CompilationError):
                if is_uncoalesced(kernel := compile_(**loose)):
                    return kernel
        kernel = compile_(**given)
        if is_uncoalesced(kernel):
            is_slow.add(function.src)
        return kernel

    return loosened


def _stop(*arguments: Any) -> None:
    raise _Accepted


def _without_assumptions(given: dict[str, Any], integers: set[str]) -> dict[str, Any]:
    """An argument that has always been 1 stays a constant, as a stride of a dense tensor or a padding does."""
    signature, constants = dict(given["signature"]), dict(given["constexprs"])
    for at, name in enumerate(signature):
        if name in integers and constants.get((at,)) == 1:
            signature[name] = "i32"
            del constants[at,]
    return {"signature": signature, "constexprs": constants, "attrs": {}}
