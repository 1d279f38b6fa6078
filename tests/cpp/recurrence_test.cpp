// The ladder of truth: finite differences, the token oracle, and the chunk form.
#include <numeric>
#include <random>

#include "chunk_form.hpp"
#include "recurrence/cuda/blackwell_maps.hpp"
#include "recurrence/plan/call.hpp"
#include "support.hpp"

namespace warpvet::testing {
namespace {

using namespace recurrence;
using Inputs = cpu::HeadInputs<double>;
using Results = cpu::HeadOutputs<double>;
using Vector = std::vector<double>;

constexpr std::array kOperands = {&Inputs::q, &Inputs::k, &Inputs::v,    &Inputs::g,
                                  &Inputs::b, &Inputs::w, &Inputs::state};

struct Sample {
  Sample(const cpu::HeadSizes& sizes, unsigned seed, double least_g = -0.5, double most_g = 0) {
    std::mt19937 random(seed);
    const auto draw = [&](std::size_t count, double low, double high) {
      Vector values(count);
      std::ranges::generate(values, [&] { return std::uniform_real_distribution(low, high)(random); });
      return values;
    };
    const std::size_t length = sizes.length, keys = sizes.key_size, values = sizes.value_size;
    const double unit = 1 / std::sqrt(keys);
    in = {draw(length * keys, -1, 1),
          draw(length * keys, -unit, unit),
          draw(length * values, -1, 1),
          draw(length * sizes.g_width(), least_g, most_g),
          draw(length * sizes.b_width(), 0, 1),
          draw(length * sizes.w_width(), 0, 1),
          draw(keys * values, -1, 1)};
    d_out = {draw(length * values, -1, 1), draw(keys * values, -1, 1)};
  }

  Inputs in;
  Results d_out;
};

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

double relative_error(const Vector& found, const Vector& expected) {
  const double squares = sum(0, expected.size(), [&](auto at) { return std::pow(found.at(at) - expected[at], 2); });
  return std::sqrt(squares / dot(expected, expected));
}

TEST(Recurrence, TheOraclesBackwardIsItsForwardsDerivative) {
  constexpr double kStep = 1e-5;
  for (const MemberKinds& member : kMembers) {
    const cpu::HeadSizes sizes{member.gate, member.erase, 7, 5, 3};
    Sample sample(sizes, 1);
    const Inputs gradients = cpu::token_backward(sizes, sample.in, sample.d_out);
    const auto loss_at = [&](auto operand, std::size_t at, double step) {
      Inputs moved = sample.in;
      (moved.*operand)[at] += step;
      const Results out = cpu::token_forward(sizes, moved);
      return dot(out.o, sample.d_out.o) + dot(out.state, sample.d_out.state);
    };
    for (const auto operand : kOperands) {
      for (std::size_t at = 0; at < (sample.in.*operand).size(); ++at) {
        const double slope = (loss_at(operand, at, kStep) - loss_at(operand, at, -kStep)) / (2 * kStep);
        ASSERT_NEAR((gradients.*operand).at(at), slope, 1e-8) << member.name;
      }
    }
  }
}

void expect_equal_forms(const cpu::HeadSizes& sizes, const Sample& sample, std::size_t chunk) {
  std::vector<ChunkForm> chunks;
  Vector o(sample.in.v.size());
  Matrix state = Matrix::part(sample.in.state, 0, sizes.key_size, sizes.value_size);
  for (std::size_t first = 0; first < sizes.length; first += chunk) {
    chunks.emplace_back(sizes, sample.in, first, std::min(chunk, sizes.length - first), state);
    chunks.back().output().copy_to(o, first);
    state = chunks.back().next_state();
  }
  const Results expected = cpu::token_forward(sizes, sample.in);
  EXPECT_LT(relative_error(o, expected.o), 1e-12);
  EXPECT_LT(relative_error(state.values, expected.state), 1e-12);

  Inputs found = sample.in;
  Matrix d_state = Matrix::part(sample.d_out.state, 0, sizes.key_size, sizes.value_size);
  for (; !chunks.empty(); chunks.pop_back()) d_state = chunks.back().reverse(sample.d_out.o, d_state, found);
  found.state = d_state.values;
  const Inputs gradients = cpu::token_backward(sizes, sample.in, sample.d_out);
  for (const auto operand : kOperands) EXPECT_LT(relative_error(found.*operand, gradients.*operand), 1e-12);
}

TEST(Recurrence, TheChunkFormEqualsTheOracle) {
  std::mt19937 random(2);
  for (unsigned seed = 0; seed < 12; ++seed) {
    const cpu::HeadSizes sizes{Gate::channel, Erase::channel, 1 + random() % 150, 1 + random() % 9, 1 + random() % 9};
    expect_equal_forms(sizes, Sample(sizes, seed), seed % 2 == 0 ? 64 : 1 + random() % 20);
  }
}

TEST(Recurrence, TheChunkFormsGateGradientDoesNotCancelUnderStrongDecay) {
  const cpu::HeadSizes sizes{Gate::channel, Erase::channel, 100, 6, 4};
  expect_equal_forms(sizes, Sample(sizes, 3, -21, -19), 64);
}

TEST(Recurrence, OnlyASmallTensorsMapOnBlackwellLosesBit85) {
  const auto changed_bytes = [](std::uint64_t tokens, int capability) {
    TensorMap map{};
    std::ranges::fill(map.bytes, 0xFF);
    // One head of 64 channels in rows of 1,024 bytes, so 129 tokens are the first to span 128 KiB.
    cuda::mend(map, {nullptr, core::DType::bf16, {64, 1, tokens, 1}, {16, 1024, 16}}, capability);
    std::vector<std::pair<int, int>> changed;
    for (int at = 0; at < 128; ++at) {
      if (map.bytes[at] != 0xFF) changed.emplace_back(at, map.bytes[at]);
    }
    return changed;
  };
  const std::vector<std::pair<int, int>> cleared = {{10, 0xDF}};
  EXPECT_EQ(changed_bytes(128, 100), cleared);
  EXPECT_EQ(changed_bytes(128, 103), cleared);
  EXPECT_TRUE(changed_bytes(129, 100).empty());
  EXPECT_TRUE(changed_bytes(128, 90).empty());
}

}  // namespace
}  // namespace warpvet::testing
