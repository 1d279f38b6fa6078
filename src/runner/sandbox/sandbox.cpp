#include "runner/sandbox/sandbox.hpp"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "runner/sandbox/landlock.hpp"
#include "runner/sandbox/seccomp.hpp"

namespace warpvet::runner {
namespace {

void drop_privileges() {
  for (unsigned long capability = 0; capability < 64; ++capability) prctl(PR_CAPBSET_DROP, capability, 0L, 0L, 0L);
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  syscall(SYS_capset, &header, none.data());
  prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
}

}  // namespace

void Sandbox::change_root() {
  if (namespaces_.mounts) root_ = enter_new_root(confinement_, namespaces_.processes);
}

Guards Sandbox::lock() const {
  drop_privileges();
  const bool whole = root_.entered && root_.read_only && root_.own_proc;
  const Landlock landlock = whole ? Landlock{} : apply_landlock(confinement_);
  const Denials denials{.sockets = !namespaces_.network || !root_.entered,
                        .other_processes = !namespaces_.processes,
                        .signals = !namespaces_.processes && !landlock.signals,
                        .file_attributes = !root_.read_only && landlock.files};
  const bool filtered = apply_seccomp(denials);
  return {.no_network = namespaces_.network || filtered,
          .read_only_files = root_.read_only || (landlock.files && filtered),
          .private_files = root_.entered || landlock.files,
          .own_processes = root_.own_proc || (landlock.files && filtered)};
}

}  // namespace warpvet::runner
