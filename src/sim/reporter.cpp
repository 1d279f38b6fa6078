#include "sim/reporter.hpp"

#include "core/text.hpp"

namespace warpvet::sim {
namespace {

using core::cat;

constexpr u8 kMostOfAKind = 4;

std::string show(u32 linear, core::Dim3 size) {
  const auto [x, y, z] = coordinates(linear, size);
  return size.z > 1 ? cat("(", x, ", ", y, ", ", z, ")") : size.y > 1 ? cat("(", x, ", ", y, ")") : cat(x);
}

}  // namespace

std::string_view name_of(Problem problem) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"stray-access", "misaligned", "race", "missing-wait", "deadlock", "endless",
                                       "tensor-memory", "illegal", "trap", "unwritten", "missing-fence", "lost-nan"});
  return kNames.at(static_cast<std::size_t>(problem));
}

std::string_view name_of(Severity severity) {
  return severity == Severity::fault ? "fault" : severity == Severity::departure ? "departure" : "note";
}

std::string hex(u64 number) { return cat("0x", std::hex, number); }

std::array<u32, 3> coordinates(u32 linear, core::Dim3 size) {
  return {linear % size.x, linear / size.x % size.y, linear / size.x / size.y};
}

bool Reporter::is_new(Problem problem, Severity severity, u32 op, u32 other) {
  u8& count = counts_[static_cast<std::size_t>(problem)][static_cast<std::size_t>(severity)];
  // Unrolled code repeats one source line many times.
  const auto line = [&](u32 at) {
    return static_cast<u32>(program_.sites[at].line ? program_.sites[at].line : -program_.sites[at].ptx_line);
  };
  if (count == kMostOfAKind || !seen_.emplace(problem, severity, line(op), line(other)).second) return false;
  ++count;
  return true;
}

void Reporter::add(Problem problem, Severity severity, Witness who, const std::string& deed) {
  const Site& site = program_.sites[who.op];
  findings_.push_back({problem, severity,
                       cat("in ", program_.name, ", ", thread_name(who), " ", deed, " (", place(who.op), ")"),
                       site.file, site.line, site.ptx_line});
}

void Reporter::add_once(Problem problem, Severity severity, Witness who, const char* deed) {
  if (is_new(problem, severity, who.op)) add(problem, severity, who, deed);
}

void Reporter::stop(Problem problem, Witness who, const std::string& deed) {
  add(problem, Severity::fault, who, deed);
  throw Stopped{};
}

void Reporter::unsupported(u32 op, const std::string& form) const {
  throw Unsupported(cat("the simulator does not support ", form, " (", place(op), ")"));
}

void Reporter::note_store(u32 op, const Buffer& buffer, u64 offset, u32 bytes) {
  auto& [start, end] = spans_.try_emplace({op, &buffer}, offset, offset).first->second;
  start = std::min(start, offset);
  end = std::max(end, offset + bytes);
}

std::vector<Store> Reporter::stores() const {
  std::vector<Store> all;
  for (const auto& [key, span] : spans_) {
    const Site& site = program_.sites[key.first];
    const auto base = reinterpret_cast<std::uintptr_t>(key.second->data);
    all.push_back({base + span.first, base + span.second, site.file, site.line});
  }
  return all;
}

std::string Reporter::block_name(u32 block) const { return "block " + show(block - 1, launch_.grid); }

std::string Reporter::thread_name(Witness who) const {
  return cat("thread ", show(who.thread, launch_.block), " of ", block_name(who.block));
}

std::string Reporter::place(u32 op) const {
  const Site& site = program_.sites[op];
  if (site.line == 0) return cat(site.spelling, " at PTX line ", site.ptx_line);
  return cat(site.spelling, " at ", site.file.substr(site.file.rfind('/') + 1), ":", site.line,
             site.inlined.empty() ? "" : ", from ", site.inlined);
}

}  // namespace warpvet::sim
