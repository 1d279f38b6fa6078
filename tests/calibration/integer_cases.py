"""Integer, bit and predicate instructions."""

import numpy as np
from operands import operands
from scalar import build, forms

NUMBERS, BITS = "{s,u}{16,32,64}", "b{16,32,64}"
PRMT_MODES = "{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}"


def build_division(text, result, kinds, by_zero=False):
    values = operands(kinds).copy()
    values[1] = 0 if by_zero else np.where(values[1], values[1], np.uint64(3))
    return build(text, result, kinds, values)


def build_division_by_zero(text, result, kinds):
    """The ISA leaves the result to the machine."""
    return build_division(text, result, kinds, by_zero=True)


def subtraction_chain(bits):
    """A borrow goes in, and the one that comes out shows in %d."""
    return f".reg .b{bits} %t; sub.cc.u{bits} %t, %c, %a; OP %d, %a, %b; subc.u{bits} %t, 0, 0; xor.b{bits} %d, %d, %t"


def addition_chain(bits, sources):
    """A carry goes in, and the one that comes out shows in %d."""
    start, end = f"add.cc.u{bits} %t, %c, %a", f"addc.u{bits} %t, 0, 0; mad.lo.u{bits} %d, %t, 0x10001, %d"
    return f".reg .b{bits} %t; {start}; OP %d, {sources}; {end}"


CASES = {
    **forms(f"{{add,sub,min,max,mul.lo,mul.hi}}.{NUMBERS} {{add,sub}}.sat.s32 {{min,max}}.relu.s32", "T T T"),
    **forms("{add,min,max}.{s,u}16x2 {min,max}.relu.s16x2 mul24.{lo,hi}.{s,u}32", "T T T"),
    **forms(f"{{div,rem}}.{NUMBERS}", "T T T", builder=build_division),
    **forms(f"{{div,rem}}.{NUMBERS}", "T T T", label="by_zero", builder=build_division_by_zero),
    **forms(f"{{mad.lo,mad.hi,sad}}.{NUMBERS} mad24.{{lo,hi}}.{{s,u}}32 {{mad,mad24}}.hi.sat.s32", "T T T T"),
    **forms("mul.wide.{s,u}{16,32}", "W T T"),
    **forms("mad.wide.{s,u}{16,32}", "W T T W"),
    **forms("{dp4a,dp2a.lo,dp2a.hi}.{s,u}32.{s,u}32", "T T T T"),
    **forms(f"{{abs,neg}}.s{{16,32,64}} {{not,cnot}}.{BITS} brev.b{{32,64}}", "T T"),
    **forms("{popc,clz}.b{32,64} bfind{,.shiftamt}.{s,u}{32,64}", "u32 T"),
    **forms(f"{{and,or,xor}}.{BITS} {{and,or,xor}}.pred", "T T T"),
    **forms("{not,mov}.pred", "T T T", "OP %d, %a"),
    **forms("shl.b{16,32,64} shr.{b,s,u}{16,32,64} szext.{clamp,wrap}.{s,u}32", "T T shift"),
    **forms("shf.{l,r}.{clamp,wrap}.b32", "T T T shift"),
    **forms("bmsk.{clamp,wrap}.b32", "T shift shift"),
    **forms("bfe.{s,u}{32,64}", "T T place place"),
    **forms("bfi.b{32,64}", "T T T place place"),
    **forms("fns.b32", "T T bit step"),
    **forms(f"prmt.b32{PRMT_MODES}", "b32 b32 b32 b32"),
    **forms("mov.b32", "T b16 b16", "OP %d, {%a, %b}", "pack"),
    **forms("mov.b64", "T b32 b32", "OP %d, {%a, %b}", "pack"),
    **forms("mov.b64", "T b16 b16 b16 b16", "OP %d, {%a, %b, %c, %e}", "pack_4"),
    **forms("mov.b32", "b16 T", "OP {_, %d}, %a", "unpack"),
    **forms("mov.b64", "b32 T", "OP {%d, %r1}, %a; sub.u32 %d, %d, %r1", "unpack"),
    **forms("mov.b64", "b16 T", "OP {%h0, %h1, %d, %h2}, %a; sub.u16 %d, %d, %h1", "unpack_4"),
}
for table in (0x1B, 0x80, 0x96, 0xCA, 0xE8):
    CASES |= forms("lop3.b32", "T T T T", f"OP %d, %a, %b, %c, {table}", f"{table:#x}")
for bits in (32, 64):
    CASES |= forms(f"{{add,addc}}.cc.u{bits}", "T T T T", addition_chain(bits, "%a, %b"))
    CASES |= forms(f"{{mad,madc}}.{{lo,hi}}.cc.{{s,u}}{bits}", "T T T T", addition_chain(bits, "%a, %b, %c"))
    CASES |= forms(f"{{sub,subc}}.cc.u{bits}", "T T T T", subtraction_chain(bits))
