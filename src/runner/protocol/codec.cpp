#include "runner/protocol/codec.hpp"

namespace warpvet::runner {
namespace {

using core::Malformed;
using core::Tensor;
using core::Value;

// In the order of Value::Variant.
enum class Tag : std::uint8_t { null, flag, integer, number, text, bytes, tensor, list, map };

constexpr int kMostDepth = 16;
constexpr int kMostValues = 1 << 20;
// The kernel passes at most 253 descriptors in a message. Further tensors travel as bytes.
constexpr std::size_t kMostDescriptors = 200;

class Writer {
 public:
  Encoded out;

  void write(const Value& value) {
    put(static_cast<std::uint8_t>(value.held().index()));
    std::visit([this](const auto& held) { this->put(held); }, value.held());
  }

 private:
  template <class T>
    requires std::is_arithmetic_v<T>
  void put(T number) {
    out.bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
  void put(std::monostate /*null*/) {}
  void put(const std::string& text) {
    put(std::uint64_t{text.size()});
    out.bytes += text;
  }
  void put(const core::Bytes& bytes) { put(bytes.data); }
  void put(const Value::List& list) {
    put(std::uint64_t{list.size()});
    for (const Value& item : list) write(item);
  }
  void put(const Value::Map& map) {
    put(std::uint64_t{map.size()});
    for (const auto& [key, item] : map) {
      put(key);
      write(item);
    }
  }
  void put(const Tensor& tensor) {
    put(static_cast<std::uint8_t>(tensor.dtype));
    put(static_cast<std::uint8_t>(tensor.shape.size()));
    for (const std::int64_t extent : tensor.shape) put(extent);
    const bool shared = tensor.storage->descriptor() >= 0 && out.descriptors.size() < kMostDescriptors;
    put(shared);
    if (shared) return out.descriptors.push_back(tensor.storage->descriptor());
    const Tensor host = tensor.moved_to(nullptr);
    out.bytes.append(static_cast<const char*>(host.storage->data()), host.bytes());
  }
};

class Reader {
 public:
  Reader(std::string_view bytes, std::span<Descriptor> descriptors, const DeviceSource& device)
      : rest_(bytes), descriptors_(descriptors), device_(device) {}

  Value read_all() {
    Value value = read(0);
    if (!rest_.empty()) throw Malformed("a message has bytes after its end");
    return value;
  }

 private:
  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) throw Malformed("a message is cut short");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  template <class T>
  T get() {
    T number;
    take(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  }

  std::string text() { return std::string(take(get<std::uint64_t>())); }

  Value read(int depth) {
    if (depth > kMostDepth || ++values_ > kMostValues) throw Malformed("a message is too deep or has too many parts");
    switch (static_cast<Tag>(get<std::uint8_t>())) {
      case Tag::null:
        return {};
      case Tag::flag:
        return get<std::uint8_t>() != 0;
      case Tag::integer:
        return get<std::int64_t>();
      case Tag::number:
        return get<double>();
      case Tag::text:
        return text();
      case Tag::bytes:
        return core::Bytes{text()};
      case Tag::tensor:
        return tensor();
      case Tag::list: {
        Value::List list;
        for (auto left = get<std::uint64_t>(); left > 0; --left) list.push_back(read(depth + 1));
        return list;
      }
      case Tag::map: {
        Value::Map map;
        for (auto left = get<std::uint64_t>(); left > 0; --left) {
          std::string key = text();
          map.emplace_back(std::move(key), read(depth + 1));
        }
        return map;
      }
    }
    throw Malformed("a message has an unknown tag");
  }

  Tensor tensor() {
    const auto type = get<std::uint8_t>();
    if (type >= core::kDTypeCount) throw Malformed("a tensor has an unknown dtype");
    const auto dtype = static_cast<core::DType>(type);
    core::Shape shape(get<std::uint8_t>());
    for (std::int64_t& extent : shape) extent = get<std::int64_t>();
    const std::size_t bytes = core::checked_bytes(dtype, shape);
    if (get<std::uint8_t>() != 0) {
      if (descriptors_.empty() || !device_) throw Malformed("a device tensor came without its memory");
      core::Launcher& device = device_();
      Descriptor& descriptor = std::exchange(descriptors_, descriptors_.subspan(1)).front();
      return {dtype, shape, device.adopt(descriptor.release(), bytes)};
    }
    const std::string_view data = take(bytes);
    Tensor host = Tensor::allocate(dtype, shape);
    std::memcpy(host.storage->data(), data.data(), bytes);
    return host;
  }

  std::string_view rest_;
  std::span<Descriptor> descriptors_;
  const DeviceSource& device_;
  int values_ = 0;
};

}  // namespace

Encoded encode_value(const Value& value) {
  Writer writer;
  writer.write(value);
  return std::move(writer.out);
}

Value decode_value(std::string_view bytes, std::span<Descriptor> descriptors, const DeviceSource& device) {
  return Reader(bytes, descriptors, device).read_all();
}

}  // namespace warpvet::runner
