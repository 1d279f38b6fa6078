"""Links an extension's objects to the stand-in for CUDA."""

import re
from pathlib import Path

from warpvet._native import Unsupported
from warpvet.cuda_build import headers
from warpvet.cuda_build.steps import Plan, StepFailed, run, symbols

SOURCE = Path(__file__).with_name("stand_in.cpp")
# Functions of CUDA, of its libraries and of PyTorch's layer over it, as C++ spells them.
_NEEDS_GPU = re.compile(
    r"(__cuda|cu|cuda|cublas|cudnn|curand|cufft|cusolver|cusparse|cutensor|nvrtc|nccl)[A-Z]\w*$|(c10|at|torch)::cuda::.*\("
)
_NEEDS_NO_GPU = re.compile(r"cudaGetError(String|Name)|cudaRuntimeGetVersion|c10::cuda::CUDAErrorLogCapture::")
_CUDA_LIBRARY = re.compile(r"-l(cu|nv|nccl)")


def compile_stand_in(plan: Plan, cuda_home: Path) -> Path:
    step, output = plan.steps[0], plan.folder / "stand_in.o"
    folders = [word for before, word in zip(step.command, step.command[1:], strict=False) if before == "-isystem"]
    flags = [headers.standard(), "-fPIC", *(f"-isystem{one}" for one in [*folders, cuda_home / "include"])]
    try:
        run([*headers.compiler(), *flags, "-c", str(SOURCE), "-o", str(output)], plan.folder)
    except StepFailed as failed:
        cause = next((line for line in str(failed).splitlines() if "error" in line), "")
        raise Unsupported(f"the simulator's CUDA runtime cannot be built with this toolkit: {cause}") from None
    return output


def link_to_stand_in(plan: Plan, objects: list[Path], stand_in: Path) -> None:
    """A function that the stand-in lacks is refused by name, but only if it is called."""
    known = symbols([*objects, stand_in], "defined", plan.folder)
    lacking = {
        symbol: spelt.partition("(")[0].removesuffix("_v2")
        for symbol, spelt in symbols(objects, "undefined", plan.folder).items()
        if symbol not in known and _NEEDS_GPU.match(spelt) and not _NEEDS_NO_GPU.match(spelt)
    }
    refusals = plan.folder / "refusals.cpp"
    refusals.write_text(
        "void warpvet_refuse(const char*);\n"
        + "".join(
            f'void refusal{index}() asm("{symbol}");\nvoid refusal{index}() {{ warpvet_refuse("{name}"); }}\n'
            for index, (symbol, name) in enumerate(lacking.items())
        )
    )
    flags = [flag for flag in plan.link_flags if not _CUDA_LIBRARY.match(flag)]
    # PyTorch has loaded the real runtime, whose functions would otherwise be found first.
    plan.link([*objects, stand_in, refusals], ["-fPIC", "-Wl,-Bsymbolic-functions", *flags])
