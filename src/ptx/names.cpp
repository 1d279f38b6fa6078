#include "ptx/names.hpp"

#include <algorithm>
#include <array>

#include "ptx/tokens.hpp"

namespace warpvet::ptx {
namespace {

using Kind = Operand::Kind;

constexpr auto kSpecialPrefixes = std::to_array<std::string_view>({"%tid",
                                                                   "%ntid",
                                                                   "%ctaid",
                                                                   "%nctaid",
                                                                   "%laneid",
                                                                   "%lanemask_",
                                                                   "%warpid",
                                                                   "%nwarpid",
                                                                   "%smid",
                                                                   "%nsmid",
                                                                   "%gridid",
                                                                   "%clock",
                                                                   "%globaltimer",
                                                                   "%cluster",
                                                                   "%nclusterid",
                                                                   "%is_explicit_cluster",
                                                                   "%dynamic_smem_size",
                                                                   "%total_smem_size",
                                                                   "%aggr_smem_size",
                                                                   "%reserved_smem_offset",
                                                                   "%envreg",
                                                                   "%pm",
                                                                   "WARP_SZ"});

std::string quoted(const std::string& name) { return "'" + name.substr(0, 60) + "'"; }

}  // namespace

void Names::declare(const std::string& name, Kind kind, std::size_t index, int line) {
  if (!scopes_.back().known.try_emplace(name, kind, static_cast<std::uint32_t>(index)).second) {
    throw ParseError(line, quoted(name) + " is declared twice");
  }
}

void Names::declare_function(const std::string& name, std::size_t index, int line) {
  if (!scopes_.front().known.try_emplace(name, Kind::function, static_cast<std::uint32_t>(index)).second) {
    throw ParseError(line, quoted(name) + " is declared twice");
  }
}

void Names::declare_registers(const std::string& name, const std::string& type, std::optional<std::uint64_t> count,
                              int line) {
  // "%r<9>" and "%r" may stand side by side.
  if (!scopes_.back().registers.try_emplace(count ? name + "<" : name, Registers{type, count}).second) {
    throw ParseError(line, quoted(name) + " is declared twice");
  }
}

const Names::Registers* Names::find_registers(const Scope& scope, const std::string& name) {
  if (const auto single = scope.registers.find(name); single != scope.registers.end()) return &single->second;
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  if (digits == name.size() || name.size() - digits > 9) return nullptr;
  const auto family = scope.registers.find(name.substr(0, digits) + "<");
  return family != scope.registers.end() && std::stoul(name.substr(digits)) < family->second.count ? &family->second
                                                                                                   : nullptr;
}

void Names::resolve(Operand& operand, Function& function, int line) {
  for (Operand& part : operand.parts) resolve(part, function, line);
  if (operand.kind != Kind::special) return;
  const std::string& name = operand.name;
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    // A register gets its number when it is first used, so declaring millions costs nothing.
    if (const Registers* declared = scope->known.contains(name) ? nullptr : find_registers(*scope, name)) {
      scope->known.try_emplace(name, Kind::reg, static_cast<std::uint32_t>(function.registers.size()));
      function.registers.push_back({name, declared->type});
    }
    if (const auto found = scope->known.find(name); found != scope->known.end()) {
      std::tie(operand.kind, operand.index) = found->second;
      return;
    }
  }
  if (std::ranges::none_of(kSpecialPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); })) {
    throw ParseError(line, quoted(name) + " is not declared");
  }
}

void Names::close(Function& function) {
  const Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const auto& [branch, operand] : scope.branches) {
    Operand& target = function.body[branch].operands[operand];
    const auto found = scope.known.find(target.name);
    if (found != scope.known.end() && found->second.first == Kind::label) {
      std::tie(target.kind, target.index) = found->second;
    } else if (scopes_.size() > 1) {
      scopes_.back().branches.emplace_back(branch, operand);
    } else {
      throw ParseError(function.body[branch].line, "there is no label " + quoted(target.name));
    }
  }
}

}  // namespace warpvet::ptx
