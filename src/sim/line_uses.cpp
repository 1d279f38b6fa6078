#include "sim/line_uses.hpp"

#include <algorithm>
#include <map>

namespace warpvet::sim {
namespace {

bool accesses_global_memory(const Site& site) {
  return std::ranges::any_of(std::array{"ld.", "st.", "atom.", "red."},
                             [&](const char* opcode) { return site.spelling.starts_with(opcode); }) &&
         site.spelling.find(".global") != std::string::npos;
}

}  // namespace

std::vector<LineUse> LineUses::add(const Program& program, const std::vector<u8>& uses) {
  const std::vector<u8> before = uses_;
  uses_.resize(uses.size());
  std::ranges::transform(uses_, uses, uses_.begin(), std::bit_or());
  if (uses_ == before) return {};

  std::map<std::pair<std::string_view, int>, LineUse> lines;
  for (std::size_t op = 0; op < uses_.size(); ++op) {
    const Site& site = program.sites[op];
    if (site.line == 0) continue;
    LineUse& line = lines.try_emplace({site.file, site.line}, LineUse{site.file, site.line}).first->second;
    line.ran = line.ran || uses_[op] != 0;
    if (!site.is_guarded) continue;
    if (program.ops[op].flow == Flow::branch) line.branches = line.branches.value_or(0) | uses_[op];
    if (accesses_global_memory(site)) line.masks = line.masks.value_or(0) | uses_[op];
  }
  std::vector<LineUse> found;
  found.reserve(lines.size());
  for (auto& [place, line] : lines) found.push_back(std::move(line));
  return found;
}

}  // namespace warpvet::sim
