#include "sim/machine.hpp"

#include <unistd.h>

#include <new>

#include "core/error.hpp"
#include "core/text.hpp"

namespace warpvet::sim {
namespace {

class HostStorage final : public core::Storage {
 public:
  HostStorage(Machine& machine, std::size_t bytes)
      : machine_(machine), size_(bytes), data_(::operator new(bytes + 1, kAlignment)) {}
  HostStorage(const HostStorage&) = delete;
  HostStorage& operator=(const HostStorage&) = delete;
  ~HostStorage() override { ::operator delete(data_, kAlignment); }

  void* data() const override { return data_; }
  std::size_t size() const override { return size_; }
  core::Launcher* device() const override { return &machine_; }

 private:
  static constexpr std::align_val_t kAlignment{256};

  Machine& machine_;
  std::size_t size_;
  void* data_;
};

}  // namespace

std::shared_ptr<core::Storage> Machine::allocate(std::size_t bytes) {
  auto storage = std::make_shared<HostStorage>(*this, bytes);
  std::memset(storage->data(), settings.poison, bytes);
  std::erase_if(storages_, [](const auto& known) { return known.expired(); });
  storages_.push_back(storage);
  return storage;
}

std::shared_ptr<core::Storage> Machine::adopt(int descriptor, std::size_t) {
  close(descriptor);
  throw core::UsageError("the simulator's memory cannot be shared between processes");
}

void Machine::copy(void* to, const void* from, std::size_t bytes) { std::memmove(to, from, bytes); }

void Machine::launch(const std::string& kernel, core::Dim3 grid, core::Dim3 block, std::span<void*> arguments,
                     core::Stream) {
  const std::vector<Parameter>& parameters = module_.parameters(kernel);
  if (arguments.size() != parameters.size())
    throw core::UsageError(core::cat(kernel, " takes ", parameters.size(), " arguments, and got ", arguments.size()));
  Launch request = settings;
  request.grid = grid;
  request.block = block;
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    const auto* bytes = static_cast<const std::byte*>(arguments[at]);
    request.arguments.emplace_back(bytes, bytes + parameters[at].bytes);
  }
  for (const auto& known : storages_) {
    if (const auto storage = known.lock())
      request.buffers.push_back({storage->data(), storage->size(), core::cat("allocation ", request.buffers.size())});
  }
  last_result = module_.launch(kernel, std::move(request));
  if (!last_result.findings.empty() && last_result.findings.front().severity == Severity::fault)
    throw Fault(last_result.findings.front());
}

}  // namespace warpvet::sim
