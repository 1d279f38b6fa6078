#pragma once

#include "core/launcher.hpp"
#include "gpu/driver.hpp"

namespace warpvet::gpu {

inline constexpr std::size_t kPage = std::size_t{2} << 20;

constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

/// Whole pages of device memory, with unmapped addresses on both sides.
class Mapping final : public core::Storage {
 public:
  enum class Sharing : std::uint8_t { none, exported };

  Mapping(core::Launcher& owner, int ordinal, std::size_t bytes, Sharing sharing);
  /// Maps another process's pages, and takes over the descriptor.
  Mapping(core::Launcher& owner, int ordinal, std::size_t bytes, int descriptor);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() override;

  CUdeviceptr address() const { return reserved_ + kGuard; }
  void* data() const override;
  std::size_t size() const override { return size_; }
  core::Launcher* device() const override { return &owner_; }
  int descriptor() const override { return descriptor_; }

 private:
  static constexpr std::size_t kGuard = 32 * kPage;

  // The public constructors delegate to this one, so that the destructor runs if they throw.
  Mapping(core::Launcher& owner, std::size_t bytes, int descriptor);
  void map(int ordinal);

  core::Launcher& owner_;
  std::size_t size_;
  int descriptor_;
  CUcontext context_ = nullptr;
  CUmemGenericAllocationHandle pages_ = 0;
  CUdeviceptr reserved_ = 0;
  bool mapped_ = false;
};

}  // namespace warpvet::gpu
