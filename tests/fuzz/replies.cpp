// A libFuzzer target: any bytes from a worker are refused as malformed, or are a reply that the judge can use.
#include <random>

#include "../cpp/programs.hpp"
#include "runner/protocol/codec.hpp"
#include "runner/protocol/envelope.hpp"
#include "verify/examining/examiner.hpp"

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t most);

namespace {

namespace core = warpvet::core;
namespace runner = warpvet::runner;
namespace verify = warpvet::verify;
using namespace warpvet::testing;
using core::Value;

/// One reply of each type, with something in each list that the judge reads.
const std::vector<Value>& samples() {
  static const std::vector<Value> all = [] {
    verify::Answer full = answer_of({3, 6, kNan});
    full.seen = {.changed_inputs = {"x"}, .changed_slots = {0}, .kernels = {{"k"}}, .faults = {{}}, .clues = {{}}};
    const verify::Slot slot{.name = "w", .shape = {2, 3}, .constant = 1};
    std::vector<Value> made = {runner::wrap(full), runner::wrap(runner::Built{{slot, slot}})};
    std::apply([&](const auto&... reply) { (made.push_back(runner::wrap(reply)), ...); }, runner::Replies{});
    return made;
  }();
  return all;
}

/// Changes one part of the tree, since changing bytes nearly always breaks a length or a key.
Value mutated(const Value& value, std::mt19937& random) {
  if (const auto* held = std::get_if<Value::Map>(&value.held()); held && !held->empty() && random() % 16 != 0) {
    Value::Map map = *held;
    Value& item = map[random() % map.size()].second;
    item = mutated(item, random);
    return map;
  }
  if (const auto* held = std::get_if<Value::List>(&value.held()); held && random() % 16 != 0) {
    Value::List list = *held;
    if (list.empty() || random() % 4 == 0) list.push_back(list.empty() ? Value() : list.back());
    Value& item = list[random() % list.size()];
    item = mutated(item, random);
    return list;
  }
  std::string bytes = runner::encode_value(value).bytes;
  const std::size_t size = bytes.size();
  bytes.resize(size + 16);
  bytes.resize(LLVMFuzzerMutate(bytes.data(), size, bytes.size()));
  return runner::decode_value(bytes);
}

void use(const verify::Answer& answer) {
  Tripling reference;
  Kernel kernel([&](const Kernel::Call& /*call*/) { return answer; });
  verify::Examiner examiner(reference, kernel);
  for (const verify::ScenarioInfo& scenario : reference.info.scenarios) {
    examiner.examine({.sizes = {{"n", 3}}, .values = {core::Pattern::native}, .scenario = scenario.name});
  }
}

void use(const runner::Built& built) {
  const std::vector<verify::Slot> ours = {{.name = "w", .shape = {2, 3}, .constant = 1}};
  verify::plan_setups({.other_weights = true}, true, ours, verify::match_weights(ours, built.slots));
}

void use(const auto& /*other*/) {}

template <class Reply>
void read_as(const Value& envelope, const Reply& /*type*/) {
  if (!runner::holds<Reply>(envelope)) return;
  const Reply reply = runner::unwrap<Reply>(envelope);
  const auto bytes_of = [](const Reply& one) { return runner::encode_value(runner::wrap(one)).bytes; };
  if (bytes_of(runner::unwrap<Reply>(runner::wrap(reply))) != bytes_of(reply)) __builtin_trap();
  use(reply);
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most, unsigned seed) {
  std::mt19937 random(seed);
  try {
    if (random() % 4 == 0) return LLVMFuzzerMutate(data, size, most);
    const Value start = random() % 8 == 0 ? samples()[random() % samples().size()] : runner::decode_value({data, size});
    return runner::encode_value(mutated(start, random)).bytes.copy(data, most);
  } catch (const core::Malformed&) {
    return LLVMFuzzerMutate(data, size, most);
  }
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    const Value envelope = runner::decode_value({data, size});
    runner::find_failure(envelope);
    std::apply([&](const auto&... reply) { (read_as(envelope, reply), ...); }, runner::Replies{});
  } catch (const core::Malformed&) {
    return 0;
  } catch (const core::CannotJudge&) {
    return 0;
  }
  return 0;
}
