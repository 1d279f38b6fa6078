#include "verify/planning/weights.hpp"

#include "support.hpp"

namespace warpvet::verify {
namespace {

Slot drawn(std::string name, std::uint64_t contents, core::Shape shape = {4, 8}) {
  return {.name = std::move(name), .shape = std::move(shape), .contents = contents, .bytes = contents};
}

Slot ones(std::string name, SlotRole role = SlotRole::parameter) {
  return {.name = std::move(name), .shape = {8}, .role = role, .constant = 1, .contents = 1, .bytes = 1};
}

Setups reweigh(const std::vector<Slot>& reference, const std::vector<Slot>& candidate) {
  return plan_setups({.other_weights = true}, false, reference, match_weights(reference, candidate));
}

TEST(Weights, RenamedAndTransposedOnesAreFoundByValue) {
  const Pairing pairing = match_weights({drawn("a", 10), drawn("b", 20)}, {drawn("y", 20, {8, 4}), drawn("x", 10)});
  ASSERT_EQ(pairing.pairs.size(), 2);
  EXPECT_TRUE(pairing.pairs[0].candidate == 1 && pairing.pairs[0].same_layout);
  EXPECT_TRUE(pairing.pairs[1].candidate == 0 && !pairing.pairs[1].same_layout);
}

TEST(Weights, PackedOnesAreNotLost) {
  const std::vector<Slot> reference = {drawn("q", 10), drawn("k", 20)};
  EXPECT_TRUE(match_weights(reference, {drawn("qk", 30, {8, 8})}).lost.empty());
  EXPECT_EQ(match_weights(reference, {drawn("qk", 31, {8, 8})}).lost, (std::vector{0, 1}));
}

TEST(Weights, ConstantsThatCannotBeToldApartGetTheSameValues) {
  const Setups named = reweigh({ones("a.weight"), ones("b.weight")}, {ones("b.weight"), ones("a.weight")});
  ASSERT_EQ(named.candidate.refills.size(), 2);
  EXPECT_EQ(named.candidate.refills[0].slot, 1);
  EXPECT_NE(named.candidate.refills[0].stream, named.candidate.refills[1].stream);

  const Setups renamed = reweigh({ones("a.weight"), ones("b.weight")}, {ones("g1"), ones("g2")});
  ASSERT_EQ(renamed.candidate.refills.size(), 2);
  EXPECT_EQ(renamed.candidate.refills[0].stream, renamed.candidate.refills[1].stream);
}

TEST(Weights, ASpareTensorDoesNotStopARefill) {
  EXPECT_EQ(reweigh({ones("gain")}, {ones("gain"), drawn("spare", 5, {8})}).reference.refills.size(), 1);
}

std::vector<Copy> copies(std::vector<Slot> reference, std::vector<Slot> candidate) {
  for (auto* slots : {&reference, &candidate}) {
    for (Slot& slot : *slots) slot.in_state_dict = true;
  }
  return weights_to_copy(reference, candidate);
}

TEST(Weights, OnesThatDifferAreCopiedByNameAndThenByShape) {
  EXPECT_EQ(copies({drawn("a", 1), drawn("b", 2)}, {drawn("b", 1), drawn("a", 2)}),
            (std::vector<Copy>{{0, 1}, {1, 0}}));
  EXPECT_EQ(copies({drawn("fc.weight", 1), drawn("fc.bias", 2, {8})}, {drawn("b", 3, {8}), drawn("weight", 4)}),
            (std::vector<Copy>{{0, 1}, {1, 0}}));
  EXPECT_TRUE(copies({drawn("a", 1)}, {drawn("transposed", 1, {8, 4}), drawn("spare", 2)}).empty());
  EXPECT_TRUE(copies({drawn("a", 1)}, {drawn("x", 2), drawn("y", 3)}).empty());
}

TEST(Weights, AMaskOfOnesIsNoWeight) {
  EXPECT_TRUE(reweigh({ones("mask", SlotRole::buffer)}, {ones("mask", SlotRole::buffer)}).reference.refills.empty());
}

}  // namespace
}  // namespace warpvet::verify
