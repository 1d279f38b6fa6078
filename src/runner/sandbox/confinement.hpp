// What a worker is allowed, and which of the guards that enforce it the system let us set up.
#pragma once

#include "core/fields.hpp"

namespace warpvet::runner {

/// The part of the file system that a worker may read. Paths are absolute, and may pass through links.
struct Sight {
  std::vector<std::string> readable;  ///< Files, and folders with all that is in them.
  std::vector<std::string> listable;  ///< Folders in which Python looks for modules by name.
  std::string home;                   ///< The user's, which the worker finds empty.

  WARPVET_FIELDS(Sight, readable, listable, home)
};

struct Confinement {
  Sight sight;
  std::vector<std::string> writable;  ///< The first is the worker's own folder.
  std::string mount_point;            ///< An empty folder, on which the worker's root is built.
  std::int64_t memory_limit = 0;

  WARPVET_FIELDS(Confinement, sight, writable, mount_point, memory_limit)
};

struct Guards {
  bool no_network = false;
  bool read_only_files = false;
  bool private_files = false;
  bool own_processes = false;

  WARPVET_FIELDS(Guards, no_network, read_only_files, private_files, own_processes)
};

}  // namespace warpvet::runner
