// The inline PTX that the kernels share. A kernel's twin is the same kernel with other arguments.
#pragma once

#define KERNEL extern "C" __global__ void
#define INLINE __device__ __forceinline__

using u32 = unsigned;
using u64 = unsigned long long;

struct alignas(64) TensorMap {
  char bytes[128];
};

INLINE u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }
INLINE void barrier_sync(int id, int threads) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory"); }
INLINE void barrier_arrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}
INLINE void fence_proxy() { asm volatile("fence.proxy.async;" ::: "memory"); }

INLINE int load_acquire(const int* flag) {
  int value;
  asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
  return value;
}

INLINE void store_release(int* flag, int value) {
  asm volatile("st.release.gpu.b32 [%0], %1;" ::"l"(flag), "r"(value) : "memory");
}

INLINE void mbarrier_init(u64* barrier, int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals) : "memory");
  fence_proxy();
}

INLINE void mbarrier_arrive(u64* barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

INLINE void mbarrier_expect(u64* barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
               : "memory");
}

INLINE bool mbarrier_try(u64* barrier, int parity) {
  int done;
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
               : "=r"(done)
               : "r"(shared_address(barrier)), "r"(parity)
               : "memory");
  return done;
}

INLINE void mbarrier_wait(u64* barrier, int parity) {
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }" ::"r"(
                   shared_address(barrier)),
               "r"(parity)
               : "memory");
}

INLINE void bulk_load(void* to, const void* from, int bytes, u64* barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   shared_address(to)),
               "l"(from), "r"(bytes), "r"(shared_address(barrier))
               : "memory");
}

/// Sixteen halves along K, unswizzled: each eight rows take 256 bytes.
INLINE u64 matrix_descriptor(const void* tile) { return shared_address(tile) >> 4 | 8ULL << 16 | 16ULL << 32; }

constexpr u32 kTwoHalfOnes = 0x3C003C00;
