#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace warpvet::core {

class Launcher;

/// Bytes on the host or on a device.
class Storage {
 public:
  virtual ~Storage() = default;
  virtual void* data() const = 0;
  virtual std::size_t size() const = 0;
  /// The device that holds the bytes; null for the host.
  virtual Launcher* device() const { return nullptr; }
  /// A file descriptor by which another process can map device bytes. The storage keeps it.
  virtual int descriptor() const { return -1; }
};

struct Dim3 {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

using Stream = std::uintptr_t;

/// Something that holds memory and runs kernels.
class Launcher {
 public:
  virtual ~Launcher() = default;
  virtual std::shared_ptr<Storage> allocate(std::size_t bytes) = 0;
  /// A few MiB at most, for this process alone. They hold whatever their last user left.
  virtual std::shared_ptr<Storage> borrow(std::size_t bytes) { return allocate(bytes); }
  /// Maps what another process allocated, and takes over the descriptor.
  virtual std::shared_ptr<Storage> adopt(int descriptor, std::size_t bytes) = 0;
  /// Between any two of host and device. It has finished on return.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void launch(const std::string& kernel, Dim3 grid, Dim3 block, std::span<void*> arguments, Stream stream) = 0;
};

}  // namespace warpvet::core
