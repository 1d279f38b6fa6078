// The types of a tensor core's A and B.
#pragma once

#include <string_view>

#include "sim/math/formats.hpp"

namespace warpvet::sim {

/// Those of four and six bits take a byte each, except e2m1x2, s4 and u4.
enum class FactorType : u8 { f16, bf16, tf32, e4m3, e5m2, e2m3, e3m2, e2m1, e2m1x2, s8, u8, s4, u4 };

struct FactorTraits {
  std::string_view name;
  u32 width;  ///< The bits that each takes in a word.
  Format format;
  bool is_signed = true;
};

inline constexpr auto kFactorTraits = std::to_array<FactorTraits>({{"f16", 16, kF16},
                                                                   {"bf16", 16, kBF16},
                                                                   {"tf32", 32, kTF32},
                                                                   {"e4m3", 8, kE4M3},
                                                                   {"e5m2", 8, kE5M2},
                                                                   {"e2m3", 8, kE2M3},
                                                                   {"e3m2", 8, kE3M2},
                                                                   {"e2m1", 8, kE2M1},
                                                                   {"e2m1x2", 4, kE2M1},
                                                                   {"s8", 8, {}},
                                                                   {"u8", 8, {}, false},
                                                                   {"s4", 4, {}},
                                                                   {"u4", 4, {}, false}});

constexpr const FactorTraits& traits_of(FactorType type) { return kFactorTraits[static_cast<std::size_t>(type)]; }
constexpr bool is_narrow(FactorType type) { return type > FactorType::tf32; }
constexpr bool is_integer(FactorType type) { return type >= FactorType::s8; }
constexpr bool is_fp8(FactorType type) { return type == FactorType::e4m3 || type == FactorType::e5m2; }
/// In shared memory, sixteen of these lie close together at the start of each sixteen bytes.
constexpr bool is_padded(FactorType type) { return type >= FactorType::e2m3 && type <= FactorType::e2m1; }

}  // namespace warpvet::sim
