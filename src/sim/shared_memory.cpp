#include "sim/shared_memory.hpp"

#include "core/text.hpp"

namespace warpvet::sim {

const std::string SharedMemory::kName = "shared memory";  // NOLINT(cert-err58-cpp)

void SharedMemory::refuse(u64 address, u32 bytes, Witness who) const {
  const u64 offset = address - kSharedBase;
  const std::string deed =
      core::cat("accesses ", bytes, " bytes at byte ", static_cast<s64>(offset), " of shared memory");
  if (offset < bytes_.size() && address % bytes != 0)
    reporter_.stop(Problem::misaligned, who, deed + ", which is misaligned");
  reporter_.stop(Problem::stray_access, who, core::cat(deed, ", which has ", bytes_.size(), " bytes"));
}

}  // namespace warpvet::sim
