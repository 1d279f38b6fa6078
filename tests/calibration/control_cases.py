"""Divergence and calls."""

from functools import partial

from kernels import per_thread

NESTED_LOOPS = """
    and.b32 %r4, %r0, 7; mov.u32 %r5, 0;
    outer: and.b32 %r6, %r1, 3;
    inner: mad.lo.u32 %r5, %r5, 31, %r6; and.b32 %r7, %r5, 15; setp.eq.u32 %p0, %r7, 9; @%p0 bra done;
    sub.s32 %r6, %r6, 1; setp.ge.s32 %p0, %r6, 0; @%p0 bra inner;
    shr.u32 %r1, %r1, 2; sub.s32 %r4, %r4, 1; setp.ge.s32 %p0, %r4, 0; @%p0 bra outer;
    done: keep %r5; shfl.sync.bfly.b32 %r6, %r5, 1, 31, -1; keep %r6;
"""
# The rare path lies after the join, as compilers place it.
COLD_PATH = """
    setp.lt.s32 %p0, %r0, 0; @%p0 bra cold;
    join: redux.sync.add.u32 %r4, %r1, -1; keep %r4; bar.sync 0; keep %r1; ret;
    cold: mul.lo.u32 %r1, %r1, %r2; bra join;
"""
LOOP_WITH_TWO_ENTRIES = """
    and.b32 %r4, %r0, 7; setp.lt.s32 %p0, %r1, 0; @%p0 bra middle;
    top: xor.b32 %r2, %r2, %r3;
    middle: mul.lo.u32 %r2, %r2, 5; sub.s32 %r4, %r4, 1; setp.gt.s32 %p0, %r4, 0; @%p0 bra top;
    keep %r2;
"""
JUMP_TABLE = """
    rem.u32 %r4, %r0, 3;
    table: .branchtargets zero, one, two;
    brx.idx %r4, table;
    zero: add.u32 %r1, %r1, 1; bra done;
    one: not.b32 %r1, %r1;
    two: shr.u32 %r1, %r1, 3;
    done: keep %r1;
"""
EARLY_EXIT = """
    setp.ge.u32 %p0, %thread, 50; @%p0 exit;
    mad.lo.u32 %near, %thread, 4, %tile; st.shared.b32 [%near], %r0; barrier.sync 0;
    sub.u32 %r4, 49, %thread; mad.lo.u32 %near, %r4, 4, %tile; ld.shared.b32 %r4, [%near]; keep %r4;
    setp.lt.s32 %p0, %r0, 0; vote.sync.ballot.b32 %r4, %p0, -1; keep %r4;
"""
PREDICATES_AND_SCOPES = """
    setp.lt.s32 %p0, %r0, 0; @%p0 add.u32 %r1, %r1, 5; @!%p0 not.b32 %r1, %r1; keep %r1;
    @%p0 setp.lt.s32 %p0, %r2, 0; keep %p0;
    { .reg .b32 %r1; mov.u32 %r1, 7; { .reg .b32 %r1; mov.u32 %r1, 9; add.u32 %r2, %r2, %r1; } add.u32 %r2, %r2, %r1; }
    keep %r1; keep %r2;
"""
# Lanes of one warp contend, so the holder must get to run while its neighbours spin.
SPIN_LOCK = """
    @%first st.shared.v2.b32 [%tile], {0, 0}; bar.sync 0;
    spin: atom.acquire.cta.shared.cas.b32 %r4, [%tile], 0, 1; setp.ne.u32 %p0, %r4, 0; @%p0 bra spin;
    ld.shared.b32 %r5, [%tile+4]; add.u32 %r5, %r5, %r0; st.shared.b32 [%tile+4], %r5;
    atom.release.cta.shared.exch.b32 %r4, [%tile], 0;
    barrier.sync 0; ld.shared.b32 %r5, [%tile+4]; keep %r5;
"""

FUNCTIONS = """
    .func (.param .b32 result) triple(.param .b32 value)
    {
    .reg .b32 %v; .reg .pred %negative;
    ld.param.b32 %v, [value]; st.param.b32 [result], %v; setp.lt.s32 %negative, %v, 0; @%negative ret;
    mul.lo.u32 %v, %v, 3; st.param.b32 [result], %v; ret;
    }
    .func (.param .b32 result) triple_twice(.param .b32 value)
    {
    .reg .b32 %v<2>;
    ld.param.b32 %v0, [value];
    { .param .b32 in; .param .b32 out; st.param.b32 [in], %v0; call (out), triple, (in); ld.param.b32 %v1, [out]; }
    { .param .b32 in; .param .b32 out; st.param.b32 [in], %v1; call (out), triple, (in); ld.param.b32 %v1, [out]; }
    xor.b32 %v1, %v1, %v0; st.param.b32 [result], %v1; ret;
    }
    .func (.param .align 8 .b8 result[8]) swap(.param .align 8 .b8 pair[8], .param .b64 cell)
    {
    .local .align 4 .b8 frame[4]; .reg .b32 %v<3>; .reg .b64 %cell;
    ld.param.v2.b32 {%v0, %v1}, [pair]; ld.param.b64 %cell, [cell]; st.local.b32 [frame], %v1;
    ld.b32 %v2, [%cell]; add.u32 %v2, %v2, %v0; st.b32 [%cell], %v2; ld.local.b32 %v1, [frame];
    st.param.b32 [result], %v1; st.param.b32 [result+4], %v0; ret;
    }
"""
RECURSIVE = """
    .func (.param .b32 result) triangle(.param .b32 value)
    {
    .reg .b32 %v<2>; .reg .pred %zero;
    ld.param.b32 %v0, [value]; mov.u32 %v1, 0; setp.eq.u32 %zero, %v0, 0; @%zero bra done;
    sub.u32 %v1, %v0, 1;
    { .param .b32 in; .param .b32 out; st.param.b32 [in], %v1; call (out), triangle, (in); ld.param.b32 %v1, [out]; }
    done: add.u32 %v1, %v1, %v0; st.param.b32 [result], %v1; ret;
    }
"""
CALL_WITH_AGGREGATES = """
    .local .align 4 .b8 cell[4]; st.local.b32 [cell], %r2; mov.u64 %x1, cell; cvta.local.u64 %x1, %x1;
    { .param .align 8 .b8 in[8]; .param .b64 address; .param .align 8 .b8 out[8];
    st.param.v2.b32 [in], {%r0, %r1}; st.param.b64 [address], %x1;
    call.uni (out), swap, (in, address); ld.param.v2.b32 {%r4, %r5}, [out]; }
    keep %r4; keep %r5; ld.local.b32 %r4, [cell]; keep %r4;
"""


def call(function, argument):
    return f"""
        {{ .param .b32 in; .param .b32 out; st.param.b32 [in], {argument};
        call (out), {function}, (in); ld.param.b32 {argument}, [out]; }}
    """


DIVERGENT_CALLS = f"""
    setp.lt.s32 %p0, %r1, 0; @%p0 bra other; {call("triple", "%r0")} bra done;
    other: {call("triple_twice", "%r0")}
    done: keep %r0; shfl.sync.bfly.b32 %r4, %r0, 1, 31, -1; keep %r4;
"""

two_warps = partial(per_thread, block=64)
CASES = {
    "nested_loops": partial(two_warps, NESTED_LOOPS),
    "cold_path": partial(two_warps, COLD_PATH),
    "loop_with_two_entries": partial(two_warps, LOOP_WITH_TWO_ENTRIES),
    "jump_table": partial(two_warps, JUMP_TABLE),
    "early_exit": partial(per_thread, EARLY_EXIT, block=96, shared=256),
    "predicates_and_scopes": partial(two_warps, PREDICATES_AND_SCOPES),
    "spin_lock": partial(two_warps, SPIN_LOCK, shared=16),
    "call/divergent": partial(two_warps, DIVERGENT_CALLS, declarations=FUNCTIONS),
    "call/aggregates": partial(two_warps, CALL_WITH_AGGREGATES, declarations=FUNCTIONS),
    "call/recursive": partial(
        two_warps, f"and.b32 %r4, %r0, 7; {call('triangle', '%r4')} keep %r4;", declarations=RECURSIVE
    ),
}
