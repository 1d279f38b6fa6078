import ast
import importlib.machinery
import importlib.util
import os
import sys
import types
from collections.abc import Iterable
from typing import Any

from warpvet.folders import builds_extensions
from warpvet.protocol.messages import Open
from warpvet.worker.devices.base import Device
from warpvet.worker.devices.simulated.device import SimulatedDevice
from warpvet.worker.devices.torch_internals import needs_cuda
from warpvet.worker.failures import frames_of
from warpvet.worker.languages.base import Language
from warpvet.worker.languages.cuda_cpp import prebuilt, recipes
from warpvet.worker.languages.cuda_cpp.loader import Loader, Site
from warpvet.worker.languages.launches import Launches


class CudaCpp(Language):
    name = "CUDA C++"
    cache_variables = ("TORCH_EXTENSIONS_DIR",)
    _loader: Loader | None = None

    def warm_up(self, folder: str) -> None:
        # PyTorch's builders need it. They cannot be imported here themselves, since they start the driver.
        importlib.import_module("setuptools.command.build_ext")

    def builds_as_it_loads(self, source: str) -> bool:
        return builds_extensions(source)

    def prepare(self, opening: Open, launches: Launches, watching: bool) -> None:
        device, folder = launches.device, opening.build_folder or os.getcwd()
        fake = device.fake_cuda if isinstance(device, SimulatedDevice) else None
        site = Site(device.info, fake, lambda key: folder, launches.obstruct, launches.clock.paused)
        site.round_call = launches.extension_call if watching else None
        site.before_default_launch = (lambda: launches.before_default_launch()) if watching else None
        site.is_timed = opening.role.startswith("timed")
        site.on_unseen_records = lambda: setattr(launches, "records_streams_unseen", True)
        self._loader = Loader(site)
        if not device.is_gpu:
            prebuilt.refuse_calls(launches.obstruct)

    def is_obstacle(self, error: BaseException, device: Device) -> bool:
        is_missing = not device.is_gpu and isinstance(error, NotImplementedError)
        return is_missing and needs_cuda(frames_of(error)[-1].f_locals.get("self"))

    def defines_kernels(self, values: Iterable[Any], nodes: Iterable[ast.AST]) -> bool:
        count = sum(isinstance(node, ast.keyword) and node.arg == "cuda_sources" for node in nodes)
        # Of several extensions, one may be built only when it is needed.
        return count > 1 or (count == 1 and not (self._loader and self._loader.has_built_only_host_code()))

    def reduce(self, value: Any, files: set[str]) -> Any:
        if (reduced := recipes.reduce(value, files)) is not None:
            return reduced
        if not isinstance(value, types.ModuleType) or value.__name__ in sys.modules:
            return None
        path = str(getattr(value, "__file__", ""))
        if not path.endswith(".so"):
            return None
        files.add(path)
        return _load_built, (value.__name__, path)


def _load_built(name: str, path: str) -> types.ModuleType:
    loader = importlib.machinery.ExtensionFileLoader(name, path)
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader, origin=path))
    loader.exec_module(module)
    return module
