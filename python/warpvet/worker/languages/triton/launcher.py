"""Sees each launch of a Triton kernel, and stops the clock while one compiles."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import triton
from triton.compiler import CompiledKernel
from triton.runtime.jit import JITFunction

from warpvet.protocol import messages
from warpvet.worker.devices.base import NEEDS_GPU
from warpvet.worker.languages.launches import Compiled, Launches, evidence_in
from warpvet.worker.languages.triton.quick_launch import launch_quickly
from warpvet.worker.languages.triton.unrolling import is_uncoalesced
from warpvet.worker.monitors.host_lines import unwatched

HOOKS = """
    triton.runtime.jit:JITFunction.run triton.runtime.jit:JITFunction._do_compile triton:knobs.runtime.interpret
    triton.compiler:CompiledKernel._init_handles triton.compiler:CompiledKernel.run.fget
"""
_MOST_BLOCKS = 65_535


def watch_launches(launches: Launches, toolchain_error: str | None) -> None:
    device = launches.device
    # An interpreter has other arithmetic and no real memory, whatever the kernel's file asks for.
    triton.knobs.runtime.interpret = False
    if device.is_gpu and not toolchain_error:
        launch_quickly(launches.clock)
    run, compile_, load, launcher = (
        JITFunction.run,
        JITFunction._do_compile,
        CompiledKernel._init_handles,
        CompiledKernel.run,
    )

    @functools.wraps(run)
    def checked_run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not device.runs_kernels:
            raise launches.obstruct(NEEDS_GPU)
        if device.is_gpu and toolchain_error:
            raise launches.obstruct(toolchain_error)
        return run(function, *args, **kwargs)

    def paused_compile(*args: Any, **kwargs: Any) -> Any:
        with launches.clock.paused(), unwatched():
            return compile_(*args, **kwargs)

    def paused_load(kernel: Any) -> None:
        try:
            with launches.clock.paused() if kernel.module is None else contextlib.nullcontext():
                load(kernel)
        except triton.OutOfResources:
            if not launches.tuning:
                launches.note(_describe(kernel))
            raise

    def watched_launcher(kernel: Any) -> Callable[..., None]:
        launch = launcher.fget(kernel)

        def watched(*arguments: Any) -> None:
            if all(arguments[:3]) and max(arguments[1:3]) > _MOST_BLOCKS:
                # The driver would not say what is wrong.
                raise RuntimeError(
                    f"Triton Error [CUDA]: invalid argument; the grid is {arguments[:3]}, and CUDA allows at most "
                    f"{_MOST_BLOCKS:,} on its second and third axes"
                )
            if not launches.is_muted:
                launches.record(_describe(kernel), arguments)
                launch(*arguments)

        return watched

    JITFunction.run, JITFunction._do_compile = checked_run, paused_compile
    CompiledKernel._init_handles, CompiledKernel.run = paused_load, property(watched_launcher)


def _describe(kernel: Any) -> Compiled:
    if not hasattr(kernel, "warpvet_description"):
        resources = messages.CompiledKernel(
            name=kernel.name,
            registers=getattr(kernel, "n_regs", 0),
            shared_memory=kernel.metadata.shared,
            tensor_memory=getattr(kernel.metadata, "tmem_size", None) or 0,
        )
        shortcuts = {"uncoalesced"} if is_uncoalesced(kernel) else set()
        kernel.warpvet_description = Compiled([resources], evidence_in(kernel.asm["ptx"]) | shortcuts)
    description: Compiled = kernel.warpvet_description
    return description
