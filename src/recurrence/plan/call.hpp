// Checks a caller's arguments, and reads them. A wrong one throws UsageError, with what was expected and what came.
#pragma once

#include <array>
#include <string_view>

#include "recurrence/activation.hpp"
#include "recurrence/problem.hpp"
#include "recurrence/slots.hpp"
#include "warpvet/ops.hpp"

namespace warpvet::recurrence {

using MaybeTensor = std::optional<ops::Tensor>;

struct MemberKinds {
  std::string_view name;
  Gate gate;
  Erase erase;
};

/// In the order of ops::Member.
inline constexpr std::array<MemberKinds, 7> kMembers = {{
    {"gdn2", Gate::channel, Erase::channel},
    {"kda", Gate::channel, Erase::scalar},
    {"gated_delta_rule", Gate::scalar, Erase::scalar},
    {"delta_rule", Gate::none, Erase::scalar},
    {"gla", Gate::channel, Erase::none},
    {"simple_gla", Gate::scalar, Erase::none},
    {"linear_attn", Gate::none, Erase::none},
}};

template <class Group>
struct Field {
  std::string_view name;
  MaybeTensor Group::* tensor;
};

inline constexpr std::array<Field<ops::Inputs>, 11> kInputFields = {{
    {"q", &ops::Inputs::q},
    {"k", &ops::Inputs::k},
    {"v", &ops::Inputs::v},
    {"g", &ops::Inputs::g},
    {"beta", &ops::Inputs::beta},
    {"b", &ops::Inputs::b},
    {"w", &ops::Inputs::w},
    {"A_log", &ops::Inputs::a_log},
    {"dt_bias", &ops::Inputs::dt_bias},
    {"initial_state", &ops::Inputs::initial_state},
    {"initial_key_sum", &ops::Inputs::initial_key_sum},
}};

inline constexpr std::array<Field<ops::Outputs>, 3> kOutputFields = {{
    {"o", &ops::Outputs::o},
    {"final_state", &ops::Outputs::final_state},
    {"final_key_sum", &ops::Outputs::final_key_sum},
}};

/// The sizes and kinds of a call, with no addresses. It reads no tensor's data.
Problem outline(const ops::Call& call);
/// `prefix` goes before each name in an error.
void check_outputs(const ops::Call& call, const Problem& sizes, const ops::Outputs& outputs, std::string_view prefix);
void check_gradients(const ops::Call& call, const ops::Inputs& d_inputs);
/// Every tensor with elements has an address that suits its dtype.
void check_addresses(const ops::Call& call, const ops::Outputs& outputs, const ops::Inputs& d_inputs = {});
/// Of a table on the host.
std::vector<int> read_offsets(const ops::Tensor& table, std::int64_t tokens);

View view_of(const MaybeTensor& tensor);
Slots slots_of(const ops::Call& call);
Leaving leaving_of(const ops::Call& call);
double scale_of(const ops::Call& call);

/// Without the rate and bias, which differ from head to head.
template <class Real>
Activation<Real> gate_activation(const ops::Options& options) {
  if (!options.activate_gate) return {};
  return {options.lower_bound ? Curve::sigmoid : Curve::softplus, static_cast<Real>(options.lower_bound.value_or(1))};
}

template <class Real>
Activation<Real> beta_activation(const ops::Options& options) {
  if (!options.sigmoid_beta) return {};
  return {Curve::sigmoid, static_cast<Real>(options.double_beta ? 2 : 1)};
}

}  // namespace warpvet::recurrence
