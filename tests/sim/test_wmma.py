"""CUDA's wmma functions, in each of their shapes and types."""

import pytest
import torch
from watch import Kernels

TYPES = {
    "f16": (torch.float16, torch.float32),
    "f16_sum": (torch.float16, torch.float16),
    "bf16": (torch.bfloat16, torch.float32),
    "s8": (torch.int8, torch.int32),
    "tf32": (torch.float32, torch.float32),
}
FORMS = [(kind, m) for kind in TYPES for m in (16, 32, 8) if kind != "tf32" or m == 16]


@pytest.fixture(scope="module")
def kernels():
    return Kernels("wmma.cu")


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(("kind", "m"), FORMS)
def test_product(kernels, kind, m, is_transposed):
    n, k = 256 // m, 8 if kind == "tf32" else 16
    a, b, d = torch.randint(-9, 10, (3, 48, 48), generator=torch.Generator().manual_seed(m))
    expected = d.clone()
    (expected.T if is_transposed else expected)[:m, :n] += a[:m, :k] @ (b.T if is_transposed else b)[:k, :n]
    factor, total = TYPES[kind]
    kernels.run(f"{kind}_{m}x{n}", 1, 32, d.to(total), a.to(factor), b.to(factor), is_transposed).is_clean(expected)


def test_faults_round_a_product(kernels):
    def staged(size=256, meets=True, stride=24, lanes=32, step=0):
        return kernels.run("staged", 1, 64, torch.zeros(size), meets, stride, lanes, step)

    staged().is_clean(16)
    assert {result.findings[0].kind for result in staged(meets=False).results} == {"race"}
    staged(size=255).faults("stray-access", "store_matrix_sync")
    staged(stride=32).faults("stray-access", "load_matrix_sync(left")
    staged(stride=20).faults("misaligned", "load_matrix_sync(left")
    staged(lanes=16).faults("illegal", "load_matrix_sync(left", says="only lanes 0xffff")
    staged(step=16).faults("illegal", "load_matrix_sync(right", says="another address")


def test_the_accumulator_lies_as_in_two_mma_sync(kernels):
    firsts = [16 * (lane // 4) + 2 * (lane % 4) for lane in range(32)]
    expected = [[first + step for step in (0, 1, 128, 129, 8, 9, 136, 137)] for first in firsts]
    kernels.run("held", 1, 32, torch.zeros(32, 8), torch.arange(256.0)).is_clean(expected)
