"""Builds and runs extensions for the simulator in the caller's own process."""

import contextlib
import os
import tempfile
from collections.abc import Iterator

from warpvet import _native
from warpvet.cuda_build import headers
from warpvet.folders import build_folder, own_extensions
from warpvet.protocol.messages import DeviceInfo
from warpvet.worker.devices.simulated.fake_cuda import FakeCuda
from warpvet.worker.languages.cuda_cpp.loader import Loader, Site
from warpvet.worker.languages.cuda_cpp.recipes import BUILDERS


@contextlib.contextmanager
def simulated_extensions(fake: FakeCuda, arch: str) -> Iterator[None]:
    with contextlib.ExitStack() as stack:

        def folder_for(key: str) -> str:
            own_extensions.add(f"{BUILDERS} {key}")
            if precompiled := headers.precompile():
                os.environ[headers.VARIABLE] = str(precompiled)
            return build_folder(f"{BUILDERS} {key} here") or stack.enter_context(tempfile.TemporaryDirectory())

        site = Site(DeviceInfo(kind="sim", arch=arch), fake, folder_for, _native.Unsupported)
        stack.enter_context(contextlib.closing(Loader(site)))
        yield
