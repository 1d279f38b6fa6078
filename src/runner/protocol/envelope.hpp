// A message travels as a map with one key, which is the name of its type.
#pragma once

#include "runner/protocol/messages.hpp"

namespace warpvet::runner {

/// A worker's text goes into reports, so it is cut short.
inline constexpr core::Reading kFromAWorker{.longest_text = 2000};

template <core::Record Message>
core::Value wrap(const Message& message) {
  return core::Value::Map{{std::string(Message::kTypeName), core::encode(message)}};
}

template <core::Record Message>
bool holds(const core::Value& envelope) {
  const auto& map = envelope.as<core::Value::Map>();
  return map.size() == 1 && map.front().first == Message::kTypeName;
}

/// Throws Malformed if it is another message, or if any field is unknown, missing or of the wrong type.
template <core::Record Message>
Message unwrap(const core::Value& envelope, core::Reading reading = kFromAWorker) {
  if (!holds<Message>(envelope))
    throw core::Malformed("a message is not the expected " + std::string(Message::kTypeName));
  return core::decode<Message>(envelope.map().front().second, reading);
}

/// A failure comes alone, or inside an answer that also says what was seen until then.
inline std::optional<verify::Failure> find_failure(const core::Value& envelope) {
  if (holds<verify::Failure>(envelope)) return unwrap<verify::Failure>(envelope);
  if (!holds<verify::Answer>(envelope)) return std::nullopt;
  return core::decode<std::optional<verify::Failure>>(envelope.map().front().second["failure"], kFromAWorker);
}

}  // namespace warpvet::runner
