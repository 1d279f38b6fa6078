"""Addresses of parameters and constants that pass through 32 bits, as Triton 3.9 keeps a tensor map's."""

import struct

import pytest
from watch import zeros

from warpvet import sim

MODULE = """.version 8.8
.target sm_90a
.address_size 64
.const .align 4 .u32 first[2] = {1, 2};
.global .align 4 .u32 between[2] = {3, 4};
.const .align 4 .u32 second[2] = {5, 6};
.visible .entry k(.param .u64 out, .param .align 8 .b8 pair[8])
{
.reg .b32 %short, %value;
.reg .b64 %out, %long;
ld.param.u64 %out, [out];
BODY
st.global.u32 [%out], %value;
ret;
}
"""
PLACES = [("param", "pair", 8), ("const", "first", 2), ("const", "second", 6)]
WAYS = {
    "directly": "mov.b32 %short, {name}; ld.{space}.u32 %value, [%short+{byte}];",
    "widened": "mov.b32 %short, {name}; cvt.u64.u32 %long, %short; ld.{space}.u32 %value, [%long+{byte}];",
    "generic": """mov.b32 %short, {name}; cvt.u64.u32 %long, %short; cvta.{space}.u64 %long, %long;
        ld.u32 %value, [%long+{byte}];""",
    "never narrowed": "mov.b64 %long, {name}; cvta.{space}.u64 %long, %long; ld.u32 %value, [%long+{byte}];",
    "there and back": """cvta.{space}.u64 %long, {name}; cvta.to.{space}.u64 %long, %long; cvt.u32.u64 %short, %long;
        ld.{space}.u32 %value, [%short+{byte}];""",
}


def loaded_by(body):
    out = zeros(1)
    sim.Module(MODULE.replace("BODY", body)).launch("k", 1, 1, out, struct.pack("II", 7, 8))
    return out.item()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("space", "name", "second_word"), PLACES)
def test_load(way, space, name, second_word):
    assert loaded_by(WAYS[way].format(space=space, name=name, byte=4)) == second_word


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("space", "name"), [place[:2] for place in PLACES])
@pytest.mark.parametrize("byte", [8, 1 << 16])
def test_overrun(way, space, name, byte):
    with pytest.raises(sim.Fault, match="stray-access"):
        loaded_by(WAYS[way].format(space=space, name=name, byte=byte))


@pytest.mark.parametrize("space", ["", ".global"])
def test_small_address_in_another_space_is_no_parameter(space):
    with pytest.raises(sim.Fault, match="none of its tensors"):
        loaded_by(f"mov.b64 %long, 8; ld{space}.u32 %value, [%long];")
