// Turns what the checks see into findings that name the thread and the source line.
#pragma once

#include <map>
#include <set>
#include <tuple>

#include "sim/launch.hpp"
#include "sim/program.hpp"

namespace warpvet::sim {

/// Who did something. Blocks count from one.
struct Witness {
  u32 block = 0;
  u32 thread = 0;
  u32 op = 0;
};

/// Unwinds a launch that cannot go on. Its finding has been recorded.
struct Stopped {};

std::string hex(u64 number);
std::array<u32, 3> coordinates(u32 linear, core::Dim3 size);

class Reporter {
 public:
  Reporter(const Program& program, const Launch& launch)
      : uses(program.ops.size()), program_(program), launch_(launch) {}

  /// True the first time that a pair of instructions shows a problem, while there is room for it.
  bool is_new(Problem problem, Severity severity, u32 op, u32 other = 0);
  /// `deed` goes on from the thread's name: "reads 4 bytes at...".
  void add(Problem problem, Severity severity, Witness who, const std::string& deed);
  void add_once(Problem problem, Severity severity, Witness who, const char* deed);
  [[noreturn]] void stop(Problem problem, Witness who, const std::string& deed);
  [[noreturn]] void unsupported(u32 op, const std::string& form) const;

  bool drops_writes() const { return launch_.is_sampled; }
  bool traces_stores() const { return launch_.trace_stores; }
  void note_store(u32 op, const Buffer& buffer, u64 offset, u32 bytes);
  std::vector<Store> stores() const;

  std::string block_name(u32 block) const;
  std::string thread_name(Witness who) const;
  std::string place(u32 op) const;
  const std::vector<Finding>& findings() const { return findings_; }

  std::vector<u8> uses;
  std::set<std::string> forms;
  std::set<u64> products_named;

 private:
  const Program& program_;
  const Launch& launch_;
  std::set<std::tuple<Problem, Severity, u32, u32>> seen_;
  std::array<std::array<u8, 3>, static_cast<std::size_t>(Problem::lost_nan) + 1> counts_{};
  std::vector<Finding> findings_;
  std::map<std::pair<u32, const Buffer*>, std::pair<u64, u64>> spans_;
};

}  // namespace warpvet::sim
