// wgmma. The four warps meet, and the last to come multiplies for all. Their shared operands count as being read
// until one of them has waited.
#include "core/text.hpp"
#include "sim/isa/operands.hpp"

namespace warpvet::sim::isa {
namespace {

constexpr u32 kWarps = Warpgroup::kWarps;

struct Product {
  Accumulator accumulator;
  FactorType a_type, b_type;
  u32 columns;
  std::vector<Slot> d;
  std::vector<Slot> a_words;  ///< Empty if A is in shared memory.
  Slot a_descriptor, b_descriptor, accumulates;
  bool negates_a, negates_b, a_is_mn_major, b_is_mn_major;
};

u32 agent_of(const Warp& warp) { return warp.block.order.agent(Order::Stream::warpgroup, warp.index / kWarps); }

SharedMatrix matrix_of(const Warp& warp, Slot descriptor) {
  return SharedMatrix::from_hopper(warp.registers.get(descriptor, 0));
}

void multiply(const Product& it, Warp& last, Warpgroup& group) {
  Block& block = last.block;
  const SharedOperand b{matrix_of(last, it.b_descriptor), it.b_is_mn_major, it.b_type, 0, it.columns};
  const Factors right = b.values(block.shared, last.witness(0), it.negates_b);
  block.toil += toil_of(kWarps * kWarpRows, right);
  std::vector<std::pair<SharedOperand, Issue>> reads;
  reads.reserve(it.a_words.empty() ? 1 + kWarps : 1);
  reads.emplace_back(b, block.order.issue(last.witness(0), true));
  for (Warp& warp : std::span(block.warps).subspan(std::size_t{last.index} / kWarps * kWarps, kWarps)) {
    const Issue issue = block.order.issue(warp.witness(0), true);
    // Every warp reads all of B.
    reads[0].second.seen.meet(issue.seen);
    if (it.a_words.empty())
      reads.emplace_back(SharedOperand{matrix_of(warp, it.a_descriptor), it.a_is_mn_major, it.a_type,
                                       warp.index % kWarps * kWarpRows, kWarpRows},
                         issue);
    const Factors left = it.a_words.empty() ? reads.back().first.values(block.shared, issue.who, it.negates_a)
                                            : gather(warp.registers, it.a_words, Side::a, it.a_type, it.negates_a);
    Sums sums;
    warp.registers.predicate(it.accumulates) != 0 ? gather_sums(sums, warp.registers, it.d, it.accumulator.format)
                                                  : sums.clear(it.columns);
    accumulate(left, 0, right, sums, it.accumulator);
    scatter_sums(sums, warp.registers, it.d, it.accumulator.format);
  }
  group.pending.emplace_back([&block, agent = agent_of(last), reads = std::move(reads)] {
    for (const auto& [operand, issue] : reads) operand.note_read(block.shared, block.order.ending(issue, agent));
  });
  if (group.pending.size() > kMostPending) group.finish(group.finished + 1);
}

Product decode_product(Decoder& decoder) {
  const std::vector<u32> shape = decoder.numbers("mnk");
  const bool has_real_sums = decoder.peek_type().is_real();
  Product it{{take_sum_format(decoder), decoder.take("satfinite")},
             take_factor_type(decoder),
             take_factor_type(decoder),
             shape[1]};
  it.accumulator.is_short = is_fp8(it.a_type);
  const u32 width = traits_of(it.a_type).width;
  if (!can_multiply(it.a_type, it.b_type) || has_real_sums == is_integer(it.a_type) || width < 8 ||
      shape[0] != kWarps * kWarpRows || shape[2] != 256 / width || it.columns % 8 != 0 || it.columns == 0 ||
      it.columns > 256 || decoder.has("sp")) {
    decoder.unsupported();
  }
  it.d = decoder.outs(0, kB32, it.columns / (it.accumulator.format == kF32 ? 2 : 4));
  const bool a_is_shared = decoder.parts(1).size() == 1;
  if (a_is_shared) it.a_descriptor = decoder.in(1, kB64);
  if (!a_is_shared) it.a_words = decoder.ins(1, kB32, 4);
  it.b_descriptor = decoder.in(2, kB64);
  it.accumulates = decoder.in(3, kPredicate);
  it.negates_a = has_real_sums && decoder.literal(4) != 1;
  it.negates_b = has_real_sums && decoder.literal(5) != 1;
  it.a_is_mn_major = width == 16 && a_is_shared && decoder.literal(6) != 0;
  it.b_is_mn_major = width == 16 && decoder.literal(a_is_shared ? 7 : 6) != 0;
  return it;
}

void issue(const Product& it, Warp& warp) {
  Block& block = warp.block;
  Warpgroup& group = block.warpgroups[warp.index / kWarps];
  const u32 key = Barriers::kCount;
  if (group.arrived != 0 && group.op != warp.op)
    warp.stop(Problem::illegal, kAllLanes, "runs another wgmma than the rest of its warpgroup");
  if (!warp.in_flight.is_fenced)
    block.reporter.add_once(Problem::missing_fence, Severity::departure, warp.witness(0),
                            "runs a wgmma with no wgmma.fence before it");
  warp.in_flight.issue_product(warp);
  group.op = warp.op;
  if (++group.arrived < kWarps) return warp.wait(Strand::State::barrier, key);
  group.arrived = 0;
  multiply(it, warp, group);
  for (u32 member = 0; member < kWarps; ++member) block.warps[warp.index / kWarps * kWarps + member].open_barrier(key);
}

}  // namespace

void wgmma(Decoder& decoder) {
  decoder.require_target("sm_90a");
  decoder.ignore({"sync", "aligned"});
  const int kind = decoder.must_choose({"fence", "commit_group", "wait_group", "mma_async"});
  decoder.require_whole_warp();
  if (kind == 0) return decoder.emit_scalar([](Warp& warp, Mask) { warp.in_flight.is_fenced = true; });
  if (kind == 1) return decoder.emit_scalar([](Warp& warp, Mask) { warp.in_flight.commit_products(); });
  if (kind == 3)
    return decoder.emit_scalar([it = decode_product(decoder)](Warp& warp, Mask) { issue(it, warp); }, Flow::pausing);
  decoder.emit_scalar([kept = static_cast<u32>(decoder.literal(0))](Warp& warp, Mask) {
    warp.block.warpgroups[warp.index / kWarps].finish(warp.in_flight.wait_products(kept));
    warp.block.order.hear(warp.index, agent_of(warp));
  });
}

}  // namespace warpvet::sim::isa
