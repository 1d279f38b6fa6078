#include "sim/isa/tensor_pipeline.hpp"

namespace warpvet::sim::isa {
namespace {

u32 agent_of(const Warp& warp) { return warp.block.order.agent(Order::Stream::tensor_core, warp.index); }

void arrive(Block& block, SharedPlace barrier, const Issue& issue, u32 agent) {
  Mbarriers& owner = barrier.block->mbarriers;
  // Triton leaves the last of two commits in a row unwaited, and the hardware makes both at once.
  if (!owner.has(barrier.address)) {
    return block.reporter.add_once(Problem::missing_wait, Severity::departure, issue.who,
                                   "commits to an mbarrier that is invalidated before the arrival is waited for");
  }
  block.visit(*barrier.block, block.order.ending(issue, agent));
  block.release_to(*barrier.block, owner.find(barrier.address, issue.who).gathering, [&](Clock& into) {
    into.join(issue.seen);
    block.order.publish(agent, into);
  });
  owner.arrive(barrier.address, 1, issue.who);
}

}  // namespace

bool take_pairing(Decoder& decoder) { return decoder.must_choose({"cta_group::1", "cta_group::2"}) == 1; }

std::vector<Block*> blocks_of(const Warp& warp, u32 lane, bool is_paired) {
  Block* own = &warp.block;
  if (!is_paired) return {own};
  Block* other = &own->partner(warp.witness(lane));
  return own->rank < other->rank ? std::vector{own, other} : std::vector{other, own};
}

SharedMatrix shared_matrix(const Warp& warp, u32 lane, Slot descriptor, bool has_wide_pieces) {
  const u64 bits = warp.registers.get(descriptor, lane);
  const auto matrix = SharedMatrix::from_blackwell(bits);
  if (!matrix && (bits >> 46 & 7) == 1 && (bits >> 49 & 15) != 0) {
    warp.block.reporter.unsupported(warp.op, "a matrix descriptor with a base offset or an absolute address");
  }
  if (!matrix || matrix->has_wide_pieces != has_wide_pieces)
    warp.stop(Problem::illegal, kLaneBit[lane], "uses the bad matrix descriptor " + hex(bits));
  return *matrix;
}

void check_area(const Warp& warp, u32 lane, Block& owner, TensorMemory::Area area) {
  Block& block = warp.block;
  owner.tensor.check_bounds(area, warp.witness(lane));
  if (&owner != &block) return;
  Accessor issuer = block.order.accessor(warp.witness(lane));
  issuer.is_async = true;
  block.tensor.check_fence(area, issuer, block.order.agent(Order::Stream::tensor_stores, warp.index));
}

void enqueue(const Warp& warp, u32 lane, std::function<void(const Accessor& who)> work) {
  Block& block = warp.block;
  const u32 agent = agent_of(warp);
  Issue issue = block.order.issue(warp.witness(lane), true);
  issue.seen.heard[agent] = UINT32_MAX;
  block.background.add(agent, [&block, agent, issue = std::move(issue), work = std::move(work)] {
    work(block.order.ending(issue, agent));
  });
}

void tensor_commit(Decoder& decoder) {
  take_pairing(decoder);
  decoder.take("commit");
  decoder.must_choose({"mbarrier::arrive::one"});
  decoder.must_choose({"b64"});
  const Space space = decoder.space();
  const auto ranks = decoder.take("multicast::cluster") ? std::optional(decoder.in(1)) : std::nullopt;
  decoder.emit_scalar([space, ranks, barrier = decoder.address(0)](Warp& warp, Mask lanes) {
    Block& block = warp.block;
    for_lanes(lanes, [&](u32 lane) {
      const Witness who = warp.witness(lane);
      const SharedPlace place = block.locate(barrier.at(warp.registers, lane), space, who);
      const std::vector<Block*> owners =
          ranks ? block.peers(warp.registers.get32(*ranks, lane) & 0xFFFF, who) : std::vector{place.block};
      for (Block* owner : owners) owner->mbarriers.find(place.address, who);
      if (ranks) block.reporter.forms.insert("tcgen05.commit multicast");
      const u32 agent = agent_of(warp);
      block.background.add(agent, [=, &block, issue = block.order.issue(who, false)] {
        for (Block* owner : owners) arrive(block, {owner, place.address}, issue, agent);
      });
    });
  });
}

}  // namespace warpvet::sim::isa
