"""Answers what torch.cuda and torch.accelerator are asked about the GPU."""

import contextlib
import functools
import types
from typing import Any

import torch

from warpvet.protocol.messages import DeviceInfo
from warpvet.worker.devices.simulated.patches import Patches, pretend

# Libraries choose a vendor, and often a configuration, by the GPU's name.
_MODELS = {"sm_90a": "NVIDIA H100", "sm_100a": "NVIDIA B200"}
_IGNORED = "empty_cache set_device init manual_seed manual_seed_all reset_peak_memory_stats"


class Properties(types.SimpleNamespace):
    pass


def describe_gpu(patches: Patches, info: DeviceInfo, multiprocessors: int) -> Properties:
    properties = Properties(
        name=f"{_MODELS[info.arch]} (simulated)",
        major=int(info.arch[3:-2]),
        minor=0,
        total_memory=80 << 30,
        multi_processor_count=multiprocessors,
        max_threads_per_multi_processor=2048,
        max_threads_per_block=1024,
        regs_per_multiprocessor=65536,
        warp_size=32,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=info.shared_memory_limit,
        shared_memory_per_multiprocessor=info.shared_memory_limit + 1024,
        L2_cache_size=50 << 20,
    )
    answers: dict[str, Any] = dict.fromkeys(_IGNORED.split()) | {
        "is_available": True,
        "is_initialized": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": properties.name,
        "get_device_capability": (properties.major, 0),
        "get_device_properties": properties,
        "mem_get_info": (properties.total_memory, properties.total_memory),
        "device": contextlib.nullcontext(),
        "device_of": contextlib.nullcontext(),
    }
    # A module may have kept the real class.
    for name in ("__init__", "__enter__", "__exit__"):
        patches.replace(f"torch.cuda:device.{name}", functools.partial(_constant, None))
    # torch.accelerator asks the same of any vendor's device, partly under other names.
    generic = {name: value for name, value in answers.items() if name in torch.accelerator.__all__} | {
        "current_accelerator": torch.device("cuda"),
        "current_device_index": 0,
        "set_device_index": None,
        "device_index": contextlib.nullcontext(),
        "get_memory_info": answers["mem_get_info"],
    }
    # There it is a dictionary of the supported dtypes.
    generic.pop("get_device_capability", None)
    for module, known in ((torch.cuda, answers), (torch.accelerator, generic)):
        for name in known.keys() & vars(module).keys():
            answer = pretend(functools.partial(_constant, known[name]), getattr(module, name))
            patches.replace(f"{module.__name__}:{name}", answer)
    for name in ("get_rng_state", "set_rng_state"):
        patches.replace(f"torch.cuda:{name}", pretend(functools.partial(_on_cpu, name), getattr(torch.cuda, name)))
    return properties


def _on_cpu(name: str, *args: Any, **kwargs: Any) -> Any:
    """The GPU's default generator is the CPU's."""
    return getattr(torch, name)(*(one for one in (*args, *kwargs.values()) if isinstance(one, torch.Tensor)))


def _constant(value: Any, /, *args: Any, **kwargs: Any) -> Any:
    return value
