"""A module's variables, which the host reads and writes between launches."""

import struct

import pytest
from watch import zeros

from warpvet import UsageError, _native
from warpvet.sim.launcher import Launch, Settings

PTX = """.version 8.0
.target {target}
.address_size 64
.global .attribute(.managed) .align 4 .u32 total = 100;
.const .align 4 .u32 steps[2];
.global .align 8 .u64 second = generic(steps)+4;
.visible .entry k(.param .u64 out) {{
.reg .b32 %a, %b;
.reg .b64 %x;
ld.global.u64 %x, [second];
ld.u32 %b, [%x];
ld.global.u32 %a, [total];
add.u32 %a, %a, %b;
st.global.u32 [total], %a;
ld.param.u64 %x, [out];
st.global.u32 [%x], %a;
}}
"""


def run(machine, out):
    assert not Launch(machine, "", "k", (1, 1, 1), (1, 1, 1), 0, [out], ["out"], Settings()).run().findings


@pytest.mark.parametrize("target", ["sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90"])
def test_variables_last_from_launch_to_launch(target):
    machine, out = _native.SimModule(PTX.format(target=target)), zeros(1)
    machine.write_variable("steps", 4, struct.pack("<I", 7))
    run(machine, out)
    run(machine, out)
    assert out.item() == 114 and machine.read_variable("total") == struct.pack("<I", 114)


def test_a_kernel_may_be_given_the_address_of_a_variable():
    machine = _native.SimModule(PTX.format(target="sm_80") + ".global .align 4 .u32 copy;")
    run(machine, machine.variable_address("copy"))
    assert machine.read_variable("copy") == struct.pack("<I", 100)


def test_a_write_must_fit_a_variable_that_is_there():
    machine = _native.SimModule(PTX.format(target="sm_80"))
    with pytest.raises(UsageError, match="steps has 8 bytes, and 4 cannot be written at byte 5"):
        machine.write_variable("steps", 5, bytes(4))
    with pytest.raises(UsageError, match="no variable absent"):
        machine.read_variable("absent")
