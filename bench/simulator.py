"""The simulator's speed on one core with every check on, and its memory as a kernel runs longer."""

import argparse
import concurrent.futures
import multiprocessing
import os
import resource
import time
from collections.abc import Callable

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
    """The instructions, and the best time after a first run that compiles."""
    times = []
    with sim.triton_target(arch) as results:
        for _ in range(rounds + 1):
            started = time.perf_counter()
            work()
            times.append(time.perf_counter() - started)
    return results[-1].instructions, min(times[1:] or times)


def peak_memory(size: int, laps: int) -> tuple[int, float]:
    """For a process of its own."""
    instructions, _ = measure(product(torch.float16, "ieee", size, laps), "sm_90a", 0)
    return instructions, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-memory", action="store_true")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    for name, (make, arch, products) in WORKLOADS.items():
        instructions, seconds = measure(make(), arch, arguments.rounds)
        rate = f", {products / seconds / 1e9:.1f} G multiply-adds a second" if products else ""
        print(f"{name:22} {instructions:>10,} instructions, {instructions / seconds / 1e6:5.1f} M a second{rate}")
    if arguments.no_memory:
        return
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        pool.submit(peak_memory, 256, 2).result()  # Compiling would add to the first peak.
        for size, laps in ((256, 2), (256, 20), (256, 200), (1024, 2), (2048, 2)):
            instructions, peak = pool.submit(peak_memory, size, laps).result()
            print(f"fp16 GEMM of {size:4}, {laps:3} times over: {instructions:>11,} instructions, peak {peak:.0f} MiB")


if __name__ == "__main__":
    main()
