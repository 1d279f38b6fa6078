"""Blackwell's add, sub and fma of f16 or bf16 into f32, against the cvt and f32 forms that an H100 has recorded."""

import pytest
import torch
from watch import ptx_kernel

from warpvet import UsageError, sim

EDGES = [0.0, -0.0, 1.0, -1.0, 6e-8, 1e-40, 65504.0, 3e38, float("inf"), float("-inf"), float("nan")]
# Each thread has five words: a, b, c and the two results.
BODY = """.reg .b16 %a, %b;
.reg .f32 %c, %wide_a, %wide_b;
.reg .b64 %own;
mov.u32 %r, %ctaid.x;
mad.lo.u32 %r, %r, 128, %t;
mad.wide.u32 %own, %r, 20, %out;
ld.global.b16 %a, [%own];
ld.global.b16 %b, [%own+4];
ld.global.f32 %c, [%own+8];
{form}.f32.{half} %r, {halves}, %c;
st.global.b32 [%own+12], %r;
cvt.f32.{half} %wide_a, %a;
cvt.f32.{half} %wide_b, %b;
{form}.f32 %r, {wides}, %c;
st.global.b32 [%own+16], %r;"""
FORMS = [f"{name}.{rounding}" for name in ("add", "sub", "fma") for rounding in ("rn", "rz", "rm", "rp")]


def text_of(form, half):
    halves, wides = ("%a, %b", "%wide_a, %wide_b") if form.startswith("fma") else ("%a", "%wide_a")
    return ptx_kernel(BODY.format(form=form, half=half, halves=halves, wides=wides))


@pytest.mark.parametrize("form", [*FORMS, "add", "sub", "add.sat", "sub.rz.sat", "fma.rn.sat"])
@pytest.mark.parametrize(("half", "dtype"), [("f16", torch.float16), ("bf16", torch.bfloat16)])
def test_it_is_the_f32_form_of_converted_operands(form, half, dtype):
    values = torch.randn(2048, 3, generator=torch.Generator().manual_seed(0))
    values[: len(EDGES) ** 3] = torch.cartesian_prod(*[torch.tensor(EDGES)] * 3)
    words = torch.zeros(len(values), 5, dtype=torch.int32)
    words[:, :2] = values[:, :2].to(dtype).view(torch.int16)
    words[:, 2] = values[:, 2].view(torch.int32)
    sim.Module(text_of(form, half).replace("sm_90a", "sm_100a")).launch("k", len(words) // 128, 128, words)
    assert len(words[:, 4].unique()) > 100
    assert words[:, 3].tolist() == words[:, 4].tolist()


def test_hopper_has_none():
    with pytest.raises(UsageError, match="needs sm_10"):
        sim.Module(text_of("add.rn", "f16"))


@pytest.mark.parametrize("form", ["mul.rn", "add.rn.ftz"])
def test_forms_that_the_isa_lacks_are_not_guessed_at(form):
    module = sim.Module(text_of(form, "f16").replace("sm_90a", "sm_100a"))
    with pytest.raises(sim.Unsupported, match=form):
        module.launch("k", 1, 1, torch.zeros(5))
