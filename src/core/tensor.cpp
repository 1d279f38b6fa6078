#include "core/tensor.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"

namespace warpvet::core {
namespace {

class HostStorage final : public Storage {
 public:
  explicit HostStorage(std::size_t size) : bytes_(std::make_unique_for_overwrite<std::byte[]>(size)), size_(size) {}
  void* data() const override { return bytes_.get(); }
  std::size_t size() const override { return size_; }

 private:
  std::unique_ptr<std::byte[]> bytes_;
  std::size_t size_;
};

}  // namespace

std::size_t checked_bytes(DType dtype, const Shape& shape) {
  if (shape.size() > kMaxRank) throw Malformed("a tensor has more than 32 dimensions");
  std::int64_t bytes = size_of(dtype);
  for (const std::int64_t extent : shape) {
    if (extent < 0) throw Malformed("a tensor has a negative dimension");
    if (__builtin_mul_overflow(bytes, extent, &bytes) || bytes > kMaxTensorBytes) {
      throw Malformed("a tensor is over the limit of 64 GiB");
    }
  }
  return static_cast<std::size_t>(bytes);
}

Tensor Tensor::allocate(DType dtype, Shape shape, Launcher* device) {
  const std::size_t bytes = checked_bytes(dtype, shape);
  return {dtype, std::move(shape), device != nullptr ? device->allocate(bytes) : std::make_shared<HostStorage>(bytes)};
}

std::int64_t Tensor::count() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
}

double Tensor::at(std::int64_t index) const {
  if (device() == nullptr) return elements()[index];
  std::uint64_t bits = 0;
  device()->copy(&bits, static_cast<const std::byte*>(storage->data()) + index * size_of(dtype), size_of(dtype));
  return Elements{&bits, dtype}[0];
}

Tensor Tensor::moved_to(Launcher* target) const {
  if (target == device()) return *this;
  Tensor moved = allocate(dtype, shape, target);
  (target != nullptr ? target : device())->copy(moved.storage->data(), storage->data(), bytes());
  return moved;
}

}  // namespace warpvet::core
