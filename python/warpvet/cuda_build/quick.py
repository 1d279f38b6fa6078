"""Compiles an extension's sources without giving PyTorch's headers to nvcc.

A quick build may refuse what the ordinary one accepts, since that one then decides. It must never accept more.
"""

import itertools
import os
import re
import shlex
import zlib
from collections.abc import Iterable
from concurrent.futures import Executor, Future
from pathlib import Path

from warpvet.cuda_build import headers
from warpvet.cuda_build.bindings import can_come_before
from warpvet.cuda_build.own_headers import Source
from warpvet.cuda_build.split import Halves, split
from warpvet.cuda_build.steps import Plan, Step, run, symbols
from warpvet.cuda_build.tokens import Unsplittable, read_tokens

# Under nvcc, <torch/types.h> brings all of these. Each is included only if its pattern is in the device's half.
_DEVICE_HEADERS = {
    "cfloat climits cmath cstdint cstdio cassert limits type_traits": "",
    "algorithm array utility": r"\bstd::(?!numeric_limits|(exp|log|sqrt|tanh|abs|fabs|erf|pow)f?\b)",
    "cuda_fp16.h": "half",
    "cuda_bf16.h": "bfloat",
    "c10/macros/Macros.h": "C10_|CUDA_KERNEL_ASSERT",
    "c10/util/Half.h c10/util/BFloat16.h": "Half|BFloat16",
    "ATen/core/TensorAccessor.h": "TensorAccessor",
}
_NAMESPACES = "namespace c10 {} namespace at { using namespace c10; } namespace torch { using namespace at; }\n"
_PYTHON_NAMES = re.compile(r"\bpy::|pybind11|PYBIND11|\bPy_?[A-Z]")
# The last two are a header's guard.
_HARMLESS_DIRECTIVE = re.compile(r"#(include|line).*|#(ifndef|define)\w+_(H|CUH|HPP)_*")
_VALUED_FLAGS = ("-D", "-U", "-I", "-O", "-isystem", "-include")
_OWN_FILES = "own-headers.deps"
_HOST_OPTIONS = ("-Xcompiler", "--compiler-options")


def compile_quickly(plan: Plan, pool: Executor, optimises: bool) -> list[Path]:
    """The objects. Raises Unsplittable or StepFailed.

    Precompiled headers serve only code that is not optimised, so the host's is not, unless `optimises` is set.
    """
    (plan.folder / _OWN_FILES).unlink(missing_ok=True)
    sources = [Source(step.source, step.command) for step in plan.steps]
    listed = " ".join(shlex.quote(str(file)) for source in sources for file in source.files)
    (plan.folder / _OWN_FILES).write_text(f"all: {listed}")
    halves = [split(source.text) if step.is_cuda else None for step, source in zip(plan.steps, sources, strict=True)]
    if joined := _compile_joined(plan.steps, sources, halves, pool, optimises):
        return joined
    pending: list[Future[Path]] = []
    devices = []
    for step, source, two in zip(plan.steps, sources, halves, strict=True):
        command, host = _write_host_half(step, two) if two else (step.command, step.source)
        pending.append(pool.submit(_compile_host, Step(command, host, step.output), source.text, optimises))
        devices += [(step, two, pending[-1])] if two else []
    pending += [pool.submit(_compile_device, *one) for one in devices]
    return [future.result() for future in pending]


def _compile_joined(
    steps: list[Step], sources: list[Source], halves: list[Halves | None], pool: Executor, optimises: bool
) -> list[Path] | None:
    """The objects of the usual `load_inline`, with its two files' host code in one. None if they must stay apart."""
    if len(steps) != 2 or halves[0] or not (two := halves[1]):
        return None
    (bindings, cuda), (first, second) = steps, (source.text for source in sources)
    own_flags = {word for word in bindings.command if optimises or not word.startswith("-O")}
    is_alike = own_flags <= {*headers.compiler(), *_host_flags(cuda.command)}
    if not (is_alike and _can_use_precompiled(first) and _can_use_precompiled(second)):
        return None
    if not can_come_before(first, two.host):
        return None
    command, source = _write_host_half(cuda, two, before=f"{first}\n")
    host = pool.submit(_compile_host, Step(command, source, cuda.output), second, optimises)
    device = _compile_device(cuda, two, host)
    return [host.result(), device]


def own_files(folder: Path) -> list[Path] | None:
    """The sources that were built there, with the user's own headers. None if they were too long to follow."""
    listing = folder / _OWN_FILES
    return [folder / name for name in shlex.split(listing.read_text())[1:]] if listing.exists() else None


def _write_host_half(step: Step, halves: Halves, before: str = "") -> tuple[list[str], Path]:
    source = step.output.with_suffix(".host.cpp")
    includes = _includes_for(halves.host, ["cuda_fp16.h", "cuda_bf16.h"])
    source.write_text(f'{before}#include "host_half.hpp"\n{includes}{halves.host}')
    return [*headers.compiler(), *_host_flags(step.command)], source


def _includes_for(text: str, rows: Iterable[str]) -> str:
    names = [name for row in rows if re.search(_DEVICE_HEADERS[row], text) for name in row.split()]
    return "".join(f"#include <{name}>\n" for name in names)


def _compile_host(step: Step, whole_text: str, optimises: bool) -> Path:
    command = [word for word in step.command if optimises or not word.startswith("-O")]
    if _can_use_precompiled(whole_text):
        folder = Path(os.environ.get(headers.VARIABLE, headers.OUR_HEADERS))
        command += ["-include", str(folder / headers.NAME), f"-I{headers.OUR_HEADERS}"]
    step.command, output = [*command, f"-iquote{headers.OUR_HEADERS}"], step.output.with_suffix(".host.o")
    run(step.compiling(step.source, output), output.parent)
    return output


def _compile_device(step: Step, halves: Halves, host: Future[Path]) -> Path:
    source, output = step.output.with_suffix(".device.cu"), step.output.with_suffix(".device.o")
    is_kernel = re.compile(rf"(void )?([\w:]+::)?({'|'.join(halves.kernels) or '<none>'})([<(]|$)")

    def launched() -> dict[str, str]:
        undefined = symbols([host.result()], "undefined", output.parent)
        return {symbol: spelt for symbol, spelt in undefined.items() if is_kernel.match(spelt)}

    # Only the host's half knows which of a template's kernels are used.
    instances = [one for one in launched().values() if one.startswith("void ")] if halves.has_templates else []
    text = halves.device + "".join(map(_instantiation, instances))
    source.write_text(f"{_includes_for(text, _DEVICE_HEADERS)}{_NAMESPACES}{text}\n")
    # Since CUDA 13, a template's kernel can by default be launched only from the file that defines it.
    run(step.compiling(source, output) + ["-static-global-template-stub=false"] * bool(instances), output.parent)
    if not launched().keys() <= symbols([output], "defined", output.parent).keys():
        raise Unsplittable("its halves name a kernel differently")
    return output


def _instantiation(signature: str) -> str:
    """An explicit one would also be checked in nvcc's pass for the host, where some device functions do not exist."""
    opened = itertools.accumulate((sign == ")") - (sign == "(") for sign in reversed(signature))
    start = len(signature) - 1 - list(opened).index(0)
    name, parameters = signature[len("void ") : start], signature[start:]
    return f"\nnamespace {{ [[gnu::used]] void (*instance_{zlib.crc32(signature.encode())}){parameters} = {name}; }}"


def _can_use_precompiled(source: str) -> bool:
    """They come first and include pybind11, so they must not hide a macro's clash or a missing include."""
    code, directives = read_tokens(source)
    lines = ["".join(token.text for token in one) for one in directives]
    before_code = sum(not code or one[0].start < code[0].start for one in directives)
    leading = {line[9:-1] for line in itertools.takewhile(_HARMLESS_DIRECTIVE.fullmatch, lines[:before_code])}
    if any(line[9:-1] == "torch/extension.h" for line in lines):
        return "torch/extension.h" in leading
    return "torch/types.h" in leading and not _PYTHON_NAMES.search(source)


def _host_flags(nvcc: list[str]) -> list[str]:
    """Those of nvcc's flags that it passes to the host's compiler."""
    flags: list[str] = []
    for before, word in zip(nvcc, nvcc[1:], strict=False):
        option, _, value = word.partition("=")
        if before in _HOST_OPTIONS or (option in _HOST_OPTIONS and value):
            flags += (word if before in _HOST_OPTIONS else value).strip("'\"").replace(",", " ").split()
        elif before in _VALUED_FLAGS or word.startswith(_VALUED_FLAGS):
            flags.append(word)
        elif option in ("-std", "--std"):
            flags.append(f"-std={value}")
    return flags
