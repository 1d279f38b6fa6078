#include "runner/protocol/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

namespace warpvet::runner {
namespace {

constexpr std::uint64_t kMostMessageBytes = std::uint64_t{4} << 30;
constexpr std::size_t kMostDescriptors = 253;

struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(kMostDescriptors * sizeof(int))> bytes{};
};

}  // namespace

std::pair<Descriptor, Descriptor> Channel::socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw core::CannotJudge("no socket could be opened; too many files may be open");
  }
  const int buffer = 4 << 20;
  for (const int end : ends) setsockopt(end, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof buffer);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

void Channel::block(int socket, short events) {
  pollfd watched{socket, events, 0};
  poll(&watched, 1, -1);
}

bool Channel::write(std::string_view bytes, std::span<const int> descriptors, const Wait& wait) {
  while (!bytes.empty()) {
    iovec piece{const_cast<char*>(bytes.data()), bytes.size()};
    msghdr header{.msg_iov = &piece, .msg_iovlen = 1};
    Control control;
    if (!descriptors.empty()) {
      header.msg_control = control.bytes.data();
      header.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
      cmsghdr* rights = CMSG_FIRSTHDR(&header);
      rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
    }
    const ssize_t sent = sendmsg(socket(), &header, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent > 0) {
      bytes.remove_prefix(sent);
      descriptors = {};
    } else if (errno == EAGAIN || errno == EINTR) {
      wait(socket(), POLLOUT);
    } else {
      return false;
    }
  }
  return true;
}

bool Channel::read(std::span<char> into, std::vector<Descriptor>& descriptors, const Wait& wait) {
  while (!into.empty()) {
    wait(socket(), POLLIN);
    iovec piece{into.data(), into.size()};
    Control control;
    msghdr header{.msg_iov = &piece,
                  .msg_iovlen = 1,
                  .msg_control = control.bytes.data(),
                  .msg_controllen = control.bytes.size()};
    const ssize_t got = recvmsg(socket(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (got <= 0) return false;
    into = into.subspan(got);
    for (cmsghdr* rights = CMSG_FIRSTHDR(&header); rights != nullptr; rights = CMSG_NXTHDR(&header, rights)) {
      if (rights->cmsg_type != SCM_RIGHTS) continue;
      std::vector<int> numbers((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
      std::memcpy(numbers.data(), CMSG_DATA(rights), numbers.size() * sizeof(int));
      for (const int number : numbers) descriptors.emplace_back(number);
    }
    if (descriptors.size() > kMostDescriptors) throw core::Malformed("a message has too many descriptors");
  }
  return true;
}

bool Channel::send(const core::Value& message, std::span<const int> extra, const Wait& wait) {
  Encoded encoded = encode_value(message);
  encoded.descriptors.insert(encoded.descriptors.end(), extra.begin(), extra.end());
  const std::uint64_t length = encoded.bytes.size();
  return write({reinterpret_cast<const char*>(&length), sizeof length}, encoded.descriptors, wait) &&
         write(encoded.bytes, {}, wait);
}

std::optional<core::Value> Channel::receive(const Wait& wait, std::vector<Descriptor>* extra) {
  std::vector<Descriptor> descriptors;
  std::uint64_t length = 0;
  if (!read({reinterpret_cast<char*>(&length), sizeof length}, descriptors, wait)) return std::nullopt;
  if (length > kMostMessageBytes) throw core::Malformed("a message is over the limit of 4 GiB");
  // Untouched until bytes arrive, so a false length costs no memory.
  const auto bytes = std::make_unique_for_overwrite<char[]>(length);
  if (!read({bytes.get(), length}, descriptors, wait)) return std::nullopt;
  core::Value message = decode_value({bytes.get(), length}, descriptors, device_);
  if (extra != nullptr) *extra = std::move(descriptors);
  return message;
}

}  // namespace warpvet::runner
