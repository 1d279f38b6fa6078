"""Clusters of four blocks: their registers, their addresses, and each way into a peer's shared memory."""

from functools import partial

from kernels import per_thread, wait_for_phase

MEET = "barrier.cluster.arrive; barrier.cluster.wait;"
# Each thread has 16 bytes at %near, and as many at %near+512. %r5 and %r6 are %near and %barrier in the next block.
START = f"""
    mov.u32 %r4, %cluster_ctarank; add.u32 %r7, %r4, 1; and.b32 %r7, %r7, 3;
    mad.lo.u32 %near, %thread, 16, %tile; mapa.shared::cluster.u32 %r5, %near, %r7;
    mapa.shared::cluster.u32 %r6, %barrier, %r7;
    st.shared.v4.b32 [%near], {{%r0, %r1, %r2, %r3}}; st.shared.v4.b32 [%near+512], {{%r3, %r2, %r1, %r0}};
    @%first mbarrier.init.shared.b64 [%barrier], 1; fence.proxy.async; {MEET}
"""
KEEP_OWN = "ld.shared.v4.b32 {%r8, %r9, %r10, %r11}, [%near+512]; keep %r8; keep %r9; keep %r10; keep %r11;"
SIGNAL = "mbarrier::complete_tx::bytes"


def in_clusters(body):
    return per_thread(START + body + MEET, grid=8, shared=1024, cluster=4)


def received(size, send):
    expect = f"@%first mbarrier.arrive.expect_tx.shared.b64 _, [%barrier], {size};"
    return in_clusters(f"{expect} {send}; {wait_for_phase('arrived', 0)} {KEEP_OWN}")


SPECIALS = "%clusterid.x %nclusterid.x %cluster_ctaid.x %cluster_nctaid.x %cluster_nctaid.y %cluster_nctarank".split()
BODIES = {
    "special_registers": "".join(f"mov.u32 %r8, {name}; keep %r8;" for name in SPECIALS),
    "ranks_in_addresses": """
        shr.u32 %r8, %near, 24; keep %r8; sub.u32 %r8, %r5, %near; keep %r8;
        getctarank.shared::cluster.u32 %r8, %r5; keep %r8;
    """,
    "generic": """
        cvt.u64.u32 %x1, %near; cvta.shared.u64 %x1, %x1; mapa.u64 %x2, %x1, 2; ld.b32 %r8, [%x2]; keep %r8;
        isspacep.shared %p0, %x2; keep %p0; isspacep.shared::cluster %p0, %x2; keep %p0;
    """,
    "ld": "ld.shared::cluster.b32 %r8, [%r5+4]; keep %r8;",
    "st": f"st.shared::cluster.b32 [%r5+516], %r0; {MEET} {KEEP_OWN}",
    "atom": f"atom.shared::cluster.add.u32 %r8, [%r5+512], %r1; keep %r8; {MEET} {KEEP_OWN}",
    "mbarrier.arrive": f"""
        st.shared::cluster.b32 [%r5+512], %r0; fence.acq_rel.cluster; bar.sync 0;
        @%first mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r6];
        {wait_for_phase("arrived", 0)} fence.acq_rel.cluster; {KEEP_OWN}
    """,
    "vote.sync/between_branches": """
        and.b32 %r8, %r2, 1; setp.eq.u32 %p0, %r8, 0; setp.lt.s32 %p1, %r0, 0; setp.lt.s32 %p2, %r1, 0; @%p0 bra other;
        vote.sync.ballot.b32 %r8, %p1, -1; add.u32 %r8, %r8, 1; bra done;
        other: vote.sync.ballot.b32 %r8, %p2, -1;
        done: keep %r8;
    """,
}
BULK = f"async.bulk.shared::cluster.shared::cta.{SIGNAL}"
SENDS = {
    "st.async": (512, f"st.async.shared::cluster.{SIGNAL}.v4.b32 [%r5+512], {{%r0, %r2, %r1, %r3}}, [%r6]"),
    "red.async": (128, f"red.async.relaxed.cluster.shared::cluster.{SIGNAL}.add.u32 [%r5+516], %r0, [%r6]"),
    "cp.async.bulk": (512, f"@%first cp.{BULK} [%r5+512], [%tile], 512, [%r6]"),
    "cp.reduce.async.bulk": (512, f"@%first cp.reduce.{BULK}.add.u32 [%r5+512], [%tile], 512, [%r6]"),
    # Ranks 0 and 1 each send to themselves and to the rank two above.
    "multicast": (
        512,
        "setp.lt.and.u32 %p0, %r4, 2, %first; shl.b32 %r8, 5, %r4; cvt.u16.u32 %h0, %r8;"
        f"@%p0 cp.async.bulk.shared::cluster.global.{SIGNAL}.multicast::cluster "
        "[%tile+512], [%x0], 512, [%barrier], %h0",
    ),
}
CASES = {name: partial(in_clusters, body) for name, body in BODIES.items()}
CASES |= {name: partial(received, *send) for name, send in SENDS.items()}
