#include "runner/sandbox.hpp"

#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>

#include "core/text.hpp"

namespace warpvet::runner {
namespace {

void write_file(const char* path, const std::string& text) { std::ofstream(path) << text; }

/// The file writes a space as \040.
std::string unescape(const std::string& field) {
  std::string path;
  for (std::size_t i = 0; i < field.size(); ++i) {
    const bool escaped = field[i] == '\\' && i + 3 < field.size();
    path += escaped ? static_cast<char>(std::stoi(field.substr(i + 1, 3), nullptr, 8)) : field[i];
    if (escaped) i += 3;
  }
  return path;
}

std::vector<std::string> mount_points() {
  std::vector<std::string> points;
  std::ifstream table("/proc/self/mountinfo");
  for (std::string line; std::getline(table, line);) {
    std::istringstream fields(line);
    std::string field;
    for (int column = 0; column < 5; ++column) fields >> field;
    points.push_back(unescape(field));
  }
  return points;
}

bool make_read_only(const std::string& point) {
  struct statvfs state{};
  // What cannot be reached cannot be written.
  if (statvfs(point.c_str(), &state) != 0 || (state.f_flag & ST_RDONLY) != 0) return true;
  // A remount inside a user namespace must repeat the flags that the mount has.
  unsigned long flags = state.f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_NOATIME | MS_NODIRATIME);
  if ((state.f_flag & ST_RELATIME) != 0) flags |= MS_RELATIME;
  return mount(nullptr, point.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | flags, nullptr) == 0;
}

bool bind_to_itself(const std::string& path) {
  return mount(path.c_str(), path.c_str(), nullptr, MS_BIND, nullptr) == 0;
}

}  // namespace

Isolation enter_namespaces() {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  if (unshare(CLONE_NEWUSER) == 0) {
    write_file("/proc/self/setgroups", "deny");
    write_file("/proc/self/uid_map", core::cat(user, ' ', user, " 1"));
    write_file("/proc/self/gid_map", core::cat(group, ' ', group, " 1"));
  }
  unshare(CLONE_NEWIPC);
  return {.mounts = unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0,
          .network = unshare(CLONE_NEWNET) == 0,
          .processes = unshare(CLONE_NEWPID) == 0};
}

bool seal_file_system(const std::vector<std::string>& writable, bool own_processes) {
  if (!std::ranges::all_of(writable, bind_to_itself)) return false;
  std::vector<std::string> open = writable;
  if (own_processes) mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr);
  // CUDA names its threads by writing under /proc/self, and fails if it cannot.
  open.emplace_back("/proc");
  for (const char* settings : {"/proc/sys", "/proc/sysrq-trigger"}) bind_to_itself(settings);
  const auto in_shared_memory = [](const std::string& path) { return path.starts_with("/dev/shm/"); };
  if (std::ranges::none_of(writable, in_shared_memory) &&
      mount("tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "size=1g") == 0) {
    open.emplace_back("/dev/shm");
  }

  const std::vector<std::string> points = mount_points();
  bool sealed = !points.empty();
  for (const std::string& point : points) {
    if (std::ranges::count(open, point) > 0) continue;
    // A device is written through a read-only mount all the same, and a covered mount is out of reach.
    const bool harmless = point.starts_with("/dev/") || point.starts_with("/proc/");
    sealed = (make_read_only(point) || harmless) && sealed;
  }
  return sealed;
}

void drop_privileges() {
  for (unsigned long capability = 0; capability < 64; ++capability) prctl(PR_CAPBSET_DROP, capability, 0L, 0L, 0L);
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  syscall(SYS_capset, &header, none.data());
  prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
}

}  // namespace warpvet::runner
