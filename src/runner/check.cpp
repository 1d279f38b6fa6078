#include "runner/check.hpp"

#include <filesystem>

#include "core/shortage.hpp"
#include "runner/stopwatch.hpp"
#include "verify/timer.hpp"

namespace warpvet::runner {
namespace {

using core::Value;

Value with(const Value& map, const Value::Map& more) {
  Value::Map fields = more;
  std::ranges::copy_if(map.map(), std::back_inserter(fields),
                       [&](const auto& field) { return Value(more)[field.first].is_null(); });
  return fields;
}

Value encode(const std::vector<verify::Lap>& laps) {
  Value::List list;
  for (const verify::Lap& lap : laps) list.emplace_back(Value::List{lap.inside, lap.outside});
  return list;
}

class Run {
 public:
  Run(Nursery& nursery, const Check& check)
      : check_(check), timeout_(check.timeout), surroundings_{nursery, {}, {}, check.check_interrupt, hindrances_} {
    surroundings_.device = [this]() -> core::Launcher& {
      if (!oracle_ || oracle_->ordinal() < 0) throw core::Malformed("a device tensor came from a worker on the CPU");
      return check_.open_gpu(oracle_->ordinal());
    };
    surroundings_.free_gpu_memory = [this] {
      return oracle_ && oracle_->ordinal() >= 0 ? check_.free_gpu_memory(oracle_->ordinal()) : 0;
    };
  }

  Value finish() && {
    try {
      Oracle& oracle = oracle_.emplace(surroundings_, roomy("oracle"), check_.problem, timeout_);
      if (check_.purpose == Check::Purpose::judge) judge(oracle);
      if (check_.purpose == Check::Purpose::time) time(oracle);
      if (check_.purpose == Check::Purpose::measure) measure(oracle);
    } catch (const core::CannotJudge& obstacle) {
      report_.undecidable = report_.note(obstacle);
    } catch (const core::Malformed& error) {
      report_.undecidable = std::string("the problem's worker sent a bad reply: ") + error.what();
    } catch (const WorkerLost& lost) {
      hindrances_.no_worker = true;
      report_.undecidable = "a worker was lost as it started: " + lost.failure.message;
    }
    oracle_.reset();
    const bool shortage = hindrances_.shortage || report_.shortage;
    extras_.emplace_back("hindrance", hindrances_.no_worker ? Value("no-worker")
                                      : report_.out_of_time ? "time-limit"
                                      : shortage            ? "shortage"
                                                            : Value());
    extras_.emplace_back("guards", guards_);
    return with(encode(report_, check_.options.policy), extras_);
  }

 private:
  std::string make_folder(const char* name) const {
    const std::filesystem::path folder = std::filesystem::path(check_.folder) / name;
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) throw core::Shortage("no temporary folder could be made: " + error.message());
    return folder;
  }

  Confinement confine(const char* role, const Sight& sight) const {
    return {sight, {make_folder(role)}, make_folder("root"), check_.memory_limit};
  }

  /// The limit is the candidate's. The reference's fp64 runs may need more.
  Confinement roomy(const char* role) const {
    Confinement confinement = confine(role, check_.problem_sight);
    confinement.memory_limit = std::max(2 * check_.memory_limit, std::int64_t{8} << 30);
    return confinement;
  }

  Confinement tight() const {
    Confinement confinement = confine("candidate", check_.kernel_sight);
    if (!check_.build_folder.empty()) confinement.writable.push_back(check_.build_folder);
    return confinement;
  }

  void judge(Oracle& oracle) {
    Candidate candidate(surroundings_, tight(), check_.kernel, timeout_);
    guards_ = candidate.guards();
    const auto& replay = check_.replay;
    report_ = replay ? verify::replay(oracle, candidate, check_.options.policy, replay->first, replay->second)
                     : verify::judge(oracle, candidate, check_.options);
    oracle.dismiss();
    candidate.dismiss();
  }

  void time(Oracle& oracle) {
    const verify::Policy& policy = check_.options.policy;
    guards_ = oracle.guards();
    report_.replayed = true;
    verify::Timer timer(oracle, policy, check_.options.seed, check_.timed_calls);
    const Value::Map timed = {{"role", "timed"}, {"tf32", !policy.fails(verify::Kind::tf32)}};
    {
      // It ends before the kernel is loaded, which therefore cannot slow it down.
      Candidate worker(surroundings_, roomy("reference"), with(with(check_.problem, timed), {{"is_reference", true}}),
                       timeout_);
      Stopwatch stopwatch(worker, oracle);
      extras_.emplace_back("reference_laps", encode(timer.time_reference(stopwatch)));
    }
    Candidate worker(surroundings_, tight(), with(check_.kernel, timed), timeout_);
    Stopwatch stopwatch(worker, oracle);
    const std::vector<verify::Lap> laps = timer.time_kernel(stopwatch, report_);
    extras_.emplace_back("kernel_laps", encode(laps));
    if (check_.profile && !laps.empty()) extras_.emplace_back("coverage", stopwatch.profile());
  }

  void measure(Oracle& oracle) {
    guards_ = oracle.guards();
    const verify::Footprint needs = oracle.footprint({});
    extras_.emplace_back("footprint",
                         Value::Map{{"bytes", needs.bytes}, {"largest", needs.largest}, {"size", needs.size}});
  }

  const Check& check_;
  Seconds timeout_;
  Hindrances hindrances_;
  Surroundings surroundings_;
  std::optional<Oracle> oracle_;
  verify::Report report_;
  Value guards_ = Value::Map{};
  Value::Map extras_;
};

}  // namespace

Value run_check(Nursery& nursery, const Check& check) { return Run(nursery, check).finish(); }

}  // namespace warpvet::runner
