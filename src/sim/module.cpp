#include "sim/module.hpp"

#include "core/text.hpp"
#include "ptx/parser.hpp"
#include "ptx/tokens.hpp"
#include "sim/grid.hpp"
#include "sim/load/loader.hpp"
#include "sim/math/formats.hpp"

namespace warpvet::sim {
namespace {

using core::cat;
using core::UsageError;
using Kind = ptx::Operand::Kind;

constexpr u64 kMostVariableBytes = 1 << 28;
constexpr std::size_t kAlignment = 256;

/// Room for `bytes` at a multiple of kAlignment.
std::byte* aligned(std::vector<std::byte>& storage) {
  return storage.data() + (0 - reinterpret_cast<u64>(storage.data())) % kAlignment;
}

bool is_stored(const ptx::Variable& variable) {
  return variable.space == ptx::Space::global || variable.space == ptx::Space::constant;
}

std::vector<std::byte> initial_bytes(const ptx::Variable& variable) {
  std::vector<std::byte> storage(kAlignment + (is_stored(variable) ? variable.bytes() : 0));
  for (std::size_t at = 0; is_stored(variable) && at < variable.initialiser.size(); ++at) {
    const ptx::Operand& value = variable.initialiser[at];
    u64 bits = value.bits + (value.kind == Kind::global ? buffer_base(value.index + 1) : 0);
    if (value.kind == Kind::float64 && variable.element_bytes == 4) bits = kF32.encode(kF64.decode(bits));
    if (value.kind == Kind::integer && (variable.type == "f32" || variable.type == "f64")) {
      bits = (variable.type == "f32" ? kF32 : kF64).encode(static_cast<double>(static_cast<s64>(bits)));
    }
    std::memcpy(aligned(storage) + at * variable.element_bytes, &bits,
                std::min<std::size_t>(variable.element_bytes, sizeof bits));
  }
  return storage;
}

std::string show(core::Dim3 size) { return cat("(", size.x, ", ", size.y, ", ", size.z, ")"); }

core::Dim3 cluster_of(const Program& program, const Launch& launch) {
  core::Dim3 cluster = launch.cluster;
  if (std::vector<u64> sides = program.required_cluster; !sides.empty()) {
    sides.resize(3, 1);
    cluster = {static_cast<u32>(sides[0]), static_cast<u32>(sides[1]), static_cast<u32>(sides[2])};
    if (volume(launch.cluster) != 1 && show(launch.cluster) != show(cluster))
      throw UsageError(cat(program.name, " takes clusters of ", show(cluster), ", and got ", show(launch.cluster)));
  }
  const u64 most = std::min<u64>(program.most_ranks, kMostRanks);
  if (std::max({cluster.x, cluster.y, cluster.z}) > most || volume(cluster) == 0 || volume(cluster) > most)
    throw UsageError(cat(program.name, " takes clusters of 1 to ", most, " blocks, and got ", show(cluster)));
  if (launch.grid.x % cluster.x != 0 || launch.grid.y % cluster.y != 0 || launch.grid.z % cluster.z != 0)
    throw UsageError(cat("a grid of ", show(launch.grid), " does not divide into clusters of ", show(cluster)));
  return cluster;
}

void check_shape(const Program& program, const Launch& launch) {
  const auto [x, y, z] = launch.block;
  if (x > 1024 || y > 1024 || z > 64 || x * y * z == 0 || u64{x} * y * z > program.most_threads) {
    throw UsageError(
        cat(program.name, " takes blocks of 1 to ", program.most_threads, " threads, and got ", show(launch.block)));
  }
  std::vector<u64> required = program.required_block;
  required.resize(3, 1);
  if (!program.required_block.empty() && required != std::vector<u64>{x, y, z}) {
    throw UsageError(cat(program.name, " takes blocks of (", required[0], ", ", required[1], ", ", required[2],
                         "), and got ", show(launch.block)));
  }
  const core::Dim3 grid = launch.grid;
  if (grid.x == 0 || grid.y == 0 || grid.z == 0 || grid.x > INT32_MAX || grid.y > 65535 || grid.z > 65535) {
    throw UsageError(cat("a grid is from (1, 1, 1) to (2147483647, 65535, 65535), and got ", show(grid)));
  }
  if (const u32 most = launch.is_sampled ? UINT32_MAX - 1 : kMostBlocks; u64{grid.x} * grid.y * grid.z > most)
    throw TooLong(cat(program.name, " has over ", most, " blocks"));
  if (launch.shared_bytes > kMostSharedBytes || program.static_shared_bytes + launch.shared_bytes > kMostSharedBytes) {
    throw UsageError(cat("a block has ", kMostSharedBytes, " bytes of shared memory, and ", program.name, " asks for ",
                         program.static_shared_bytes + launch.shared_bytes));
  }
  if (launch.is_cooperative && volume(grid) > most_residents(program, launch)) {
    throw UsageError(cat("a cooperative launch of ", program.name, " takes at most ", most_residents(program, launch),
                         " blocks, and got ", volume(grid)));
  }
}

std::vector<std::byte> pack_arguments(const Program& program, const Launch& launch) {
  if (launch.arguments.size() != program.parameters.size()) {
    throw UsageError(
        cat(program.name, " takes ", program.parameters.size(), " arguments, and got ", launch.arguments.size()));
  }
  std::vector<std::byte> storage(kAlignment + program.parameter_bytes);
  for (std::size_t at = 0; at < launch.arguments.size(); ++at) {
    const Parameter& parameter = program.parameters[at];
    if (launch.arguments[at].size() != parameter.bytes) {
      throw UsageError(cat("argument ", at, " of ", program.name, " takes ", parameter.bytes, " bytes, and got ",
                           launch.arguments[at].size()));
    }
    std::ranges::copy(launch.arguments[at], aligned(storage) + parameter.offset);
  }
  return storage;
}

}  // namespace

Module::Module(std::string_view text) : source_(ptx::parse(text)) {
  u64 bytes = 0;
  for (const ptx::Variable& variable : source_.variables) {
    bytes += kAlignment + (is_stored(variable) ? variable.bytes() : 0);
    if (bytes > kMostVariableBytes) throw Unsupported("the simulator does not support over 256 MiB of variables");
    variables_.push_back(initial_bytes(variable));
  }
  for (const ptx::Function& function : source_.functions) {
    if (!function.is_entry || !function.is_defined) continue;
    try {
      programs_.emplace(function.name, load(source_, function));
    } catch (const Unsupported&) {
      refusals_[function.name] = std::current_exception();
    } catch (const UsageError&) {
      refusals_[function.name] = std::current_exception();
    }
  }
  source_.functions.clear();
}

std::vector<std::string> Module::kernels() const {
  std::vector<std::string> names;
  names.reserve(programs_.size() + refusals_.size());
  for (const auto& [name, program] : programs_) names.push_back(name);
  for (const auto& [name, refusal] : refusals_) names.push_back(name);
  return names;
}

const Program& Module::program(const std::string& kernel) const {
  if (const auto refusal = refusals_.find(kernel); refusal != refusals_.end()) std::rethrow_exception(refusal->second);
  const auto found = programs_.find(kernel);
  if (found == programs_.end())
    throw UsageError(cat("there is no kernel ", kernel, "; the module has: ", core::join(kernels())));
  return found->second;
}

std::vector<std::span<std::byte>> Module::variables() {
  std::vector<std::span<std::byte>> all;
  for (const ptx::Variable& one : source_.variables) {
    if (is_stored(one)) all.push_back(variable(one.name));
  }
  return all;
}

std::span<std::byte> Module::variable(const std::string& name) {
  const auto found = std::ranges::find(source_.variables, name, &ptx::Variable::name);
  if (found == source_.variables.end() || !is_stored(*found))
    throw UsageError(cat("the module has no variable ", name, " in global or constant memory"));
  return {aligned(variables_[static_cast<std::size_t>(found - source_.variables.begin())]), found->bytes()};
}

u64 Module::address(std::size_t index, const Buffer& buffer, const void* pointer) const {
  return buffer_base(1 + variables_.size() + index, buffer.data) +
         (reinterpret_cast<u64>(pointer) - reinterpret_cast<u64>(buffer.data));
}

Result Module::launch(const std::string& kernel, Launch launch) {
  const Program& chosen = program(kernel);
  check_shape(chosen, launch);
  launch.cluster = cluster_of(chosen, launch);
  if (2 + variables_.size() + launch.buffers.size() > kMostBuffers)
    throw UsageError(cat("a launch takes at most ", kMostBuffers, " buffers"));
  std::vector<std::byte> parameters = pack_arguments(chosen, launch);
  const std::scoped_lock lock(running_);
  GlobalMemory memory(chosen.global_grain, launch.poison);
  memory.add({aligned(parameters), chosen.parameter_bytes, "its parameters"}, true);
  for (std::size_t at = 0; at < variables_.size(); ++at) {
    const ptx::Variable& variable = source_.variables[at];
    memory.add({aligned(variables_[at]), variables_[at].size() - kAlignment, variable.name},
               variable.space == ptx::Space::constant);
  }
  for (const Buffer& buffer : launch.buffers) memory.add(buffer, false);
  if (launch.is_cooperative) memory.add_grid_workspace();
  Result result = run_grid(chosen, launch, memory);
  if (launch.trace_lines) result.lines = line_uses_[kernel].add(chosen, result.uses);
  return result;
}

}  // namespace warpvet::sim
