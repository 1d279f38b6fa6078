// The guarded heap. Every tensor is poisoned, and lies between canaries or against unmapped memory.
// A freed block waits in quarantine until the GPU is idle, so it is safe whichever streams used it.
#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/jobs.hpp"
#include "core/tensor.hpp"
#include "gpu/context.hpp"
#include "gpu/heap_jobs.hpp"
#include "gpu/mapping.hpp"

namespace warpvet::gpu {
namespace {

constexpr std::size_t kMargin = 16 << 10;
constexpr std::size_t kRoomyAlignment = 512;  // What PyTorch's own allocator gives.
constexpr std::size_t kFlushAlignment = 16;   // The widest access of one thread.
constexpr std::size_t kSlab = 16 * kPage;
constexpr std::size_t kQuarantineBytes = 512 << 20;
constexpr std::size_t kIdleBytes = 768 << 20;
constexpr std::size_t kCanaryBatch = 4096;

struct Block {
  CUdeviceptr begin = 0;
  std::size_t size = 0;
  std::shared_ptr<Mapping> pages;  ///< Null for a piece of a slab.
  Extent extent{};
};

class Heap {
 public:
  explicit Heap(int ordinal) : ordinal_(ordinal), context_(Context::of(ordinal)) {
    const Context::Scope scope(context_);
    WARPVET_CUDA(cuStreamCreate, &own_stream_, CU_STREAM_NON_BLOCKING);
    WARPVET_CUDA(cuEventCreate, &all_work_, CU_EVENT_DISABLE_TIMING);
    WARPVET_CUDA(cuMemAllocHost, reinterpret_cast<void**>(&mailbox_), sizeof(Mailbox));
    mailbox_->stray = {};
  }

  void* allocate(std::size_t bytes, core::Stream stream) {
    if (bytes == 0) return nullptr;
    const std::scoped_lock lock(mutex_);
    const Context::Scope scope(context_);
    CUstreamCaptureStatus capture{};
    WARPVET_CUDA(cuStreamIsCapturing, std::bit_cast<CUstream>(stream), &capture);
    // A graph goes on using what it allocated, so that is never poisoned, checked or reused.
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE) return captured_.emplace_back(map_pages(bytes))->data();
    if (quarantined_bytes_ > kQuarantineBytes) recycle(false);

    Block block = take_or_make_room(bytes);
    Extent& extent = block.extent;
    const CUdeviceptr end = block.begin + block.size;
    switch (settings_.placement) {
      case Placement::roomy:
        extent.payload = block.begin + kMargin;
        break;
      case Placement::flush_end:
        extent.payload = end - round_up(bytes, kFlushAlignment);
        break;
      case Placement::flush_start:
        extent.payload = block.begin;
        break;
      case Placement::flush_exact:
        extent.payload = end - bytes;
        break;
    }
    extent.payload_end = extent.payload + bytes;
    extent.begin = std::max<CUdeviceptr>(block.begin, extent.payload / kFlushAlignment * kFlushAlignment - kMargin);
    extent.end = std::min<CUdeviceptr>(end, round_up(extent.payload_end, kFlushAlignment) + kMargin);
    poison(extent, stream);
    return std::bit_cast<void*>(live_.emplace(extent.payload, block).first->first);
  }

  void free(void* address) {
    const std::scoped_lock lock(mutex_);
    auto node = live_.extract(std::bit_cast<CUdeviceptr>(address));
    if (node.empty()) return;
    quarantined_bytes_ += node.mapped().size;
    quarantine_.push_back(std::move(node.mapped()));
  }

  void configure(HeapSettings settings) {
    const std::scoped_lock lock(mutex_);
    settings_ = settings;
  }

  HeapReport inspect() {
    const std::scoped_lock lock(mutex_);
    const Context::Scope scope(context_);
    if (refused_total_ > 0) return {std::nullopt, std::exchange(refused_total_, 0)};
    recycle(true);
    HeapReport report;
    const StrayWrite stray = std::exchange(mailbox_->stray, {});
    if (stray.found == 0) return report;
    report.stray_write = {stray.offset, stray.tensor_bytes};
    for (const auto& [address, block] : live_) repair_margins(block.extent);
    return report;
  }

 private:
  /// Pinned host memory, which the kernels reach directly.
  struct Mailbox {
    StrayWrite stray;
    std::array<Extent, kCanaryBatch> extents;
  };

  std::shared_ptr<Mapping> map_pages(std::size_t bytes) {
    return std::make_shared<Mapping>(context_, ordinal_, bytes, Mapping::Sharing::none);
  }

  Block take_or_make_room(std::size_t bytes) {
    for (bool retried = false;; retried = true) {
      try {
        return take(bytes);
      } catch (const OutOfMemory&) {
        if (retried) {
          refused_total_ = static_cast<std::int64_t>(std::min<std::size_t>(bytes, INT64_MAX / 2));
          for (const auto& [address, block] : live_) refused_total_ += static_cast<std::int64_t>(block.size);
          throw;
        }
        recycle(false);
        trim(0);
      }
    }
  }

  Block take(std::size_t bytes) {
    if (bytes > core::kMaxTensorBytes * 16) throw OutOfMemory("CUDA out of memory");
    const bool roomy = settings_.placement == Placement::roomy;
    const std::size_t needed = roomy ? round_up(bytes, kRoomyAlignment) + 2 * kMargin : bytes;
    const bool piece = roomy && needed <= kPage / 2;
    const std::size_t size = piece ? std::bit_ceil(needed) : round_up(needed, kPage);
    if (auto node = idle_.extract(size)) return std::move(node.mapped());
    if (!piece) {
      const auto pages = map_pages(size);
      return {pages->address(), size, pages};
    }
    if (slabs_.empty() || slab_used_ + size > kSlab) {
      slabs_.push_back(map_pages(kSlab));
      slab_used_ = 0;
    }
    return {slabs_.back()->address() + std::exchange(slab_used_, slab_used_ + size), size, nullptr};
  }

  void poison(const Extent& extent, core::Stream stream) {
    PoisonJob job{extent, settings_.poison};
    std::array<void*, 1> arguments = {&job};
    const auto blocks =
        std::min<std::uint64_t>((extent.end - extent.begin) / (64 * std::uint64_t{core::kJobThreads}) + 1, 4096);
    context_.launch("poison", {static_cast<unsigned>(blocks)}, {core::kJobThreads}, arguments,
                    settings_.wait_for_poison ? std::bit_cast<core::Stream>(own_stream_) : stream);
    if (settings_.wait_for_poison) WARPVET_CUDA(cuStreamSynchronize, own_stream_);
  }

  static void repair_margins(const Extent& extent) {
    if (extent.payload > extent.begin) WARPVET_CUDA(cuMemsetD8, extent.begin, kCanary, extent.payload - extent.begin);
    if (extent.end > extent.payload_end) {
      WARPVET_CUDA(cuMemsetD8, extent.payload_end, kCanary, extent.end - extent.payload_end);
    }
  }

  /// The GPU orders the check after every stream's work. A wait by the host would cost a further turn on a shared one.
  void check_canaries(const std::vector<Extent>& extents) {
    CUcontext context = nullptr;
    WARPVET_CUDA(cuCtxGetCurrent, &context);
    WARPVET_CUDA(cuCtxRecordEvent, context, all_work_);
    WARPVET_CUDA(cuStreamWaitEvent, nullptr, all_work_, 0);
    for (std::size_t done = 0; done < extents.size(); done += kCanaryBatch) {
      if (done > 0) WARPVET_CUDA(cuStreamSynchronize, nullptr);
      const std::size_t count = std::min(kCanaryBatch, extents.size() - done);
      std::copy_n(extents.data() + done, count, mailbox_->extents.begin());
      CanaryJob job{mailbox_->extents.data(), &mailbox_->stray};
      std::array<void*, 1> arguments = {&job};
      context_.launch("check_canaries", {static_cast<unsigned>(count)}, {core::kJobThreads}, arguments, 0);
    }
    WARPVET_CUDA(cuCtxSynchronize);
  }

  void recycle(bool check_live_too) {
    std::vector<Extent> extents;
    extents.reserve(quarantine_.size() + live_.size());
    for (const Block& block : quarantine_) extents.push_back(block.extent);
    if (check_live_too) {
      for (const auto& [address, block] : live_) extents.push_back(block.extent);
    }
    check_canaries(extents);
    for (Block& block : quarantine_) idle_.emplace(block.size, std::move(block));
    quarantine_.clear();
    quarantined_bytes_ = 0;
    trim(kIdleBytes);
  }

  /// Gives whole pages back to the driver, largest first.
  void trim(std::size_t keep) {
    std::size_t held = 0;
    for (auto block = idle_.lower_bound(kPage); block != idle_.end();) {
      held += block->first;
      block = held > keep ? idle_.erase(block) : std::next(block);
    }
  }

  int ordinal_;
  Context& context_;
  std::mutex mutex_;
  HeapSettings settings_;
  CUstream own_stream_ = nullptr;
  CUevent all_work_ = nullptr;
  Mailbox* mailbox_ = nullptr;
  std::unordered_map<CUdeviceptr, Block> live_;
  std::vector<Block> quarantine_;
  std::size_t quarantined_bytes_ = 0;
  std::multimap<std::size_t, Block> idle_;
  std::vector<std::shared_ptr<Mapping>> slabs_;
  std::size_t slab_used_ = 0;
  std::vector<std::shared_ptr<Mapping>> captured_;
  std::int64_t refused_total_ = 0;
};

Heap& heap_of(int ordinal) {
  static std::mutex mutex;
  // Never destroyed: PyTorch frees tensors after static destructors have run.
  static auto& heaps = *new std::map<int, Heap>;
  const std::scoped_lock lock(mutex);
  return heaps.try_emplace(ordinal, ordinal).first->second;
}

}  // namespace

void* heap_allocate(int ordinal, std::size_t bytes, core::Stream stream) {
  return heap_of(ordinal).allocate(bytes, stream);
}
void heap_free(int ordinal, void* address) { heap_of(ordinal).free(address); }
void heap_configure(int ordinal, HeapSettings settings) { heap_of(ordinal).configure(settings); }
HeapReport heap_inspect(int ordinal) { return heap_of(ordinal).inspect(); }

}  // namespace warpvet::gpu
