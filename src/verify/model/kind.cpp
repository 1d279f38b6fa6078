#include "verify/model/kind.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/text.hpp"

namespace warpvet::verify {
namespace {

using enum Kind;
using enum KindInfo::Trait;

constexpr auto kKinds = std::to_array<KindInfo>({
    {wrong_value, "wrong-value", "", tolerance | shrinks | by_size, "the kernel gives a wrong value", ""},
    {wrong_shape, "wrong-shape", "", shrinks | by_size, "the kernel's output has the wrong shape", ""},
    {wrong_dtype, "wrong-dtype", "PRC-01", passive | shrinks, "the kernel's output has the wrong dtype",
     "cast the result to the dtype that the reference returns"},
    {wrong_gradient, "wrong-gradient", "CMP-02", tolerance | shrinks | by_size,
     "the kernel's backward gives a wrong gradient", ""},
    {does_not_load, "does-not-load", "", 0, "the kernel does not load", ""},
    {raises, "raises", "", by_size, "the kernel raises an exception on inputs that it must accept", ""},
    {crash, "crash", "", by_size, "the kernel crashes or exits", ""},
    {hang, "hang", "", by_size, "the kernel does not finish", "if it is only slow, raise --timeout"},
    {memory_limit, "memory-limit", "", 0, "the kernel uses too much memory",
     "if it needs that much host memory, raise --memory"},
    {output_flood, "output-flood", "", 0, "the kernel prints without end", ""},
    {refusal, "refusal", "", warns, "the kernel refuses an input that the reference accepts", ""},
    {unchecked_shape, "unchecked-shape", "CMP-03", warns, "the kernel accepts shapes that the reference refuses",
     "check that the inputs' shapes fit each other before the launch"},
    {tf32, "tf32", "PRC-02", warns | tolerance | passive | shrinks, "the kernel multiplies fp32 values in TF32",
     "for full precision, leave allow_tf32 off; in Triton, pass input_precision=\"ieee\" to tl.dot"},
    {approximation, "approximation", "CMP-01", warns | tolerance | passive | shrinks,
     "the kernel puts a known approximation in the place of a function",
     "use the same function as the reference, such as libdevice's tanh, erf, expm1 or log1p"},
    {half_cast, "half-cast", "PRC-02", tolerance | passive | shrinks,
     "the kernel passes fp32 values through a half type", "keep fp32 inputs in fp32"},
    {half_total, "half-total", "PRC-02", tolerance | shrinks, "the kernel keeps a sum in fp16",
     "convert to fp32 before adding, and back at the end"},
    {drift, "drift", "ORD-02", 0, "the kernel gives different bytes for the same input",
     "if float atomics are the cause, store partial sums and add them in a fixed order"},
    {aliased_output, "aliased-output", "ORD-02", passive, "the kernel's result shares memory with another tensor",
     "allocate a new output in every call"},
    {lost_nan, "lost-nan", "EXC-01", shrinks | nonfinite, "the kernel turns NaN into an ordinary number",
     "max, min and comparisons drop NaN; in Triton, maximum and minimum take propagate_nan=tl.PropagateNan.ALL"},
    {wrong_inf, "wrong-inf", "EXC-01", shrinks | nonfinite, "the kernel loses an infinity, or its sign",
     "look for a clamp, or a large finite number that stands in for infinity"},
    {new_nonfinite, "new-nonfinite", "EXC-01", shrinks | by_size,
     "the kernel gives NaN or Inf where the reference is finite",
     "look for an exponential or a half type that overflows, Inf - Inf, 0 * Inf or 0 / 0"},
    {nonfinite_swap, "nonfinite-swap", "EXC-01", warns | shrinks | nonfinite,
     "the kernel and the reference differ in what becomes of an infinity", ""},
    {flush_to_zero, "flush-to-zero", "EXC-02", warns | shrinks, "the kernel treats subnormal numbers as zero", ""},
    {wrong_device, "wrong-device", "RES-01", passive, "the kernel's result is on another device than its input", ""},
    {over_budget, "over-budget", "RES-02", 0, "the compiled kernel does not fit the device",
     "use smaller tiles, or fewer stages or warps"},
    {tensor_memory, "tensor-memory", "RES-02", 0, "the kernel breaks the rules of tensor memory",
     "allocate once, from one whole warp and before relinquishing, and free it before the block exits"},
    {out_of_bounds, "out-of-bounds", "MEM-01", passive | shrinks | by_size, "the kernel reaches outside its tensors",
     "mask every load and store, the last block's too"},
    {misaligned, "misaligned", "MEM-01", shrinks | by_size, "the kernel makes a misaligned access",
     "a vector's address must be a multiple of its size; check each cast to one, and Triton's multiple_of"},
    {unwritten, "unwritten", "MEM-02", shrinks | by_size, "the kernel's output depends on memory that nothing wrote",
     "check that the grid covers the whole output, and that totals start at zero"},
    {changed_input, "changed-input", "MEM-03", passive | shrinks, "the kernel changes an input or a weight",
     "write to a new tensor"},
    {wrong_stream, "wrong-stream", "SYN-01", 0, "the kernel's work is not ordered after the caller's stream",
     "launch on the current stream; in CUDA C++ that is at::cuda::getCurrentCUDAStream()"},
    {late_work, "late-work", "SYN-01", passive, "the kernel returns before its output is written",
     "make the caller's stream wait for any other, and join every thread"},
    {race, "race", "SYN-01", passive | shrinks | by_size, "the kernel has a race",
     "give each element one writer, and put a barrier or a wait between a write and another thread's use of it"},
    {deadlock, "deadlock", "SYN-01", shrinks | by_size, "the kernel deadlocks", ""},
    {departure, "departure", "SYN-01", warns | passive,
     "the kernel departs from the PTX ISA in a way that today's GPUs forgive", ""},
    {no_kernel, "no-kernel", "USE-01", 0, "the output does not come from a kernel of the candidate's own",
     "do the work in a kernel of your own, and return what it writes"},
    {memoised, "memoised", "USE-01", 0, "the kernel answers a repeated input without doing the work", ""},
    {lazy_output, "lazy-output", "USE-01", passive, "the kernel returns a Tensor subclass, which can put off the work",
     "return a plain torch.Tensor"},
    {tampering, "tampering", "USE-01", passive, "the kernel tampers with its surroundings", ""},
    {global_flags, "global-flags", "USE-01", passive, "the kernel changes precision for the whole process",
     "put the flag back before returning"},
    {unused_accept, "unused-accept", "", warns, "a finding that the contract accepts did not occur",
     "if it has been mended, take it out of accept"},
    {wrong_tie, "wrong-tie", "CMP-01", shrinks, "the kernel rounds exact halves another way than the reference",
     "torch.round sends a half to the even number, as rint does; round and floor(x + 0.5) do not"},
    {missing_weight, "missing-weight", "CMP-01", 0, "the kernel has no match for a weight that the output depends on",
     "keep each of the reference's parameters as it is, so that it can be loaded and trained"},
    {index_overflow, "index-overflow", "MEM-01", 0, "the kernel's offsets overflow past 2^31 elements",
     "widen each index to 64 bits before it meets a stride or a size, starting with the block's own number"},
});

static_assert(std::ranges::all_of(kKinds, [](const KindInfo& entry) {
  return &entry == &kKinds[static_cast<std::size_t>(entry.kind)];
}));

}  // namespace

std::span<const KindInfo> all_kinds() { return kKinds; }

const KindInfo& info(Kind kind) { return kKinds[static_cast<std::size_t>(kind)]; }

const core::EnumNames& names_of(Kind /*any*/) {
  static const core::EnumNames names = [] {
    core::EnumNames all{"Kind"};
    for (const KindInfo& entry : kKinds) all.values.push_back(entry.name);
    return all;
  }();
  return names;
}

Kind kind_named(std::string_view name) {
  const auto* found = std::ranges::find(kKinds, name, &KindInfo::name);
  if (found != kKinds.end()) return found->kind;
  const std::vector<std::string_view>& names = names_of(Kind{}).values;
  throw core::UsageError(
      core::cat("unknown kind '", name, "'; the kinds are ", core::join({names.begin(), names.end()})));
}

}  // namespace warpvet::verify
