"""Tensor maps of 4-bit and 6-bit elements."""

import pytest
import torch
from watch import ptx_kernel

from warpvet import UsageError, sim
from warpvet.sim.arguments import View

PACKED, PADDED, SIX_BITS = 13, 14, 15
# It loads a box from element 128 of row 1, which must bring 128 bytes, and gives back the first 256 of shared memory.
BODY = """.shared .align 128 .b8 tile[256];
.shared .b64 full;
.reg .b64 %x;
mov.u32 %r, tile; mad.lo.u32 %r, %t, 8, %r; st.shared.b64 [%r], 0;
setp.eq.u32 %p, %t, 0; @%p mbarrier.init.shared.b64 [full], 1; fence.proxy.async; bar.sync 0;
@%p mbarrier.arrive.expect_tx.shared.b64 _, [full], 128; mov.b64 %x, map; cvta.param.u64 %x, %x;
@%p cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%x, {128, 1}], [full];
again: mbarrier.try_wait.parity.shared.b64 %p, [full], 0; @!%p bra again;
ld.shared.b64 %x, [%r]; mad.wide.u32 %out, %t, 8, %out; st.global.b64 [%out], %x;"""
SOURCE = torch.arange(256, dtype=torch.uint8).view(2, 128)


def load(element, width=128):
    module = sim.Module(ptx_kernel(BODY).replace("out)", "out, .param .align 64 .b8 map[128])"))
    out = torch.empty(256, dtype=torch.uint8)
    assert not module.launch(
        "k", 1, 32, out, View(sim.TensorMap(SOURCE, [2, width]), [2, 256], [128, 1], element)
    ).findings
    return out


def test_packed_values_lie_two_to_a_byte():
    assert load(PACKED).tolist() == [*range(192, 256), *[0] * 192]


def test_padded_values_fill_half_of_each_sixteen_bytes():
    assert load(PADDED).view(16, 16)[:, :8].flatten().tolist() == [*range(192, 256), *[0] * 64]
    with pytest.raises(UsageError, match="not 128 wide"):
        load(PADDED, 64)


def test_six_bit_values_are_refused_by_name():
    with pytest.raises(sim.Unsupported, match="6-bit elements"):
        load(SIX_BITS)
