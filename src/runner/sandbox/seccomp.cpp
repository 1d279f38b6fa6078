#include "runner/sandbox/seccomp.hpp"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <vector>

namespace warpvet::runner {
namespace {

// These are newer than many systems' headers.
constexpr int kPidfdSendSignal = 424;
constexpr int kIoUringSetup = 425;
constexpr int kOpenat2 = 437;
constexpr int kFchmodat2 = 452;
constexpr int kSetxattrat = 463;
constexpr int kRemovexattrat = 466;
constexpr int kFileSetattr = 469;

constexpr std::uint32_t kSocketTypeMask = 0xF;
constexpr std::uint32_t kFirstX32Call = 0x40000000;

/// A classic BPF program that allows whatever no rule matches.
class Filter {
 public:
  Filter() {
    // The 32-bit interfaces number their calls differently, and would pass every rule.
    load(offsetof(seccomp_data, arch));
    program_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0));
    fail(ENOSYS);
    load(offsetof(seccomp_data, nr));
    program_.push_back(BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, kFirstX32Call, 0, 1));
    fail(ENOSYS);
  }

  /// With an `error` of zero, the calls do nothing and report success.
  void deny(std::initializer_list<int> calls, int error) {
    for (const int call : calls) {
      match(call, 1);
      fail(error);
    }
  }

  void deny_if(int call, int argument, std::uint32_t mask, std::uint32_t value, int error) {
    match(call, 4);
    load_argument(argument, mask);
    program_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1));
    fail(error);
  }

  void deny_unless(int call, int argument, std::uint32_t mask, std::initializer_list<int> values, int error) {
    auto left = static_cast<std::uint8_t>(values.size());
    match(call, left + 3);
    load_argument(argument, mask);
    for (const int value : values) {
      program_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<std::uint32_t>(value), left--, 0));
    }
    fail(error);
  }

  bool apply() && {
    program_.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    const sock_fprog program{static_cast<unsigned short>(program_.size()), program_.data()};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
  }

 private:
  void load(std::uint32_t offset) { program_.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)); }
  void fail(std::uint32_t error) { program_.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error)); }

  /// Any other call jumps over the next `length` instructions.
  void match(std::uint32_t call, std::uint8_t length) {
    load(offsetof(seccomp_data, nr));
    program_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, length));
  }

  void load_argument(int argument, std::uint32_t mask) {
    load(offsetof(seccomp_data, args) + argument * sizeof(std::uint64_t));
    program_.push_back(BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask));
  }

  std::vector<sock_filter> program_;
};

void deny_sockets(Filter& filter) {
  // The CUDA driver listens on a Unix socket of its own as it starts.
  filter.deny_unless(SYS_socket, 0, ~0U, {AF_UNIX}, ENETUNREACH);
  filter.deny({SYS_connect}, ENETUNREACH);
  // A datagram needs no connection to reach another process's socket.
  for (const int call : {SYS_socket, SYS_socketpair}) {
    filter.deny_unless(call, 1, kSocketTypeMask, {SOCK_STREAM, SOCK_SEQPACKET}, ENETUNREACH);
  }
}

void deny_other_processes(Filter& filter) {
  filter.deny_unless(SYS_prlimit64, 0, ~0U, {0, getpid()}, EPERM);
  filter.deny({SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl, SYS_msgget,
               SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink},
              EPERM);
}

void deny_signals(Filter& filter) {
  const pid_t self = getpid();
  filter.deny_unless(SYS_kill, 0, ~0U, {0, self, -self}, EPERM);
  for (const int call : {SYS_tgkill, SYS_tkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo}) {
    filter.deny_unless(call, 0, ~0U, {self}, EPERM);
  }
  filter.deny({kPidfdSendSignal}, EPERM);
  // The owner of a descriptor is sent SIGIO.
  for (const int command : {F_SETOWN, F_SETOWN_EX}) filter.deny_if(SYS_fcntl, 1, ~0U, command, EPERM);
  for (const int command : {FIOSETOWN, SIOCSPGRP}) filter.deny_if(SYS_ioctl, 1, ~0U, command, EPERM);
}

void deny_file_attributes(Filter& filter) {
  // A filter cannot see whose file it is. Copying and linking tools set these on their own files, and must not fail.
  filter.deny({SYS_chmod, SYS_fchmod, SYS_fchmodat, kFchmodat2, SYS_chown, SYS_fchown, SYS_lchown, SYS_fchownat,
               SYS_utime, SYS_utimes, SYS_futimesat, SYS_utimensat},
              0);
  filter.deny({SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, kSetxattrat, SYS_removexattr, SYS_lremovexattr,
               SYS_fremovexattr, kRemovexattrat, kFileSetattr},
              ENOTSUP);
  // Before Linux 6.2, Landlock does not see a file cut short unless it is opened for writing.
  filter.deny({SYS_truncate}, EACCES);
  filter.deny_if(SYS_open, 1, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC, EACCES);
  filter.deny_if(SYS_openat, 2, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC, EACCES);
  filter.deny({kOpenat2}, ENOSYS);
}

}  // namespace

bool apply_seccomp(const Denials& denials) {
  Filter filter;
  // What io_uring does passes no filter.
  filter.deny({SYS_keyctl, SYS_add_key, SYS_request_key, kIoUringSetup}, ENOSYS);
  if (denials.sockets) deny_sockets(filter);
  if (denials.other_processes) deny_other_processes(filter);
  if (denials.signals) deny_signals(filter);
  if (denials.file_attributes) deny_file_attributes(filter);
  return std::move(filter).apply();
}

}  // namespace warpvet::runner
