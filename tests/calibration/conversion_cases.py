"""cvt, between every pair of types."""

import numpy as np
from kernels import expand
from operands import operands
from scalar import build, forms
from values import width

INTEGER, ROUNDED, WHOLE = "{s,u}{8,16,32,64}", "{rn,rz,rm,rp}", "{rni,rzi,rmi,rpi}"
WIDE_INTEGER, FP8 = "{s,u}{16,32,64}", "{e4m3x2,e5m2x2}"


def can_overflow(to, source):
    """ptxas refuses .sat where it could do nothing."""
    if to[0] == source[0]:
        return width(to) < width(source)
    return to[0] == "u" or width(to) <= width(source)


def build_pair(text, result, kinds):
    """The two halves are independent, so each gets the ties and limits of a single conversion."""
    values = operands(kinds[:1])[0]
    return build(text, result, kinds, np.stack([values, np.roll(values, 37)]))


SATURATED = [
    f"cvt.sat.{to}.{source}" for to in expand(INTEGER) for source in expand(INTEGER) if can_overflow(to, source)
]
CASES = {
    **forms(f"cvt.{INTEGER}.{INTEGER} {' '.join(SATURATED)}", "D T"),
    **forms("cvt.{s32.s8,u32.u8,s32.s16,s8.s32,u16.s32,s16.u32}", "b32 b32", label="wide_registers"),
    **forms(f"cvt.{ROUNDED}.f{{16,32,64}}.{INTEGER} cvt.{ROUNDED}.bf16.{WIDE_INTEGER} cvt.rn.sat.f32.s32", "D T"),
    **forms(f"cvt.{WHOLE}.{INTEGER}.f{{16,32,64}} cvt.{WHOLE}.{WIDE_INTEGER}.bf16", "D T"),
    **forms(f"cvt.{WHOLE}.ftz.{{s32,u32,s64}}.f32 cvt.rzi.sat.{{s8,s32}}.f32", "D T"),
    **forms(f"cvt.{WHOLE}.{{f16.f16,bf16.bf16,f32.f32,ftz.f32.f32,sat.f32.f32,f64.f64}}", "D T"),
    **forms("cvt.{f32,f64}.{f16,bf16} cvt{,.ftz,.sat}.{f64.f32,f32.f32} cvt.ftz.sat.f32.f32", "D T"),
    **forms("cvt.sat.{f16.f16,f32.f16,f64.f64} cvt.ftz.f32.{f16,bf16}", "D T"),
    **forms(f"cvt.{ROUNDED}.{{{{f16,bf16}}.{{f32,f64}},f32.f64,f16.bf16,bf16.f16}}", "D T"),
    **forms(f"cvt.{ROUNDED}.{{ftz,sat}}.{{f16.f32,f32.f64}} cvt.{ROUNDED}.ftz.bf16.f32", "D T"),
    **forms("cvt.{rn,rz}{.relu,.satfinite,.relu.satfinite}.{f16,bf16}.f32", "D T"),
    **forms("cvt.{rn,rz}{,.relu}{,.satfinite}.{f16x2,bf16x2}.f32", "D T T", builder=build_pair),
    **forms("cvt.rna{,.satfinite}.tf32.f32 cvt.{rn,rz}{,.relu}.tf32.f32", "D T"),
    **forms(f"cvt.rn.satfinite{{,.relu}}.{FP8}.f32", "D T T", builder=build_pair),
    **forms(f"cvt.rn.satfinite{{,.relu}}.{FP8}.f16x2 cvt.rn{{,.relu}}.f16x2.{FP8}", "D T"),
    **forms("cvt.pack.sat.{s,u}16.s32", "b32 T T"),
    **forms("cvt.pack.sat.{s,u}8.s32.b32", "b32 s32 s32 b32"),
}
