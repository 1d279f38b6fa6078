"""The time that a kernel file spends building its CUDA extensions, through warpvet and through PyTorch alone.

It runs each file with no sandbox, so give it only files that you trust. It needs nvcc, and no GPU.
"""

import argparse
import multiprocessing
import os
import resource
import runpy
import statistics
import sysconfig
import tempfile
import time
from pathlib import Path

from warpvet.cuda_build import headers


def build(kernel: Path, is_ours: bool) -> tuple[float, float, bool]:
    """Seconds, core-seconds, and whether the ordinary build was needed."""
    import torch.utils.cpp_extension  # noqa: F401

    from warpvet.protocol.messages import DeviceInfo
    from warpvet.worker.languages.cuda_cpp.loader import Loader, Site

    with tempfile.TemporaryDirectory() as folder:
        path = os.environ["PATH"] + os.pathsep + sysconfig.get_path("scripts")
        os.environ.update(TORCH_EXTENSIONS_DIR=folder, TORCH_CUDA_ARCH_LIST="9.0+PTX", PATH=path)
        if is_ours:
            Loader(Site(DeviceInfo(kind="cuda", arch="sm_90"), None, lambda key: folder, RuntimeError))
        start = time.perf_counter()
        runpy.run_path(str(kernel))
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, any(Path(folder).rglob("why-slow.txt"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="+", type=Path)
    arguments = parser.parse_args()
    os.environ[headers.VARIABLE] = str(headers.precompile())
    ratios = []
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for kernel in arguments.kernels:
            ours, theirs = (pool.apply(build, (kernel, is_ours)) for is_ours in (True, False))
            ratios.append((ours[0] / theirs[0], ours[1] / theirs[1]))
            print(
                f"{kernel.name}: {ours[0]:.1f} s against {theirs[0]:.1f}, and {ours[1]:.1f} core-seconds against "
                f"{theirs[1]:.1f}{', by the ordinary build' * ours[2]}",
                flush=True,
            )
    wall, cores = (statistics.median(column) for column in zip(*ratios, strict=True))
    print(f"median of {len(ratios)}: {wall:.0%} of PyTorch's time, and {cores:.0%} of its core-seconds")


if __name__ == "__main__":
    main()
