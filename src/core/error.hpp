#pragma once

#include <stdexcept>

namespace warpvet::core {

/// The caller asked for something that makes no sense.
struct UsageError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// No verdict is possible, and the kernel is not to blame.
struct CannotJudge : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Bytes from another process, or from a file, do not have the expected form.
struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace warpvet::core
