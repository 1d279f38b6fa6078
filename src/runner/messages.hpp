// The judge's structures as they travel to and from the Python workers. Every reader throws Malformed.
#pragma once

#include "verify/subject.hpp"

namespace warpvet::runner {

core::Value encode(const verify::Setup& setup);
core::Value encode(const std::vector<verify::Input>& inputs);
std::string_view name_of(verify::Variant variant);

verify::Problem decode_problem(const core::Value& reply);
verify::Footprint decode_footprint(const core::Value& reply);
std::vector<verify::Slot> decode_slots(const core::Value& reply);
std::optional<verify::Failure> decode_failure(const core::Value& reply);
verify::Answer decode_answer(const core::Value& reply);

/// For a reply which says that the worker, and not the code that it ran, is in trouble.
verify::Obstacle decode_obstacle(const core::Value& reply);

}  // namespace warpvet::runner
