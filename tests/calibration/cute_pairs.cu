// One-tile GEMMs for a pair of blocks on sm_100a, in which CuTe chooses every address, descriptor and lane map.
// D (M x N) = A (M x K) * B (N x K) transposed, all row-major, by two blocks of 128 threads.
#include <cute/tensor.hpp>
// The rest need tensor.hpp first.
#include <cutlass/arch/barrier.h>

#include <cute/arch/cluster_sm90.hpp>
#include <cute/arch/tmem_allocator_sm100.hpp>
#include <cutlass/detail/sm100_blockscaled_layout.hpp>

using namespace cute;
using UMMA::Major;

constexpr int threads = 128;
constexpr int columns = 512;
constexpr int first_spare_column = 256;

template <int rows, int width, class T>
__device__ auto matrix(T* data) {
  return make_tensor(make_gmem_ptr(data), Shape<Int<rows>, Int<width>>{}, LayoutRight{});
}

// Ordinary stores by one thread, as neighbours may share a byte.
template <class Atom, class T, class Source>
__device__ auto stage(uint8_t* storage, const Source& source) {
  auto tile = make_tensor(make_smem_ptr<T>(storage), UMMA::tile_to_mma_shape(Atom{}, shape(source)));
  if (threadIdx.x == 0) memset(storage, 0, size(tile) * sizeof_bits_v<T> / 8);
#pragma unroll 1
  for (int i = 0; threadIdx.x == 0 && i < size(tile); ++i) tile(i) = T(source(i));
  return tile;
}

__device__ void synchronize() {
  cutlass::arch::fence_view_async_shared();
  asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
  cluster_sync();
  asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
}

template <class Copy, class From, class To>
__device__ void copy_to_tensor_memory(const From& from, const To& to) {
  auto target = make_tensor(to.data(), filter_zeros(to.layout()));
  auto tiled = make_utccp_copy(Copy{}, target);
  auto mine = tiled.get_slice(0);
  auto source = mine.partition_S(from);
  if (elect_one_sync()) copy(tiled, get_utccp_smem_desc_tensor<Copy>(source), mine.partition_D(target));
}

// `issue` gets the slice, the factors in shared memory, the sum and some spare columns, in the even block's first warp.
template <class T, int M, int N, int K, class AtomA, class AtomB, class Mma, class Issue>
__device__ void multiply(Mma tiled, const float* a, const float* b, void* d, Issue issue) {
  __shared__ __align__(1024) uint8_t shared_a[M / 2 * K * sizeof_bits_v<T> / 8];
  __shared__ __align__(1024) uint8_t shared_b[N / 2 * K * sizeof_bits_v<T> / 8];
  __shared__ uint64_t done;
  __shared__ uint32_t base;

  const bool leads = threadIdx.x < 32;
  TMEM::Allocator2Sm allocator;
  if (threadIdx.x == 0) initialize_barrier(done, 1);
  __syncwarp();
  if (leads) allocator.allocate(columns, &base);
  auto mma = tiled.get_slice(block_rank_in_cluster());
  auto left = stage<AtomA, T>(shared_a, mma.partition_A(matrix<M, K>(a)));
  auto right = stage<AtomB, T>(shared_b, mma.partition_B(matrix<N, K>(b)));
  synchronize();

  using Sum = typename Mma::ValTypeD;
  auto result = mma.partition_C(matrix<M, N>(static_cast<Sum*>(d)));
  auto sum = mma.make_fragment_C(result);
  sum.data() = base;
  if (leads && block_rank_in_cluster() == 0) {
    issue(tiled, left, mma.make_fragment_B(right), sum, base + first_spare_column);
    cutlass::arch::umma_arrive_multicast_2x1SM(&done, 3);
  }
  wait_barrier(done, 0);
  __syncwarp();
  asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");

  auto load = make_tmem_copy(SM100_TMEM_LOAD_32dp32b8x{}, sum);
  auto mine = load.get_slice(threadIdx.x);
  auto to = mine.partition_D(result);
  auto values = make_tensor<Sum>(shape(to));
  copy(load, mine.partition_S(sum), values);
  cutlass::arch::fence_view_async_tmem_load();
  copy(DefaultCopy{}, values, to);

  synchronize();
  if (leads) allocator.free(base, columns);
}

template <class Mma, class A, class B, class Sum>
__device__ void along_k(Mma& tiled, const A& left, const B& right, Sum& sum) {
#pragma unroll
  for (int k = 0; k < size<2>(right); ++k) {
    tiled.accumulate_ = k == 0 ? UMMA::ScaleOut::Zero : UMMA::ScaleOut::One;
    gemm(tiled, left(_, _, k), right(_, _, k), sum);
  }
}

using K64 = UMMA::Layout_K_SW64_Atom<half_t>;

template <int M, int N, Major major, class AtomB>
__device__ void from_shared_memory(const float* a, const float* b, void* d) {
  auto mma = make_tiled_mma(SM100_MMA_F16BF16_2x1SM_SS<half_t, half_t, float, M, N, Major::K, major>{});
  multiply<half_t, M, N, 32, K64, AtomB>(mma, a, b, d, [](auto tiled, auto left, auto right, auto sum, uint32_t) {
    along_k(tiled, tiled.make_fragment_A(left), right, sum);
  });
}

template <int M, class Copy, class AtomA>
__device__ void from_tensor_memory(const float* a, const float* b, void* d) {
  auto mma = make_tiled_mma(SM100_MMA_F16BF16_2x1SM_TS<half_t, half_t, float, M, 64, Major::K, Major::K>{});
  multiply<half_t, M, 64, 32, AtomA, K64>(
      mma, a, b, d, [](auto tiled, auto left, auto right, auto sum, uint32_t spare) {
        auto copied = decltype(tiled)::FrgTypeA::make(shape(left));
        copied.data() = spare;
        // With 64 rows, both halves of the lanes hold all of them.
        auto rows = make_layout(layout<0, 0>(left), Layout<Int<256 / M>, _0>{});
        auto twice = make_layout(make_layout(rows, layout<0, 1>(left)), layout<1>(left), layout<2>(left));
        copy_to_tensor_memory<Copy>(make_tensor(left.data(), twice), copied);
        along_k(tiled, copied, right, sum);
      });
}

template <int K, class Layout>
__device__ auto stage_scales(float_ue4m3_t* storage, Layout layout, const float* source) {
  auto tile = make_tensor(make_smem_ptr(storage), layout);
#pragma unroll 1
  for (int i = threadIdx.x; i < size<0, 0>(tile) * K / 16; i += threads) {
    const int k = i % (K / 16) * 16;
    tile(make_coord(i / (K / 16), k % 64), 0, k / 64) = float_ue4m3_t(source[i]);
  }
  return tile;
}

#define KERNEL(name) \
  extern "C" __global__ __cluster_dims__(2) void name(const float* a, const float* b, void* d, const float* scales)

KERNEL(m256) { from_shared_memory<256, 64, Major::K, K64>(a, b, d); }
KERNEL(m128_mn) { from_shared_memory<128, 64, Major::MN, UMMA::Layout_MN_SW64_Atom<half_t>>(a, b, d); }
KERNEL(cp_128x256b) { from_tensor_memory<256, SM100_UTCCP_128dp256bit_2cta, K64>(a, b, d); }
KERNEL(cp_128x128b) {
  from_tensor_memory<256, SM100_UTCCP_128dp128bit_2cta, UMMA::Layout_K_INTER_Atom<half_t>>(a, b, d);
}
KERNEL(cp_64x128b) {
  from_tensor_memory<128, SM100_UTCCP_2x64dp128bitlw0213_2cta, UMMA::Layout_K_INTER_Atom<half_t>>(a, b, d);
}

KERNEL(s8) {
  using Atom = UMMA::Layout_K_SW64_Atom<int8_t>;
  auto mma = make_tiled_mma(SM100_MMA_S8_2x1SM_SS<int8_t, int8_t, int32_t, 256, 64, Major::K, Major::K>{});
  multiply<int8_t, 256, 64, 64, Atom, Atom>(mma, a, b, d, [](auto tiled, auto left, auto right, auto sum, uint32_t) {
    along_k(tiled, tiled.make_fragment_A(left), right, sum);
  });
}

// The scales are those of A and then those of B, with one for each 16 along K.
KERNEL(nvfp4) {
  constexpr int M = 256, N = 256, K = 128;
  using T = float_e2m1_t;
  using Mma =
      decltype(make_tiled_mma(SM100_MMA_MXF4_2x1SM_SS<T, T, float, float_ue4m3_t, M, N, 16, Major::K, Major::K>{}));
  using Config = cutlass::detail::Sm1xxBlockScaledConfig<16>;
  using Tile = Shape<Int<M>, Int<N>, Int<K>>;
  using Atom = UMMA::Layout_K_SW64_Atom<T>;
  __shared__ __align__(128) float_ue4m3_t shared_a[M / 2 * K / 16], shared_b[N * K / 16];
  const float* own = scales + block_rank_in_cluster() * M / 2 * K / 16;
  auto of_a = stage_scales<K>(shared_a, Config::deduce_smem_layoutSFA(Mma{}, Tile{}), own);
  auto of_b = stage_scales<K>(shared_b, Config::deduce_smem_layoutSFB(Mma{}, Tile{}), scales + M * K / 16);
  multiply<T, M, N, K, Atom, Atom>(Mma{}, a, b, d, [&](auto tiled, auto left, auto right, auto sum, uint32_t spare) {
    auto left_scales = make_tensor<typename Mma::FrgTypeSFA>(shape(of_a));
    auto right_scales = make_tensor<typename Mma::FrgTypeSFB>(shape(of_b));
    left_scales.data() = spare;
    right_scales.data() = spare + 64;
    copy_to_tensor_memory<SM100_UTCCP_4x32dp128bit_2cta>(make_tensor(of_a.data(), filter_zeros(of_a.layout())),
                                                         left_scales);
    copy_to_tensor_memory<SM100_UTCCP_4x32dp128bit_2cta>(make_tensor(of_b.data(), filter_zeros(of_b.layout())),
                                                         right_scales);
    auto described = tiled.make_fragment_A(left);
#pragma unroll
    for (int k = 0; k < size<2>(right); ++k) {
      const auto keeps = k == 0 ? UMMA::ScaleOut::Zero : UMMA::ScaleOut::One;
      gemm(tiled.with(keeps, left_scales(_, _, k), right_scales(_, _, k)), described(_, _, k), right(_, _, k), sum);
    }
  });
}
