"""CuTe's GEMMs must give the fp64 product on the simulator, for Blackwell."""

import hashlib
import importlib.metadata
import os
import re
import subprocess
from functools import cache, partial
from pathlib import Path

from products import assert_holds, assert_near, operand, unwritten

from warpvet import sim

SOURCE = Path(__file__).with_name("cute_gemm.cu")
BUILD = Path(__file__).parents[2] / "build" / "calibration"
INSTANCE = re.compile(r"^GEMM\((\w+), (\w+), (\w+), (\d+), (\d+), (\d+), (.*)\)$", re.MULTILINE)
# CuTe's names for the shapes of tensor-memory accesses, and PTX's.
SHAPES = {"32dp32": "32x32b", "16dp64": "16x64b", "16dp128": "16x128b", "16dp256": "16x256b", "16dp32": "16x32bx2"}


@cache
def ptx(source):
    """Compiling takes most of a minute, so the result is kept until the source or a tool changes."""
    cutlass = importlib.metadata.distribution("nvidia-cutlass")
    flags = ["-std=c++17", "-arch=sm_100a", "-ptx", "-DNDEBUG", "--expt-relaxed-constexpr"]
    compiler = subprocess.run(["nvcc", "--version"], capture_output=True, text=True, check=True).stdout
    key = hashlib.sha256(repr((source.read_text(), flags, compiler, cutlass.version)).encode()).hexdigest()
    path = BUILD / f"{source.stem}_{key[:16]}.ptx"
    if not path.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        headers = cutlass.locate_file("cutlass_library/source/include")
        subprocess.run(["nvcc", *flags, f"-I{headers}", source, "-o", draft], check=True)
        draft.replace(path)
    return path.read_text()


@cache
def module(source):
    return sim.Module(ptx(source), arch="sm_100a")


def check_forms(name, kind, options):
    forms = [f"tcgen05.mma.cta_group::1.kind::{'tf32' if kind == 'tf32' else 'f16'}"]
    for access, shape, repeats, packed in re.findall(r"(LD|ST)\((\d+dp\d+)b(\d+)x(_16b)?\)", options):
        forms.append(
            f"tcgen05.{access.lower()}.sync.aligned.{SHAPES[shape]}.x{repeats}{'.pack::16b' * bool(packed)}.b32"
        )
    assert_holds(name, ptx(SOURCE).split(f".entry {name}(")[1].split(".entry ")[0], forms)


def check(name, kind, sum_kind, m, n, k, options):
    check_forms(name, kind, options)
    a, b = operand(f"{name} a", kind, int(m), int(k)), operand(f"{name} b", kind, int(n), int(k))
    if sum_kind == "f16":
        # Eighths keep every partial sum exact in f16 too.
        a, b = (a * 8).round() / 8, (b * 8).round() / 8
    d = unwritten(sum_kind, int(m), int(n))
    result = module(SOURCE).launch(name, 1, 128, a, b, d)
    assert_near(name, d, (-1) ** options.count("Neg") * a.double() @ b.double().T)
    return result


CASES = {f"cute/{fields[0]}": partial(check, *fields) for fields in INSTANCE.findall(SOURCE.read_text())}
