// Tensors of many gigabytes that take almost no memory, for calls whose addresses matter and whose values do not.
#include <algorithm>
#include <bit>

#include "gpu/context.hpp"
#include "gpu/gpu.hpp"
#include "gpu/mapping.hpp"

namespace warpvet::gpu {
namespace {

// Each repeat costs a call of the driver.
constexpr std::size_t kRepeated = 32 * kPage;
// An offset that wraps is at most 2^31 elements of eight bytes short of the start.
constexpr std::size_t kGuard = (std::size_t{16} << 30) + kRepeated;

class Hollow final : public core::Storage {
 public:
  Hollow(Context& context, std::size_t bytes)
      : context_(context),
        size_(bytes),
        body_(std::max(round_up(bytes, kPage), 2 * kPage) - kPage),
        repeated_(std::min(body_, kRepeated)),
        span_(round_up(body_, repeated_)) {}
  Hollow(const Hollow&) = delete;
  Hollow& operator=(const Hollow&) = delete;

  ~Hollow() override {
    // Results are ignored: after a fault every call fails, and the process is about to end.
    if (reserved_ == 0) return;
    WARPVET_DRIVER(cuCtxPushCurrent)(current_);
    for (const auto& [address, bytes] : mapped_) WARPVET_DRIVER(cuMemUnmap)(address, bytes);
    for (const CUmemGenericAllocationHandle pages : pages_) WARPVET_DRIVER(cuMemRelease)(pages);
    WARPVET_DRIVER(cuMemAddressFree)(reserved_, kGuard + span_ + kRepeated);
    WARPVET_DRIVER(cuCtxPopCurrent)(&current_);
  }

  void map(int ordinal, std::uint8_t fill) {
    const Context::Scope scope(context_);
    WARPVET_CUDA(cuCtxGetCurrent, &current_);
    WARPVET_CUDA(cuMemAddressReserve, &reserved_, kGuard + span_ + kRepeated, kPage, 0, 0);
    const CUdeviceptr start = reserved_ + kGuard;
    repeat(ordinal, start, repeated_, span_ / repeated_);
    repeat(ordinal, start + span_, kPage, 1);
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, ordinal}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    WARPVET_CUDA(cuMemSetAccess, start, span_ + kPage, &access, 1);
    WARPVET_CUDA(cuMemsetD8, start + span_ - repeated_, fill, repeated_ + kPage);
  }

  /// It lies so that it ends in the last page.
  void* data() const override { return std::bit_cast<void*>(reserved_ + kGuard + span_ - body_); }
  std::size_t size() const override { return size_; }
  core::Launcher* device() const override { return &context_; }

 private:
  void repeat(int ordinal, CUdeviceptr start, std::size_t bytes, std::size_t times) {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, ordinal};
    CUmemGenericAllocationHandle pages = 0;
    WARPVET_CUDA(cuMemCreate, &pages, bytes, &properties, 0);
    pages_.push_back(pages);
    for (std::size_t at = 0; at < times; ++at) {
      WARPVET_CUDA(cuMemMap, start + at * bytes, bytes, 0, pages, 0);
      mapped_.emplace_back(start + at * bytes, bytes);
    }
  }

  Context& context_;
  std::size_t size_;
  std::size_t body_;  ///< All but the last page.
  std::size_t repeated_;
  std::size_t span_;  ///< The body, in whole repeats.
  CUcontext current_ = nullptr;
  CUdeviceptr reserved_ = 0;
  std::vector<CUmemGenericAllocationHandle> pages_;
  std::vector<std::pair<CUdeviceptr, std::size_t>> mapped_;
};

}  // namespace

std::shared_ptr<core::Storage> allocate_hollow(int ordinal, std::size_t bytes, std::uint8_t fill) {
  auto hollow = std::make_shared<Hollow>(Context::of(ordinal), bytes);
  hollow->map(ordinal, fill);
  return hollow;
}

}  // namespace warpvet::gpu
