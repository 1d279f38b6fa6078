"""Tensor-core sums at the edge of the 32 bits in which the simulator adds them."""

import pytest
import torch
from watch import ptx_kernel

from warpvet import sim

BODY = """.reg .b32 %a, %b, %c, %d<4>;
ld.global.v4.b32 {%a, %b, %c, %r}, [%out];
mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%d0, %d1, %d2, %d3}, {%a, %a, %a, %a}, {%b, %b}, {%c, %c, %c, %c};
setp.eq.u32 %p, %t, 0;
@%p st.global.v4.b32 [%out+16], {%d0, %d1, %d2, %d3};"""
LARGEST = 2 - 2**-10


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("start", [0.0, 1.5, -1.5])
def test_sixteen_largest_significands_and_an_accumulator(sign, start):
    words = torch.zeros(8)
    words[:2].view(torch.float16)[:] = torch.tensor([LARGEST, LARGEST, sign * LARGEST, sign * LARGEST])
    words[2] = start
    sim.Module(ptx_kernel(BODY)).launch("k", 1, 32, words)
    assert words[4:].tolist() == [16 * sign * LARGEST**2 + start] * 4
