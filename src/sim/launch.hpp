// What goes into a launch on the simulator, and what comes out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "core/dtype.hpp"
#include "core/launcher.hpp"

namespace warpvet::sim {

/// Host bytes that a kernel may touch. It can touch no others.
struct Buffer {
  void* data = nullptr;
  std::size_t size = 0;
  std::string name;
  /// It was filled with Launch::poison, and what still holds that was never written.
  bool is_poisoned = false;
  /// Lets the NaN trace count NaNs.
  std::optional<core::DType> dtype;
};

inline std::uint64_t volume(core::Dim3 size) { return std::uint64_t{size.x} * size.y * size.z; }

struct Launch {
  core::Dim3 grid;
  core::Dim3 block;
  std::size_t shared_bytes = 0;
  /// One for each parameter. A pointer is a host address in a buffer, or better Module::address of it.
  std::vector<std::vector<std::byte>> arguments;
  std::vector<Buffer> buffers;
  /// In blocks. A kernel that states its own needs none here.
  core::Dim3 cluster;
  /// All blocks run at once, and may meet at a barrier of the whole grid.
  bool is_cooperative = false;
  /// Chooses the schedule. Zero runs blocks and warps in order, and ends asynchronous work as late as is legal.
  std::uint64_t seed = 0;
  /// What unwritten memory holds.
  std::uint8_t poison = 0xFF;
  /// A warp past its budget of instructions is endless; a launch past its budget of effort is TooLong.
  std::uint64_t warp_budget = std::uint64_t{1} << 27;
  std::uint64_t budget = std::uint64_t{1} << 40;
  /// Zero is one for each core.
  unsigned threads = 0;
  /// Looks for the instruction that keeps a NaN from the output, by running the launch again without it.
  bool trace_nan = false;
  bool trace_stores = false;
  bool trace_lines = false;
  /// Only the grid's corners and a few other blocks run, and their writes to global memory are checked and dropped.
  /// That shows where a launch of any size would reach.
  bool is_sampled = false;
  /// Called now and then on the caller's thread. What it throws ends the launch.
  std::function<void()> check_interrupt;

  core::Dim3 clusters() const { return {grid.x / cluster.x, grid.y / cluster.y, grid.z / cluster.z}; }
};

enum class Problem : std::uint8_t {
  stray_access,
  misaligned,
  race,
  missing_wait,
  deadlock,
  endless,
  tensor_memory,
  illegal,
  trap,
  unwritten,
  missing_fence,
  lost_nan,
};

enum class Severity : std::uint8_t {
  fault,      ///< It can change the result.
  departure,  ///< It departs from the ISA's text, and works on today's hardware.
  note,
};

std::string_view name_of(Problem problem);
std::string_view name_of(Severity severity);

struct Finding {
  Problem problem;
  Severity severity;
  std::string message;
  std::string file;  ///< Empty if the PTX has no line information.
  int line = 0;
  int ptx_line = 0;
};

/// The span of one buffer that one instruction wrote in, as host addresses.
struct Store {
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
  std::string file;
  int line = 0;
};

/// What the lanes that came to an instruction did there.
enum Use : std::uint8_t { kRan = 1, kWasGuardedOff = 2 };

/// The uses of a source line's instructions. Its masks are the guards of its accesses to global memory.
struct LineUse {
  std::string file;
  int line = 0;
  bool ran = false;
  std::optional<std::uint8_t> masks;  ///< Empty if it has none, as is the next.
  std::optional<std::uint8_t> branches;
};

struct Result {
  std::vector<Finding> findings;  ///< The gravest first.
  bool finished = true;           ///< Otherwise a fault stopped it.
  std::uint64_t instructions = 0;
  /// The same, with each weighted by how long it takes to simulate.
  std::uint64_t effort = 0;
  /// The tensor-core and TMA instructions that ran, each with the modes of its descriptors.
  std::set<std::string> forms;
  std::vector<Store> stores;       ///< Only with `trace_stores`. They are in the order of the kernel's instructions.
  std::vector<std::uint8_t> uses;  ///< One for each op.
  /// Only with `trace_lines`. They cover all such launches of the kernel, and are left out if this one added nothing.
  std::vector<LineUse> lines;
};

/// The simulator does not know this instruction or form. The kernel is not to blame.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The launch would pass its budget. Its buffers are as they were before it.
struct TooLong : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace warpvet::sim
