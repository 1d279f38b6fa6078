// A warp's columns of the state or of its gradient, in registers.
//
// Rows past K stay zero. Columns past V may hold anything, and no sum takes them in.
#pragma once

#include "recurrence/backends/portable/segment.cuh"

namespace warpvet::recurrence::portable {

/// A number for each of the warp's columns, known to every lane.
struct Columns {
  /// From the cells of one token.
  __device__ Columns(float cell_value, int step) {
#pragma unroll
    for (int column = 0; column < kColumns; ++column)
      values[column] = __shfl_sync(kWholeWarp, cell_value, step * kColumns + column);
  }

  float values[kColumns];
};

template <int kRows>
struct Slice {
  static_assert(kColumns == 4, "a lane's row is a float4");
  using KeyVector = float[32 * kRows];

  __device__ Slice(const Head& owner, int tile)
      : head(owner),
        first_column(tile * kTileColumns + warp() * kColumns),
        columns(owner.problem.value_size - first_column) {}

  __device__ bool exists() const { return columns > 0; }

  __device__ void scale_rows(const KeyVector& factors) {
    each([&](int slot, int column) { at[slot][column] *= factors[slot * 32 + lane()]; });
  }

  __device__ void add_outer(const KeyVector& left, const Columns& right) {
    each([&](int slot, int column) {
      const float sum = at[slot][column] + left[slot * 32 + lane()] * right.values[column];
      at[slot][column] = head.has_key(slot) ? sum : 0;
    });
  }

  /// S^T weights, at the column of this lane's cell. The first two exchanges each halve what a lane carries.
  __device__ float column_sum(const KeyVector& weights) const {
    float sums[kColumns] = {};
    each([&](int slot, int column) { sums[column] += weights[slot * 32 + lane()] * at[slot][column]; });
    const auto halve = [](float low, float high, int bit) {
      const bool is_high = (lane() & bit) != 0;
      return (is_high ? high : low) + __shfl_xor_sync(kWholeWarp, is_high ? low : high, bit);
    };
    float sum = halve(halve(sums[0], sums[1], 1), halve(sums[2], sums[3], 1), 2);
#pragma unroll
    for (int distance = kColumns; distance < 32; distance *= 2) sum += __shfl_xor_sync(kWholeWarp, sum, distance);
    return sum;
  }

  __device__ float row_sum(int slot, const float (&weights)[kColumns]) const {
    float sum = 0;
#pragma unroll
    for (int column = 0; column < kColumns; ++column)
      sum = column < columns ? sum + at[slot][column] * weights[column] : sum;
    return sum;
  }

  /// S to P = Diag(exp g) S.
  __device__ void decay(const Keys<kRows>& keys, int step) {
    if (head.problem.gate != Gate::none) scale_rows(keys.decay[step]);
  }

  /// P to S' = P + k u^T.
  __device__ void write(const Keys<kRows>& keys, int step, Cell& cell) {
    const Erase erase = head.problem.erase;
    const float recalled = erase == Erase::none ? 0 : column_sum(keys.eraser[step]);
    if (cell.step == step) {
      cell.recalled = recalled;
      cell.update = erase == Erase::none     ? cell.v
                    : erase == Erase::scalar ? cell.w * (cell.v - recalled)
                                             : cell.w * cell.v - recalled;
    }
    add_outer(keys.k[step], Columns(cell.update, step));
  }

  /// From the caller's states, which are zeros if null.
  __device__ void read_state(const float* states) {
    each([&](int slot, int column) { at[slot][column] = 0; });
    if (states == nullptr) return;
    if (has_whole_rows()) {
      each_row([&](int slot) { set_row(slot, *reinterpret_cast<const float4*>(states + state_index(slot, 0))); });
    } else {
      each_element([&](int slot, int column) { at[slot][column] = states[state_index(slot, column)]; });
    }
  }

  __device__ void write_state(float* states) const {
    if (states == nullptr) return;
    if (has_whole_rows()) {
      each_row([&](int slot) { *reinterpret_cast<float4*>(states + state_index(slot, 0)) = row(slot); });
    } else {
      each_element([&](int slot, int column) { states[state_index(slot, column)] = at[slot][column]; });
    }
  }

  // A tile in scratch memory is [slot][thread], and a thread reads only what it wrote.
  static constexpr int kTileVectors = kRows * kThreads;

  __device__ void park(float4* tile) const {
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) tile[slot * kThreads + threadIdx.x] = row(slot);
  }

  __device__ void resume(const float4* tile) {
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) set_row(slot, tile[slot * kThreads + threadIdx.x]);
  }

  const Head& head;
  int first_column;
  int columns;  ///< From `first_column` to V.
  float at[kRows][kColumns];

 private:
  __device__ bool has_whole_rows() const {
    return !head.problem.state_v_first && head.problem.value_size % kColumns == 0;
  }

  __device__ std::int64_t state_index(int slot, int column) const {
    return head.problem.state_index(head.sequence, head.index, slot * 32 + lane(), first_column + column);
  }

  __device__ float4 row(int slot) const { return {at[slot][0], at[slot][1], at[slot][2], at[slot][3]}; }

  __device__ void set_row(int slot, float4 values) {
    at[slot][0] = values.x;
    at[slot][1] = values.y;
    at[slot][2] = values.z;
    at[slot][3] = values.w;
  }

  template <class Visit>
  __device__ static void each(Visit visit) {
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
#pragma unroll
      for (int column = 0; column < kColumns; ++column) visit(slot, column);
    }
  }

  // These two visit only what the caller's states have.
  template <class Visit>
  __device__ void each_row(Visit visit) const {
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      if (head.has_key(slot) && exists()) visit(slot);
    }
  }

  template <class Visit>
  __device__ void each_element(Visit visit) const {
    each([&](int slot, int column) {
      if (head.has_key(slot) && column < columns) visit(slot, column);
    });
  }
};

}  // namespace warpvet::recurrence::portable
