"""Updates in place of a tensor that is smaller than the block, which every warp loads and only some store."""

import random

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from watch import SEEDS, count, ptx_kernel, result_of

from warpvet import sim

each_arch = pytest.mark.parametrize("arch", ["sm_90a", "sm_100a"])


@triton.jit
def add_one_by_one(x, size):
    for at in range(size):
        tl.store(x + at, tl.load(x + at) + 1)


@triton.jit
def tanh_in_place(x, size, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, libdevice.tanh(tl.load(x + at, mask=at < size)), mask=at < size)


@triton.jit
def sine_in_place(x):
    at = tl.arange(0, 32)
    tl.store(x + at, tl.sin(tl.load(x + at)))


@triton.jit
def halve_in_pairs(x, size):
    for start in range(0, size, 2):
        at = start + tl.arange(0, 2)
        tl.store(x + at, tl.load(x + at, at < size) / 2, at < size)


@triton.jit
def normalise_rows(x):
    at = tl.arange(0, 4)[:, None] * 8 + tl.arange(0, 8)[None, :]
    rows = tl.load(x + at)
    tl.store(x + at, rows / tl.sum(rows, 1)[:, None])


@triton.jit
def update_mean(mean, out, SPREADS: tl.constexpr):
    old = tl.load(mean)
    tl.store(mean, 0.9 * old + 1)
    if SPREADS:
        tl.store(out + tl.arange(0, 128), old)


@each_arch
def test_scalars_are_updated_in_place(arch):
    x = torch.arange(50.0)
    with sim.triton_target(arch):
        add_one_by_one[(1,)](x, 50)
    assert torch.equal(x, torch.arange(50.0) + 1)


@each_arch
@pytest.mark.parametrize(("block", "warps"), [(8, 4), (64, 4), (128, 8)])
def test_masked_update_through_a_function_that_branches(arch, block, warps):
    x = torch.linspace(-2, 2, 150)
    expected = x.tanh()
    with sim.triton_target(arch):
        tanh_in_place[(triton.cdiv(150, block),)](x, 150, block, num_warps=warps)
    torch.testing.assert_close(x, expected)


@each_arch
def test_update_through_local_memory_and_loops(arch):
    x = torch.linspace(-1e6, 1e6, 32)
    expected = x.sin() / 2
    with sim.triton_target(arch):
        sine_in_place[(1,)](x)
        halve_in_pairs[(1,)](x, 32, num_warps=32)
    torch.testing.assert_close(x, expected)


@each_arch
def test_update_through_a_sum_within_the_warp(arch):
    x = torch.arange(1.0, 33.0).view(4, 8)
    expected = x / x.sum(1, keepdim=True)
    with sim.triton_target(arch):
        normalise_rows[(1,)](x)
    torch.testing.assert_close(x, expected)


@pytest.mark.parametrize(("blocks", "spreads"), [(1, True), (2, False)], ids=["used by every warp", "two blocks"])
def test_update_that_others_see_still_races(blocks, spreads):
    with sim.triton_target("sm_90a"), pytest.raises(sim.Fault) as caught:
        update_mean[(blocks,)](torch.ones(1), torch.zeros(128), spreads)
    assert caught.value.finding.kind == "race"


FIRST_WARP = "and.b32 %bits, %t, 32; setp.eq.u32 %q, %bits, 0;"
STORE = "st.global.u32 [%own + 4], %r;"


def launches(use, shape=(64,)):
    """Every thread loads word 0 into %r, and thread 0 overwrites it. The words after it are one for each thread."""
    body = f""".reg .pred %q, %s; .reg .b32 %bits, %other; .reg .b64 %own;
mad.wide.u32 %own, %t, 4, %out;
ld.global.u32 %r, [%out];
setp.eq.u32 %p, %t, 0;
@%p st.global.u32 [%out], 100;
{use}"""
    text = ptx_kernel(body).replace("\n{", f"\n.reqntid {', '.join(map(str, shape))}\n{{", 1)
    module, outputs = sim.Module(text), [count(200) for _ in SEEDS]
    return [(result_of(module, "k", 1, shape, outputs[seed], seed=seed), outputs[seed]) for seed in SEEDS]


def faults(result):
    return [finding for finding in result.findings if finding.severity == "fault"]


def fault_kinds(result):
    return {finding.kind for finding in faults(result)}


WARP_OR_LANE = ".reg .b32 %both; bfe.u32 %bits, %t, {}, 2; and.b32 %other, %t, 30; or.b32 %both, %bits, %other;"
TWO_WAYS = "setp.lt.u32 %s, %t, 7; @%s bra B; and.b32 %bits, %t, 96; bra END; B: and.b32 %bits, %t, {}; END:"


@pytest.mark.parametrize(
    "use",
    [
        f"{FIRST_WARP} @%q {STORE}",
        f"{TWO_WAYS.format(32)} setp.eq.u32 %q, %bits, 0; @%q {STORE}",
        f"{FIRST_WARP} setp.eq.u32 %s, %r, 1; @%s bra END; @%q {STORE} END: add.u32 %other, %t, 1;",
        f"{WARP_OR_LANE.format(5)} setp.eq.u32 %q, %both, 0; @%q {STORE}",
    ],
    ids=["plain", "set on both sides of a branch", "round its store", "warp and lane"],
)
def test_value_that_only_the_writing_warp_stores_does_not_race(use):
    assert not any(fault_kinds(result) for result, _ in launches(use))


@pytest.mark.parametrize(
    "use",
    [
        f"{FIRST_WARP} @!%q {STORE}",
        f"{FIRST_WARP} @%q {STORE} @!%q {STORE}",
        f"{FIRST_WARP} setp.ne.u32 %q, %t, 0; @%q {STORE}",
        f"{FIRST_WARP} setp.eq.u32 %s, %t, 40; or.pred %p, %q, %s; @%p {STORE}",
        f"and.b32 %bits, %t, 31; setp.eq.u32 %q, %bits, 0; @%q {STORE}",
        f"and.b32 %bits, %t, 32; setp.eq.u32 %q, %bits, 32; @%q {STORE}",
        f"{FIRST_WARP} @%q {STORE} setp.eq.u32 %s, %r, 1; @%s st.global.u32 [%own + 4], 0;",
        f"{FIRST_WARP} @%q {STORE} setp.eq.u32 %s, %r, 1; @%s bra END; st.global.u32 [%own + 4], 0; END:",
        f"{FIRST_WARP} @%q {STORE} setp.eq.u32 %s, %r, 1; mov.u32 %other, 1; @%s bra END; mov.u32 %other, 2;"
        "END: st.global.u32 [%own + 4], %other;",
        f"{FIRST_WARP} @%q {STORE} add.cc.u32 %r, %r, -50; addc.u32 %other, 0, 0; st.global.u32 [%own + 4], %other;",
        f"setp.lt.u32 %q, %t, 33; @%q {STORE}",
        f"{FIRST_WARP} @%q {STORE} mov.u32 %other, 0; AGAIN: add.u32 %other, %other, 1; setp.lt.u32 %s, %other, %r;"
        "@%s bra AGAIN; st.global.u32 [%own + 4], %other;",
        f"{FIRST_WARP} @%q {STORE} .local .b32 kept; st.local.u32 [kept], %r; ld.local.u32 %other, [kept];"
        "st.global.u32 [%own + 4], %other;",
        f"{TWO_WAYS.format(7)} setp.eq.u32 %q, %bits, 0; @%q {STORE}",
        f"{FIRST_WARP} setp.eq.u32 %s, %r, 1; @%s bra END; @!%q st.global.u32 [%own + 4], 0; END:",
        f"{WARP_OR_LANE.format(6)} setp.eq.u32 %q, %both, 0; @%q {STORE}",
        f".reg .b32 %both; or.b32 %both, %t, -64; setp.lt.s32 %q, %both, 5; @%q {STORE}",
    ],
    ids=[
        "negated",
        "both",
        "set twice",
        "or",
        "lane",
        "second warp",
        "guard",
        "branch",
        "choice",
        "carry",
        "bound",
        "loop",
        "local",
        "one side of a branch",
        "round another's store",
        "other bits",
        "sign",
    ],
)
def test_value_that_another_warp_can_use_races(use):
    assert all(fault_kinds(result) == {"race"} for result, _ in launches(use))


def test_warps_of_a_block_with_two_rows_are_not_told_apart():
    """Both rows pass the guard. They store to different words, so only the load can race."""
    own_row = "mov.u32 %other, %tid.y; mad.wide.u32 %own, %other, 128, %own;"
    runs = launches(f"{own_row} {FIRST_WARP} @%q {STORE}", shape=(32, 2))
    assert all(any("ld.global" in finding.message for finding in faults(result)) for result, _ in runs)


def test_spare_warp_is_still_held_to_bounds():
    load = "mad.wide.u32 %own, %t, 16, %out; ld.global.u32 %other, [%own + 4];"
    use = f"{load} {FIRST_WARP} @%q st.global.u32 [%own + 4], %other;"
    assert all("stray-access" in fault_kinds(result) for result, _ in launches(use))


def test_with_no_race_found_the_schedule_does_not_matter():
    steps = [
        "add.u32 %other, %other, %r;",
        "mov.u32 %r, %other;",
        "mov.u32 %other, %t;",
        "setp.gt.u32 %s, %r, 50;",
        "@%s add.u32 %other, %other, 7;",
        "@%s bra L{0}; add.u32 %other, %other, 3; L{0}:",
        "@%s bra L{0}; @%q st.global.u32 [%own + 260], %t; mov.u32 %other, 5; L{0}:",
        "shfl.sync.bfly.b32 %other, %r, 1, 31, -1;",
        "@%q st.global.u32 [%own + 4], %r;",
        "@%q st.global.u32 [%own + 260], %other;",
        "st.global.u32 [%own + 516], %other;",
    ]
    draw, clean = random.Random(0), 0
    for _ in range(150):
        use = " ".join(step.format(at) for at, step in enumerate(draw.choices(steps, k=6)))
        runs = launches(f"{FIRST_WARP} mov.u32 %other, 0; setp.ne.u32 %s, 0, 0; {use}")
        if not any(fault_kinds(result) for result, _ in runs):
            clean += 1
            assert all(torch.equal(output, runs[0][1]) for _, output in runs), use
    assert 30 < clean < 140


@triton.jit
def capped_in_a_loop(x, count):
    for start in range(0, count, 256):
        at = start + tl.arange(0, 256)
        tl.store(x + at, libdevice.tanh(tl.load(x + at, at < count) / 2), at < count)


def test_a_branch_on_a_spare_value_may_be_laid_out_round_the_store():
    x = torch.randn(200)
    expected = (x / 2).tanh()
    with sim.triton_target():
        capped_in_a_loop[(1,)](x, 200, num_warps=32)
    torch.testing.assert_close(x, expected)
