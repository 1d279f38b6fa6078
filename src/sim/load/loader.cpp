#include "sim/load/loader.hpp"

#include <numeric>

#include "sim/checks/in_flight.hpp"
#include "sim/isa/families.hpp"
#include "sim/launch.hpp"
#include "sim/load/loops.hpp"

namespace warpvet::sim {
namespace {

using Family = void (*)(Decoder&);

void arithmetic(Decoder& decoder) {
  const Type type = decoder.peek_type();
  !type.is_real() ? isa::integer(decoder) : type.format.bits() == 16 ? isa::half(decoder) : isa::floating(decoder);
}

void extreme(Decoder& decoder) { decoder.peek_type().is_real() ? isa::real_extreme(decoder) : isa::integer(decoder); }

void quotient(Decoder& decoder) {
  decoder.has("approx") || decoder.has("full") ? isa::approximate(decoder) : arithmetic(decoder);
}

void copy(Decoder& decoder) { decoder.has("bulk") ? isa::bulk_copy(decoder) : isa::async_copy(decoder); }

void load_store(Decoder& decoder) { decoder.has("async") ? isa::async_store(decoder) : isa::load_store(decoder); }

void atomic(Decoder& decoder) { decoder.has("async") ? isa::async_store(decoder) : isa::atomic(decoder); }

void tcgen05(Decoder& decoder) {
  decoder.require_target("sm_10");
  if (decoder.has("mma")) return isa::tensor_product(decoder);
  if (decoder.has("commit")) return isa::tensor_commit(decoder);
  decoder.has("cp") ? isa::tensor_copy(decoder) : isa::tensor_memory(decoder);
}

Family family_of(const std::string& opcode) {
  static const auto kFamilies = [] {
    std::map<std::string_view, Family> families;
    const auto add = [&](Family family, std::initializer_list<std::string_view> opcodes) {
      for (const std::string_view one : opcodes) families[one] = family;
    };
    add(arithmetic, {"add", "sub", "mul", "mad", "fma", "neg", "abs", "copysign", "testp"});
    add(isa::integer, {"rem", "sad", "mul24", "mad24", "addc", "subc", "madc", "dp4a", "dp2a", "vabsdiff4"});
    add(extreme, {"min", "max"});
    add(quotient, {"div", "rcp", "sqrt"});
    add(isa::approximate, {"rsqrt", "ex2", "lg2", "sin", "cos", "tanh"});
    add(isa::logic, {"and", "or", "xor", "not", "cnot", "lop3", "shl", "shr", "shf"});
    add(isa::bit_field, {"popc", "clz", "brev", "bfind", "fns", "bfe", "bfi", "bmsk", "szext", "prmt"});
    add(isa::compare, {"setp", "set", "selp", "slct"});
    add(isa::convert, {"cvt"});
    add(isa::move, {"mov", "cvta", "isspacep", "mapa", "getctarank"});
    add(load_store, {"ld", "ldu", "st"});
    add(atomic, {"atom", "red"});
    add(isa::warp_wide, {"shfl", "vote", "match", "redux", "activemask", "elect"});
    add(isa::control, {"bra", "exit", "trap", "brkpt", "call", "nanosleep", "setmaxnreg", "griddepcontrol", "prefetch",
                       "prefetchu", "createpolicy"});
    add(isa::barrier, {"bar", "barrier", "fence", "membar"});
    add(isa::mbarrier, {"mbarrier"});
    add(copy, {"cp"});
    add(isa::tensor_map_edit, {"tensormap"});
    add(isa::matrix_move, {"ldmatrix", "stmatrix", "movmatrix"});
    add(isa::mma, {"mma"});
    add(isa::wmma, {"wmma"});
    add(isa::wgmma, {"wgmma"});
    add(tcgen05, {"tcgen05"});
    return families;
  }();
  const auto found = kFamilies.find(opcode);
  return found == kFamilies.end() ? nullptr : found->second;
}

u64 product(const std::vector<u64>& sizes) {
  return std::reduce(sizes.begin(), sizes.end(), u64{1}, std::multiplies());
}

}  // namespace

Program load(const ptx::Module& module, const ptx::Function& kernel) {
  Program program{.name = kernel.name};
  for (const auto& [directive, values] : kernel.directives) {
    if (directive == "reqntid") program.required_block = values;
    if (directive == "maxntid") program.most_threads = std::min(program.most_threads, product(values));
    if (directive == "reqnctapercluster") program.required_cluster = values;
    if (directive == "maxclusterrank") program.most_ranks = product(values);
    if (directive == "blocksareclusters")
      throw Unsupported("the simulator does not support a grid that counts clusters (.blocksareclusters)");
  }
  const Routine routine = inline_calls(module, kernel, program);
  Decoder decoder(module, routine, program);
  std::vector<u32> first_ops;
  for (const ptx::Instruction& instruction : routine.body) {
    first_ops.push_back(static_cast<u32>(program.ops.size()));
    decoder.decode(instruction, family_of(instruction.opcode));
  }
  decoder.finish();
  shorten_counted_loops(routine, decoder.rows(), first_ops, program);
  InFlight::choose_ops(program);
  return program;
}

}  // namespace warpvet::sim
