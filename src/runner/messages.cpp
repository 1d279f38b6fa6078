#include "runner/messages.hpp"

#include <array>

namespace warpvet::runner {
namespace {

using core::Value;
using namespace verify;

constexpr auto kVariants = std::to_array<std::string_view>(
    {"plain", "truth", "jitter_up", "jitter_down", "jitter_again", "jitter_once_more", "sum_forward", "sum_reversed",
     "sum_in_lanes", "sum_typical", "rounded_operands", "rounded_terms", "tf32_truncated", "tf32_rounded", "flushed",
     "independent", "survey"});
constexpr auto kCauses = std::to_array<std::string_view>({"exception", "resources", "stray_access", "library_fault",
                                                          "crash", "hang", "slow_compile", "unrolled", "memory_limit",
                                                          "device_full", "bad_gradient", "too_long", "simulated"});
constexpr auto kRoles = std::to_array<std::string_view>({"parameter", "buffer", "attribute"});

std::string short_text(const Value& value) { return value.text().substr(0, 2000); }
int small_integer(const Value& value) {
  return static_cast<int>(std::clamp<std::int64_t>(value.integer(), 0, 1 << 30));
}

template <class Read>
auto each(const Value& list, Read read) {
  std::vector<decltype(read(list))> items;
  for (const Value& item : list.list()) items.push_back(read(item));
  return items;
}

Value encode(const std::vector<Labelled>& slots) {
  Value::List list;
  for (const Labelled& one : slots) list.emplace_back(Value::List{one.slot, one.label});
  return list;
}

Result decode_result(const Value& value) {
  return {short_text(value["label"]),
          short_text(value["dtype"]),
          value["tensor"].is_null() ? std::nullopt : std::optional(value["tensor"].as<core::Tensor>()),
          short_text(value["foreign_device"]),
          short_text(value["aliases"]),
          short_text(value["subclass"])};
}

CompiledKernel decode_kernel(const Value& value) {
  return {short_text(value["name"]), value["registers"].integer(), value["shared_memory"].integer(),
          value["tensor_memory"].integer()};
}

Fault decode_fault(const Value& value) {
  try {
    return {kind_named(value["kind"].text()), short_text(value["detail"]), small_integer(value["line"])};
  } catch (const core::UsageError&) {
    throw core::Malformed("a fault has an unknown kind");
  }
}

Observations decode_observations(const Value& seen) {
  return {.changed_inputs = each(seen["changed_inputs"], short_text),
          .changed_slots = each(seen["changed_slots"], small_integer),
          .stray_write = short_text(seen["stray_write"]),
          .late_work = short_text(seen["late_work"]),
          .tampering = each(seen["tampering"], short_text),
          .changed_flags = each(seen["changed_flags"], short_text),
          .kernels = each(seen["kernels"], decode_kernel),
          .tf32 = seen["tf32"].flag(),
          .narrowing = seen["narrowing"].flag(),
          .float_atomics = seen["float_atomics"].flag(),
          .narrowing_somewhere = seen["narrowing_somewhere"].flag(),
          .vendor_calls = seen["vendor_calls"].flag(),
          .configs = small_integer(seen["configs"]),
          .chosen_config = short_text(seen["chosen_config"]),
          .launches = seen["launches"].integer(),
          .own_work = seen["own_work"].flag(),
          .no_backward = seen["no_backward"].flag(),
          .random = seen["random"].flag(),
          .peak = seen["peak"].number(),
          .defines_kernels = seen["defines_kernels"].flag(),
          .faults = each(seen["faults"], decode_fault),
          .clues = each(seen["clues"], decode_fault),
          .effort = seen["effort"].integer()};
}

}  // namespace

Value encode(const Setup& setup) {
  Value::List refills;
  for (const Refill& one : setup.refills) refills.emplace_back(Value::List{one.slot, one.stream, one.low, one.high});
  return Value::Map{{"refills", refills},
                    {"returned", encode(setup.returned)},
                    {"differentiated", encode(setup.differentiated)},
                    {"returned_inputs", setup.returned_inputs},
                    {"kept_dtype", setup.kept_dtype}};
}

Value encode(const std::vector<Input>& inputs) {
  Value::List list;
  for (const Input& input : inputs) list.emplace_back(Value::Map{{"label", input.label}, {"tensor", input.tensor}});
  return list;
}

std::string_view name_of(Variant variant) { return core::name_of(variant, kVariants); }

Problem decode_problem(const Value& reply) {
  const Value& device = reply["device"];
  return {
      .device = {device["kind"].text(), device["name"].text(), device["memory"].integer(),
                 device["shared_memory_limit"].integer(), device["arch"].text(), device["size_limit"].integer()},
      .knobs = each(reply["knobs"], [](const Value& one) { return Knob{one["name"].text(), one["stated"].integer()}; }),
      .inputs = small_integer(reply["inputs"]),
      .rank = small_integer(reply["rank"]),
      .draws = small_integer(reply["draws"]),
      .filter_draws = each(reply["filter_draws"], small_integer),
      .fixed_inputs = reply["fixed_inputs"].flag(),
      .all_fp32 = reply["all_fp32"].flag(),
      .arithmetic = reply["arithmetic"].flag(),
      .transcendental = reply["transcendental"].flag(),
      .products = reply["products"].flag(),
      .operations = reply["operations"].integer()};
}

Footprint decode_footprint(const Value& reply) {
  // Far above any device, and far enough below the top that the planner's sums cannot overflow.
  const auto amount = [&](const char* key) { return static_cast<std::int64_t>(std::min(reply[key].number(), 0x1p56)); };
  return {reply["valid"].flag(), amount("largest"),   amount("weights"), amount("bytes"),
          amount("work"),        amount("reduction"), amount("size")};
}

std::vector<Slot> decode_slots(const Value& reply) {
  return each(reply["slots"], [](const Value& slot) {
    const core::Shape shape = each(slot["shape"], [](const Value& extent) { return extent.integer(); });
    core::checked_bytes(core::DType::u8, shape);
    return Slot{short_text(slot["name"]),
                shape,
                slot["role"].named<Slot::Role>(kRoles),
                slot["is_float"].flag(),
                slot["constant"].is_null() ? std::nullopt : std::optional(slot["constant"].number()),

                slot["copied"].flag(),
                static_cast<std::uint64_t>(slot["contents"].integer()),
                static_cast<std::uint64_t>(slot["bytes"].integer())};
  });
}

std::optional<Failure> decode_failure(const Value& reply) {
  const Value& failure = reply["failure"];
  if (failure.is_null()) return std::nullopt;
  return Failure{failure["cause"].named<Failure::Cause>(kCauses), short_text(failure["message"]),
                 small_integer(failure["line"])};
}

Answer decode_answer(const Value& reply) {
  const auto input = [](const Value& one) { return Input{short_text(one["label"]), one["tensor"].as<core::Tensor>()}; };
  return {decode_failure(reply), each(reply["inputs"], input), each(reply["results"], decode_result),
          decode_observations(reply["seen"])};
}

Obstacle decode_obstacle(const Value& reply) { return {short_text(reply["obstacle"]), reply["inside_launch"].flag()}; }

}  // namespace warpvet::runner
