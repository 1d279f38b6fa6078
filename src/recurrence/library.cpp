// The public functions of warpvet/ops.hpp.
#include <iostream>
#include <map>
#include <mutex>
#include <set>

#include "core/error.hpp"
#include "core/text.hpp"
#include "recurrence/backends/cpu/cpu.hpp"
#include "recurrence/cuda/cuda.hpp"
#include "recurrence/plan/dispatch.hpp"

namespace warpvet::ops {
namespace {

using namespace recurrence;

/// A GPU is looked at once, so that a backward takes the kernels that its forward took.
Dispatch dispatch(const Call& call) {
  static std::mutex mutex;
  static std::map<int, std::pair<int, Chunking>> seen;
  const std::scoped_lock lock(mutex);
  if (!seen.contains(call.device)) {
    const Card card = cuda::describe(call.device);
    seen[call.device] = {card.capability, awaits_self_test(card) ? Chunking::unproven : Chunking::allowed};
  }
  const auto [capability, chunking] = seen[call.device];
  return {call, capability, chunking};
}

std::unique_ptr<Queue> open_queue(const Call& call, Memory memory) {
  for (const void* start : {memory.saved.data(), memory.workspace.data()}) {
    if (std::bit_cast<std::uintptr_t>(start) % Arena::kAlignment != 0)
      throw core::UsageError(core::cat("memory must start on ", Arena::kAlignment, " bytes, and starts at ", start));
  }
  return cuda::open_queue(call.device, std::bit_cast<core::Stream>(call.stream));
}

void warn_once(const std::string& warning) {
  static std::mutex mutex;
  static std::set<std::string> given;
  const std::scoped_lock lock(mutex);
  if (given.insert(warning).second) std::cerr << warning << '\n';
}

}  // namespace

std::size_t saved_bytes(const Call& call) { return call.device == kHost ? 0 : dispatch(call).saved_bytes(); }

std::size_t forward_workspace_bytes(const Call& call, const Outputs& outputs) {
  return call.device == kHost ? 0 : dispatch(call).workspace_bytes(outputs);
}

std::size_t backward_workspace_bytes(const Call& call, const Outputs& d_outputs, const Inputs& d_inputs) {
  return call.device == kHost ? 0 : dispatch(call).workspace_bytes(d_outputs, d_inputs);
}

void forward(const Call& call, const Outputs& outputs, Memory memory) {
  if (call.device == kHost) return cpu::forward(call, outputs);
  const Dispatch chosen = dispatch(call);
  if (const std::string warning = chosen.warning(); !warning.empty()) warn_once(warning);
  chosen.forward(*open_queue(call, memory), outputs, memory);
}

void backward(const Call& call, const Outputs& d_outputs, const Inputs& d_inputs, Memory memory) {
  if (call.device == kHost) return cpu::backward(call, d_outputs, d_inputs);
  dispatch(call).backward(*open_queue(call, memory), d_outputs, d_inputs, memory);
}

}  // namespace warpvet::ops
