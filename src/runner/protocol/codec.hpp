// Values as bytes. The reader trusts nothing: every length, count and depth is checked before it is used.
#pragma once

#include <functional>

#include "core/descriptor.hpp"
#include "core/value.hpp"

namespace warpvet::runner {

using core::Descriptor;

/// Gives the device on which shared tensors are mapped. It is called only if a message holds one.
using DeviceSource = std::function<core::Launcher&()>;

struct Encoded {
  std::string bytes;
  std::vector<int> descriptors;  ///< One for each device tensor, which still owns it.
};

Encoded encode_value(const core::Value& value);
/// Throws Malformed.
core::Value decode_value(std::string_view bytes, std::span<Descriptor> descriptors = {},
                         const DeviceSource& device = {});

}  // namespace warpvet::runner
