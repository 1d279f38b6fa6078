#include "runner/sharing/worker_pool.hpp"

#include <cstdlib>
#include <filesystem>

#include "core/shortage.hpp"

namespace warpvet::runner {
namespace {

constexpr std::chrono::milliseconds kPatience{50};
// About what a worker costs to start on a busy GPU. Once waiting has cost as much, another one is worth it.
constexpr Seconds kCostOfAStart{1.5};

[[noreturn]] void refuse_folder(const std::error_code& error) {
  throw core::Shortage("no temporary folder could be made: " + error.message());
}

}  // namespace

OracleWorker::Folder::Folder(const std::string& parent) : path(parent + "/oracle-XXXXXX") {
  if (mkdtemp(path.data()) == nullptr) refuse_folder({errno, std::generic_category()});
}

OracleWorker::Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

Confinement OracleWorker::Folder::holding(Confinement confinement) const {
  confinement.writable = {path + "/oracle"};
  confinement.mount_point = path + "/root";
  for (const std::string& folder : {confinement.writable.front(), confinement.mount_point}) {
    if (std::error_code error; !std::filesystem::create_directory(folder, error)) refuse_folder(error);
  }
  return confinement;
}

OracleWorker::OracleWorker(const WorkerContext& context, Confinement confinement, const std::string& parent)
    : folder_(parent), process_(context, folder_.holding(std::move(confinement))) {}

std::unique_ptr<OracleWorker> WorkerPool::borrow(const std::function<void()>& while_waiting) {
  std::unique_lock lock(mutex_);
  while (idle_.empty() && lent_ > 0 && waited_ < kCostOfAStart) {
    const auto started = std::chrono::steady_clock::now();
    returned_.wait_for(lock, kPatience);
    waited_ += std::chrono::steady_clock::now() - started;
    lock.unlock();
    while_waiting();
    lock.lock();
  }
  ++lent_;
  if (idle_.empty()) {
    waited_ = {};
    return nullptr;
  }
  // The one that was used last is likeliest to hold the model that is wanted.
  auto worker = std::move(idle_.back());
  idle_.pop_back();
  return worker;
}

void WorkerPool::give_back(std::unique_ptr<OracleWorker> worker) {
  const std::scoped_lock lock(mutex_);
  --lent_;
  if (worker) idle_.push_back(std::move(worker));
  returned_.notify_one();
}

std::vector<std::unique_ptr<OracleWorker>> WorkerPool::shrink_to(std::size_t most) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::unique_ptr<OracleWorker>> spare;
  for (; !idle_.empty() && idle_.size() + lent_ > most; idle_.erase(idle_.begin())) {
    spare.emplace_back(std::move(idle_.front()))->process().dismiss();
  }
  return spare;
}

}  // namespace warpvet::runner
