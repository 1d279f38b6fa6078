// Registers that an asynchronous instruction has yet to write.
//
// Their values are written at issue, because compilers copy such registers with moves that ptxas removes. A move
// passes the mark on; any other use before the wait is what this check is for.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "sim/program.hpp"

namespace warpvet::sim {

class InFlight {
 public:
  /// Sets `may_meet_flight`. No other op needs inspecting.
  static void choose_ops(Program& program);

  /// For the next block. Its loads have been finished.
  void reset();
  bool is_watching() const { return waited_ != issued_ || !loads_.empty(); }
  /// Before each instruction, while it is watching.
  void inspect(Warp& warp, Mask lanes);

  /// The running op is a wgmma.
  void issue_product(const Warp& warp);
  void commit_products();
  /// Gives how many of the warp's wgmmas have now been waited for.
  u64 wait_products(u32 kept);

  /// The running op is a tcgen05.ld. The hardware holds back a use of its registers, so a use ends it, as a wait does.
  void issue_load(const Warp& warp, std::function<void()> finish);
  void finish_loads();

  bool is_fenced = false;

 private:
  struct Mark {
    u64 number = 0;
    u32 op = 0;
    bool is_load = false;
  };

  void mark_results(const Warp& warp, u64 number, bool is_load);
  void mark_all(const std::vector<u32>& registers, u64 number, u32 op, bool is_load);

  std::vector<Mark> marks_;
  std::deque<u64> commits_;
  u64 issued_ = 0;
  u64 waited_ = 0;
  std::vector<std::function<void()>> loads_;
  u64 load_batch_ = 1;
};

}  // namespace warpvet::sim
