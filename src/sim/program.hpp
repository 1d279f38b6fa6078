// A kernel, decoded once: its calls inlined, its registers given rows, each instruction a closure.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sim/lanes.hpp"

namespace warpvet::sim {

class Warp;

enum class Flow : u8 {
  plain,
  branch,
  exit,
  pausing,     ///< It may make its lanes wait or yield.
  collective,  ///< As pausing, and it runs only once all of `members` have reached it.
};

struct Op {
  void (*run)(const void* closure, Warp& warp, Mask lanes) = nullptr;
  const void* closure = nullptr;
  Slot guard;
  Slot members;
  u32 target = 0;
  Flow flow = Flow::plain;
  bool may_meet_flight = false;  ///< It names a register that can hold an asynchronous result.
};

/// What only the checks need to know of an op.
struct Site {
  std::string spelling;
  std::string file;
  int line = 0;
  std::string inlined;  ///< "file:line", where the code came from another file.
  int ptx_line = 0;
  std::vector<u32> reads;  ///< Registers, by number.
  std::vector<u32> writes;
  bool is_guarded = false;
  bool is_move = false;
  bool is_wgmma = false;
  bool is_tcgen05 = false;
  /// What a shuffle or a vote gives to the other lanes, which may be at another copy of it.
  std::optional<Slot> offer;
  bool offers_predicate = false;
};

struct Position {
  std::array<u32, 3> thread, block_size, block, grid_size;
  std::array<u32, 3> block_in_cluster, cluster_size, cluster, cluster_count;
  u32 linear_thread, linear_block, rank, dynamic_shared, total_shared;
  u64 grid_workspace;
};

struct SpecialRegister {
  Slot slot;
  u32 (*value)(const Position& position, u32 axis);
  u32 axis;
  bool is_per_thread;  ///< And then the same in every block.
};

struct Parameter {
  std::string name;
  std::string type;
  u32 offset = 0;
  u32 bytes = 0;
};

struct Program {
  std::string name;
  std::vector<Op> ops;
  std::vector<Site> sites;
  std::vector<std::shared_ptr<const void>> closures;
  std::vector<CacheLine> constants;
  std::vector<SpecialRegister> specials;
  std::vector<Parameter> parameters;
  std::vector<u64> required_block;
  std::vector<u64> required_cluster;
  u64 most_threads = 1024;
  u64 most_ranks = UINT64_MAX;
  u32 register_count = 0;
  u32 register_bytes = 0;
  u32 ordinary_register_bytes = 0;  ///< The special ones lie after them.
  u32 parameter_bytes = 0;
  u32 local_bytes = 0;
  u32 static_shared_bytes = 0;
  u32 reserved_shared_bytes = 0;  ///< The first of those, which belong to cooperative groups.
  /// The narrowest write to each space, which is as finely as races need tracking.
  u32 shared_grain = 16;
  u32 global_grain = 16;
  /// Atomics or flags in global memory make the order of blocks matter.
  bool blocks_interact = false;
  /// It has an atomic or volatile read whose value is used, in any space.
  bool reads_flags = false;
};

}  // namespace warpvet::sim
