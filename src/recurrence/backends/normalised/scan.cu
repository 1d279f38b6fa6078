// Normalised linear attention. With z the sum of k so far, f_t = scale / (scale q_t . z_t + epsilon), and the overlap
// d_t = o_t . dO_t, every result is one scan:
//
//   y_t = sum over j up to t of (target_t . source_j + target weight_t * source weight_j) content_j
//
//                 order     target   source   content   weights     result
//   o, overlaps   forward   q        k        v                     f y, with f from a content of ones
//   dq            forward   dO       v        k         -d and 1    f y
//   dk            reverse   v        dO       f q       1 and -d    y
//   dv            reverse   k        q        f dO                  y
//
// Where v or k has a mean, dq and dk are small differences of large sums. So the overlaps are found again in fp32, and
// the state and the pairs enter their products as two parts each. Where V is too wide for one launch, dq and dk take it
// in stretches, and carry y from launch to launch in fp32.
//
// A block has a slab of the content of one head. Four warps hold a band of the state each, and a fifth the sum of keys.
//
//   all load a chunk | each makes two blocks of pairs; state * targets; state += | pairs * contents | f | results
#include "recurrence/activation.hpp"
#include "recurrence/backends/normalised/job.hpp"
#include "recurrence/backends/normalised/terms.cuh"
#include "recurrence/device/sm80/copies.cuh"
#include "recurrence/math/state_view.cuh"
#include "recurrence/math/tiles.cuh"

namespace warpvet::recurrence::normalised {
namespace {

WARPVET_DEVICE bool is_causal(int element) { return Fragment::column(element) <= Fragment::row(element); }

template <int kSlabs>
class Scan {
 public:
  WARPVET_DEVICE explicit Scan(const Job& job)
      : job_(job),
        problem_(job.problem),
        tiles_(shared_storage<Storage<kSlabs>>()),
        slab_(blockIdx.x % slabs_of(job.content.channels)),
        state_number_(blockIdx.x / slabs_of(job.content.channels)),
        span_(problem_.span(state_number_ / problem_.heads)),
        warp_(warp_index()) {}

  WARPVET_DEVICE void run() {
    read_state();
    for (first_ = 0; first_ < span_.length; first_ += kChunk) {
      load_chunk();
      __syncthreads();
      make_pairs();
      Strip<Term> contents{};
      Strip<Fragment> y{};
      if (works()) {
        contents = read_contents();
        pass_state(contents, y);
      }
      __syncthreads();
      if (works()) add_pairs(contents, y);
      if (has_band() && job_.carried != nullptr) carry(y);
      if (divides()) {
        if (!has_band()) publish_factors(y);
        __syncthreads();
      }
      if (has_band() && is_last_stretch()) give(y);
      __syncthreads();
      if (job_.result == Result::overlaps) write_overlaps();
    }
    write_state();
  }

 private:
  WARPVET_DEVICE void load_chunk() {
    load_tile(view(tiles_.targets), job_.target, job_.first_slab, kSlabs);
    load_tile(view(tiles_.sources), job_.source, job_.first_slab, kSlabs);
    load_tile(view(tiles_.contents), job_.content, slab_, 1);
    if (const int row = threadIdx.x; row < kChunk && !divides()) {
      float factor = 0, overlap = 0;
      if (has_row(row)) {
        const int shares = slabs_of(problem_.value_size);
        factor = job_.factors[row_index(row)];
        for (int share = 0; share < shares; ++share) overlap += job_.overlaps[row_index(row) * shares + share];
      }
      tiles_.factors[row] = factor;
      tiles_.target_weights[row] = job_.result == Result::d_q ? -overlap : 1;
      tiles_.source_weights[row] = job_.result == Result::d_q ? 1 : -overlap;
    }
    wait_for_pieces();
  }

  /// Eight lanes take a row of each slab.
  WARPVET_DEVICE void load_tile(Swizzled tile, const Side& side, int first_slab, int slabs) const {
    const int column = threadIdx.x % 8 * 8;
    for (int row = threadIdx.x / 8; row < kChunk; row += 4 * kWarps) {
      const Half* start = row_of(side.rows, has_row(row) ? row : 0, side.has_key_heads);
      WARPVET_UNROLLED (int slab = 0; slab < slabs; ++slab) {
        const int channel = (first_slab + slab) * kSlab + column;
        const bool exists = has_row(row) && channel < side.channels;
        copy_piece(tile.slab(slab).at(row, column), start + (exists ? channel : 0), exists);
      }
    }
  }

  WARPVET_DEVICE void make_pairs() const {
#pragma unroll 1
    for (int index = warp_; index < kBlocks * (kBlocks + 1) / 2; index += kWarps) {
      const int row = index >= 6 ? 3 : index >= 3 ? 2 : min(index, 1), column = index - row * (row + 1) / 2;
      Fragment pairs{};
      if (takes_weights())
        pairs = Fragment::by_row(tiles_.target_weights + kBand * row) * columns(tiles_.source_weights, column);
      WARPVET_UNROLLED (int block = 0; block < kSlabs * kBlocks; ++block)
        pairs =
            multiply(load(view(tiles_.targets), row, block), load_right(view(tiles_.sources), column, block), pairs);
      store_parts(pair_part(index, 0), pair_part(index, 1),
                  Fragment::of([&](int at) { return column < row || is_causal(at) ? pairs[at] : 0.0F; }));
    }
  }

  WARPVET_DEVICE Strip<Term> read_contents() const {
    if (!has_band()) return strip_of([](int) { return term_of(pack(Fragment::filled(1))); });
    const Strip<Packed> given = load_band(view(tiles_.contents), warp_);
    Strip<Term> contents = strip_of([&](int block) { return term_of(given[block]); });
    if (is_reverse())
      contents = strip_of([&](int block) { return rounded(unpack(given[block]) * columns(tiles_.factors, block)); });
    if (job_.result == Result::overlaps) {
      __syncwarp();
      for_band_pieces([&](u32 place, Half* piece, bool exists) { copy_piece(place, piece, exists); });
    }
    return contents;
  }

  /// Reads the state into y, and adds the chunk to it.
  WARPVET_DEVICE void pass_state(const Strip<Term>& contents, Strip<Fragment>& y) {
    WARPVET_UNROLLED (int term = 0; term < kSlabs * kBlocks; ++term) {
      Fragment& state = state_[term / kBlocks][term % kBlocks];
      const auto parts = split(state);
      // Tensor cores round toward zero, which would add up along a sequence.
      Fragment added{};
      WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
        const Term targets = term_of(load_right(view(tiles_.targets), block, term));
        y[block] = multiply(parts.high, targets, multiply(parts.low, targets, y[block]));
        added = multiply(contents[block], term_of(load_right_transposed(view(tiles_.sources), block, term)), added);
      }
      state += added;
    }
    if (!takes_weights()) return;
    const Fragment sum = Fragment::of([&](int at) { return (at & 2) == 0 ? sum_.x : sum_.y; });
    float2 shares{};
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      y[block] += sum * columns(tiles_.target_weights, block);
      add_row_dots(shares, unpack(contents[block]), columns(tiles_.source_weights, block));
    }
    sum_ = {sum_.x + sum_of_lanes<4>(shares.x), sum_.y + sum_of_lanes<4>(shares.y)};
  }

  WARPVET_DEVICE void add_pairs(const Strip<Term>& contents, Strip<Fragment>& y) const {
    WARPVET_UNROLLED (int row = 0; row < kBlocks; ++row) {
      WARPVET_UNROLLED (int column = 0; column <= row; ++column) {
        const Term own = column < row ? contents[column] : take_out_non_finite(contents[column], y[row]);
        const int index = row * (row + 1) / 2 + column;
        const auto pairs = load_parts(pair_part(index, 0), pair_part(index, 1));
        y[row] = multiply(own, pairs.high, multiply(own, pairs.low, y[row]));
      }
    }
  }

  /// Through the zeros above the diagonal, such a content would reach earlier tokens. It spoils the others here.
  WARPVET_DEVICE static Term take_out_non_finite(const Term& contents, Fragment& y) {
    const Fragment wide = unpack(contents);
    FiniteCheck check;
    WARPVET_UNROLLED (int at = 0; at < 8; ++at) check.checked(wide[at]);
    if (__all_sync(kAllLanes, check.all_were_finite())) return contents;
    const Fragment reached = multiply(pack(Fragment::of([&](int at) { return isfinite(wide[at]) ? 0.0F : 1.0F; })),
                                      pack(Fragment::of([](int at) { return is_causal(at) ? 1.0F : 0.0F; })));
    y = Fragment::of([&](int at) { return reached[at] > 0 ? NAN : y[at]; });
    return rounded(finite_or_zero(wide));
  }

  /// Adds the earlier stretches' share of y, and leaves the sum for the next.
  WARPVET_DEVICE void carry(Strip<Fragment>& y) const {
    const int channels = slabs_of(job_.content.channels) * kSlab;
    WARPVET_UNROLLED (int at = 0; at < 8 * kBlocks; ++at) {
      const int row = at / 8 * kBand + Fragment::column(at % 8);
      if (!has_row(row)) continue;
      float& carried = job_.carried[row_index(row) * channels + first_channel() + Fragment::row(at % 8)];
      if (job_.first_slab > 0) y[at / 8][at % 8] += carried;
      if (!is_last_stretch()) carried = y[at / 8][at % 8];
    }
  }

  /// Every row of this warp's y is the same, so each lane takes two of its columns.
  WARPVET_DEVICE void publish_factors(const Strip<Fragment>& y) const {
    const Fragment own = own_block(y, lane() / 8);
    const bool is_right = (lane() & 4) != 0;
    const auto factor = [&](float sum) {
      return problem_.scale / (problem_.scale * sum + static_cast<float>(kDenominatorEpsilon));
    };
    reinterpret_cast<float2*>(tiles_.factors)[lane()] = {factor(is_right ? own[4] : own[0]),
                                                         factor(is_right ? own[5] : own[1])};
  }

  WARPVET_DEVICE void give(Strip<Fragment>& y) const {
    const Swizzled tile = view(tiles_.contents);
    if (!is_reverse()) scale_columns(y, tiles_.factors);
    if (job_.result == Result::overlaps) {
      wait_for_pieces();
      __syncwarp();
      // A row past V has zeros in dO, and is spoiled only where every row is.
      WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
        store_column_sums(tiles_.overlaps[warp_] + kBand * block,
                          y[block] * unpack(load_transposed(tile, block, warp_)));
      }
      if (const int row = threadIdx.x; slab_ == 0 && row < kChunk && has_row(row))
        job_.factors[row_index(row)] = tiles_.factors[row];
      return;
    }
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) store_transposed(tile, block, warp_, pack(y[block]));
    __syncwarp();
    for_band_pieces([&](u32 place, Half* piece, bool exists) {
      if (exists) *reinterpret_cast<uint4*>(piece) = shared<uint4>(place);
    });
  }

  WARPVET_DEVICE void write_overlaps() const {
    const int row = threadIdx.x;
    if (row >= kChunk || !has_row(row)) return;
    float sum = 0;
    WARPVET_UNROLLED (int band = 0; band < kBlocks; ++band) sum += tiles_.overlaps[band][row];
    job_.overlaps[row_index(row) * slabs_of(problem_.value_size) + slab_] = sum;
  }

  /// Of this warp's band of the contents, each with its place in `out`.
  template <class Take>
  WARPVET_DEVICE void for_band_pieces(Take take) const {
    const int column = kBand * warp_ + lane() % 2 * 8, channel = slab_ * kSlab + column;
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      const int row = kBand * block + lane() / 2;
      const bool exists = has_row(row) && channel < job_.content.channels;
      take(view(tiles_.contents).at(row, column), row_of(job_.out, exists ? row : 0, false) + (exists ? channel : 0),
           exists);
    }
  }

  WARPVET_DEVICE void read_state() {
    WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) {
      if (has_band() && job_.entering_state != nullptr)
        state_of(job_.entering_state).read(job_.first_slab + slab, first_channel(), state_[slab]);
    }
    for_key_sums(job_.entering_sum, [](float& own, const float& given, bool) { own = given; });
  }

  WARPVET_DEVICE void write_state() {
    FiniteCheck unused;
    WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) {
      if (has_band() && job_.leaving_state != nullptr)
        state_of(job_.leaving_state).write(slab, first_channel(), state_[slab], unused);
    }
    for_key_sums(job_.leaving_sum, [](const float& own, float& wanted, bool is_first_copy) {
      if (is_first_copy) wanted = own;
    });
  }

  /// Pairs each of this lane's copies of the sum of keys with the caller's.
  template <class Visit>
  WARPVET_DEVICE void for_key_sums(float* sums, Visit visit) {
    if (sums == nullptr) return;
    sums += std::int64_t{state_number_} * problem_.key_size;
    if (takes_weights() && has_band()) {
      const int key = first_channel() + Fragment::row(0);
      if (key < problem_.key_size) visit(sum_.x, sums[key], lane() % 4 == 0);
      if (key + 8 < problem_.key_size) visit(sum_.y, sums[key + 8], lane() % 4 == 0);
    } else if (divides() && !has_band()) {
      WARPVET_UNROLLED (int term = 0; term < kSlabs * kBlocks; ++term) {
        WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
          if (kBand * term + at / 4 * 8 >= problem_.key_size) continue;
          visit(state_[term / kBlocks][term % kBlocks][at], sums[kBand * term + Fragment::column(at)],
                slab_ == 0 && Fragment::row(at) == 0);
        }
      }
    }
  }

  /// dq and dk have the keys as their content, and so see the state transposed.
  WARPVET_DEVICE StateView state_of(float* states) const {
    return {states + std::int64_t{state_number_} * problem_.key_size * problem_.value_size, job_.target.channels,
            job_.content.channels, problem_.state_v_first != has_weights()};
  }

  /// A reverse scan's tiles have the tokens in its own order.
  WARPVET_DEVICE int token_of(int row) const {
    return span_.first + (is_reverse() ? span_.length - 1 - first_ - row : first_ + row);
  }

  WARPVET_DEVICE Half* row_of(const Rows& rows, int row, bool has_key_heads) const {
    return rows.at<Half>(span_.batch, token_of(row), has_key_heads ? problem_.key_head(head()) : head());
  }

  WARPVET_DEVICE std::int64_t row_index(int row) const {
    return (std::int64_t{span_.batch} * problem_.tokens + token_of(row)) * problem_.heads + head();
  }

  WARPVET_DEVICE uint4& pair_part(int index, int part) const {
    return reinterpret_cast<uint4&>(tiles_.pairs[index][part][lane()]);
  }

  WARPVET_DEVICE int head() const { return state_number_ % problem_.heads; }
  WARPVET_DEVICE int first_channel() const { return slab_ * kSlab + kBand * warp_; }
  WARPVET_DEVICE bool has_row(int row) const { return first_ + row < span_.length; }
  WARPVET_DEVICE bool has_band() const { return warp_ < kBlocks; }
  WARPVET_DEVICE bool works() const { return has_band() || divides(); }
  WARPVET_DEVICE bool divides() const { return job_.result <= Result::overlaps; }
  WARPVET_DEVICE bool is_reverse() const { return job_.result >= Result::d_k; }
  WARPVET_DEVICE bool has_weights() const { return job_.result == Result::d_q || job_.result == Result::d_k; }
  WARPVET_DEVICE bool takes_weights() const { return has_weights() && job_.first_slab == 0; }
  WARPVET_DEVICE bool is_last_stretch() const { return (job_.first_slab + kSlabs) * kSlab >= job_.target.channels; }

  const Job& job_;
  const Problem& problem_;
  Storage<kSlabs>& tiles_;
  int slab_, state_number_;
  Span span_;
  int warp_;
  int first_ = 0;  ///< The chunk's first row, along the scan.
  Strip<Fragment> state_[kSlabs] = {};
  float2 sum_{};  ///< Of the weighted contents, for this lane's two rows.
};

}  // namespace

// By the channels of a target.
extern "C" {
__global__ __launch_bounds__(32 * kWarps, 2) void normalised_64(const __grid_constant__ Job job) { Scan<1>(job).run(); }
__global__ __launch_bounds__(32 * kWarps, 2) void normalised_128(const __grid_constant__ Job job) {
  Scan<2>(job).run();
}
__global__ __launch_bounds__(32 * kWarps, 1) void normalised_256(const __grid_constant__ Job job) {
  Scan<4>(job).run();
}
}

}  // namespace warpvet::recurrence::normalised
