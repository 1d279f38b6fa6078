// Branches, exits and traps, and the instructions that change only timing.
#include "sim/block.hpp"
#include "sim/isa/access.hpp"

namespace warpvet::sim::isa {
namespace {

void trap(Decoder& decoder, const char* deed) {
  decoder.emit_scalar([deed](Warp& warp, Mask lanes) { warp.stop(Problem::trap, lanes, deed); });
}

/// What is left once the module's own functions are inlined.
void call(Decoder& decoder) {
  for (std::size_t at = 0; at < decoder.count(); ++at) {
    if (decoder.operand(at).kind != ptx::Operand::Kind::function) continue;
    const ptx::Function& callee = decoder.module.functions[decoder.operand(at).index];
    if (callee.name == "vprintf") return;
    if (callee.name == "__assertfail") return trap(decoder, "fails an assertion");
    decoder.unsupported((callee.is_defined ? "a recursive call of " : "a call of ") + callee.name.substr(0, 60));
  }
  decoder.unsupported("an indirect call");
}

}  // namespace

void control(Decoder& decoder) {
  const std::string& opcode = decoder.opcode();
  decoder.ignore({"uni"});
  if (opcode == "bra") return decoder.emit_jump(Flow::branch, decoder.operand(0).index);
  if (opcode == "exit") return decoder.emit_jump(Flow::exit);
  if (opcode == "trap" || opcode == "brkpt") return trap(decoder, "traps");
  if (opcode == "call") return call(decoder);
  if (opcode == "setmaxnreg") {
    if (const u64 count = decoder.literal(0); count < 24 || count > 256 || count % 8 != 0)
      decoder.malformed("needs a multiple of 8 from 24 to 256");
    decoder.require_whole_warp();
  }
  if (opcode == "createpolicy") {
    decoder.emit_scalar([to = decoder.out(0, kB64)](Warp& warp, Mask lanes) {
      warp.registers.set<u64>(to, lanes, [](u32) { return u64{0}; });
    });
  }
  decoder.space();
  ignore_cache_hints(decoder);
  decoder.ignore({"u32", "b64", "inc", "dec", "sync", "aligned", "launch_dependents", "wait", "L1", "L2", "tensormap",
                  "fractional", "L2::evict_unchanged"});
}

}  // namespace warpvet::sim::isa
