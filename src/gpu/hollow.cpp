// Tensors of many gigabytes that take almost no memory, for calls whose addresses matter and whose values do not.
#include <algorithm>
#include <bit>

#include "gpu/context.hpp"
#include "gpu/gpu.hpp"
#include "gpu/mapping.hpp"

namespace warpvet::gpu {
namespace {

constexpr std::size_t kRepeated = 32 * kPage;
// An offset that wraps is at most 2^31 elements of eight bytes short of the start.
constexpr std::size_t kGuard = (std::size_t{16} << 30) + kRepeated;
// It is at least 2 GiB short, so less than that may be mapped before a tensor whose offsets can wrap.
constexpr std::size_t kLeastWrap = std::size_t{2} << 30;
constexpr std::size_t kLeastCapacity = std::size_t{32} << 30;

/// Addresses that end in a page of their own. The mapped part before it grows downwards, in repeats of the same pages.
///
/// Each repeat takes a lock that every process on the GPU shares, so a range is kept until the process ends.
class Range {
 public:
  Range(int ordinal, std::size_t capacity)
      : access_{{CU_MEM_LOCATION_TYPE_DEVICE, ordinal}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE},
        capacity_(capacity),
        repeated_(create(kRepeated)) {
    WARPVET_CUDA(cuMemAddressReserve, &last_page_, kGuard + capacity + kRepeated, kPage, 0, 0);
    last_page_ += kGuard + capacity;
    WARPVET_CUDA(cuMemMap, last_page_, kPage, 0, create(kPage), 0);
    WARPVET_CUDA(cuMemSetAccess, last_page_, kPage, &access_, 1);
  }

  bool can_hold(std::size_t body) const {
    return body <= capacity_ && (body + kPage < kLeastWrap || mapped_ < body + kLeastWrap / 2);
  }
  std::size_t distance_from(std::size_t body) const { return std::max(body, mapped_) - std::min(body, mapped_); }

  /// The start of a tensor that has so many bytes before the last page.
  CUdeviceptr place(std::size_t body, std::uint8_t fill) {
    for (; mapped_ < body; mapped_ += kRepeated) {
      WARPVET_CUDA(cuMemMap, last_page_ - mapped_ - kRepeated, kRepeated, 0, repeated_, 0);
    }
    if (accessible_ < mapped_) WARPVET_CUDA(cuMemSetAccess, last_page_ - mapped_, mapped_ - accessible_, &access_, 1);
    accessible_ = mapped_;
    WARPVET_CUDA(cuMemsetD8, last_page_ - kRepeated, fill, kRepeated + kPage);
    return last_page_ - body;
  }

 private:
  CUmemGenericAllocationHandle create(std::size_t bytes) const {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = access_.location;
    CUmemGenericAllocationHandle pages = 0;
    WARPVET_CUDA(cuMemCreate, &pages, bytes, &properties, 0);
    return pages;
  }

  CUmemAccessDesc access_;
  std::size_t capacity_;
  CUmemGenericAllocationHandle repeated_;
  CUdeviceptr last_page_ = 0;
  std::size_t mapped_ = 0;
  std::size_t accessible_ = 0;
};

/// A range is in use while anything but this list holds it.
std::shared_ptr<Range> find_range(int ordinal, std::size_t body) {
  static std::mutex mutex;
  static std::map<int, std::vector<std::shared_ptr<Range>>> ranges;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<Range> best;
  for (const auto& range : ranges[ordinal]) {
    const bool fits = range.use_count() == 1 && range->can_hold(body);
    if (fits && (!best || range->distance_from(body) < best->distance_from(body))) best = range;
  }
  return best ? best : ranges[ordinal].emplace_back(std::make_shared<Range>(ordinal, round_up(body, kLeastCapacity)));
}

class Hollow final : public core::Storage {
 public:
  Hollow(int ordinal, std::size_t bytes, std::uint8_t fill) : context_(Context::of(ordinal)), size_(bytes) {
    const Context::Scope scope(context_);
    const std::size_t body = std::max(round_up(bytes, kPage), 2 * kPage) - kPage;
    range_ = find_range(ordinal, body);
    start_ = range_->place(body, fill);
  }

  void* data() const override { return std::bit_cast<void*>(start_); }
  std::size_t size() const override { return size_; }
  core::Launcher* device() const override { return &context_; }

 private:
  Context& context_;
  std::size_t size_;
  std::shared_ptr<Range> range_;
  CUdeviceptr start_ = 0;
};

}  // namespace

std::shared_ptr<core::Storage> allocate_hollow(int ordinal, std::size_t bytes, std::uint8_t fill) {
  return std::make_shared<Hollow>(ordinal, bytes, fill);
}

}  // namespace warpvet::gpu
