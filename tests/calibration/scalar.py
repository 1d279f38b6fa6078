"""Kernels in which each thread runs one instruction on operands of its own."""

from functools import partial

import numpy as np
from kernels import Case, expand, module
from operands import SMALL, operands
from values import decode, width

NAMES = "%a", "%b", "%c", "%e"


def register_bits(kind):
    return 32 if kind in SMALL else max(width(kind), 16)


def any_of_several_nans(values, expected, got):
    """f64 arithmetic passes a NaN's payload on. Which of several wins depends on how ptxas orders the operands."""
    quiet = np.uint64(1 << 51)
    nans = np.isnan(decode("f64", values))
    passed_on = (nans & (values | quiet == got)).any(0)
    return (expected == got) | (nans.sum(0) > 1) & passed_on


def build(text, result, kinds, values=None):
    """`text` computes %d from %a, %b, %c and %e. The address %x1 is where %d is then stored."""
    values = operands(kinds) if values is None else values
    count, bits = values.shape[1], register_bits(result)
    body = f"mad.wide.u32 %x0, %index, 8, %source; mad.wide.u32 %x1, %index, {bits // 8}, %target;"
    for place, (name, kind) in enumerate(zip(NAMES, kinds, strict=False)):
        address, size = f"[%x0+{8 * count * place}]", register_bits(kind)
        if kind == "pred":
            body += f".reg .pred {name}; ld.global.b32 %r0, {address}; setp.ne.u32 {name}, %r0, 0;"
        else:
            body += f".reg .b{size} {name}; ld.global.b{size} {name}, {address};"
    if result == "pred":
        body += f".reg .pred %d; {text}; selp.b32 %r0, 1, 0, %d; st.global.b32 [%x1], %r0;"
    else:
        body += f".reg .b{bits} %d; {text}; st.global.b{bits} [%x1], %d;"

    def describe(index):
        return ", ".join(f"{name[1]} = {value:#x}" for name, value in zip(NAMES, values[:, index], strict=False))

    ptx = module(body, shared=512 if "%tile" in text else 0)
    agrees = partial(any_of_several_nans, values) if {result, *kinds} == {"f64"} else np.equal
    return Case(ptx, count // 32, 32, values, np.zeros(count, f"u{bits // 8}"), describe, agrees)


def signature_of(instruction, signature):
    """In a signature, T is the instruction's last type, D the one before, and W is T at twice the width."""
    *_, before, last = instruction.split(".")
    wide = f"{last[0]}{2 * width(last)}" if "W" in signature else None
    result, *kinds = ({"T": last, "D": before, "W": wide}.get(word, word) for word in signature.split())
    return result, tuple(kinds)


def forms(pattern, signature, text=None, label="", builder=build):
    """A case for each instruction in `pattern`. In `text`, OP stands for the instruction."""
    cases = {}
    for instruction in expand(pattern):
        result, kinds = signature_of(instruction, signature)
        statements = (text or f"OP %d, {', '.join(NAMES[: len(kinds)])}").replace("OP", instruction)
        cases[f"{instruction}{label and '/'}{label}"] = partial(builder, statements, result, kinds)
    return cases
