// Remembers which cards have passed `warpvet selftest`, as a file for each build, card and driver.
#pragma once

#include <filesystem>
#include <string>

namespace warpvet::recurrence {

struct Card {
  int capability;        ///< As 10 * major + minor.
  std::string identity;  ///< Its name, and its driver's version.
};

/// Of the library's source files. The build defines it.
const char* sources_digest();

/// Only `warpvet selftest` writes it. Empty if the user has no cache folder.
std::filesystem::path approval_file(const Card& card);
/// Whether the card has chunked kernels that it may not use yet.
bool awaits_self_test(const Card& card);

}  // namespace warpvet::recurrence
