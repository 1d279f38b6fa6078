"""The simulator's speed on one core with every check on, and its memory as a kernel runs longer."""

import argparse
import concurrent.futures
import ctypes
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import simulator_kernels as kernels
import torch

from warpvet import sim

Work = Callable[[], object]


def vector_add(size: int = 1 << 22) -> Work:
    x, y, out = torch.randn(size), torch.randn(size), torch.empty(size)
    return lambda: kernels.add[(size // 1024,)](x, y, out, size, 1024)


def by_rows(kernel: object, rows: int = 2048, width: int = 1000) -> Work:
    x, out = torch.randn(rows, width), torch.empty(rows, width)
    return lambda: kernel[(rows,)](x, out, width, 1024)  # type: ignore[index]


def product(dtype: torch.dtype, precision: str, size: int = 512, laps: int = 1) -> Work:
    a, b, out = torch.randn(size, size).to(dtype), torch.randn(size, size).to(dtype), torch.empty(size, size)
    return lambda: kernels.matmul[(size // 64, size // 64)](a, b, out, size, laps, 64, 32, precision)


# Each has its architecture, and the multiply-adds that it leaves to the tensor cores.
WORKLOADS: dict[str, tuple[Callable[[], Work], str, int]] = {
    "vector add": (vector_add, "sm_90a", 0),
    "softmax": (lambda: by_rows(kernels.softmax), "sm_90a", 0),
    "layer norm and GELU": (lambda: by_rows(kernels.norm_gelu), "sm_90a", 0),
    "fp32 GEMM": (lambda: product(torch.float32, "ieee"), "sm_90a", 0),
    "fp16 GEMM, wgmma": (lambda: product(torch.float16, "ieee"), "sm_90a", 512**3),
    "fp16 GEMM, tcgen05": (lambda: product(torch.float16, "ieee"), "sm_100a", 512**3),
}


def measure(work: Work, arch: str, rounds: int) -> tuple[int, float]:
    """The instructions, and the median CPU time after a first run that compiles."""
    times = []
    with sim.triton_target(arch) as results:
        for _ in range(rounds + 1):
            started = time.process_time()
            work()
            times.append(time.process_time() - started)
    return results[-1].instructions, statistics.median(times[1:] or times)


def peak_mebibytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def added_memory(size: int, laps: int) -> tuple[int, float]:
    """What the tensors and the launch add to the peak of a process of its own, once the kernel is loaded."""
    measure(product(torch.float16, "ieee", 64, laps), "sm_90a", 0)
    ctypes.CDLL(None).malloc_trim(0)  # Free memory that is still resident would hide the growth.
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before = peak_mebibytes()
    instructions, _ = measure(product(torch.float16, "ieee", size, laps), "sm_90a", 0)
    return instructions, peak_mebibytes() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--no-memory", action="store_true")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for name, (make, arch, products) in WORKLOADS.items():
        instructions, seconds = measure(make(), arch, arguments.rounds)
        rate = f", {products / seconds / 1e9:.1f} G multiply-adds a second" if products else ""
        print(f"{name:22} {instructions:>10,} instructions, {instructions / seconds / 1e6:5.1f} M a second{rate}")
    if arguments.no_memory:
        return
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for size, laps in ((256, 2), (256, 20), (256, 200), (512, 2), (1024, 2)):
            instructions, added = pool.submit(added_memory, size, laps).result()
            print(f"fp16 GEMM of {size:4}, {laps:3} times over: {instructions:>11,} instructions, {added:.1f} MiB")


if __name__ == "__main__":
    main()
