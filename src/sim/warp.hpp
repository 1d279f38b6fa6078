// A warp: its registers, and where each of its lanes is.
//
// Lanes at one instruction form a strand. The strand that is furthest behind runs first, so strands meet again where
// their paths join. One that waits or polls gives way to the others, as independent thread scheduling promises.
#pragma once

#include <vector>

#include "sim/async.hpp"
#include "sim/checks/in_flight.hpp"
#include "sim/program.hpp"
#include "sim/reporter.hpp"

namespace warpvet::sim {

class Block;

struct Strand {
  enum class State : u8 {
    ready,
    yielded,       ///< Until the warp's next turn.
    converging,    ///< Until the lanes in `key` are with it.
    warp_barrier,  ///< Until the lanes in `key` are at one too.
    barrier,       ///< Until barrier `key` of the block opens.
  };

  u32 pc = 0;
  Mask lanes = 0;
  State state = State::ready;
  u32 key = 0;
};

class Warp {
 public:
  Warp(Block& owner, u32 number);

  void reset(const Position& start, Mask lanes);
  /// Runs for about `fuel` instructions. True if it could have gone on.
  bool take_turn(u32 fuel);

  /// The running op's lanes wait after it.
  void wait(Strand::State state, u32 key) { pause_ = {.state = state, .key = key}; }
  /// The running op looked at something that others must change, so they get their turn.
  void poll();
  /// As poll, and the op then runs again.
  void retry();
  void open_barrier(u32 key);
  /// Those of the strand that runs next, or else all.
  Mask running_lanes() const;
  Mask lanes_at(Strand::State state, u32 key) const;

  Witness witness(u32 lane) const { return {block_number_, index * kLanes + lane, op}; }
  [[noreturn]] void stop(Problem problem, Mask lanes, const std::string& deed) const;
  const std::vector<Strand>& strands() const { return strands_; }
  u64 fingerprint() const;

 private:
  std::vector<CacheLine> rows_;

 public:
  Registers registers;
  Block& block;
  u32 index;
  u32 op = 0;  ///< The one that is running, or that ran last.
  Mask live = 0;
  u64 executed = 0;
  std::vector<std::byte> local;
  Groups copies;
  Groups bulk_copies;
  InFlight in_flight;
  /// While lanes at several copies of a shuffle or a vote run it together: who they are, and what each gives.
  struct Meeting {
    Mask lanes = 0;
    Lanes<u32> offers{};
  } meeting;

 private:
  void run(Strand strand, u32 limit, u32& fuel);
  bool meet_across_copies();
  void park(Strand strand);
  void settle();

  std::vector<Strand> strands_;
  Strand pause_;
  bool retries_ = false;
  u32 block_number_ = 0;
};

}  // namespace warpvet::sim
