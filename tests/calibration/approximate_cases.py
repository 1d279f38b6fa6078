"""Instructions that the ISA holds only to an error bound.

The H100 and the simulator may err in opposite directions, so they may differ by twice the bound.
"""

from functools import partial

import numpy as np
from operands import operands
from scalar import build, forms
from values import FLOATS, decode, width


def ulps(count):
    return lambda x, y, ulp: count * ulp


def relative(exponent):
    return lambda x, y, ulp: np.maximum(2.0**exponent * abs(y), ulp / 2)


def absolute(exponent):
    return lambda x, y, ulp: 2.0**exponent


def periodic(x, y, ulp):
    return np.select([abs(x) <= 2 * np.pi, abs(x) <= 100 * np.pi], [2**-20.5, 2**-14.7], np.inf)


def logarithmic(x, y, ulp):
    return 2**-22 * np.where((0.5 < x) & (x < 2), 1, abs(y))


def agrees(bound, kind, inputs, expected, got):
    element, lanes = kind.removesuffix("x2"), 1 + kind.endswith("x2")
    form, unsigned = FLOATS[element], f"u{width(element) // 8}"
    x, y, ours = (decode(element, bits.view(unsigned)) for bits in (inputs.astype(expected.dtype), expected, got))
    with np.errstate(all="ignore"):
        ulp = 2.0 ** (np.maximum(np.floor(np.log2(abs(y))), 1 - form.bias) - form.fraction)
        near = np.isfinite(y) & (abs(y - ours) <= 2 * bound(x, y, ulp))
    # The ISA lists the results for these, and the sign of a zero matters.
    listed = (x == 0) | ~np.isfinite(x) | (y == 0) & (ours == 0) & (bound is not periodic)
    same = (expected.view(unsigned) == got.view(unsigned)) | np.isnan(y) & np.isnan(ours)
    return (same | near & ~listed).reshape(-1, lanes).all(1)


def within(bound, pattern, signature="T T"):
    def builder(text, result, kinds):
        return build(text, result, kinds)._replace(agrees=partial(agrees, bound, result, operands(kinds)[0]))

    return forms(pattern, signature, builder=builder)


CASES = {
    **within(ulps(1), "rcp.approx{,.ftz}.f32"),
    **within(ulps(2), "ex2.approx{,.ftz}.f32"),
    **within(ulps(2), "div.{approx,full}{,.ftz}.f32", "T T T"),
    **within(relative(-23), "sqrt.approx{,.ftz}.f32"),
    **within(relative(-22.9), "rsqrt.approx{,.ftz}.f32"),
    **within(periodic, "{sin,cos}.approx{,.ftz}.f32"),
    **within(logarithmic, "lg2.approx{,.ftz}.f32"),
    **within(relative(-11), "tanh.approx.f32"),
    **within(absolute(-10.987), "tanh.approx.f16{,x2}"),
    **within(absolute(-8), "tanh.approx.bf16{,x2}"),
    **within(relative(-9.9), "ex2.approx.f16{,x2}"),
    **within(relative(-7), "ex2.approx.ftz.bf16{,x2}"),
    # The ISA gives no bounds for f64. These allow the last place of the bits that are computed.
    **within(ulps(2**32), "{rcp,rsqrt}.approx.ftz.f64"),
    **within(ulps(1), "rsqrt.approx.f64"),
}
