#include "runner/sharing/reply_store.hpp"

#include "runner/protocol/codec.hpp"

namespace warpvet::runner {
namespace {

using core::Tensor;
using core::Value;

constexpr std::chrono::milliseconds kPatience{50};

struct Weight {
  std::size_t host = 0;
  std::size_t device = 0;
  bool has_tensors = false;
};

void weigh(const Value& value, Weight& total) {
  total.host += sizeof(Value);
  if (const auto* tensor = std::get_if<Tensor>(&value.held())) {
    (tensor->device() != nullptr ? total.device : total.host) += tensor->bytes();
    total.has_tensors = true;
  } else if (const auto* bytes = std::get_if<core::Bytes>(&value.held())) {
    total.host += bytes->data.size();
  } else if (const auto* list = std::get_if<Value::List>(&value.held())) {
    for (const Value& item : *list) weigh(item, total);
  } else if (const auto* map = std::get_if<Value::Map>(&value.held())) {
    for (const auto& [name, item] : *map) weigh(item, total);
  }
}

Weight weight_of(const Value& value) {
  Weight total;
  weigh(value, total);
  return total;
}

/// Results never leave the judge, and a host tensor travels as a copy, so those are shared.
Value with_own_memory(const Value& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value.held()); tensor != nullptr && tensor->device() != nullptr) {
    Tensor copy = Tensor::allocate(tensor->dtype, tensor->shape, tensor->device());
    tensor->device()->copy(copy.storage->data(), tensor->storage->data(), tensor->bytes());
    return copy;
  }
  if (const auto* list = std::get_if<Value::List>(&value.held())) {
    Value::List copy;
    std::ranges::transform(*list, std::back_inserter(copy), with_own_memory);
    return copy;
  }
  if (const auto* map = std::get_if<Value::Map>(&value.held())) {
    Value::Map copy;
    for (const auto& [name, item] : *map) copy.emplace_back(name, name == "results" ? item : with_own_memory(item));
    return copy;
  }
  return value;
}

}  // namespace

Value ReplyStore::reply_to(const Value& request, const std::function<Value(bool&)>& work_out,
                           const std::function<void()>& while_waiting) {
  bool may_keep = true;
  // Its tensors are one kernel's own.
  if (weight_of(request).has_tensors) return work_out(may_keep);
  const std::string key = encode_value(request).bytes;
  if (const auto kept = find_or_claim(key, while_waiting)) return with_own_memory(*kept);
  Value reply;
  try {
    reply = work_out(may_keep);
    may_keep = may_keep && keep(key, reply);
  } catch (...) {
    release(key);
    throw;
  }
  release(key);
  return may_keep ? with_own_memory(reply) : reply;
}

void ReplyStore::set_room(Room room) {
  const std::scoped_lock lock(mutex_);
  room_ = room;
  trim_device();
}

std::optional<Value> ReplyStore::find_or_claim(const std::string& key, const std::function<void()>& while_waiting) {
  std::unique_lock lock(mutex_);
  while (!released_.wait_for(lock, kPatience, [&] { return !claimed_.contains(key); })) {
    lock.unlock();
    while_waiting();
    lock.lock();
  }
  if (const auto found = replies_.find(key); found != replies_.end()) return found->second;
  claimed_.insert(key);
  return std::nullopt;
}

void ReplyStore::release(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  claimed_.erase(key);
  released_.notify_all();
}

// Every check asks in one order. So the host keeps the first replies, which a later check will want too, and a device
// keeps the latest, for the checks that are just behind.
bool ReplyStore::keep(const std::string& key, const Value& reply) {
  const Weight weight = weight_of(reply);
  const std::scoped_lock lock(mutex_);
  if (used_.host + weight.host > room_.host || weight.device > room_.device) return false;
  replies_.emplace(key, reply);
  used_ = {used_.host + weight.host, used_.device + weight.device};
  if (weight.device > 0) on_device_.push_back(key);
  trim_device();
  return true;
}

void ReplyStore::trim_device() {
  for (; used_.device > room_.device; on_device_.pop_front()) {
    const Weight weight = weight_of(replies_.extract(on_device_.front()).mapped());
    used_ = {used_.host - weight.host, used_.device - weight.device};
  }
}

}  // namespace warpvet::runner
