"""The families of recorded cases, and the file that holds each family's outputs."""

import io
import lzma
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).with_name("recordings")
NAMES = "integer float comparison conversion approximate atomic warp control memory mbarrier mma wgmma tma".split()
NAMES += "wmma narrow double cluster".split()
# Family, then case name, then a function that builds the case.
FAMILIES = {name: import_module(f"{name}_cases").CASES for name in NAMES}


def save(folder, family, outputs):
    # Compressed as a whole, since forms of one instruction differ in few bits.
    archive = io.BytesIO()
    np.savez(archive, **outputs)
    (folder / f"{family}.npz.xz").write_bytes(lzma.compress(archive.getvalue()))


@cache
def load(family):
    return dict(np.load(io.BytesIO(lzma.decompress((FOLDER / f"{family}.npz.xz").read_bytes()))))
