#include "gpu/mapping.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>

namespace warpvet::gpu {

Mapping::Mapping(core::Launcher& owner, std::size_t bytes, int descriptor)
    : owner_(owner), size_(round_up(std::max<std::size_t>(bytes, 1), kPage)), descriptor_(descriptor) {
  WARPVET_CUDA(cuCtxGetCurrent, &context_);
}

Mapping::Mapping(core::Launcher& owner, int ordinal, std::size_t bytes, Sharing sharing) : Mapping(owner, bytes, -1) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, ordinal};
  if (sharing == Sharing::exported) properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  WARPVET_CUDA(cuMemCreate, &pages_, size_, &properties, 0);
  map(ordinal);
  if (sharing == Sharing::exported) {
    WARPVET_CUDA(cuMemExportToShareableHandle, &descriptor_, pages_, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  }
}

Mapping::Mapping(core::Launcher& owner, int ordinal, std::size_t bytes, int descriptor)
    : Mapping(owner, bytes, descriptor) {
  WARPVET_CUDA(cuMemImportFromShareableHandle, &pages_, std::bit_cast<void*>(std::intptr_t{descriptor}),
               CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  map(ordinal);
}

void Mapping::map(int ordinal) {
  WARPVET_CUDA(cuMemAddressReserve, &reserved_, size_ + 2 * kGuard, kPage, 0, 0);
  WARPVET_CUDA(cuMemMap, address(), size_, 0, pages_, 0);
  mapped_ = true;
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, ordinal}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  WARPVET_CUDA(cuMemSetAccess, address(), size_, &access, 1);
}

void* Mapping::data() const { return std::bit_cast<void*>(address()); }

Mapping::~Mapping() {
  // Results are ignored: after a fault every call fails, and the process is about to end.
  WARPVET_DRIVER(cuCtxPushCurrent)(context_);
  if (mapped_) WARPVET_DRIVER(cuMemUnmap)(address(), size_);
  if (reserved_ != 0) WARPVET_DRIVER(cuMemAddressFree)(reserved_, size_ + 2 * kGuard);
  if (pages_ != 0) WARPVET_DRIVER(cuMemRelease)(pages_);
  WARPVET_DRIVER(cuCtxPopCurrent)(&context_);
  if (descriptor_ >= 0) close(descriptor_);
}

}  // namespace warpvet::gpu
