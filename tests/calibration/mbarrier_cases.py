"""mbarriers: the phase after each operation, and hand-overs between warps."""

from functools import partial

from kernels import per_thread, wait_for_phase
from memory_cases import OWN_ROW, READ_OWN_ROW

ARRIVE = "mbarrier.arrive.shared.b64 %x1, [%barrier];"
BOTH_PARITIES = "".join(
    f"mbarrier.test_wait.parity.shared.b64 %p0, [%barrier], {parity}; keep %p0;" for parity in (0, 1)
)
TOKEN = "mbarrier.test_wait.shared.b64 %p0, [%barrier], %x1; keep %p0;"


def phases(count, *steps):
    """One thread, so that every answer is determined."""
    body = f"mbarrier.init.shared.b64 [%barrier], {count}; {BOTH_PARITIES}"
    body += "".join(step + BOTH_PARITIES for step in steps)
    return per_thread(body + "mbarrier.inval.shared.b64 [%barrier];", block=1, shared=16)


def bytes_of(operation, count):
    return f"mbarrier.{operation}.relaxed.cta.shared.b64 [%barrier], {count};"


def after_copies(increment):
    body = f"""
        @%first mbarrier.init.shared.b64 [%barrier], 64; bar.sync 0;
        {OWN_ROW} cp.async.cg.shared.global [%near], [%x0], 16;
        cp.async.mbarrier.arrive{"" if increment else ".noinc"}.shared.b64 [%barrier]; {ARRIVE * increment}
        {wait_for_phase("copied", 0)} xor.b32 %near, %near, 528; {READ_OWN_ROW}
    """
    return per_thread(body, block=64, shared=1024)


def ring():
    """Warp 0 sends seven words a lane to warp 1 through two slots. Barriers 0 and 1 say full, 2 and 3 say empty."""
    start = "".join(f"@%first mbarrier.init.shared.b64 [%barrier+{8 * i}], 32;" for i in range(4))
    body = f"""
        {start} bar.sync 0; mov.u32 %r4, 0; setp.eq.u32 %p0, %warp, 1;
        step: and.b32 %r5, %r4, 1; bfe.u32 %r6, %r4, 1, 1; mad.lo.u32 %r7, %r5, 8, %barrier;
        mad.lo.u32 %near, %r5, 32, %lane; mad.lo.u32 %near, %near, 4, %tile; @%p0 bra receive;
        xor.b32 %r6, %r6, 1; {wait_for_phase("empty", "%r6", "%r7+16")}
        mad.lo.u32 %r0, %r0, 5, %r4; st.shared.b32 [%near], %r0; mbarrier.arrive.shared.b64 _, [%r7]; bra next;
        receive: {wait_for_phase("full", "%r6", "%r7")}
        ld.shared.b32 %r8, [%near]; mad.lo.u32 %r0, %r0, 3, %r8; mbarrier.arrive.shared.b64 _, [%r7+16];
        next: add.u32 %r4, %r4, 1; setp.lt.u32 %p1, %r4, 7; @%p1 bra step;
        keep %r0;
    """
    return per_thread(body, block=64, shared=256)


EXPECT = "mbarrier.arrive.expect_tx.shared.b64 %x1, [%barrier], 48;"
DROP = "mbarrier.arrive_drop.shared.b64 %x1, [%barrier];"
PENDING = "mbarrier.arrive.noComplete.shared.b64 %x1, [%barrier], 2; mbarrier.pending_count.b64 %r4, %x1; keep %r4;"
CASES = {
    "arrive": partial(phases, 2, *[ARRIVE + TOKEN] * 5),
    "arrive/count": partial(phases, 5, *[f"mbarrier.arrive.shared.b64 _, [%barrier], {n};" for n in (3, 2, 5, 4)]),
    "arrive_drop": partial(phases, 3, DROP, *[ARRIVE] * 5),
    "pending_count": partial(phases, 5, PENDING, PENDING, ARRIVE),
    "arrive.expect_tx": partial(phases, 1, EXPECT, bytes_of("complete_tx", 16), bytes_of("complete_tx", 32), ARRIVE),
    "expect_tx": partial(phases, 1, bytes_of("expect_tx", 16), ARRIVE, bytes_of("complete_tx", 16)),
    "complete_tx/before_expect": partial(phases, 1, bytes_of("complete_tx", 48), EXPECT),
    "cp.async.mbarrier.arrive": partial(after_copies, True),
    "cp.async.mbarrier.arrive.noinc": partial(after_copies, False),
    "ring": ring,
}
