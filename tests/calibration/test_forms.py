import forms
import pytest
import torch

from warpvet import sim


def round_trip(modifier):
    ptx = f""".version 8.8
        .target sm_100a
        .address_size 64
        .visible .entry k(.param .u64 out) {{
        .reg .b32 %address, %word;
        .reg .b64 %out;
        .shared .b32 slot;
        tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [slot], 32;
        bar.sync 0;
        ld.shared.b32 %address, [slot];
        tcgen05.st.sync.aligned.32x32b.x1{modifier}.b32 [%address], {{7}};
        tcgen05.wait::st.sync.aligned;
        tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%word}}, [%address];
        tcgen05.wait::ld.sync.aligned;
        ld.param.u64 %out, [out];
        st.global.b32 [%out], %word;
        tcgen05.dealloc.cta_group::1.sync.aligned.b32 %address, 32;
        }}
    """
    out = torch.zeros(1, dtype=torch.int32)
    result = sim.Module(ptx).launch("k", 1, 32, out)
    assert out.item() == 7
    return result


def test_step_2_exercises_every_shape_and_swizzle():
    shapes = "32x32b 16x64b 16x128b 16x256b 16x32bx2".split()
    wanted = {f"tcgen05.{access} {shape}" for access in ("ld", "st") for shape in shapes}
    wanted |= {
        f"tcgen05.mma {side} 16-bit {major}-major swizzle-{width}"
        for side in "ab"
        for major in ("k", "mn")
        for width in (0, 32, 64, 128)
    }
    assert wanted <= forms.calibrated()


def test_a_right_answer_by_another_form_is_noticed():
    forms.assert_calibrated(round_trip(""))
    with pytest.raises(AssertionError, match=r"exercises \['tcgen05.st 32x32b packed'\]"):
        forms.assert_calibrated(round_trip(".unpack::16b"))
