#include "runner/sharing/reply_store.hpp"

#include <atomic>
#include <thread>

#include "runner/protocol/envelope.hpp"
#include "support.hpp"

namespace warpvet::runner {
namespace {

using core::Tensor;
using core::Value;

/// Its memory is the host's, but a tensor on it would be mapped and not copied.
class PretendDevice final : public core::Launcher {
 public:
  std::shared_ptr<core::Storage> allocate(std::size_t bytes) override { return std::make_shared<Pages>(*this, bytes); }
  std::shared_ptr<core::Storage> adopt(int /*descriptor*/, std::size_t bytes) override { return allocate(bytes); }
  void copy(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
  void launch(const std::string& /*kernel*/, core::Dim3 /*grid*/, core::Dim3 /*block*/, std::span<void*> /*arguments*/,
              core::Stream /*stream*/) override {}

 private:
  class Pages final : public core::Storage {
   public:
    Pages(Launcher& owner, std::size_t bytes) : owner_(owner), bytes_(bytes) {}
    void* data() const override { return bytes_.data(); }
    std::size_t size() const override { return bytes_.size(); }
    Launcher* device() const override { return &owner_; }

   private:
    Launcher& owner_;
    mutable std::vector<std::byte> bytes_;
  };
};

constexpr std::size_t kPlenty = 1 << 20;

class Replies : public ::testing::Test {
 protected:
  verify::Answer ask(const Value& request, bool keeps = true) {
    const auto work_out = [&](bool& may_keep) {
      ++runs;
      may_keep = keeps;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      const auto pair = [&] { return testing::floats({1, 2}).moved_to(&device); };
      return wrap(verify::Answer{.inputs = {{"x", pair()}}, .results = {{"out", "float32", pair()}}});
    };
    return unwrap<verify::Answer>(store.reply_to(request, work_out, [] {}));
  }

  PretendDevice device;
  ReplyStore store;
  std::atomic<int> runs = 0;
};

TEST_F(Replies, WhatOneKernelWritesToItsInputNoOtherReads) {
  store.set_room({kPlenty, kPlenty});
  for (int check = 0; check < 3; ++check) {
    const Tensor input = ask(7).inputs.at(0).tensor;
    EXPECT_EQ(input.at(0), 1);
    *static_cast<float*>(input.storage->data()) = 99;
  }
  EXPECT_EQ(runs, 1);
}

TEST_F(Replies, ChecksThatAskAtOnceCostOneRunForEachRequest) {
  store.set_room({kPlenty, kPlenty});
  {
    std::array<std::jthread, 8> checks;
    for (std::jthread& check : checks) {
      check = std::jthread([&] {
        for (int request = 0; request < 5; ++request) ask(request);
      });
    }
  }
  EXPECT_EQ(runs, 5);
}

TEST_F(Replies, AFailureOrAKernelsOwnTensorIsNotKept) {
  store.set_room({kPlenty, kPlenty});
  EXPECT_THROW(store.reply_to(1, [](bool&) -> Value { throw core::CannotJudge("lost"); }, [] {}), core::CannotJudge);
  for (int again = 0; again < 2; ++again) {
    ask(1, false);
    ask(testing::floats({3}));
  }
  EXPECT_EQ(runs, 4);
}

TEST_F(Replies, ADeviceKeepsTheLatestThatFitAndNoneOnceItsRoomIsGone) {
  store.set_room({kPlenty, 2 * 4 * sizeof(float)});
  for (const int request : {1, 2, 3, 2, 3}) ask(request);
  EXPECT_EQ(runs, 3);
  const std::weak_ptr<core::Storage> kept = ask(1).results.at(0).tensor.value_or(Tensor()).storage;
  EXPECT_EQ(runs, 4);
  EXPECT_FALSE(kept.expired());
  store.set_room({kPlenty, 0});
  EXPECT_TRUE(kept.expired());
}

}  // namespace
}  // namespace warpvet::runner
