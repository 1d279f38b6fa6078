"""A candidate's launches through sim.Module feed the gates that its Triton launches do."""

import pytest
from support import TRIPLE, failing_kinds, found, model

import warpvet

PTX = """.version 8.8
.target {arch}
.address_size 64
.visible .entry triple(.param .u64 x, .param .u64 out, .param .u32 size)
{{
.reg .pred %inside, %first;
.reg .b32 %thread, %index, %size, %own, %other, %word;
.reg .f32 %value;
.reg .b64 %x, %out;
.shared .align 4 .b32 tile[65];
ld.param.u64 %x, [x]; ld.param.u64 %out, [out]; ld.param.u32 %size, [size];
mov.u32 %thread, %tid.x; mov.u32 %index, %ctaid.x; mad.lo.u32 %index, %index, 64, %thread;
setp.lt.u32 %inside, %index, %size; setp.lt.u32 %first, %thread, 32;
mad.wide.u32 %x, %index, 4, %x; mad.wide.u32 %out, %index, 4, %out;
mov.u32 %own, tile; mad.lo.u32 %own, %thread, 4, %own;
{body}
@%inside ld.global.f32 %value, [%x];
mul.f32 %value, %value, 0f40400000;
@%inside st.global.f32 [%out], %value;
ret;
}}
"""
LAUNCH = """
assert x.dtype == torch.float32
x = x.contiguous()
out = torch.empty_like(x)
try:
    module.launch('triple', (x.numel() + 63) // 64, 64, x, out, x.numel())
except sim.Fault:
    pass
return out
"""


def judge(body, gates=None, arch="sm_90a", **options):
    before = f"from warpvet import sim\nmodule = sim.Module({PTX.format(arch=arch, body=body)!r})"
    return warpvet.check(TRIPLE, model(LAUNCH, before=before), arch=arch, gates=gates, **options)


def exchange(distance, between):
    return f"""st.shared.u32 [%own], %thread; {between}
        xor.b32 %other, %own, {4 * distance}; ld.shared.u32 %word, [%other];"""


ALLOCATE = """@%first tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [tile+256], 32;
    bar.sync 0; ld.shared.u32 %word, [tile+256];"""
FREE = "@%first tcgen05.dealloc.cta_group::1.sync.aligned.b32 %word, 32;"
FAULTS = {
    "race": ("SYN-01", exchange(32, ""), exchange(32, "bar.sync 0;")),
    "deadlock": ("SYN-01", "@%first bar.sync 1, 64; @!%first bar.sync 2, 64;", "bar.sync 1, 64;"),
    "tensor-memory": ("RES-02", ALLOCATE, ALLOCATE + FREE),
    "out-of-bounds": ("MEM-01", "st.shared.u32 [%own+8], 0;", "st.shared.u32 [%own+4], 0;"),
    "misaligned": ("MEM-01", "st.shared.u32 [%own+2], 0;", "st.shared.u16 [%own+2], 0;"),
}


def test_a_right_module_passes_every_gate():
    report = judge("")
    assert report.verdict == "pass" and found(report) <= {
        (gate, "refusal") for gate in ("CMP-03", "PRC-01", "PRC-02")
    }, str(report)
    assert {report.gates[gate]["status"] for gate in ("USE-01", "MEM-01", "MEM-02", "RES-02", "SYN-01")} == {"pass"}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_fails_its_gate_though_the_candidate_catches_it(kind):
    gate, faulty, twin = FAULTS[kind]
    report = judge(faulty, ["CMP-01", gate], "sm_100a")
    assert (gate, kind) in found(report) and failing_kinds(report) == {kind}, str(report)
    assert any("in triple, " in finding.detail and "PTX line" in finding.detail for finding in report.findings)
    report = judge(twin, ["CMP-01", gate], "sm_100a")
    assert (report.verdict, report.findings) == ("pass", []), str(report)


def test_a_departure_warns_unless_it_is_denied():
    report = judge(exchange(1, ""), "CMP-01,SYN-01")
    assert (report.verdict, found(report)) == ("pass", {("SYN-01", "departure")})
    assert judge(exchange(1, ""), "CMP-01,SYN-01", deny="departure").verdict == "fail"


def test_an_endless_kernel_is_a_hang():
    report = judge("again: add.u32 %word, %word, 1; bra again;", "CMP-01")
    assert failing_kinds(report) == {"hang"} and "still running after" in report.findings[0].detail


def test_an_unknown_instruction_is_inconclusive_by_name():
    report = judge("vadd.u32.u32.u32 %word, %thread, %thread;", "CMP-01")
    assert (report.verdict, report.findings) == ("inconclusive", []) and "vadd" in report.reason
