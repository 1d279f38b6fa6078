"""Loads and stores in each space, cp.async, and the matrix moves."""

from functools import partial

from kernels import per_thread, registers

WORDS = registers(0, 4)
OWN_ROW = "mad.lo.u32 %near, %thread, 16, %tile;"
READ_OWN_ROW = f"ld.shared.v4.b32 {registers(4, 4)}, [%near]; keep %r4; keep %r5; keep %r6; keep %r7;"


def widths(space):
    """Narrow loads extend into wide registers, and narrow stores leave their neighbours alone."""
    address = {
        "global": "mov.u64 %x1, %x0;",
        "shared": f"{OWN_ROW} cvt.u64.u32 %x1, %near;",
        "local": ".local .align 16 .b8 frame[16]; mov.u64 %x1, frame;",
    }[space]
    body = f"{address} st.{space}.v4.b32 [%x1], {WORDS};"
    for kind, offset in (("s8", 3), ("u8", 5), ("s16", 6), ("u16", 10)):
        body += f"ld.{space}.{kind} %r4, [%x1+{offset}]; keep %r4;"
    body += f"""
        ld.{space}.s32 %x2, [%x1+4]; mov.b64 {{%r4, %r5}}, %x2; keep %r4; keep %r5;
        ld.{space}.v4.s8 {{%h0, %h1, %h2, %h3}}, [%x1+8]; mov.b32 %r4, {{%h1, %h3}}; keep %r4;
        st.{space}.b8 [%x1+1], %r3; st.{space}.v2.b16 [%x1+12], {{%h2, %h0}};
        cvta.{space}.u64 %x2, %x1; add.u64 %x2, %x2, 8; st.b16 [%x2+-2], %r0;
        isspacep.global %p0, %x2; keep %p0; isspacep.shared %p0, %x2; keep %p0; isspacep.local %p0, %x2; keep %p0;
        ld.v2.b64 {{%x3, %x4}}, [%x2+-8]; mov.b64 {{%r4, %r5}}, %x3; keep %r4; keep %r5;
        cvta.to.{space}.u64 %x2, %x2; ld.{space}.b32 %r4, [%x2+4]; keep %r4;
    """
    return per_thread(body, shared=512)


def initialised_variables():
    declarations = """
        .const .align 4 .b8 bytes[16] = {1, 2, 3, 4, 250, 251, 252, 253, 9};
        .global .align 4 .f32 numbers[4] = {0f3F800000, -2.5, 0.1};
    """
    body = """
        and.b32 %r4, %r0, 3; mov.u64 %x1, bytes; mad.wide.u32 %x1, %r4, 4, %x1; ld.const.b32 %r5, [%x1]; keep %r5;
        mov.u64 %x1, numbers; mad.wide.u32 %x1, %r4, 4, %x1; ld.global.nc.b32 %r5, [%x1]; keep %r5;
        ld.const.s8 %r5, [bytes+5]; keep %r5;
    """
    return per_thread(body, declarations=declarations)


def copy_async(cache, size, source_size=""):
    """%r8 is a random source size, and %p0 a random choice to ignore the source."""
    body = f"""
        {OWN_ROW} st.shared.v4.b32 [%near], {{-1, -1, -1, -1}};
        rem.u32 %r8, %r0, {size + 1}; setp.lt.s32 %p0, %r1, 0;
        cp.async.{cache}.shared.global [%near], [%x0], {size}{source_size};
        cp.async.wait_all; {READ_OWN_ROW}
    """
    return per_thread(body, shared=512)


def copy_groups():
    """An empty group counts too."""
    body = f"""
        {OWN_ROW}
        cp.async.ca.shared.global [%near], [%x0+8], 8; cp.async.commit_group;
        cp.async.ca.shared.global [%near+8], [%x0], 4; cp.async.commit_group; cp.async.commit_group;
        cp.async.ca.shared.global [%near+12], [%x0+4], 4; cp.async.commit_group;
        cp.async.wait_group 3; ld.shared.b32 %r4, [%near+4]; keep %r4;
        cp.async.wait_group 2; ld.shared.b32 %r4, [%near+8]; keep %r4;
        cp.async.wait_group 0; bar.sync 0; xor.b32 %near, %near, 528; {READ_OWN_ROW}
    """
    return per_thread(body, block=64, shared=1024)


# Rows lie in no order, so that nothing may assume a stride.
SCATTERED_ROW = "mad.lo.u32 %r8, %lane, 13, 5; and.b32 %r8, %r8, 31; mad.lo.u32 %r8, %r8, 16, %tile;"


def load_matrix(count, transposed):
    body = f"""
        {OWN_ROW} st.shared.v4.b32 [%near], {WORDS}; bar.sync 0; {SCATTERED_ROW}
        ldmatrix.sync.aligned.m8n8.x{count}{transposed}.shared.b16 {registers(4, count)}, [%r8];
    """
    return per_thread(body + "".join(f"keep %r{4 + i};" for i in range(count)), shared=512)


def store_matrix(count, transposed):
    body = f"""
        {OWN_ROW} st.shared.v4.b32 [%near], {{-1, -1, -1, -1}}; bar.sync 0; {SCATTERED_ROW}
        stmatrix.sync.aligned.m8n8.x{count}{transposed}.shared.b16 [%r8], {registers(0, count)};
        bar.sync 0; {READ_OWN_ROW}
    """
    return per_thread(body, shared=512)


CASES = {
    **{f"widths/{space}": partial(widths, space) for space in ("global", "shared", "local")},
    "initialised_variables": initialised_variables,
    "cp.async/groups": copy_groups,
    "movmatrix": partial(per_thread, "movmatrix.sync.aligned.m8n8.trans.b16 %r4, %r0; keep %r4;"),
}
for cache, size in (("ca", 4), ("ca", 8), ("ca", 16), ("cg", 16)):
    for label, operand in (("whole", ""), ("source_size", ", %r8"), ("ignore_source", ", %p0")):
        CASES[f"cp.async.{cache}/{size}/{label}"] = partial(copy_async, cache, size, operand)
for count in (1, 2, 4):
    for transposed in ("", ".trans"):
        CASES[f"ldmatrix.x{count}{transposed}"] = partial(load_matrix, count, transposed)
        CASES[f"stmatrix.x{count}{transposed}"] = partial(store_matrix, count, transposed)
