#include "sim/checks/nan_trace.hpp"

#include "sim/math/formats.hpp"

namespace warpvet::sim {
namespace {

constexpr std::size_t kMostSuspects = 8;

u64 count_nans(const GlobalMemory& memory) {
  using enum core::DType;
  u64 count = 0;
  for (const Buffer* buffer : memory.outputs()) {
    const auto dtype = buffer->dtype;
    if (dtype != f64 && dtype != f32 && dtype != f16 && dtype != bf16) continue;
    const Format format = dtype == f64 ? kF64 : dtype == f32 ? kF32 : dtype == f16 ? kF16 : kBF16;
    const std::size_t bytes = format.bits() / 8;
    for (std::size_t at = 0; at + bytes <= buffer->size; at += bytes) {
      u64 bits = 0;
      std::memcpy(&bits, static_cast<const std::byte*>(buffer->data) + at, bytes);
      count += format.is_nan(bits) ? 1 : 0;
    }
  }
  return count;
}

}  // namespace

bool NanWatch::drops(const Program& program, Witness who, bool is_comparison) {
  const Site& site = program.sites[who.op];
  const auto is_twin = [&](const Suspect& other) {
    const Site& known = program.sites[other.who.op];
    return known.line == site.line && (site.line != 0 || known.ptx_line == site.ptx_line) &&
           known.spelling == site.spelling;
  };
  if (suspects.size() < kMostSuspects && std::ranges::none_of(suspects, is_twin))
    suspects.push_back({who, is_comparison});
  return std::ranges::any_of(kept, is_twin);
}

std::optional<Witness> trace_nan(const std::vector<NanWatch::Suspect>& suspects, const GlobalMemory& memory,
                                 const std::function<bool(NanWatch&)>& run) {
  const u64 before = count_nans(memory);
  for (const NanWatch::Suspect& first : suspects) {
    // A NaN that is kept may be dropped again further on, as by the second half of a clamp.
    NanWatch watch{.kept = {first}};
    for (std::size_t tried = 0; tried < kMostSuspects; ++tried) {
      watch.suspects = suspects;
      if (!run(watch)) break;
      if (count_nans(memory) > before) return first.who;
      const auto is_next = [&](const NanWatch::Suspect& one) {
        return !one.is_comparison &&
               std::ranges::none_of(watch.kept, [&](const auto& kept) { return kept.who.op == one.who.op; });
      };
      const auto next = std::find_if(watch.suspects.begin() + std::ssize(suspects), watch.suspects.end(), is_next);
      if (next == watch.suspects.end()) break;
      watch.kept.push_back(*next);
    }
  }
  return std::nullopt;
}

}  // namespace warpvet::sim
