#include "recurrence/plan/approval.hpp"

#include <cstdlib>

#include "core/text.hpp"
#include "recurrence/backends/chunked/chunked.hpp"
#include "recurrence/images.hpp"

namespace warpvet::recurrence {
namespace {

/// FNV-1a. std::hash may differ between the C++ library's build and the Python extension's.
void mix(std::uint64_t& digest, std::string_view bytes) {
  for (const char byte : bytes) digest = (digest ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
}

std::filesystem::path cache_folder() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::filesystem::path(value != nullptr ? value : "");
  };
  if (const auto cache = variable("XDG_CACHE_HOME"); !cache.empty()) return cache;
  const auto home = variable("HOME");
  return home.empty() ? home : home / ".cache";
}

}  // namespace

std::filesystem::path approval_file(const Card& card) {
  const std::filesystem::path cache = cache_folder();
  if (cache.empty()) return {};
  std::uint64_t digest = 0xCBF29CE484222325;
  mix(digest, sources_digest());
  mix(digest, card.identity);
  for (const std::string& image : chunked::image_names(card.capability)) mix(digest, machine_code(image));
  return cache / "warpvet" / "selftest" / core::cat("passed-", card.capability, "-", digest);
}

bool awaits_self_test(const Card& card) {
  std::error_code unreadable;
  return chunked::needs_self_test(card.capability) &&
         !std::filesystem::is_regular_file(approval_file(card), unreadable);
}

}  // namespace warpvet::recurrence
