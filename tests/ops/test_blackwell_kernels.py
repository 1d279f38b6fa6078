"""What can be known of the sm_100a kernels with no card, beyond their results."""

import itertools
import re
import subprocess
from pathlib import Path
from unittest import mock

import forms
import pytest
import torch
import triton
from running import MEMBERS, device_of, run, watching
from support import TESTS, failing_kinds, sampled
from watch import need_nvcc

import warpvet
from warpvet import _native, _recurrence, sim
from warpvet.ops import _simulator
from warpvet.ops._samples import function_of, results, sample

BACKEND = "sim:sm_100a"
SOURCES = TESTS.parent / "src"
EXAMPLES = TESTS.parent / "examples" / "blackwell"
KINDS = "channel_channel channel_scalar scalar_scalar none_scalar channel_none scalar_none none_none".split()
IMAGES = [
    f"{arch}_{kind}_{dtype}_{keys}"
    for arch in ("sm_90a", "sm_100a")
    for kind in KINDS
    for dtype in ("bf16", "f16")
    for keys in (64, 128, 256, "narrow")
    if arch == "sm_90a" or not kind.startswith("none")
    if keys != "narrow" or (arch == "sm_90a" and not kind.startswith("channel"))
]
GDN, KDA = "sm_100a_scalar_scalar_bf16_128", "sm_100a_channel_scalar_bf16_128"
ONLY_THE_FORWARD = """
#include "recurrence/backends/sm100/cores.cuh"
#include "recurrence/backends/fused/scan.cuh"
namespace warpvet::recurrence::fused {
WARPVET_KERNEL(forward_scan) { scan<Direction::forward, Pass::results>(job); }
}
"""


@pytest.mark.slow
@pytest.mark.parametrize("member", MEMBERS)
def test_they_use_only_calibrated_forms(member):
    short = itertools.product([70], (torch.bfloat16, torch.float16), (64, 128, 256), (64, 128, 136), (1, None))
    cut = [(1600, torch.bfloat16, size, size, None) for size in (64, 128, 256)]
    for tokens, dtype, keys, values, fewer in [*short, *cut]:
        inputs = sample(member, (1, tokens, 1, keys, values), dtype)
        with watching(BACKEND, multiprocessors=fewer) as watcher:
            results(function_of(member), inputs)
        for _, result in watcher.launches:
            forms.assert_calibrated(result)
        on_tcgen05 = {
            launch.name
            for launch, result in watcher.launches
            if any(form.startswith("tcgen05.mma") for form in result.forms)
        }
        assert on_tcgen05 & {"forward_scan", "channel_scan"}
        assert "backward" in on_tcgen05 or on_tcgen05 >= {"reverse_scan", "gradients"}


def fault_with(ptx, image=GDN, values=128):
    """What the simulator says if an image is this, on any of a few schedules."""
    real, changed = _simulator.load, (_native.SimModule(ptx), ptx)
    member = "gated_delta_rule" if image == GDN else "kda"
    inputs = sample(member, (1, 400, 1, 128, values))
    with mock.patch.object(_simulator, "load", lambda name: changed if name == image else real(name)):
        try:
            for seed in range(3):
                run(BACKEND, function_of(member), inputs, seed=seed, multiprocessors=1)
        except sim.Fault as fault:
            return fault.finding
    return None


@pytest.mark.parametrize(
    "old, new",
    [
        ("give(joined(factors.reading));\n    state_.wait_as_warp();", "give(joined(factors.reading));"),
        ("kSolved = kFromPairs + (kIsWide ? 0 : kSumColumns);", "kSolved = kFromState;"),
    ],
    ids=["a wait is removed", "two offsets overlap"],
)
def test_a_fault_planted_in_the_source_is_reported(old, new, tmp_path):
    need_nvcc()
    device_of(BACKEND)
    name = Path("recurrence/backends/sm100/cores.cuh")
    text = (SOURCES / name).read_text()
    assert text.count(old) == 1
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text(text.replace(old, new))
    (tmp_path / "scan.cu").write_text(ONLY_THE_FORWARD)
    config = {"ARCHITECTURE": "sm100", "GATE": "scalar", "ERASE": "scalar", "KEYS": 128}
    flags = [f"-I{tmp_path}", f"-I{SOURCES}", *(f"-DWARPVET_{name}={value}" for name, value in config.items())]
    finding = fault_with(sim.Module(tmp_path / "scan.cu", "sm_100a", flags).ptx)
    assert finding.kind in ("missing-wait", "race") and "forward_scan" in finding.message


@pytest.mark.parametrize(
    "image, kernel, values",
    [
        *((GDN, kernel, 128) for kernel in ("forward_scan", "backward")),
        *((KDA, kernel, 128) for kernel in ("channel_scan", "backward")),
        *((KDA, kernel, 136) for kernel in ("prepare", "reverse_scan", "gradients")),
    ],
)
def test_removing_a_kernels_waits_is_reported(image, kernel, values):
    device_of(BACKEND)
    before, entry, after = _simulator.load(image)[1].partition(f".entry {kernel}(")
    body, following, rest = after.partition(".entry ")
    body = re.sub(r"mbarrier\.try_wait[^;]*;", "setp.eq.u32 done, 0, 0;", body)
    finding = fault_with(before + entry + body + following + rest, image, values)
    assert f"in {kernel}," in finding.message


def instructions(image, folder):
    """Of each kernel, as cuobjdump prints them."""
    tools = Path(triton.knobs.nvidia.cuobjdump.path).parent
    (folder / image).write_bytes(_recurrence.machine_code(image))
    command = [tools / "cuobjdump", "-sass", folder / image]
    listing = subprocess.run(command, capture_output=True, text=True, check=True, env={"PATH": str(tools)}).stdout
    parts = re.split(r"Function : (\w+)", listing)[1:]
    return {
        name: set(re.findall(r"\*/\s+(?:@\S+ )?([A-Z]\w+)", text))
        for name, text in zip(parts[::2], parts[1::2], strict=True)
    }


@pytest.mark.parametrize("image", [pytest.param(image, marks=sampled(image, 0.15)) for image in IMAGES])
def test_the_machine_code_has_tensor_cores_and_tma_and_no_spills_in_a_scan(image, tmp_path):
    device_of(BACKEND)
    kernels = instructions(image, tmp_path)
    # It only adds up what `gradients` left.
    kernels.pop("join", None)
    fuses, has_channels = not image.endswith("_256"), "a_channel" in image
    has_summaries = re.fullmatch(r"sm_90a_(scalar|none)_scalar_.*_(64|128|narrow)", image) is not None
    is_narrow = image.endswith("narrow")
    has_thin_scans = has_summaries and not is_narrow
    assert len(kernels) == 6 + 2 * (fuses and has_channels) + has_summaries + 2 * has_thin_scans - 2 * is_narrow
    for name, used in kernels.items():
        # A gate on each channel rescales both operands for each pair of blocks, so those products come from registers.
        in_registers = name == "prepare" and has_channels
        assert ("HMMA" if in_registers else "UTCHMMA" if "sm_100a" in image else "HGMMA") in used, name
        assert "UTMALDG" in used, name
        assert not re.search("scan|states|summaries|backward", name) or not used & {"LDL", "STL"}, name


@pytest.mark.parametrize(
    "example, wrong, right",
    [
        ("too_many_columns.py", "TILE_COLUMNS = 256\n", "TILE_COLUMNS = 128\n"),
        ("allocates_for_each_product.py", "ALLOCATES_ONCE = 0\n", "ALLOCATES_ONCE = 1\n"),
    ],
    ids=["columns", "relinquish"],
)
def test_the_verifier_catches_the_papers_two_faults(example, wrong, right):
    need_nvcc()
    source = (EXAMPLES / example).read_text()
    options = {"device": "sim", "arch": "sm_100a", "gates": "CMP-01,RES-02"}
    report = warpvet.check(EXAMPLES / "projections.py", source, **options)
    assert report.gates["RES-02"]["status"] == "fail" and len(failing_kinds(report)) == 1, str(report)
    assert re.search("512|relinquish", report.findings[0].detail), str(report)
    report = warpvet.check(EXAMPLES / "projections.py", source.replace(wrong, right), **options)
    assert (report.verdict, report.findings) == ("pass", []), str(report)
