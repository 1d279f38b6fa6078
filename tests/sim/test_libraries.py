"""Kernels that are built from CUDA's own libraries."""

import pytest
import torch
from watch import Kernels, count, zeros

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def kernels():
    return Kernels("libraries.cu")


def test_tiles_of_cooperative_groups(kernels):
    sums = [torch.arange(128).view(-1, width).sum(1).repeat_interleave(width) for width in (8, 64)]
    kernels.run("tiles", 2, 128, zeros(256)).is_clean(torch.cat(sums))


def test_cub(kernels):
    kernels.run("scan_and_sort", 1, 128, zeros(128)).is_clean(torch.arange(-256, 0, 2))


@pytest.mark.parametrize("way", range(3), ids=["group", "pipeline", "barrier"])
def test_memcpy_async(kernels, way):
    kernels.run("copies", 1, 128, zeros(128), count(128), way, True).is_clean(count(128).flip(0))
    for result in kernels.run("copies", 1, 128, zeros(128), count(128), way, False).results:
        assert result.findings[0].kind in ("missing-wait", "race", "unwritten")


def test_curand_gives_the_known_answer_of_philox(kernels):
    expected = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    kernels.run("philox", 1, 1, torch.zeros(4, dtype=torch.uint32)).is_clean(expected)


def test_functions_of_doubles(kernels):
    x, out = torch.linspace(0.01, 5, 128, dtype=torch.float64), torch.zeros(8, 128, dtype=torch.float64)
    assert not kernels.module.launch("doubles", 1, 128, out, x).findings
    expected = [(1e9 * x).sin(), x.exp(), x.log(), x**x, x.erf(), x.tanh(), (x + 3).lgamma(), x.rsqrt()]
    torch.testing.assert_close(out, torch.stack(expected), rtol=2e-15, atol=0)


def test_differences_of_bytes(kernels):
    kernels.run("bytes", 1, 1, zeros(3), 0x01FF8003, 0x0301_7F01).is_clean([0x02FE0102, 0x0202FF02, 259])


def test_lanes_vote_at_different_copies_of_the_instruction(kernels):
    kernels.run("apart", 1, 128, zeros(128)).is_clean(0x203)


def test_narrow_conversions_agree_with_the_headers_own_arithmetic():
    # Every bf16 has every tie and limit of these types, and its neighbours lie just beside them.
    patterns = ((torch.arange(65536) << 16)[:, None] + torch.tensor([-1, 0, 1])).int().flatten()
    pairs = torch.stack([patterns, patterns.roll(1001)], 1).view(torch.float32)
    outputs = {arch: zeros(len(pairs), 11) for arch in ("sm_90a", "sm_100a")}
    for arch, out in outputs.items():
        module = Kernels("conversions.cu", arch).module
        assert all(
            (kind in module.ptx) == (arch == "sm_100a") for kind in (".e2m1x2", ".e2m3x2", ".e3m2x2", ".ue8m0x2")
        )
        module.launch("convert", len(pairs) // 128, 128, out, pairs)
    assert (outputs["sm_90a"] != outputs["sm_100a"]).sum(0).tolist() == [0] * 11
