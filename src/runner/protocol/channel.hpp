#pragma once

#include <optional>

#include "runner/protocol/codec.hpp"

namespace warpvet::runner {

/// Whole messages over a Unix stream socket, with file descriptors beside them.
class Channel {
 public:
  /// Returns when the socket is ready for these poll events. It may throw, to give up.
  using Wait = std::function<void(int socket, short events)>;

  explicit Channel(Descriptor socket = Descriptor(), DeviceSource device = {})
      : socket_(std::move(socket)), device_(std::move(device)) {}

  static std::pair<Descriptor, Descriptor> socket_pair();
  static void block(int socket, short events);

  int socket() const { return socket_.get(); }
  void close() { socket_.close(); }

  /// False if the other end has gone. `extra` descriptors follow those of the tensors.
  bool send(const core::Value& message, std::span<const int> extra = {}, const Wait& wait = block);
  /// Empty if the other end has gone. Throws Malformed.
  std::optional<core::Value> receive(const Wait& wait = block, std::vector<Descriptor>* extra = nullptr);

 private:
  bool write(std::string_view bytes, std::span<const int> descriptors, const Wait& wait);
  bool read(std::span<char> into, std::vector<Descriptor>& descriptors, const Wait& wait);

  Descriptor socket_;
  DeviceSource device_;
};

}  // namespace warpvet::runner
