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
KEYS = {"sm_90a": (64, 128, 256), "sm_100a": (64, 128)}
IMAGES = [
    f"{arch}_{kind}_{dtype}_{keys}"
    for arch in KEYS
    for kind in KINDS
    for dtype in ("bf16", "f16")
    for keys in KEYS[arch]
]
GDN = "sm_100a_scalar_scalar_bf16_128"


@pytest.mark.slow
@pytest.mark.parametrize("member", MEMBERS)
def test_they_use_only_calibrated_forms(member):
    short = itertools.product([70], (torch.bfloat16, torch.float16), (64, 128), (64, 128, 136), (1, None))
    cut = [(1600, torch.bfloat16, size, size, None) for size in (64, 128)]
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
        assert on_tcgen05 >= {"forward_scan", "forward_states", "reverse_scan", "gradients"}


def fault_with(ptx):
    """What the simulator says if Gated DeltaNet's kernels are these, on any of a few schedules."""
    real, changed = _simulator.load, (_native.SimModule(ptx), ptx)
    inputs = sample("gated_delta_rule", (1, 400, 1, 128, 128))
    with mock.patch.object(_simulator, "load", lambda image: changed if image == GDN else real(image)):
        try:
            for seed in range(3):
                run(BACKEND, function_of("gated_delta_rule"), inputs, seed=seed, multiprocessors=1)
        except sim.Fault as fault:
            return fault.finding
    return None


@pytest.mark.parametrize(
    "old, new",
    [
        ("it.turns.state.wait_as_warp();", ""),
        ("kSolved = kFromPairs + kSumColumns;", "kSolved = kFromState;"),
    ],
    ids=["a wait is removed", "two offsets overlap"],
)
def test_a_fault_planted_in_the_source_is_reported(old, new, tmp_path):
    need_nvcc()
    device_of(BACKEND)
    name = Path("recurrence/backends/sm100/scan.cuh")
    text = (SOURCES / name).read_text()
    assert text.count(old) == 1
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text(text.replace(old, new))
    config = {"ARCHITECTURE": "sm100", "GATE": "scalar", "ERASE": "scalar", "DTYPE": "bf16", "KEYS": 128}
    flags = [f"-I{tmp_path}", f"-I{SOURCES}", *(f"-DWARPVET_{name}={value}" for name, value in config.items())]
    finding = fault_with(sim.Module(SOURCES / "recurrence/backends/sm100/kernels.cu", "sm_100a", flags).ptx)
    assert finding.kind in ("missing-wait", "race") and "forward_scan" in finding.message


@pytest.mark.parametrize("kernel", ["prepare", "forward_scan", "reverse_scan", "gradients"])
def test_removing_a_kernels_waits_is_reported(kernel):
    device_of(BACKEND)
    before, entry, after = _simulator.load(GDN)[1].partition(f".entry {kernel}(")
    body, following, rest = after.partition(".entry ")
    body = re.sub(r"mbarrier\.try_wait[^;]*;", "setp.eq.u32 done, 0, 0;", body)
    finding = fault_with(before + entry + body + following + rest)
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
    assert len(kernels) == (7 if re.fullmatch(r"sm_90a_channel.*_(64|128)", image) else 6)
    for name, used in kernels.items():
        # A gate on each channel rescales both operands for each pair of blocks, so those products come from registers.
        in_registers = name == "prepare" and "a_channel" in image
        assert ("HMMA" if in_registers else "UTCHMMA" if "sm_100a" in image else "HGMMA") in used, name
        assert "UTMALDG" in used, name
        assert not re.search("forward_|reverse_|backward", name) or not used & {"LDL", "STL"}, name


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
