// A warpgroup's products of 64 x 64, over 64 terms a call.
#pragma once

#include "recurrence/device/sm90/sync.cuh"
#include "recurrence/math/tiles.cuh"

namespace warpvet::recurrence::sm90 {

using namespace chunked;

template <bool kTermsAreRows>
WARPVET_DEVICE u64 descriptor(const Operand<kTermsAreRows>& operand) {
  return operand.fields() | u64{operand.is_swizzled} << 62;
}

/// Holds the compiler's reads and writes of these registers on their side of a fence or a wait.
WARPVET_DEVICE void pin(Strip<Fragment>& sums) {
  WARPVET_UNROLLED (int at = 0; at < 8 * kBlocks; ++at) asm volatile("" : "+f"(sums[at / 8][at % 8])::"memory");
}

WARPVET_DEVICE void pin(Strip<Packed>& operand) {
  WARPVET_UNROLLED (int at = 0; at < 4 * kBlocks; ++at) asm volatile("" : "+r"(operand[at / 4].word[at % 4])::"memory");
}

template <class T, int kCount>
WARPVET_DEVICE void pin(T (&strips)[kCount]) {
  WARPVET_UNROLLED (int at = 0; at < kCount; ++at) pin(strips[at]);
}

/// Opens a batch of products. It is given the registers that they read.
template <class... Strips>
WARPVET_DEVICE void begin(Strips&... strips) {
  (pin(strips), ...);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

WARPVET_DEVICE void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Until all but the last `kPending` batches are done. It is given the sums that they wrote.
template <int kPending = 0, class... Strips>
WARPVET_DEVICE void await(Strips&... sums) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
  (pin(sums), ...);
}

#define WARPVET_SQUARE(it) \
  "+f"(it[0]), "+f"(it[1]), "+f"(it[2]), "+f"(it[3]), "+f"(it[4]), "+f"(it[5]), "+f"(it[6]), "+f"(it[7])
#define WARPVET_SUMS(it) WARPVET_SQUARE(it[0]), WARPVET_SQUARE(it[1]), WARPVET_SQUARE(it[2]), WARPVET_SQUARE(it[3])
#define WARPVET_WGMMA                                                                                      \
  "{ .reg .pred adds; setp.ne.b32 adds, %32, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32." WARPVET_TYPE  \
  "." WARPVET_TYPE                                                                                         \
  " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, " \
  "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "

template <bool kRightRows>
WARPVET_DEVICE void wgmma(Strip<Fragment>& sums, bool adds, const Packed& left, const Operand<kRightRows>& right) {
  asm volatile(WARPVET_WGMMA "{%33, %34, %35, %36}, %37, adds, 1, 1, %38; }"
               : WARPVET_SUMS(sums)
               : "r"(int{adds}), "r"(left.word[0]), "r"(left.word[1]), "r"(left.word[2]), "r"(left.word[3]),
                 "l"(descriptor(right)), "n"(int{kRightRows})
               : "memory");
}

template <bool kLeftRows, bool kRightRows>
WARPVET_DEVICE void wgmma(Strip<Fragment>& sums, bool adds, const Operand<kLeftRows>& left,
                          const Operand<kRightRows>& right) {
  asm volatile(WARPVET_WGMMA "%33, %34, adds, 1, 1, %35, %36; }"
               : WARPVET_SUMS(sums)
               : "r"(int{adds}), "l"(descriptor(left)), "l"(descriptor(right)), "n"(int{kLeftRows}),
                 "n"(int{kRightRows})
               : "memory");
}

#undef WARPVET_WGMMA
#undef WARPVET_SUMS
#undef WARPVET_SQUARE

/// sums = left right, or sums += if it `adds`. Each side gives its terms sixteen at a time.
template <class Left, class Right>
WARPVET_DEVICE void product(Strip<Fragment>& sums, bool adds, const Left& left, const Right& right) {
  WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) wgmma(sums, adds || block > 0, left[block], right[block]);
}

}  // namespace warpvet::recurrence::sm90
