#include "runner/sandbox/namespaces.hpp"

#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "core/text.hpp"

namespace warpvet::runner {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;

void write_file(const char* path, const std::string& text) { std::ofstream(path) << text; }

/// /proc/self/mountinfo writes a space as \040.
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

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

class RootBuilder {
 public:
  explicit RootBuilder(fs::path root) : root_(std::move(root)) {}

  fs::path inside(const fs::path& path) const { return root_ / path.relative_path(); }

  bool mount_empty(const fs::path& path) {
    // A check that has ended meanwhile has removed the root, and no one would remove it again.
    if (path.has_relative_path()) fs::create_directories(inside(path), ignored_);
    return mount("tmpfs", inside(path).c_str(), "tmpfs", MS_NOSUID | MS_NODEV, "size=1g") == 0;
  }

  bool bind(const fs::path& path) {
    const fs::path target = inside(path);
    fs::create_directories(fs::is_directory(path, ignored_) ? target : target.parent_path(), ignored_);
    if (!fs::exists(target, ignored_)) std::ofstream{target};
    return mount(path.c_str(), target.c_str(), nullptr, MS_BIND | MS_REC, nullptr) == 0;
  }

  /// Makes each path lead where it does outside. One that does not exist is left out.
  bool reveal(const std::vector<std::string>& paths) {
    std::set<fs::path> targets;
    for (const std::string& path : paths) {
      if (fs::exists(path, ignored_)) targets.insert(follow(path, 0));
    }
    for (const auto& [link, target] : links_) make_link(link, target);
    fs::path bound;
    // A folder sorts just before all that is in it.
    for (const fs::path& target : targets) {
      if (!bound.empty() && is_within(target, bound)) continue;
      bound = target;
      if (!bind(bound)) return false;
    }
    return true;
  }

  void make_link(const fs::path& link, const fs::path& target) {
    fs::create_directories(inside(link).parent_path(), ignored_);
    fs::create_symlink(target, inside(link), ignored_);
  }

 private:
  /// The real path. Each link on the way is noted, since the worker will go the same way.
  fs::path follow(const fs::path& path, int depth) {
    fs::path real = "/";
    for (const fs::path& part : path.relative_path()) {
      if (part.empty() || part == ".") continue;
      real = part == ".." ? real.parent_path() : real / part;
      if (depth == kMostLinks || !fs::is_symlink(real, ignored_)) continue;
      const fs::path& target = links_[real] = fs::read_symlink(real, ignored_);
      real = follow(real.parent_path() / target, depth + 1);
    }
    return real;
  }

  fs::path root_;
  std::map<fs::path, fs::path> links_;
  std::error_code ignored_;
};

bool make_all_read_only_but(const std::vector<std::string>& open) {
  const std::vector<std::string> points = mount_points();
  bool sealed = !points.empty();
  for (const std::string& point : points) {
    if (std::ranges::count(open, point) > 0) continue;
    // A device is written through a read-only mount all the same.
    const bool harmless = point.starts_with("/dev/") || point.starts_with("/proc/");
    sealed = (make_read_only(point) || harmless) && sealed;
  }
  return sealed;
}

}  // namespace

Namespaces enter_namespaces() {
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

Root enter_new_root(const Confinement& confinement, bool own_processes) {
  RootBuilder root(confinement.mount_point);
  if (!root.mount_empty("/")) return {};
  // CUDA names its threads by writing under /proc/self, and fails if it cannot.
  std::vector<std::string> open = {"/proc"};
  // Some libraries write to these whatever TMPDIR and HOME say.
  for (const std::string& folder : std::set<std::string>{"/tmp", "/var/tmp", "/dev/shm", confinement.sight.home}) {
    if (fs::path(folder).has_relative_path() && root.mount_empty(folder)) open.push_back(folder);
  }
  root.make_link("/dev/fd", "/proc/self/fd");
  root.make_link("/dev/stdin", "/proc/self/fd/0");
  root.make_link("/dev/stdout", "/proc/self/fd/1");
  root.make_link("/dev/stderr", "/proc/self/fd/2");
  if (!root.reveal(confinement.sight.readable)) return {};
  // A folder that the user lets it read may now cover one of the temporary ones.
  std::erase_if(open, [&](const std::string& folder) {
    std::error_code ignored;
    return fs::equivalent(folder, root.inside(folder), ignored);
  });
  for (const std::string& folder : confinement.writable) {
    if (!root.bind(folder)) return {};
    open.push_back(folder);
  }

  std::error_code ignored;
  const fs::path proc = root.inside("/proc");
  fs::create_directory(proc, ignored);
  const bool own_proc =
      own_processes && mount("proc", proc.c_str(), "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) == 0;
  if (!own_proc && !root.bind("/proc")) return {};
  // A process with no capabilities cannot leave a chroot, nor make a user namespace inside one.
  if (chroot(confinement.mount_point.c_str()) != 0 || chdir("/") != 0) return {};
  for (const char* settings : {"/proc/sys", "/proc/sysrq-trigger"})
    mount(settings, settings, nullptr, MS_BIND, nullptr);
  return {.entered = true, .read_only = make_all_read_only_but(open), .own_proc = own_proc};
}

}  // namespace warpvet::runner
