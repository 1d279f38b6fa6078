"""Finds what every worker may read: Python, its packages, the toolchain, the system's libraries and the GPUs."""

import functools
import importlib.metadata
import importlib.util
import json
import os
import shutil
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from warpvet import _native
from warpvet.sandbox.environment import python_path

# A prefix may also be a home or a project, and /usr/src often holds an application, so none is shown whole.
_PARTS_OF_A_PREFIX = "bin lib lib32 lib64 libexec include targets nvvm pyvenv.cfg x86_64-conda-linux-gnu".split()
_SYSTEM = """
    /sbin /usr/sbin /usr/share /usr/local/share /nix/store /sys
    /etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/localtime /etc/nsswitch.conf
    /etc/os-release /etc/passwd /etc/group /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/dxg
""".split()
_PROGRAMS = ("cc", "c++", "gcc", "g++", "clang", "nvcc", "ninja")
_PROGRAM_VARIABLES = ("CC", "CXX", "TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH", "TRITON_CUOBJDUMP_PATH")
_PATH_VARIABLES = (
    "LD_LIBRARY_PATH LIBRARY_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH TRITON_LIBCUDA_PATH TRITON_LIBDEVICE_PATH"
).split()


def installed_paths() -> set[Path]:
    # The driver makes some of its devices only when it is first used.
    return {*_lasting_paths(), *Path("/dev").glob("nvidia*")}


@functools.cache
def source_folders() -> list[Path]:
    """Those on a worker's search path that are somebody's project. Only the modules in them are shown."""
    return [folder for folder in _search_path() if not holds_installed_packages(folder)]


def holds_installed_packages(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages") or any(folder.glob("*.dist-info"))


@functools.cache
def _lasting_paths() -> set[Path]:
    programs = [Path(sys.executable), *_programs()]
    prefixes = ["/", "/usr", "/usr/local", "/usr/local/cuda", "/usr/local/nvidia", sys.prefix, sys.base_prefix]
    prefixes += [os.environ.get(name, "/") for name in ("CUDA_HOME", "CUDA_PATH")]
    prefixes += [str(program.resolve().parent.parent) for program in programs]
    paths = {
        *map(Path, _SYSTEM),
        *programs,
        *(Path(prefix, part).absolute() for prefix in prefixes for part in _PARTS_OF_A_PREFIX),
        *(Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "include", "platinclude")),
        *_library_folders(),
        *_packages(),
    }
    return set(filter(os.path.exists, paths))


def _programs() -> Iterator[Path]:
    named = [word for variable in _PROGRAM_VARIABLES for word in os.environ.get(variable, "").split()]
    return (Path(found).absolute() for name in (*_PROGRAMS, *named) if (found := shutil.which(name)))


def _library_folders() -> Iterator[Path]:
    entries = [entry for variable in _PATH_VARIABLES for entry in os.environ.get(variable, "").split(os.pathsep)]
    entries += [line for file in Path("/etc/ld.so.conf.d").glob("*.conf") for line in _lines(file)]
    for folder in (Path(entry) for entry in entries if entry.startswith("/")):
        is_personal = any(Path(own).is_relative_to(folder) for own in (os.path.expanduser("~"), os.getcwd()))
        yield from folder.glob("*.so*") if is_personal else [folder]


def _site_folders() -> list[Path]:
    return [Path(folder) for folder in [*site.getsitepackages(), site.getusersitepackages()] if os.path.isdir(folder)]


def _search_path() -> list[Path]:
    listed = [file.parent / line for site_ in _site_folders() for file in site_.glob("*.pth") for line in _lines(file)]
    return [folder for folder in [*map(Path, python_path()), *_site_folders(), *listed] if os.path.isdir(folder)]


def _packages() -> Iterator[Path]:
    folders = [folder for folder in _search_path() if holds_installed_packages(folder)]
    for folder in folders:
        # Some installers link each package from a store.
        yield from [folder, *(entry for entry in folder.iterdir() if entry.is_symlink())]
    yield from (Path(__file__).parent.parent, Path(_native.__file__).parent)
    for name in {"torch", "triton", *_editable_names(folders)}:
        spec = importlib.util.find_spec(name) if name.isidentifier() and name not in sys.builtin_module_names else None
        if spec is not None:
            yield from map(Path, spec.submodule_search_locations or filter(None, [spec.origin]))


def _editable_names(folders: list[Path]) -> Iterator[str]:
    """The code of an editable install stays in its project, and an import hook may be all that leads there."""
    for package in importlib.metadata.distributions(path=list(map(str, folders))):
        if json.loads(package.read_text("direct_url.json") or "{}").get("dir_info", {}).get("editable"):
            yield from (package.read_text("top_level.txt") or package.name.replace("-", "_")).split()


def _lines(file: Path) -> list[str]:
    return [line.strip() for line in file.read_text(errors="replace").splitlines() if line.strip()]
