"""Comparisons and selections."""

from scalar import forms

ORDERED = "{eq,ne,lt,le,gt,ge}"
FLOAT = f"{{{ORDERED},{ORDERED}u,num,nan}}"
BOTH_PREDICATES = "selp.b32 %r0, 1, 0, %p0; selp.b32 %r1, 2, 0, %p1; or.b32 %d, %r0, %r1"

CASES = {
    **forms(f"setp.{ORDERED}.{{s,u}}{{16,32,64}} setp.{{lo,ls,hi,hs}}.u32 setp.{{eq,ne}}.b{{16,32,64}}", "pred T T"),
    **forms(f"setp.{FLOAT}.{{f16,bf16,f32,f64}} setp.{{eq,lt,geu}}.ftz.{{f16,f32}}", "pred T T"),
    **forms("setp.{eq,lt,geu,nan}.{f16x2,bf16x2}", "b32 T T", f"OP %p0|%p1, %a, %b; {BOTH_PREDICATES}"),
    **forms("setp.lt.{and,or,xor}.{s32,f32}", "b32 T T pred", f"OP %p0|%p1, %a, %b, !%c; {BOTH_PREDICATES}"),
    **forms("set.{eq,lt}.{u32,s32,f32}.{s32,u64,f32,f64} set.gtu.ftz.u32.f32", "D T T"),
    **forms("set.{eq,ltu}.{f16.f16,f16.f32,bf16.f32,u16.f16,u32.f16,u32.bf16}", "D T T"),
    **forms("set.{eq,ltu}.{f16x2.f16x2,u32.f16x2,bf16x2.bf16x2,u32.bf16x2}", "D T T"),
    **forms("set.lt.{and,or,xor}.u32.f32", "D T T pred"),
    **forms("selp.{b16,s32,u64,f32,f64}", "T T T pred"),
    **forms("slct.{b32,u64}.{s32,f32} slct.ftz.b32.f32", "D D D T"),
    **forms("testp.{finite,infinite,number,notanumber,normal,subnormal}.f{32,64}", "pred T"),
}
