#include "sim/load/specials.hpp"

#include <charconv>
#include <map>

#include "sim/addresses.hpp"

namespace warpvet::sim {
namespace {

using Value = u32 (*)(const Position&, u32 axis);

constexpr u32 kMultiprocessors = 132;

template <u32 kValue>
u32 always(const Position&, u32) {
  return kValue;
}

template <std::array<u32, 3> Position::* kField>
u32 along(const Position& position, u32 axis) {
  return (position.*kField)[axis];
}

Mask own_bit(const Position& position) { return kLaneBit[position.linear_thread % kLanes]; }

}  // namespace

std::optional<SpecialRegister> find_special(std::string_view name) {
  if (name.starts_with(kSharedAddress)) {
    SpecialRegister address{.value = [](const Position& at, u32 offset) { return (at.rank << kRankShift) + offset; }};
    std::from_chars(name.begin() + kSharedAddress.size(), name.end(), address.axis);
    return address;
  }
  static const std::map<std::string_view, Value> kValues = {
      {"%tid", along<&Position::thread>},
      {"%ntid", along<&Position::block_size>},
      {"%ctaid", along<&Position::block>},
      {"%nctaid", along<&Position::grid_size>},
      {"%clusterid", along<&Position::cluster>},
      {"%nclusterid", along<&Position::cluster_count>},
      {"%cluster_ctaid", along<&Position::block_in_cluster>},
      {"%cluster_nctaid", along<&Position::cluster_size>},
      {"%cluster_ctarank", [](const Position& at, u32) { return at.rank; }},
      {"%cluster_nctarank",
       [](const Position& at, u32) { return at.cluster_size[0] * at.cluster_size[1] * at.cluster_size[2]; }},
      {"%envreg1", [](const Position& at, u32) { return static_cast<u32>(at.grid_workspace >> 32); }},
      {"%envreg2", [](const Position& at, u32) { return static_cast<u32>(at.grid_workspace); }},
      {kReservedShared, [](const Position& at, u32) { return (at.rank << kRankShift) + kSharedBase; }},
      {"%laneid", [](const Position& at, u32) { return at.linear_thread % kLanes; }},
      {"%warpid", [](const Position& at, u32) { return at.linear_thread / kLanes; }},
      {"%nwarpid", always<64>},
      {"%smid", [](const Position& at, u32) { return at.linear_block % kMultiprocessors; }},
      {"%nsmid", always<kMultiprocessors>},
      {"%gridid", always<1>},
      {"%lanemask_eq", [](const Position& at, u32) { return own_bit(at); }},
      {"%lanemask_lt", [](const Position& at, u32) { return own_bit(at) - 1; }},
      {"%lanemask_le", [](const Position& at, u32) { return own_bit(at) * 2 - 1; }},
      {"%lanemask_gt", [](const Position& at, u32) { return ~(own_bit(at) * 2 - 1); }},
      {"%lanemask_ge", [](const Position& at, u32) { return ~(own_bit(at) - 1); }},
      {"%dynamic_smem_size", [](const Position& at, u32) { return at.dynamic_shared; }},
      {"%total_smem_size", [](const Position& at, u32) { return at.total_shared; }},
      {"%clock", always<0>},
      {"%clock_hi", always<0>},
      {"%clock64", always<0>},
      {"%globaltimer", always<0>},
      {"%globaltimer_lo", always<0>},
      {"%globaltimer_hi", always<0>},
      {"WARP_SZ", always<kLanes>},
  };
  u32 axis = 0;
  if (name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z")) {
    axis = static_cast<u32>(name.back() - 'x');
    name.remove_suffix(2);
  }
  const auto found = kValues.find(name);
  if (found == kValues.end()) return std::nullopt;
  return SpecialRegister{{}, found->second, axis, name == "%tid" || name == "%warpid" || name.starts_with("%lane")};
}

}  // namespace warpvet::sim
