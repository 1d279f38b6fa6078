// What the rest of the project sees of the GPU. A build without nvcc has the same functions, and they say so.
#pragma once

#include <optional>
#include <string>

#include "core/launcher.hpp"

namespace warpvet::gpu {

struct DeviceInfo {
  std::string name;
  int major = 0;
  int minor = 0;
  std::int64_t memory = 0;
  int shared_memory_limit = 0;
};

/// Starts the driver, but makes no context. Throws CannotJudge, with the reason, if there is no such GPU.
DeviceInfo describe(int ordinal);

/// The primary context of a GPU, which PyTorch shares. Made on first use, and kept until the process ends.
core::Launcher& launcher(int ordinal);

/// In bytes. Zero if there is not even room for a context.
std::int64_t free_memory(int ordinal);

/// The part of the GPU's time that a long launch of this process would get now. Other processes have the rest.
double share_of_time(int ordinal);

/// From now on, a thread of this process that waits for the GPU gives up its core.
void sleep_while_waiting(int ordinal);

/// Holds back what is queued on the stream after this call, without occupying the GPU.
void delay_stream(int ordinal, core::Stream stream, int milliseconds);

/// Addresses for so many bytes, over a few megabytes that repeat and hold `fill`. Only the last page is its own.
/// No 32-bit offset from its start that has wrapped lands on mapped memory.
std::shared_ptr<core::Storage> allocate_hollow(int ordinal, std::size_t bytes, std::uint8_t fill);

enum class Placement : std::uint8_t {
  roomy,        ///< Between wide margins: a stray access is survived, and a stray write is found afterwards.
  flush_end,    ///< Its last 16 bytes touch unmapped memory.
  flush_start,  ///< Its start does.
  flush_exact,  ///< Its last byte does, so its start may be off a multiple of 16.
};

struct HeapSettings {
  Placement placement = Placement::roomy;
  std::uint8_t poison = 0;
  bool wait_for_poison = false;  ///< So that the heap adds no work to the caller's stream.
};

struct HeapReport {
  std::optional<std::pair<std::int64_t, std::int64_t>> stray_write;  ///< Its offset, and the tensor's bytes.
  std::int64_t refused_total = 0;  ///< What the process would have held, had an allocation not failed.
};

// The guarded heap, which stands in for PyTorch's allocator in the candidate's process.
void* heap_allocate(int ordinal, std::size_t bytes, core::Stream stream);
void heap_free(int ordinal, void* address);
void heap_configure(int ordinal, HeapSettings settings);
/// Waits for the GPU, checks every margin, and reports what has happened since the last call.
HeapReport heap_inspect(int ordinal);

}  // namespace warpvet::gpu
