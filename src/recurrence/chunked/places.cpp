#include "recurrence/chunked/places.hpp"

#include <algorithm>

namespace warpvet::recurrence::chunked {
namespace {

/// On Hopper and on Blackwell.
constexpr int kMostSharedBytes = 227 * 1024;
constexpr int kSwizzleBytes = 1024;
constexpr int kLineBytes = 128;

/// Hands out offsets one after another. Swizzled tiles go first, and so stay aligned.
class Shelf {
 public:
  explicit Shelf(int start = 0) : end_(start) {}

  int take(std::size_t bytes, bool is_needed = true) {
    const int offset = end_;
    if (is_needed) end_ += static_cast<int>((bytes + kLineBytes - 1) / kLineBytes * kLineBytes);
    return offset;
  }

  int end() const { return end_; }

 private:
  int end_;
};

std::size_t tile_bytes(int channels) { return std::size_t{2} * kChunk * channels; }

void take_key_side(Shelf& shelf, const Problem& problem, Places& places) {
  const std::size_t keys = tile_bytes(problem.key_size);
  places.q = shelf.take(keys);
  places.k = shelf.take(keys);
  places.g = shelf.take(2 * keys, problem.gate == Gate::channel);
  places.b = shelf.take(keys, problem.erase == Erase::channel);
}

Places finished(Shelf& shelf, Places places) {
  places.barriers = shelf.take(kLineBytes);
  places.bytes = shelf.end();
  return places;
}

}  // namespace

Record record_for(const Problem& problem) {
  const bool erases = problem.erase != Erase::none;
  const bool has_tiles = problem.gate == Gate::channel;
  const std::size_t keys = tile_bytes(problem.key_size);
  Shelf shelf;
  shelf.take(sizeof(Factors));
  return {.pairs = shelf.take(kSlabBytes),
          .inverse = shelf.take(kSlabBytes, erases),
          .reading = shelf.take(keys, has_tiles),
          .erasing = shelf.take(keys, has_tiles && erases),
          .writing = shelf.take(keys, has_tiles),
          .bytes = shelf.end()};
}

Places places_to_prepare(const Problem& problem) {
  Places places{};
  Shelf shelf;
  take_key_side(shelf, problem, places);
  places.record = shelf.take(sizeof(Factors));
  places.erasures = shelf.take(sizeof(Erasures), problem.erase != Erase::none);
  places.exchange = shelf.take(2 * sizeof(BlockExchange), problem.gate == Gate::channel);
  return finished(shelf, places);
}

Places places_to_scan(const Problem& problem, int slabs, Direction direction) {
  const std::size_t values = tile_bytes(slabs * kSlab);
  Places places{};
  Shelf stage;
  places.q = stage.take(tile_bytes(problem.key_size), problem.gate != Gate::channel);
  places.k = stage.take(tile_bytes(problem.key_size), problem.gate != Gate::channel);
  places.v = places.d_o = stage.take(values);
  places.w = stage.take(values, problem.erase == Erase::channel && direction == Direction::forward);
  places.record = stage.take(record_for(problem).bytes);
  places.stage_bytes = (stage.end() + kSwizzleBytes - 1) / kSwizzleBytes * kSwizzleBytes;
  const int room = kMostSharedBytes - static_cast<int>(values) - kLineBytes;
  places.stages = std::min(room / places.stage_bytes, kMostStages);
  Shelf shelf(places.stages * places.stage_bytes);
  places.result = shelf.take(values);
  return finished(shelf, places);
}

Places places_for_gradients(const Problem& problem) {
  const bool erases = problem.erase != Erase::none;
  const std::size_t values = tile_bytes(problem.value_size);
  const std::size_t state = values * problem.key_size / kChunk;
  Places places{};
  Shelf shelf;
  take_key_side(shelf, problem, places);
  places.d_o = shelf.take(values);
  places.d_y = shelf.take(values, erases);
  places.u = shelf.take(values);
  places.state = shelf.take(state);
  places.d_state = shelf.take(state);
  places.pair_gradients = shelf.take(tile_bytes(erases ? 2 * kChunk : kChunk));
  places.record = shelf.take(2 * sizeof(Factors));
  places.token_sums = shelf.take(sizeof(TokenSums));
  return finished(shelf, places);
}

Places places_for_backward(const Problem& problem) {
  const bool erases = problem.erase != Erase::none;
  const std::size_t values = tile_bytes(problem.value_size);
  const std::size_t state = values * problem.key_size / kChunk;
  Places places{};
  Shelf stage;
  take_key_side(stage, problem, places);
  places.stage_bytes = stage.end();
  Shelf shelf(2 * stage.end());
  places.d_o = shelf.take(values);
  places.v = shelf.take(values);
  places.d_y = shelf.take(values, erases);
  places.u = shelf.take(values);
  places.state = shelf.take(state);
  places.d_state = shelf.take(state);
  places.pairs = shelf.take(kSlabBytes);
  places.inverse = shelf.take(kSlabBytes, erases);
  places.pair_gradients = shelf.take(kSlabBytes);
  places.record = shelf.take(2 * sizeof(Factors));
  places.token_sums = shelf.take(sizeof(PairedSums));
  return finished(shelf, places);
}

}  // namespace warpvet::recurrence::chunked
