#include "runner/check.hpp"

#include <filesystem>

#include "runner/candidate.hpp"
#include "runner/oracle.hpp"

namespace warpvet::runner {
namespace {

using core::Value;

Confinement confine(const Check& check, const char* role) {
  const std::filesystem::path folder = std::filesystem::path(check.folder) / role;
  std::filesystem::create_directory(folder);
  return {{folder}, check.memory_limit};
}

verify::Report judge_in_workers(Nursery& nursery, const Check& check, Value& guards) {
  Surroundings surroundings{nursery, {}, check.check_interrupt};
  std::optional<Oracle> oracle;
  surroundings.device = [&]() -> core::Launcher& {
    if (oracle->ordinal() < 0) throw core::Malformed("a device tensor came from a worker on the CPU");
    return check.open_gpu(oracle->ordinal());
  };
  const Seconds timeout(check.timeout);
  // The limit is the candidate's. The reference's fp64 runs may need more.
  Confinement roomy = confine(check, "oracle");
  roomy.memory_limit = std::max(2 * check.memory_limit, std::int64_t{8} << 30);
  oracle.emplace(surroundings, roomy, check.problem, timeout);
  Confinement tight = confine(check, "candidate");
  if (!check.build_folder.empty()) tight.writable.push_back(check.build_folder);
  Candidate candidate(surroundings, tight, check.kernel, timeout);
  guards = candidate.guards();

  verify::Report report =
      check.replay ? verify::replay(*oracle, candidate, check.options.policy, check.replay->first, check.replay->second)
                   : verify::judge(*oracle, candidate, check.options);
  oracle->dismiss();
  candidate.dismiss();
  return report;
}

}  // namespace

Value run_check(Nursery& nursery, const Check& check) {
  verify::Report report;
  Value guards = Value::Map{};
  try {
    report = judge_in_workers(nursery, check, guards);
  } catch (const core::CannotJudge& obstacle) {
    report.undecidable = obstacle.what();
  } catch (const core::Malformed& error) {
    report.undecidable = std::string("the problem's worker sent a bad reply: ") + error.what();
  } catch (const WorkerLost& lost) {
    report.undecidable = "a worker was lost as it started: " + lost.failure.message;
  }
  Value::Map fields = encode(report, check.options.policy).map();
  fields.emplace_back("guards", guards);
  return fields;
}

}  // namespace warpvet::runner
