#include "tcgen05.cuh"

/// Holds all of the sizes at once, and then frees the first `freed` of them.
KERNEL hold(const int* sizes, int count, int freed) {
  __shared__ u32 slots[16];
#pragma unroll 1
  for (int i = 0; i < count; ++i) allocate(slots + i, sizes[i]);
  __syncwarp();
#pragma unroll 1
  for (int i = 0; i < freed; ++i) deallocate(slots[i], sizes[i]);
}

enum Slip { kNone, kRelinquishFirst, kOneLaneAllocates, kOneLaneFrees, kFreeTwice, kUseAfterFree };

KERNEL life_cycle(int* out, Slip slip) {
  __shared__ u32 slot;
  if (slip == kRelinquishFirst) relinquish();
  if (slip != kOneLaneAllocates || threadIdx.x == 0) allocate(&slot, 32);
  __syncwarp();
  relinquish();
  store(slot, threadIdx.x + 1);
  wait_for_stores();
  out[threadIdx.x] = load(slot);
  if (slip != kOneLaneFrees || threadIdx.x == 0) deallocate(slot, 32);
  if (slip == kFreeTwice) deallocate(slot, 32);
  if (slip == kUseAfterFree) store(slot, 0);
}

/// Each warp takes all of it, so the second waits for the first.
KERNEL take_turns(int* out) {
  __shared__ u32 slots[2];
  u32* slot = slots + threadIdx.x / 32;
  allocate(slot, 512);
  __syncwarp();
  store(own_lanes(*slot), threadIdx.x + 1);
  wait_for_stores();
  out[threadIdx.x] = load(own_lanes(*slot));
  deallocate(*slot, 512);
}

/// Warp 1 loads from `offset` past the cell that it stored to.
KERNEL round_trip(int* out, int offset, bool waits, bool meets) {
  __shared__ u32 slot;
  if (threadIdx.x < 32) allocate(&slot, 32);
  fenced_barrier();
  store(own_lanes(slot), threadIdx.x + 1);
  if (waits) wait_for_stores();
  out[threadIdx.x] = load(own_lanes(slot) + (threadIdx.x / 32 == 1 ? offset : 0));
  wait_for_stores();
  if (meets) fenced_barrier();
  if (threadIdx.x < 32) deallocate(slot, 32);
}

KERNEL second_allocation(int* out, bool stores_again) {
  __shared__ u32 slots[2];
  allocate(slots, 32);
  __syncwarp();
  store(slots[0], 1);
  wait_for_stores();
  deallocate(slots[0], 32);
  allocate(slots + 1, 32);
  __syncwarp();
  if (stores_again) store(slots[1], 2);
  wait_for_stores();
  out[threadIdx.x] = load(slots[1]);
  deallocate(slots[1], 32);
}
