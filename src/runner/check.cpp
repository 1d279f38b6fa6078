#include "runner/check.hpp"

#include <filesystem>

#include "core/shortage.hpp"
#include "runner/stopwatch.hpp"
#include "verify/examining/trial.hpp"
#include "verify/model/gate.hpp"
#include "verify/timing/timer.hpp"

namespace warpvet::runner {
namespace {

using core::Value;

Value encode(const std::vector<verify::Lap>& laps) {
  Value::List list;
  for (const verify::Lap& lap : laps) list.emplace_back(Value::List{lap.inside, lap.outside});
  return list;
}

verify::Answer on_host(verify::Answer answer) {
  for (verify::Input& input : answer.inputs) input.tensor = input.tensor.moved_to(nullptr);
  for (verify::Result& result : answer.results) {
    if (result.tensor) result.tensor = result.tensor->moved_to(nullptr);
  }
  return answer;
}

class Run {
 public:
  Run(ForkServer& fork_server, SharedProblems& problems, const CheckRequest& check, const Host& host)
      : problems_(problems),
        check_(check),
        host_(host),
        options_{verify::Policy(check.policy), check.seed, check.fail_fast, check.thorough, host.on_gate},
        timeout_(check.timeout),
        context_{.fork_server = fork_server, .hindrances = hindrances_} {
    context_.check_interrupt = [this, started = std::chrono::steady_clock::now()] {
      if (check_.time_limit && std::chrono::steady_clock::now() - started > Seconds(*check_.time_limit)) {
        throw core::OutOfTime("the time limit has passed");
      }
      host_.check_interrupt();
    };
    context_.device = [this]() -> core::Launcher& {
      if (!oracle_ || oracle_->ordinal() < 0) throw core::Malformed("a device tensor came from a worker on the CPU");
      return host_.open_gpu(oracle_->ordinal());
    };
    context_.free_gpu_memory = [this] {
      return oracle_ && oracle_->ordinal() >= 0 ? host_.free_gpu_memory(oracle_->ordinal()) : 0;
    };
  }

  Value finish() && {
    try {
      Oracle& oracle = oracle_.emplace(context_, oracle_recipe(), timeout_, problems_, check_.shares_reference);
      if (check_.purpose == Purpose::judge) judge(oracle);
      if (check_.purpose == Purpose::time) time(oracle);
      if (check_.purpose == Purpose::locate) locate(oracle);
      if (check_.purpose == Purpose::show) show(oracle);
      if (check_.purpose == Purpose::measure) measure(oracle);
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
    extras_.emplace_back("guards", guards_ ? core::encode(*guards_) : Value::Map{});
    const Value report = encode(report_, options_.policy);
    std::ranges::copy(report.map(), std::back_inserter(extras_));
    return extras_;
  }

 private:
  Open opening(Role role) const {
    const bool is_kernel = role == Role::candidate || role == Role::timed_kernel;
    return {.role = role,
            .code = is_kernel ? check_.kernel : check_.problem,
            .settings = check_.settings,
            .build_folder = is_kernel ? check_.build_folder : "",
            .tf32 = !options_.policy.fails(verify::Kind::tf32),
            .terms = role == Role::oracle ? check_.terms : Terms{}};
  }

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
  std::int64_t reference_memory() const { return std::max(2 * check_.memory_limit, std::int64_t{8} << 30); }

  Oracle::Recipe oracle_recipe() const {
    return {.confinement = {.sight = check_.problem_sight, .memory_limit = reference_memory()},
            .opening = opening(Role::oracle),
            .parent = std::filesystem::path(check_.folder).parent_path()};
  }

  Confinement roomy(const char* role) const {
    Confinement confinement = confine(role, check_.problem_sight);
    confinement.memory_limit = reference_memory();
    return confinement;
  }

  Confinement tight(const char* role = "candidate") const {
    Confinement confinement = confine(role, check_.kernel_sight);
    if (!check_.build_folder.empty()) confinement.writable.push_back(check_.build_folder);
    return confinement;
  }

  /// Compiling is most of a check's time, so the simulator reads what Triton has compiled for this check's GPU.
  std::unique_ptr<Candidate> start_simulated(Open opening) const {
    Confinement confinement = tight("simulated");
    opening.settings.environment["TRITON_CACHE_DIR"] = confinement.writable.emplace_back(make_folder("candidate"));
    return std::make_unique<Candidate>(context_, confinement, opening, timeout_);
  }

  void judge(Oracle& oracle) {
    Candidate candidate(context_, tight(), opening(Role::candidate), timeout_);
    guards_ = candidate.guards();
    std::optional<Oracle> simulated_oracle;
    std::unique_ptr<Candidate> simulated_candidate;
    verify::JudgeOptions options = options_;
    options.open_simulator = [&]() -> verify::Sides {
      const auto simulated = [&](Open opening) {
        opening.settings.device = "sim";
        opening.settings.arch = oracle.problem().device.arch;
        return opening;
      };
      Oracle::Recipe recipe = oracle_recipe();
      recipe.opening = simulated(recipe.opening);
      simulated_oracle.emplace(context_, recipe, timeout_, problems_, check_.shares_reference);
      simulated_candidate = start_simulated(simulated(opening(Role::candidate)));
      return {*simulated_oracle, *simulated_candidate};
    };
    const auto& replay = check_.replay;
    report_ = replay ? verify::replay(oracle, candidate, options, verify::gate_named(replay->gate).id, replay->probe)
                     : verify::judge(oracle, candidate, options);
    oracle.dismiss();
    candidate.dismiss();
  }

  void time(Oracle& oracle) {
    const verify::Policy& policy = options_.policy;
    guards_ = oracle.guards();
    report_.replayed = true;
    verify::Timer timer(oracle, policy,
                        {.seed = check_.seed, .model_seed = check_.seed, .copies_weights = check_.copies_weights},
                        check_.timed_calls);
    {
      // It ends before the kernel is loaded, which therefore cannot slow it down.
      Candidate worker(context_, roomy("reference"), opening(Role::timed_reference), timeout_);
      Stopwatch stopwatch(worker, oracle);
      extras_.emplace_back("reference_laps", encode(timer.time_reference(stopwatch)));
    }
    Candidate worker(context_, tight(), opening(Role::timed_kernel), timeout_);
    Stopwatch stopwatch(worker, oracle);
    const std::vector<verify::Lap> laps = timer.time_kernel(stopwatch, report_);
    extras_.emplace_back("kernel_laps", encode(laps));
    if (check_.profile && !laps.empty() && oracle.ordinal() >= 0)
      extras_.emplace_back("coverage", core::encode(stopwatch.profile()));
  }

  void locate(Oracle& oracle) {
    const auto candidate = start_simulated(opening(Role::candidate));
    guards_ = candidate->guards();
    extras_.emplace_back("lines", core::encode(verify::locate(oracle, *candidate, check_.sightings)));
  }

  void show(Oracle& oracle) {
    Candidate candidate(context_, tight(), opening(Role::candidate), timeout_);
    guards_ = candidate.guards();
    verify::Trial trial(oracle, candidate, check_.replay.value_or(Question{}).probe);
    extras_.emplace_back("reference", core::encode(on_host(trial.plain())));
    if (!trial.plain().inputs.empty()) extras_.emplace_back("kernel", core::encode(on_host(trial.attempt())));
  }

  void measure(Oracle& oracle) {
    guards_ = oracle.guards();
    extras_.emplace_back("footprint", core::encode(oracle.footprint({})));
  }

  SharedProblems& problems_;
  const CheckRequest& check_;
  const Host& host_;
  verify::JudgeOptions options_;
  Seconds timeout_;
  Hindrances hindrances_;
  WorkerContext context_;
  std::optional<Oracle> oracle_;
  verify::Report report_;
  std::optional<Guards> guards_;
  Value::Map extras_;
};

}  // namespace

Value run_check(ForkServer& fork_server, SharedProblems& problems, const CheckRequest& check, const Host& host) {
  return Run(fork_server, problems, check, host).finish();
}

}  // namespace warpvet::runner
