#include "sim/grid.hpp"

#include <sched.h>

#include <algorithm>
#include <numeric>
#include <thread>

#include "core/random.hpp"
#include "core/text.hpp"
#include "sim/block.hpp"
#include "sim/math/rounding.hpp"

namespace warpvet::sim {
namespace {

constexpr u32 kMultiprocessors = 132;
/// Hardware starts blocks in order, and kernels that wait for an earlier block count on it. So a seed only shuffles
/// as many as would start together.
constexpr u32 kWave = 128;
/// Starting threads costs about as much as this many instructions.
constexpr u64 kWorthThreads = 30'000;
constexpr u64 kWorthTracing = 8'000'000;
constexpr u64 kPatience = 8;
constexpr u64 kBetweenInterrupts = 1 << 21;

unsigned available_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? static_cast<unsigned>(CPU_COUNT(&cores)) : 1;
}

/// The last blocks come first. Others stand in for them where a kernel takes its blocks in another order.
std::vector<u32> sample_blocks(core::Dim3 grid) {
  const u32 last = grid.x * grid.y * grid.z - 1;
  std::vector<u32> blocks = {last, grid.x - 1, grid.x * (grid.y - 1), grid.x * grid.y * (grid.z - 1), 0};
  for (const u32 eighths : {7, 6, 4}) blocks.push_back(last / 8 * eighths);
  // An offset that has wrapped twice is in bounds again. These lie less than twofold apart, so one has wrapped once.
  const u32 longest = std::max({grid.x, grid.y, grid.z});
  const u32 stride = longest == grid.x ? 1 : longest == grid.y ? grid.x : grid.x * grid.y;
  for (const u32 eighths : {3, 5, 6}) blocks.push_back(last - longest / 8 * eighths * stride);
  std::ranges::sort(blocks, std::greater());
  blocks.erase(std::ranges::unique(blocks).begin(), blocks.end());
  return blocks;
}

/// One try at the launch.
class Attempt {
 public:
  Attempt(const Program& program, const Launch& launch, GlobalMemory& memory, NanWatch& nans)
      : program_(program),
        launch_(launch),
        memory_(memory),
        nans_(nans),
        sample_(launch.is_sampled ? sample_blocks(launch.clusters()) : std::vector<u32>()),
        clusters_(static_cast<u32>(launch.is_sampled ? sample_.size() : volume(launch.clusters()))) {}

  /// Empty if the launch must be undone and tried again, with as many threads as `threads` then says.
  std::optional<Result> run(unsigned& threads) {
    Worker first(*this, nans_);
    std::deque<Worker> helpers;
    {
      std::vector<std::jthread> running;
      first.work([&] {
        const u64 expected = effort_ / next_ * (clusters_ - std::min<u64>(next_, clusters_));
        while (expected > kWorthThreads * (running.size() + 1) && running.size() + 1 < threads) {
          running.emplace_back([&helper = helpers.emplace_back(*this, std::nullopt)] { helper.work([] {}); });
        }
      });
    }
    if (first.error) std::rethrow_exception(first.error);
    if (must_restart_) return std::nullopt;
    // What the first block finds alone is the same in every run.
    const auto is_eventful = [&](const Worker& worker) {
      const auto is_news = [&](const Finding& finding) {
        const auto known = std::span(first.reporter.findings()).first(first.found_in_first_block);
        return std::ranges::none_of(known, [&](const Finding& other) {
          return other.problem == finding.problem && other.severity == finding.severity &&
                 other.ptx_line == finding.ptx_line;
        });
      };
      return worker.has_stopped || std::ranges::any_of(worker.reporter.findings(), is_news);
    };
    if (!is_too_long_ && !helpers.empty() && (is_eventful(first) || std::ranges::any_of(helpers, is_eventful))) {
      threads = 1;
      return std::nullopt;
    }
    if (is_too_long_) throw TooLong(core::cat(program_.name, " needs over ", launch_.budget, " warp-instructions"));
    Result result{first.reporter.findings(), !first.has_stopped,      first.instructions, effort_,
                  first.reporter.forms,      first.reporter.stores(), first.reporter.uses};
    for (Worker& helper : helpers) {
      result.instructions += helper.instructions;
      result.forms.merge(helper.reporter.forms);
      std::ranges::transform(result.uses, helper.reporter.uses, result.uses.begin(), std::bit_or());
    }
    return result;
  }

 private:
  struct Worker {
    Worker(Attempt& owner, NanWatch& watch) : attempt(owner), reporter(owner.program_, owner.launch_), nans(watch) {}
    Worker(Attempt& owner, std::nullopt_t) : Worker(owner, unread) {}

    void work(const std::function<void()>& after_first_block) {
      const RoundingScope defaults(Rounding::nearest);
      try {
        if (!admit()) return;
        while (attempt.launch_.is_cooperative && attempt.program_.blocks_interact && admit()) {
        }
        run_residents();
        found_in_first_block = reporter.findings().size();
        after_first_block();
        while (admit()) run_residents();
        return;
      } catch (const Restart&) {
        attempt.must_restart_ = true;
      } catch (const TooLong&) {
        attempt.is_too_long_ = true;
      } catch (const Stopped&) {
        has_stopped = true;
      } catch (...) {
        has_stopped = true;
        error = std::current_exception();
      }
      attempt.is_over_ = true;
    }

    /// Starts the next cluster, if there is one.
    bool admit() {
      const u64 turn = attempt.next_++;
      if (turn >= attempt.clusters_ || attempt.is_over_) return false;
      if (idle.empty())
        idle.push_back(&clusters.emplace_back(attempt.program_, attempt.launch_, attempt.memory_, reporter, nans, now));
      Cluster& cluster = *idle.back();
      idle.pop_back();
      cluster.start(cluster_for(static_cast<u32>(turn)));
      const u64 first = attempt.launch_.seed == 0 ? 0 : core::random_bits(attempt.launch_.seed, turn) % cluster.size();
      for (u32 at = 0; at < cluster.size(); ++at) residents.push_back(&cluster.at((first + at) % cluster.size()));
      return true;
    }

    u32 cluster_for(u32 turn) {
      if (attempt.launch_.is_sampled) return attempt.sample_[turn];
      if (attempt.launch_.seed == 0) return turn;
      const auto length = static_cast<u32>(kWave / volume(attempt.launch_.cluster));
      const u32 first = turn / length * length;
      if (wave.empty() || wave.front() / length != turn / length) {
        wave.resize(std::min(length, attempt.clusters_ - first));
        std::iota(wave.begin(), wave.end(), first);
        std::ranges::sort(wave, {}, [&](u32 block) { return core::random_bits(attempt.launch_.seed, block); });
      }
      return wave[turn - first];
    }

    /// A block runs alone until it stalls. It may be waiting for another, which then joins it.
    void run_residents() {
      while (!residents.empty() && !attempt.is_over_) {
        bool has_changed = false;
        for (std::size_t at = 0; at < residents.size();) {
          Block& block = *residents[at];
          const u64 changes = block.changes;
          const bool is_finished = run_until_stalled(block);
          has_changed = has_changed || block.changes != changes;
          is_finished ? retire(at) : static_cast<void>(++at);
        }
        const bool has_room = residents.size() < most_residents(attempt.program_, attempt.launch_);
        if (has_changed) {
          for (Block* block : residents) block->stalls.reset();
        } else if (!residents.empty() && !(attempt.program_.blocks_interact && has_room && admit()) &&
                   std::ranges::all_of(residents, [](const Block* block) { return block->stalls.is_stuck(); })) {
          report_deadlock(*residents.front());
        }
      }
    }

    void retire(std::size_t at) {
      if (residents[at]->cluster.is_idle()) idle.push_back(&residents[at]->cluster);
      residents[at] = residents.back();
      residents.pop_back();
    }

    bool run_until_stalled(Block& block) {
      while (!attempt.is_over_) {
        const u64 before = block.executed;
        const u64 toil_before = block.toil;
        const Block::Progress progress = block.run_round();
        instructions += block.executed - before;
        attempt.spend(block.executed - before + block.toil - toil_before);
        if (&nans != &unread && before / kBetweenInterrupts != block.executed / kBetweenInterrupts &&
            attempt.launch_.check_interrupt) {
          attempt.launch_.check_interrupt();
        }
        if (progress == Block::Progress::finished) return true;
        if (block.stalls.is_stuck() ||
            (progress == Block::Progress::stalled && block.stalls.quiet_rounds() >= kPatience))
          break;
      }
      return false;
    }

    Attempt& attempt;
    Reporter reporter;
    NanWatch unread;
    NanWatch& nans;
    std::deque<Cluster> clusters;
    std::vector<Cluster*> idle;
    std::vector<Block*> residents;
    std::vector<u32> wave;
    u32 now = 1;
    u64 instructions = 0;
    std::size_t found_in_first_block = 0;
    bool has_stopped = false;
    std::exception_ptr error;
  };

  /// Gives up early on a launch whose first blocks show that it cannot end within the budget.
  void spend(u64 effort) {
    const u64 spent = effort_ += effort;
    const double share = static_cast<double>(std::min<u64>(next_, clusters_)) / clusters_;
    const auto budget = static_cast<double>(launch_.budget);
    if (spent > launch_.budget || (spent > launch_.budget / 32 && static_cast<double>(spent) > 2 * budget * share))
      throw TooLong("");
  }

  const Program& program_;
  const Launch& launch_;
  GlobalMemory& memory_;
  NanWatch& nans_;
  std::vector<u32> sample_;
  u32 clusters_;
  std::atomic<u64> next_ = 0;
  std::atomic<u64> effort_ = 0;
  std::atomic<bool> is_over_ = false;
  std::atomic<bool> must_restart_ = false;
  std::atomic<bool> is_too_long_ = false;
};

Result run_to_end(const Program& program, const Launch& launch, GlobalMemory& memory, NanWatch& nans,
                  unsigned threads) {
  while (true) {
    memory.undo();
    try {
      if (auto result = Attempt(program, launch, memory, nans).run(threads)) return std::move(*result);
    } catch (...) {
      memory.undo();
      throw;
    }
  }
}

std::optional<Finding> find_lost_nan(const Program& program, const Launch& launch, GlobalMemory& memory,
                                     const NanWatch& nans) {
  Launch bounded = launch;
  bounded.budget = 2 * kWorthTracing;
  const auto culprit = trace_nan(nans.suspects, memory, [&](NanWatch& watch) {
    try {
      return run_to_end(program, bounded, memory, watch, 1).finished;
    } catch (const TooLong&) {
      return false;
    } catch (const Unsupported&) {
      return false;
    }
  });
  NanWatch plain;
  run_to_end(program, launch, memory, plain, 1);
  if (!culprit) return std::nullopt;
  Reporter reporter(program, launch);
  reporter.add(Problem::lost_nan, Severity::note, *culprit, "drops a NaN that would otherwise reach the output");
  return reporter.findings().front();
}

}  // namespace

u64 most_residents(const Program& program, const Launch& launch) {
  const u64 shared = kSharedBase + program.static_shared_bytes + launch.shared_bytes;
  return kMultiprocessors * std::min({u64{32}, 2048 / volume(launch.block), (kMostSharedBytes + kSharedBase) / shared});
}

Result run_grid(const Program& program, const Launch& launch, GlobalMemory& memory) {
  const unsigned threads = program.blocks_interact || launch.trace_nan || launch.trace_stores ? 1
                           : launch.threads != 0                                              ? launch.threads
                                                                                              : available_cores();
  NanWatch nans;
  Result result = run_to_end(program, launch, memory, nans, threads);
  if (launch.trace_nan && result.finished && !nans.suspects.empty() && result.effort < kWorthTracing) {
    if (auto finding = find_lost_nan(program, launch, memory, nans)) result.findings.push_back(std::move(*finding));
  }
  // Gravest first, and otherwise as found. GCC 12's stable_sort calls a function that clang rejects as deprecated.
  const auto rank = [](const Finding& finding) { return std::pair(finding.severity, finding.problem); };
  for (auto next = result.findings.begin(); next != result.findings.end(); ++next)
    std::rotate(std::ranges::upper_bound(result.findings.begin(), next, rank(*next), {}, rank), next, next + 1);
  return result;
}

}  // namespace warpvet::sim
