// A reference and a candidate that are C++ functions of one vector, so that the judge can be tested with no worker.
#pragma once

#include <bit>
#include <functional>

#include "core/jobs.hpp"
#include "support.hpp"
#include "verify/model/subject.hpp"

namespace warpvet::testing {

using Floats = std::vector<float>;

inline Floats elements_of(const core::Tensor& tensor) {
  const auto* first = static_cast<const float*>(tensor.storage->data());
  return {first, first + tensor.count()};
}

inline Floats tripled(Floats values) {
  for (float& value : values) value *= 3;
  return values;
}

inline Floats in_tf32(Floats values) {
  for (float& value : values) value = std::bit_cast<float>(std::bit_cast<int>(value) & -0x2000);
  return values;
}

inline verify::Answer answer_of(const Floats& values) { return {.results = {{"out", "float32", floats(values)}}}; }

/// Its input has `n` elements, and it triples them.
class Tripling : public verify::Reference {
 public:
  static constexpr std::int64_t kStated = 1000;

  Tripling() {
    info = {.device = {.kind = "cpu", .memory = 16LL << 30}, .size_variables = {{"n", kStated}}, .draws = 1};
    using namespace verify::scenario;
    for (const std::string_view name : {ordinary, repeats, repeats_backward, poisons, gradients, hollow, traced})
      info.scenarios.push_back({.name = std::string(name), .is_hollow = name == hollow});
  }

  const verify::ProblemInfo& problem() override { return info; }
  verify::Footprint footprint(const verify::Sizes& sizes) override {
    const std::int64_t count = length(sizes);
    return {.valid = true, .largest = count, .bytes = 8 * count, .inputs = {count}, .output = count};
  }
  std::optional<verify::Blueprint> blueprint(const verify::Probe& /*probe*/) override { return verify::Blueprint{}; }
  std::vector<verify::Input> weights(const verify::Probe& /*probe*/, const std::vector<int>& /*slots*/) override {
    return {};
  }

  verify::Answer run(const verify::Probe& probe, const verify::Setup& /*setup*/, verify::Variant variant) override {
    Floats input(length(probe.scenario == verify::scenario::hollow ? probe.earlier_sizes : probe.sizes));
    const verify::Values& values = probe.values;
    core::run(core::FillJob{input.data(), std::ssize(input), std::ssize(input), 1,
                            static_cast<std::uint64_t>(probe.seed), values.pattern, values.scale, values.offset},
              nullptr);
    if (probe.plant) input.front() = kNan;
    verify::Answer answer =
        answer_of(variant == verify::Variant::tf32_truncated ? in_tf32(tripled(input)) : tripled(input));
    answer.inputs = {{"x", floats(input)}};
    return answer;
  }

  verify::EdgeCases edge_cases(const verify::Probe& /*probe*/) override { return {}; }

  verify::ProblemInfo info;

 private:
  std::int64_t length(const verify::Sizes& sizes) const {
    return sizes.contains("n") ? sizes.at("n") : info.size_variables.front().stated;
  }
};

class Kernel final : public verify::Subject {
 public:
  struct Call {
    Floats input;
    const verify::Probe& probe;
    verify::Conditions conditions;
  };

  explicit Kernel(std::function<verify::Answer(const Call&)> body) : body_(std::move(body)) {}

  std::optional<verify::Failure> load() override { return std::nullopt; }
  void reset() override {}
  Held release() override { return {}; }
  Built build(const verify::Probe& /*probe*/, const core::Bytes& /*recipe*/) override { return {}; }
  verify::Answer run(const verify::Probe& probe, const core::Bytes& /*recipe*/, const verify::Setup& /*setup*/,
                     const std::vector<verify::Input>& inputs, verify::Conditions conditions) override {
    ++calls;
    return body_({elements_of(inputs.front().tensor), probe, conditions});
  }

  int calls = 0;

 private:
  std::function<verify::Answer(const Call&)> body_;
};

inline verify::Answer right_answer(const Kernel::Call& call) { return answer_of(tripled(call.input)); }

}  // namespace warpvet::testing
