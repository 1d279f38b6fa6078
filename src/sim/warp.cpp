#include "sim/warp.hpp"

#include <utility>

#include "core/random.hpp"
#include "sim/block.hpp"

namespace warpvet::sim {

using enum Strand::State;

Warp::Warp(Block& owner, u32 number)
    : rows_(owner.program.register_bytes / sizeof(CacheLine)),
      registers(reinterpret_cast<std::byte*>(rows_.data()),
                reinterpret_cast<const std::byte*>(owner.program.constants.data())),
      block(owner),
      index(number),
      local(std::size_t{owner.program.local_bytes} * kLanes) {}

void Warp::reset(const Position& start, Mask lanes) {
  std::fill_n(rows_.begin(), block.program.ordinary_register_bytes / sizeof(CacheLine), CacheLine{});
  std::ranges::fill(local, std::byte{block.launch.poison});
  for (const SpecialRegister& special : block.program.specials) {
    const u32 common = special.value(start, special.axis);
    for (u32 lane = 0; !special.is_per_thread && lane < kLanes; ++lane) registers.put(special.slot, lane, common);
    for (u32 lane = 0; special.is_per_thread && block_number_ == 0 && lane < kLanes; ++lane) {
      Position position = start;
      position.linear_thread = index * kLanes + lane;
      position.thread = coordinates(position.linear_thread, block.launch.block);
      registers.put(special.slot, lane, special.value(position, special.axis));
    }
  }
  block_number_ = start.linear_block + 1;
  live = lanes;
  executed = 0;
  strands_.assign(1, {.lanes = lanes});
  in_flight.reset();
}

bool Warp::take_turn(u32 fuel) {
  for (Strand& strand : strands_) {
    if (strand.state == yielded) strand.state = ready;
  }
  while (true) {
    settle();
    const auto is_ready = [](const Strand& strand) { return strand.state == ready; };
    const auto first = std::ranges::find_if(strands_, is_ready);
    if (first == strands_.end() && strands_.size() > 1 && meet_across_copies()) continue;
    if (first == strands_.end()) return false;
    if (fuel == 0) return true;
    const Strand strand = *first;
    strands_.erase(first);
    const auto second = std::ranges::find_if(strands_, is_ready);
    run(strand, second == strands_.end() ? UINT32_MAX : second->pc, fuel);
  }
}

/// Until the strand splits or pauses, or gets as far as the next one, at `limit`.
void Warp::run(Strand strand, u32 limit, u32& fuel) {
  const Op* const ops = block.program.ops.data();
  u8* const uses = block.reporter.uses.data();
  const Mask active = strand.lanes;
  u32 pc = strand.pc;
  u32 left = fuel;
  Strand split{};
  for (; left != 0 && pc < limit && split.lanes == 0; --left) {
    const Op& next = ops[pc];
    const Mask lanes = active & registers.predicate(next.guard);
    uses[pc] |= (lanes != 0 ? kRan : 0) | (lanes != active ? kWasGuardedOff : 0);
    op = pc++;
    if (lanes == 0) continue;
    if (next.may_meet_flight && in_flight.is_watching()) in_flight.inspect(*this, lanes);
    if (next.flow == Flow::plain) {
      next.run(next.closure, *this, lanes);
    } else if (next.flow == Flow::branch) {
      if (lanes == active) {
        pc = next.target;
      } else {
        split = {next.target, lanes};
      }
    } else if (next.flow == Flow::exit) {
      split = {pc, lanes};
      live &= ~lanes;
    } else {
      Mask members = 0;
      if (next.flow == Flow::collective && active != live) {
        for_lanes(lanes, [&](u32 lane) { members |= registers.get32(next.members, lane); });
      }
      if ((members & live & ~active) != 0) {
        split = {op, active, converging, members};
        continue;
      }
      pause_ = {};
      next.run(next.closure, *this, lanes);
      if (pause_.state != ready) split = {std::exchange(retries_, false) ? op : pc, lanes, pause_.state, pause_.key};
    }
  }
  executed += fuel - left;
  fuel = left;
  park({pc, active & ~split.lanes});
  const bool has_exited = (split.lanes & ~live) != 0;
  if (!has_exited) park(split);
  if (has_exited) ++block.changes;
  if (has_exited) block.cluster.reconsider();
  if (has_exited || split.state == barrier) block.barriers.reconsider(*this);
}

/// Strands that wait for each other at copies of one instruction, with one mask, run it together.
bool Warp::meet_across_copies() {
  const Program& program = block.program;
  for (const Strand first : strands_) {
    if (first.state != converging || !program.sites[first.pc].offer) continue;
    const auto takes_part = [&](const Strand& strand) {
      return strand.state == converging && strand.key == first.key &&
             program.sites[strand.pc].spelling == program.sites[first.pc].spelling;
    };
    const auto running = [&](const Strand& strand) {
      return strand.lanes & registers.predicate(program.ops[strand.pc].guard);
    };
    Mask present = 0;
    for (const Strand& strand : strands_) present |= takes_part(strand) ? strand.lanes : 0;
    if ((first.key & live & ~present) != 0) continue;
    for (const Strand& strand : strands_) {
      if (!takes_part(strand)) continue;
      const Site& site = program.sites[strand.pc];
      meeting.lanes |= running(strand);
      for_lanes(strand.lanes, [&, offer = site.offer.value_or(Slot{})](u32 lane) {
        meeting.offers[lane] =
            site.offers_predicate ? registers.predicate(offer) >> lane & 1 : registers.get32(offer, lane);
      });
    }
    for (Strand& strand : strands_) {
      if (!takes_part(strand)) continue;
      op = strand.pc;
      program.ops[op].run(program.ops[op].closure, *this, running(strand));
      strand = {op + 1, strand.lanes};
      ++executed;
    }
    meeting.lanes = 0;
    return true;
  }
  return false;
}

void Warp::park(Strand strand) {
  if (strand.lanes != 0) strands_.push_back(strand);
}

/// Wakes the strands whose wait is over, joins those that have met, and leaves them sorted.
void Warp::settle() {
  if (strands_.size() == 1 && strands_[0].state == ready) return;
  Mask at_warp_barrier = 0;
  for (const Strand& strand : strands_) at_warp_barrier |= strand.state == warp_barrier ? strand.lanes : 0;
  for (Strand& strand : strands_) {
    if (strand.state == warp_barrier && (strand.key & live & ~at_warp_barrier) == 0) {
      strand.state = ready;
      block.order.hear(index, index);
    }
    if (strand.state == converging && (strand.key & live & ~strand.lanes) == 0) strand.state = ready;
  }
  std::ranges::sort(strands_, {},
                    [](const Strand& strand) { return std::tuple(strand.pc, strand.state, strand.lanes); });
  for (std::size_t at = 0; at < strands_.size(); ++at) {
    for (std::size_t other = at + 1; other < strands_.size() && strands_[other].pc == strands_[at].pc;) {
      const auto can_join = [&](std::size_t which) {
        return strands_[which].state == ready || strands_[which].state == converging;
      };
      if (can_join(at) && can_join(other)) {
        strands_[at] = {strands_[at].pc, strands_[at].lanes | strands_[other].lanes};
        strands_.erase(strands_.begin() + static_cast<std::ptrdiff_t>(other));
      } else {
        ++other;
      }
    }
  }
}

void Warp::poll() {
  wait(yielded, 0);
  block.has_polled = true;
}

void Warp::retry() {
  poll();
  retries_ = true;
}

void Warp::open_barrier(u32 key) {
  for (Strand& strand : strands_) {
    if (strand.state == barrier && strand.key == key) strand.state = yielded;
  }
}

Mask Warp::running_lanes() const {
  const auto next = std::ranges::find_if(
      strands_, [](const Strand& strand) { return strand.state == ready || strand.state == yielded; });
  return next == strands_.end() ? live : next->lanes;
}

Mask Warp::lanes_at(Strand::State state, u32 key) const {
  Mask lanes = 0;
  for (const Strand& strand : strands_) lanes |= strand.state == state && strand.key == key ? strand.lanes : 0;
  return lanes;
}

void Warp::stop(Problem problem, Mask lanes, const std::string& deed) const {
  block.reporter.stop(problem, witness(first_lane(lanes)), deed);
}

u64 Warp::fingerprint() const {
  const auto digest = [](const auto& items) {
    return std::hash<std::string_view>{}({reinterpret_cast<const char*>(items.data()), items.size() * sizeof items[0]});
  };
  u64 hash = core::scramble(digest(rows_)) + digest(local);
  for (const Strand& strand : strands_)
    hash = core::scramble(hash + (u64{strand.pc} << 32 | strand.lanes)) + static_cast<u64>(strand.state);
  return hash;
}

}  // namespace warpvet::sim
