// One-tile GEMMs for sm_100a in which CuTe chooses every address, descriptor and lane map.
// D (M x N) = A (M x K) * B (N x K) transposed, all row-major, by one block of 128 threads.
#include <cute/tensor.hpp>
// The rest need tensor.hpp first.
#include <cutlass/arch/barrier.h>

#include <cute/arch/tmem_allocator_sm100.hpp>

using namespace cute;
using UMMA::Major;
using UMMA::ScaleIn;

constexpr int threads = 128;
constexpr int columns = 256;
constexpr int column_of_a = 128;

template <Major major_, class Atom_>
struct Shared {
  static constexpr Major major = major_;
  static constexpr bool in_tensor_memory = false;
  using Atom = Atom_;
  using Order = Step<_1, _2>;
};

// Atoms follow one another along K, so that groups of eight rows are not adjacent.
template <class Operand>
struct AlongK : Operand {
  using Order = Step<_2, _1>;
};

// clang-format off
template <class T> using K0 = Shared<Major::K, UMMA::Layout_K_INTER_Atom<T>>;
template <class T> using K32 = Shared<Major::K, UMMA::Layout_K_SW32_Atom<T>>;
template <class T> using K64 = Shared<Major::K, UMMA::Layout_K_SW64_Atom<T>>;
template <class T> using K128 = Shared<Major::K, UMMA::Layout_K_SW128_Atom<T>>;
template <class T> using Mn0 = Shared<Major::MN, UMMA::Layout_MN_INTER_Atom<T>>;
template <class T> using Mn32 = Shared<Major::MN, UMMA::Layout_MN_SW32_Atom<T>>;
template <class T> using Mn64 = Shared<Major::MN, UMMA::Layout_MN_SW64_Atom<T>>;
template <class T> using Mn128 = Shared<Major::MN, UMMA::Layout_MN_SW128_Atom<T>>;
template <class T> using Mn128By32 = Shared<Major::MN, UMMA::Layout_MN_SW128_32B_Atom<T>>;
// clang-format on

template <class Store_>
struct Stored {
  static constexpr Major major = Major::K;
  static constexpr bool in_tensor_memory = true;
  using Store = Store_;
};

template <class T, class Sum, int M, int N, class A, class B, ScaleIn sign_a, ScaleIn sign_b>
__device__ auto choose_mma() {
  if constexpr (sizeof(T) == 4 && A::in_tensor_memory) {
    return make_tiled_mma(SM100_MMA_TF32_TS<T, T, Sum, M, N, A::major, B::major, sign_a, sign_b>{});
  } else if constexpr (sizeof(T) == 4) {
    return make_tiled_mma(SM100_MMA_TF32_SS<T, T, Sum, M, N, A::major, B::major, sign_a, sign_b>{});
  } else if constexpr (A::in_tensor_memory) {
    return make_tiled_mma(SM100_MMA_F16BF16_TS<T, T, Sum, M, N, A::major, B::major, sign_a, sign_b>{});
  } else {
    return make_tiled_mma(SM100_MMA_F16BF16_SS<T, T, Sum, M, N, A::major, B::major, sign_a, sign_b>{});
  }
}

template <int rows, int width, class T>
__device__ auto matrix(T* data) {
  return make_tensor(make_gmem_ptr(data), Shape<Int<rows>, Int<width>>{}, LayoutRight{});
}

// Ordinary stores, so that no copy engine can undo a wrong swizzle.
template <class Operand, int rows, int K, class T>
__device__ auto stage(T* storage, const T* source) {
  auto layout = tile_to_shape(typename Operand::Atom{}, Shape<Int<rows>, Int<K>>{}, typename Operand::Order{});
  auto tile = make_tensor(make_smem_ptr(storage), layout);
#pragma unroll 1
  for (int i = threadIdx.x; i < rows * K; i += threads) tile(i / K, i % K) = source[i];
  return tile;
}

__device__ void synchronize() {
  asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
  __syncthreads();
  asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
}

template <class A, int M, int K, class Mma, class T>
__device__ auto place_a(const Mma& mma, T* storage, uint32_t address, const T* a) {
  if constexpr (A::in_tensor_memory) {
    auto source = mma.partition_A(matrix<M, K>(a));
    auto fragment = Mma::FrgTypeA::make(shape(source));
    fragment.data() = address;
    auto store = make_tmem_copy(typename A::Store{}, fragment);
    auto mine = store.get_slice(threadIdx.x);
    auto from = mine.partition_S(source);
    auto values = make_tensor<T>(shape(from));
    copy(DefaultCopy{}, from, values);
    copy(store, values, mine.partition_D(fragment));
    cutlass::arch::fence_view_async_tmem_store();
    return fragment;
  } else {
    return mma.make_fragment_A(mma.partition_A(stage<A, M, K>(storage, a)));
  }
}

template <class T, class Sum, int M, int N, int K, class A, class B, class Load, ScaleIn sign_a = ScaleIn::One,
          ScaleIn sign_b = ScaleIn::One>
__device__ void multiply(const T* a, const T* b, Sum* d) {
  __shared__ __align__(1024) uint8_t shared_a[M * K * sizeof(T)];
  __shared__ __align__(1024) uint8_t shared_b[N * K * sizeof(T)];
  __shared__ uint64_t done;
  __shared__ uint32_t base;

  const bool leads = threadIdx.x < 32;
  TMEM::Allocator1Sm allocator;
  if (threadIdx.x == 0) initialize_barrier(done, 1);
  __syncwarp();
  if (leads) {
    allocator.allocate(columns, &base);
    allocator.release_allocation_lock();
  }
  synchronize();

  auto tiled = choose_mma<T, Sum, M, N, A, B, sign_a, sign_b>();
  auto mma = tiled.get_slice(0);
  auto left = place_a<A, M, K>(mma, reinterpret_cast<T*>(shared_a), base + column_of_a, a);
  auto right = mma.make_fragment_B(mma.partition_B(stage<B, N, K>(reinterpret_cast<T*>(shared_b), b)));
  auto result = mma.partition_C(matrix<M, N>(d));
  auto sum = mma.make_fragment_C(result);
  sum.data() = base;
  cutlass::arch::fence_view_async_shared();
  synchronize();

  if (leads) {
    tiled.accumulate_ = UMMA::ScaleOut::Zero;
#pragma unroll
    for (int k = 0; k < size<2>(right); ++k) {
      gemm(tiled, left(_, _, k), right(_, _, k), sum);
      tiled.accumulate_ = UMMA::ScaleOut::One;
    }
    cutlass::arch::umma_arrive(&done);
  }
  wait_barrier(done, 0);
  __syncwarp();
  asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");

  auto load = make_tmem_copy(Load{}, sum);
  auto mine = load.get_slice(threadIdx.x);
  auto to = mine.partition_D(result);
  auto values = make_tensor<Sum>(shape(to));
  copy(load, mine.partition_S(sum), values);
  cutlass::arch::fence_view_async_tmem_load();
  copy(DefaultCopy{}, values, to);

  synchronize();
  if (leads) allocator.free(base, columns);
}

using f16 = half_t;
using bf16 = bfloat16_t;
using tf32 = tfloat32_t;
using f32 = float;

// cute_cases.py reads the lines below, so each stays on one line.
#define LD(shape) SM100_TMEM_LOAD_##shape
#define ST(shape) Stored<SM100_TMEM_STORE_##shape>
#define GEMM(name, T, Sum, ...) \
  extern "C" __global__ void name(const T* a, const T* b, Sum* d) { multiply<T, Sum, __VA_ARGS__>(a, b, d); }

GEMM(k_plain, f16, f32, 128, 32, 64, K0<f16>, AlongK<K0<f16>>, LD(32dp32b8x))
GEMM(k_32_mn_64, bf16, f32, 128, 64, 64, K32<bf16>, Mn64<bf16>, LD(16dp64b4x))
GEMM(k_64_mn_32, f16, f32, 128, 48, 64, K64<f16>, Mn32<f16>, LD(16dp128b2x))
GEMM(k_128_mn_128, bf16, f32, 128, 128, 64, K128<bf16>, Mn128<bf16>, LD(16dp256b4x))
GEMM(mn_plain, f16, f32, 128, 32, 32, Mn0<f16>, Mn0<f16>, LD(16dp32b8x))
GEMM(mn_128_k_32, f16, f32, 128, 16, 32, Mn128<f16>, K32<f16>, LD(32dp32b1x), ScaleIn::Neg)
GEMM(m64_mn_32_k_128, bf16, f32, 64, 24, 128, Mn32<bf16>, AlongK<K128<bf16>>, LD(16dp256b1x))
GEMM(m64_mn_64_k_64, f16, f32, 64, 32, 64, Mn64<f16>, K64<f16>, LD(16dp32b16x), ScaleIn::One, ScaleIn::Neg)
GEMM(tf32_k, tf32, f32, 128, 32, 32, K128<tf32>, K0<tf32>, LD(16dp128b4x))
GEMM(tf32_mn, tf32, f32, 128, 64, 16, Mn128By32<tf32>, Mn128By32<tf32>, LD(32dp32b32x))
GEMM(f16_sum, f16, f16, 128, 32, 32, K64<f16>, K64<f16>, LD(32dp32b8x_16b))
GEMM(st_32x32b, f16, f32, 128, 32, 64, ST(32dp32b8x), K128<f16>, LD(16dp256b2x))
GEMM(st_16x64b, bf16, f32, 128, 32, 32, ST(16dp64b4x), Mn64<bf16>, LD(32dp32b16x))
GEMM(st_16x128b, f16, f32, 128, 32, 32, ST(16dp128b2x), K32<f16>, LD(32dp32b4x))
GEMM(st_16x256b_tf32, tf32, f32, 128, 32, 16, ST(16dp256b1x), K64<tf32>, LD(32dp32b2x))
GEMM(st_16x32bx2_m64, f16, f32, 64, 32, 32, ST(16dp32b4x), K0<f16>, LD(16dp64b8x))
