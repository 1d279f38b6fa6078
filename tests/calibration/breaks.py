"""Step 4 of the calibration: deliberate misreadings of the ISA, and where steps 1 and 2 should notice each."""

from typing import NamedTuple


class Break(NamedTuple):
    file: str
    right: str  # An expression, or a Cell in braces, that stands once in the file.
    wrong: str
    cases: str  # Prefixes of the names of cases. Under each, one case must notice.


def layout(right, wrong, cases):
    return Break("layouts.cpp", right, wrong, cases)


def sums(right, wrong, cases):
    return Break("math/tensor_core.cpp", right, wrong, cases)


def narrow(right, wrong, cases):
    return Break("math/narrow_core.cpp", right, wrong, cases)


def descriptor(right, wrong, cases):
    return Break("isa/product_descriptor.cpp", right, wrong, cases)


def tcgen05(right, wrong, cases):
    return Break("isa/tensor_product.cpp", right, wrong, cases)


TRITON, SPECIAL = "triton/sm_100a/", "triton/special/sm_100a/"
BREAKS = {
    "swizzle loses a bit": layout("(width - 16)", "(width - 16) & ~32", "tma/load wgmma/k_major cute/ " + TRITON),
    "swizzle takes other address bits": layout("address / 128", "address / 256", "tma/load cute/ " + TRITON),
    "swizzle ignores the base offset": layout("descriptor >> 49 & 7", "0", "wgmma/k_major"),
    "Hopper's swizzle modes are swapped": layout("kWidths[descriptor >> 62]", "16U << (descriptor >> 62)", "wgmma/"),
    "Blackwell's 64-byte swizzle is 32": layout(
        "with_swizzle(descriptor, kWidths[mode])",
        "with_swizzle(descriptor, mode == 4 ? 32 : kWidths[mode])",
        "cute/ " + TRITON,
    ),
    "the leading offset is the stride": layout("field(16)", "field(32)", "wgmma/ cute/"),
    "K-major rows ignore the stride": layout(
        "row / 8 * it.stride", "row / 8 * 8 * it.swizzle_width", "wgmma/ cute/k cute/m64"
    ),
    "K-major pieces are always adjacent": layout("(it.swizzle_width == 16 ? it.leading : 16)", "16", "wgmma/ cute/"),
    "MN-major strides are swapped": layout(
        "piece * it.stride + term / 8 * it.leading",
        "piece * it.leading + term / 8 * it.stride",
        "wgmma/mn_major cute/mn",
    ),
    "swizzled MN-major ignores the leading offset": layout(
        "(piece * 16 >> shift) * it.leading", "0", "wgmma/mn_major cute/ " + TRITON
    ),
    "tf32's wide swizzle loses a bit": layout("(address >> 2 & 0x60)", "(address >> 2 & 0x20)", "cute/tf32"),
    "A's registers are swapped": layout(
        "{lane / 4 + word % 2 * 8, lane % 4 + word / 2 * 4}",
        "{lane / 4 + word % 2 * 8, lane % 4 + (word / 2 ^ 1) * 4}",
        "mma/m16n8k16 wgmma/ cute/",
    ),
    "B's columns are exchanged": layout(
        "{lane / 4, lane % 4 + word * 4}", "{lane / 4 ^ 4, lane % 4 + word * 4}", "mma/m16n8k16"
    ),
    "the accumulator's rows are interleaved": layout(
        "lane / 4 + element / 2 % 2 * 8", "lane / 4 * 2 + element / 2 % 2", "mma/ wgmma/ cute/"
    ),
    # A store and a load cancel these out. Only a product between them shows them.
    "32x32b swaps lanes": layout("{lane, word}", "{lane ^ 1, word}", "cute/ " + TRITON),
    "16x64b swaps lane bits": layout(
        "{lane / 4 + lane % 2 * 8, word * 2 + lane / 2 % 2}",
        "{lane / 4 + lane / 2 % 2 * 8, word * 2 + lane % 2}",
        "cute/k_32 cute/st_16x64b",
    ),
    "16x32bx2 swaps lanes": layout("{lane % 16, word}", "{lane / 2, word}", "cute/ " + TRITON + "gemm_f16_m64"),
    "M = 64 takes the first 64 lanes": layout("row / 16 * 32 + row % 16", "row", "cute/m64 " + TRITON + "gemm_f16_m64"),
    "negation is ignored": descriptor("field(13) != 0", "false", "cute/"),
    "B is always K-major": descriptor("field(16) != 0", "false", "cute/ " + TRITON),
    "bf16 is read as f16": descriptor("FactorType::bf16", "FactorType::f16", "cute/ " + TRITON + "gemm_bf16"),
    "e5m2 is read as e4m3": descriptor("FactorType::e5m2", "FactorType::e4m3", SPECIAL + "e5m2"),
    "A's scale is always a word's first byte": descriptor("field(29, 2)", "0U", SPECIAL + "mxfp"),
    "scales are always ue8m0": descriptor("field(23) == 0", "false", SPECIAL + "nvfp4 cute_pairs/nvfp4"),
    "all scales lie in one column": tcgen05(
        "(address & 0xFFFF) + row / kLanes", "address & 0xFFFF", SPECIAL + "mxfp cute_pairs/nvfp4"
    ),
    "both halves of B have the first half's scales": tcgen05("band.half * it.b.rows + row", "row", "cute_pairs/nvfp4"),
    "a pair's halves of B are swapped": tcgen05(
        "it.blocks[half]->shared", "it.blocks[it.blocks.size() - 1 - half]->shared", SPECIAL + "pair cute_pairs/m256"
    ),
    "a pair's 64 rows are interleaved": tcgen05(
        "half * 64 + row", "half * 16 + row / 16 * 32 + row % 16", "cute_pairs/m128"
    ),
    "tcgen05.cp pairs other warps": Break(
        "isa/tensor_copy.cpp",
        "shape.quarters[lane / kLanes]",
        "lane / kLanes * shape.rows / kRows",
        "cute_pairs/cp_64x128b",
    ),
    "padded fp4 takes a byte each": Break(
        "isa/operands.cpp", "traits_of(factors.type).format.bits()", "8", SPECIAL + "mxfp8_by_fp4"
    ),
    "Hopper's fp8 terms keep 25 bits": narrow("accumulator.is_short ? kShortBits : 25", "25", "published/H100/wgmma"),
    "Hopper's fp8 sum keeps 23 bits": narrow("kF32.fraction - kShortBits", "0", "published/H100/wgmma"),
    "integers have no sign": narrow("traits.is_signed", "false", "triton/special/sm_90a/s8 cute_pairs/s8"),
    "sums are rounded, not cut": sums("Rounding::zero", "Rounding::nearest", "mma/ wgmma/"),
    "the accumulator takes no part in the alignment": sums(
        "(reinterpret_cast<Ints>(start) >> 23 & 0xFF)", "Ints{} + 30", "mma/ wgmma/"
    ),
    "the alignment has no floor": sums(
        "std::max(exponent_of(start, least_accumulator), kLeastExponent)",
        "std::max(exponent_of(start, least_accumulator), -300)",
        "mma/",
    ),
    "tf32 keeps more bits": sums("0xFFFFE000", "0xFFFFF000", "mma/m16n8k8.f32.tf32"),
    "matrix moves do not transpose": Break(
        "isa/matrix_move.cpp",
        'decoder.take("trans")',
        'decoder.take("trans") && false',
        "memory/ldmatrix memory/stmatrix",
    ),
}
