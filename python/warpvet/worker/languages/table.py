"""Every language, as its file and its class."""

import pkgutil

from warpvet.worker.languages.base import Language

LANGUAGES: list[Language] = [
    pkgutil.resolve_name(f"warpvet.worker.languages.{row}")()
    for row in (
        "triton.language:Triton",
        "torch_compile:TorchCompile",
        "helion:Helion",
        "cuda_cpp:CudaCpp",
        "tilelang.language:TileLang",
        "cute.language:CuteDsl",
        "unwatched:CudaPython",
        "unwatched:CuPy",
        "unwatched:Numba",
        "unwatched:PyCuda",
    )
]
