// Tensor memory, and the products that accumulate in it. A product has one or two slabs of 64 rows.
#pragma once

#include "recurrence/device/sm90/sync.cuh"
#include "recurrence/math/tiles.cuh"

namespace warpvet::recurrence::sm100 {

using namespace chunked;

inline constexpr u32 kTensorColumns = 512;
/// What a Strip takes there, in fp32 and packed.
inline constexpr u32 kSumColumns = 64;
inline constexpr u32 kOperandColumns = 32;

WARPVET_DEVICE void fence_before_sync() { asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory"); }
WARPVET_DEVICE void fence_after_sync() { asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory"); }

WARPVET_DEVICE void wait_for_stores() { asm volatile("tcgen05.wait::st.sync.aligned;" ::: "memory"); }

/// A kernel's one allocation, which the whole block makes together. The address comes to `mailbox`, in shared memory.
template <u32 kColumns>
WARPVET_DEVICE u32 allocate_columns(const u32& mailbox) {
  static_assert(kColumns >= 32 && kColumns <= kTensorColumns && (kColumns & (kColumns - 1)) == 0);
  if (warp_index() == 0) {
    asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], %1;" ::"r"(shared_address(&mailbox)),
                 "n"(kColumns)
                 : "memory");
    asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" ::: "memory");
  }
  fence_before_sync();
  __syncthreads();
  fence_after_sync();
  return mailbox;
}

/// By the warps that have bands, which come first.
WARPVET_DEVICE void sync_tensor_memory(int bands) {
  fence_before_sync();
  sync(Barrier::workers, 32 * bands);
  fence_after_sync();
}

/// By the same warps, which have waited for every product.
template <u32 kColumns>
WARPVET_DEVICE void free_columns(u32 address, int bands) {
  sync_tensor_memory(bands);
  if (warp_index() == 0)
    asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;" ::"r"(address), "n"(kColumns) : "memory");
}

/// A warp's band of the rows of a product. A warp reaches only its quarter of the lanes, so with two slabs the warps w
/// and w + 4 halve that quarter, and with one slab its first half is in use.
class Lanes {
 public:
  WARPVET_DEVICE Lanes(u32 memory, int warp, int slabs)
      : band(warp % 4 * slabs + warp / 4), corner_(memory + (warp % 4 * 32 + warp / 4 * kBand << 16)) {}

#define WARPVET_EIGHT(kind, it) \
  kind(it[0]), kind(it[1]), kind(it[2]), kind(it[3]), kind(it[4]), kind(it[5]), kind(it[6]), kind(it[7])
#define WARPVET_SUMS(kind, it) \
  WARPVET_EIGHT(kind, it[0]), WARPVET_EIGHT(kind, it[1]), WARPVET_EIGHT(kind, it[2]), WARPVET_EIGHT(kind, it[3])
#define WARPVET_WORDS(it) "r"(it.word[0]), "r"(it.word[1]), "r"(it.word[2]), "r"(it.word[3])
#define WARPVET_FIRST_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define WARPVET_FIRST_32 \
  WARPVET_FIRST_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"

  WARPVET_DEVICE Strip<Fragment> load(u32 column) const {
    Strip<Fragment> sums;
    asm volatile("tcgen05.ld.sync.aligned.16x256b.x8.b32 {" WARPVET_FIRST_32 "}, [%32]; tcgen05.wait::ld.sync.aligned;"
                 : WARPVET_SUMS("=f", sums)
                 : "r"(corner_ + column)
                 : "memory");
    return sums;
  }

  WARPVET_DEVICE void store(u32 column, const Strip<Fragment>& sums) const {
    asm volatile("tcgen05.st.sync.aligned.16x256b.x8.b32 [%32], {" WARPVET_FIRST_32 "};" ::WARPVET_SUMS("f", sums),
                 "r"(corner_ + column)
                 : "memory");
  }

  WARPVET_DEVICE void store(u32 column, const Strip<Packed>& operand) const {
    asm volatile("tcgen05.st.sync.aligned.16x128b.x8.b32 [%16], {" WARPVET_FIRST_16 "};" ::WARPVET_WORDS(operand[0]),
                 WARPVET_WORDS(operand[1]), WARPVET_WORDS(operand[2]), WARPVET_WORDS(operand[3]), "r"(corner_ + column)
                 : "memory");
  }

#undef WARPVET_FIRST_32
#undef WARPVET_FIRST_16
#undef WARPVET_WORDS
#undef WARPVET_SUMS
#undef WARPVET_EIGHT

  int band;

 private:
  u32 corner_;
};

/// An mbarrier by which warps and the tensor core pass tensor memory to each other. Each thread counts its own waits,
/// so nothing may signal again before all have seen the last signal.
class Handover {
 public:
  WARPVET_DEVICE explicit Handover(const u64& word) : barrier_(word) {}

  WARPVET_DEVICE void init_for_warps(int warps) const { barrier_.init_for_warps(warps); }
  WARPVET_DEVICE void init_for_products() const { barrier_.init(1); }

  /// This warp is done with its loads and stores.
  WARPVET_DEVICE void signal_as_warp() const {
    wait_for_stores();
    fence_before_sync();
    barrier_.arrive_as_warp();
  }

  /// Signals once all this thread's products are done.
  WARPVET_DEVICE void signal_after_products() const {
    asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(barrier_.address)
                 : "memory");
  }

  WARPVET_DEVICE void wait() {
    barrier_.wait(waits_++);
    fence_after_sync();
  }

  WARPVET_DEVICE void wait_as_warp() {
    wait();
    __syncwarp();
  }

 private:
  Mbarrier barrier_;
  int waits_ = 0;
};

/// Issues products over 64 terms, from one thread. Sums, and left operands there, are given by their first column.
class TensorCore {
 public:
  WARPVET_DEVICE TensorCore(u32 memory, int slabs) : memory_(memory), rows_(kSlab * slabs) {}

#define WARPVET_MMA(left) \
  "{ .reg .pred adds; setp.ne.b32 adds, %4, 0; tcgen05.mma.cta_group::1.kind::f16 [%0], " left ", %2, %3, adds; }"

  template <bool kRightRows>
  WARPVET_DEVICE void product(u32 sums, bool adds, u32 left, const Operand<kRightRows>& right,
                              u32 columns = kChunk) const {
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      asm volatile(WARPVET_MMA("[%1]")::"r"(memory_ + sums), "r"(memory_ + left + block * kOperandColumns / kBlocks),
                   "l"(descriptor(right[block])), "r"(instruction(false, kRightRows, columns)),
                   "r"(int{adds || block > 0})
                   : "memory");
    }
  }

  template <bool kLeftRows, bool kRightRows>
  WARPVET_DEVICE void product(u32 sums, bool adds, const Operand<kLeftRows>& left,
                              const Operand<kRightRows>& right) const {
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      asm volatile(WARPVET_MMA("%1")::"r"(memory_ + sums), "l"(descriptor(left[block])), "l"(descriptor(right[block])),
                   "r"(instruction(kLeftRows, kRightRows, kChunk)), "r"(int{adds || block > 0})
                   : "memory");
    }
  }

#undef WARPVET_MMA

 private:
  template <bool kTermsAreRows>
  WARPVET_DEVICE static u64 descriptor(const Operand<kTermsAreRows>& operand) {
    constexpr u64 kVersion = u64{1} << 46;
    return operand.fields() | kVersion | u64{operand.is_swizzled} << 62;
  }

  WARPVET_DEVICE u32 instruction(bool left_rows, bool right_rows, u32 columns) const {
    constexpr u32 kSumsInFp32 = 1 << 4;
    const u32 types = is_bf16() ? 1 << 7 | 1 << 10 : 0;
    return kSumsInFp32 | types | u32{left_rows} << 15 | u32{right_rows} << 16 | columns / 8 << 17 | rows_ / 16 << 24;
  }

  u32 memory_;
  u32 rows_;
};

}  // namespace warpvet::recurrence::sm100
