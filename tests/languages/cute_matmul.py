"""A product on the warps' tensor cores, from shared memory. It is compiled ahead, and called through TVM's FFI."""

import functools

import cutlass
import cutlass.cute as cute
import torch

TYPES = {torch.float16: cutlass.Float16, torch.bfloat16: cutlass.BFloat16}


@cute.jit
def load(tile: cute.Tensor, whole: cute.Tensor, top, first):
    for at in range(cute.arch.thread_idx()[0], 32 * 32, 128):
        value = whole.element_type(0)
        if top + at // 32 < whole.shape[0] and first + at % 32 < whole.shape[1]:
            value = whole[top + at // 32, first + at % 32]
        tile[at // 32, at % 32] = value


@cute.kernel
def matmul(a: cute.Tensor, b: cute.Tensor, out: cute.Tensor, mma: cute.TiledMma):
    top, side = cute.arch.block_idx()[0] * 32, cute.arch.block_idx()[1] * 32
    shared, layout = cutlass.memory.SmemAllocator(), cute.make_layout((32, 32), stride=(32, 1))
    left, right = shared.allocate_tensor(a.element_type, layout, 16), shared.allocate_tensor(a.element_type, layout, 16)
    mine = mma.get_slice(cute.arch.thread_idx()[0])
    my_left, my_right = mine.partition_A(left), mine.partition_B(right)
    held_left, held_right = mma.make_fragment_A(my_left), mma.make_fragment_B(my_right)
    places = mine.partition_C(cute.make_identity_tensor((32, 32)))
    total = cute.make_rmem_tensor(places.shape, cutlass.Float32)
    total.fill(0.0)
    for first in range(0, a.shape[1], 32):
        load(left, a, top, first)
        load(right, b, side, first)
        cute.arch.sync_threads()  # The tiles are whole.
        cute.autovec_copy(my_left, held_left)
        cute.autovec_copy(my_right, held_right)
        cute.gemm(mma, total, held_left, held_right, total)
        cute.arch.sync_threads()
    for at in cutlass.range_constexpr(cute.size(total)):
        row, col = top + places[at][0], side + places[at][1]
        if row < out.shape[0] and col < out.shape[1]:
            out[row, col] = cute.arch.fmax(total[at], 0.0, nan=True).to(out.element_type)


@cute.jit
def launch(a: cute.Tensor, b: cute.Tensor, out: cute.Tensor, stream):
    mma = cute.make_tiled_mma(cute.nvgpu.warp.MmaF16BF16Op(a.element_type, cutlass.Float32, (16, 8, 16)), (2, 2, 1))
    grid = cute.ceil_div(out.shape[0], 32), cute.ceil_div(out.shape[1], 32), 1
    matmul(a, b, out, mma).launch(grid=grid, block=(128, 1, 1), stream=stream)


@functools.cache
def compiled(dtype):
    M, N, K = cute.sym_int(), cute.sym_int(), cute.sym_int()
    forms = [
        cute.runtime.make_fake_tensor(TYPES[dtype], shape, (cute.sym_int64(), cute.sym_int64()))
        for shape in ((M, K), (N, K), (M, N))
    ]
    stream = cute.runtime.make_fake_stream(use_tvm_ffi_env_stream=True)
    return cute.compile(launch, *forms, stream, options="--enable-tvm-ffi")


class ModelNew(torch.nn.Module):
    def forward(self, a, b):
        out = a.new_empty((a.shape[0], b.shape[1]))
        compiled(a.dtype)(a, b.T, out)
        return out
