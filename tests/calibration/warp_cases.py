"""Instructions that look across a warp or a block."""

from functools import partial

from kernels import expand, per_thread

# Lanes outside %r8, a ragged mask, skip to the end.
SOME_LANES = "mov.b32 %r8, 0x6db1c3a6; shr.u32 %r9, %r8, %lane; and.b32 %r9, %r9, 1; setp.eq.u32 %p6, %r9, 0;"


def for_some_lanes(body):
    return f"{SOME_LANES} @%p6 bra done; {body} done:"


def shuffle(mode):
    body = ""
    for segment in (32, 16, 4):
        for clamp in (0, 5, 31):
            # The random lane operand has bits above the fifth, which must be ignored.
            for lane in ("1", "16", "%r1"):
                body += f"shfl.sync.{mode}.b32 %r4|%p0, %thread, {lane}, {32 - segment << 8 | clamp}, -1;"
                body += "keep %r4; keep %p0;"
    return per_thread(body + f"shfl.sync.{mode}.b32 %r0, %r0, %r1, %r2, -1; keep %r0;", block=64)


def shuffle_in_halves():
    return per_thread("""
        setp.lt.u32 %p0, %lane, 16; @%p0 bra low;
        shfl.sync.bfly.b32 %r4, %r0, 3, 31, 0xffff0000; bra done;
        low: shfl.sync.idx.b32 %r4, %r1, 7, 31, 0xffff;
        done: keep %r4;
    """)


def shuffle_between_branches():
    """Lanes meet at different instructions with the same mask."""
    return per_thread("""
        and.b32 %r4, %r2, 1; setp.eq.u32 %p0, %r4, 0; @%p0 bra other;
        shfl.sync.bfly.b32 %r4, %r0, 1, 31, -1; add.u32 %r4, %r4, 1; bra done;
        other: shfl.sync.bfly.b32 %r4, %r1, 2, 31, -1;
        done: keep %r4;
    """)


def with_each_mask(body):
    """Runs `body` with MASK as the whole warp, and then as some of its lanes."""
    return per_thread(body.replace("MASK", "-1") + for_some_lanes(body.replace("MASK", "%r8")), block=64)


def vote(mode):
    result = "%r4" if mode == "ballot.b32" else "%p1"
    body = ""
    for condition in ("lt.s32 %p0, %r0, 0", "lt.u32 %p0, %lane, 32", "eq.u32 %p0, %thread, 3"):
        for sign in ("", "!"):
            body += f"setp.{condition}; vote.sync.{mode} {result}, {sign}%p0, MASK; keep {result};"
    return with_each_mask(body)


def match(mode, bits):
    body = ""
    for value in ("and.b32 %r4, %r0, 3", "mov.b32 %r4, %warp"):
        body += f"{value}; mov.b64 %x1, {{7, %r4}};"
        body += f"match.{mode}.sync.b{bits} %r5{'|%p0' * (mode == 'all')}, {'%r4' if bits == 32 else '%x1'}, MASK;"
        body += "keep %r5;" + "keep %p0;" * (mode == "all")
    return with_each_mask(body)


def reduce(operation):
    # Random words alone would give all zeros for and, and all ones for or.
    body = "and.b32 %r4, %r0, 0xf0f0ff0f; or.b32 %r4, %r4, 0x00300401;"
    return with_each_mask(f"{body} redux.sync.{operation} %r5, %r4, MASK; keep %r5;")


def special_registers(block):
    names = expand("%tid.{x,y,z} %ntid.{x,y,z} %ctaid.{x,y} %nctaid.{x,z} %laneid %lanemask_{eq,lt,le,gt,ge} WARP_SZ")
    body = "activemask.b32 %r4; keep %r4;" + "".join(f"mov.u32 %r4, {name}; keep %r4;" for name in names)
    return per_thread(body, block=block, grid=2)


def barrier_reductions():
    body = ""
    for condition in ("lt.s32 %p0, %r0, 0", "lt.u32 %p0, %lane, 32", "eq.u32 %p0, %thread, 70"):
        body += f"setp.{condition}; bar.red.popc.u32 %r4, 0, %p0; keep %r4;"
        body += "bar.red.and.pred %p1, 1, %p0; keep %p1; barrier.red.or.pred %p1, 2, 96, !%p0; keep %p1;"
    return per_thread(body, block=96)


def named_barriers():
    """Warps 0 and 1 hand a word each to warps 2 and 3, without waiting for them."""
    body = """
        and.b32 %r4, %thread, 63; mad.lo.u32 %near, %r4, 4, %tile; and.b32 %r5, %warp, 1; add.u32 %r5, %r5, 1;
        setp.ge.u32 %p0, %warp, 2; @%p0 bra take;
        st.shared.b32 [%near], %r0; bar.arrive %r5, 64; bra done;
        take: bar.sync %r5, 64; ld.shared.b32 %r1, [%near];
        done: keep %r1;
    """
    return per_thread(body, block=128, shared=256)


def exchange_within_warp():
    body = """
        mad.lo.u32 %near, %thread, 4, %tile; st.shared.b32 [%near], %r0; bar.warp.sync -1;
        xor.b32 %near, %near, 20; ld.shared.b32 %r4, [%near]; keep %r4;
    """
    return per_thread(body, block=64, shared=256)


CASES = {
    **{f"shfl.sync.{mode}": partial(shuffle, mode) for mode in ("up", "down", "bfly", "idx")},
    "shfl.sync/in_halves": shuffle_in_halves,
    "shfl.sync/between_branches": shuffle_between_branches,
    **{f"vote.sync.{mode}": partial(vote, mode) for mode in expand("{all,any,uni}.pred ballot.b32")},
    **{f"match.{mode}.sync.b{bits}": partial(match, mode, bits) for mode in ("any", "all") for bits in (32, 64)},
    **{f"redux.sync.{name}": partial(reduce, name) for name in expand("{add,min,max}.{s,u}32 {and,or,xor}.b32")},
    "elect.sync": partial(with_each_mask, "elect.sync %r4|%p0, MASK; keep %r4; keep %p0;"),
    "special_registers": partial(special_registers, 64),
    "special_registers/partial_warp": partial(special_registers, 40),
    "bar.red": barrier_reductions,
    "bar.arrive": named_barriers,
    "bar.warp.sync": exchange_within_warp,
}
