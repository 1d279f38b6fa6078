// PTX that is ready to launch on the simulator.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "ptx/module.hpp"
#include "sim/launch.hpp"
#include "sim/line_uses.hpp"
#include "sim/program.hpp"

namespace warpvet::sim {

class Module {
 public:
  /// Throws ptx::ParseError, which has the line, for text that is malformed.
  explicit Module(std::string_view text);

  const std::string& target() const { return source_.target; }
  std::vector<std::string> kernels() const;
  const std::vector<Parameter>& parameters(const std::string& kernel) const { return program(kernel).parameters; }
  /// The block that the kernel demands; empty if any will do.
  const std::vector<u64>& required_block(const std::string& kernel) const { return program(kernel).required_block; }

  /// The bytes of a `.global` or `.const` variable, which last from launch to launch. A kernel may be given their
  /// address.
  std::span<std::byte> variable(const std::string& name);
  std::vector<std::span<std::byte>> variables();

  /// What to pass for a pointer into the launch's buffer `index`. Unlike the host's address, it is the same in every
  /// run, and far from any other buffer.
  u64 address(std::size_t index, const Buffer& buffer, const void* pointer) const;

  /// A wrong kernel is a finding. Throws core::UsageError for a launch that a GPU would refuse, Unsupported and
  /// TooLong.
  Result launch(const std::string& kernel, Launch launch);

 private:
  const Program& program(const std::string& kernel) const;

  ptx::Module source_;
  std::map<std::string, Program> programs_;
  /// Why a kernel could not be loaded.
  std::map<std::string, std::exception_ptr> refusals_;
  std::vector<std::vector<std::byte>> variables_;
  std::map<std::string, LineUses> line_uses_;
  std::mutex running_;
};

}  // namespace warpvet::sim
