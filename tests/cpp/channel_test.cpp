#include "runner/protocol/channel.hpp"

#include <random>
#include <thread>

#include "runner/protocol/envelope.hpp"
#include "support.hpp"

namespace warpvet::runner {
namespace {

using core::Malformed;
using core::Value;

Value sample_reply() {
  return wrap(verify::Answer{.results = {{"out", "float32", testing::floats({1, 2, 3})}},
                             .seen = {.tf32 = true, .launches = 2, .peak = 0.5}});
}

verify::Answer decode_answer(const Value& envelope) { return unwrap<verify::Answer>(envelope); }

Value go_with(Value::Map fields) { return Value::Map{{"Go", std::move(fields)}}; }

TEST(Protocol, AFieldThatIsUnknownMissingRepeatedOrOfAnotherTypeIsAnError) {
  EXPECT_EQ(unwrap<Go>(go_with({{"warming", true}, {"key", 7}})).key, 7);
  EXPECT_THROW(unwrap<Go>(go_with({{"key", 7}, {"warming", true}, {"warm", true}})), Malformed);
  EXPECT_THROW(unwrap<Go>(go_with({{"key", 7}})), Malformed);
  EXPECT_THROW(unwrap<Go>(go_with({{"key", 7}, {"key", 8}, {"warming", true}})), Malformed);
  EXPECT_THROW(unwrap<Go>(go_with({{"key", 7}, {"warming", {}}})), Malformed);
  EXPECT_THROW(unwrap<Done>(wrap(Go{})), Malformed);
}

TEST(Protocol, AWorkersTextIsCutShort) {
  const verify::Failure wordy{.message = std::string(1 << 20, 'x')};
  EXPECT_EQ(unwrap<verify::Failure>(wrap(wordy)).message.size(), kFromAWorker.longest_text);
}

TEST(Codec, AReplySurvives) {
  const verify::Answer answer = decode_answer(decode_value(encode_value(sample_reply()).bytes));
  ASSERT_EQ(answer.results.size(), 1);
  EXPECT_EQ(answer.results[0].tensor.value().at(2), 3);
  EXPECT_TRUE(answer.seen.tf32 && answer.seen.launches == 2 && answer.seen.peak == 0.5);
}

TEST(Codec, EveryTruncationIsRefused) {
  const std::string bytes = encode_value(sample_reply()).bytes;
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    EXPECT_THROW(decode_value(bytes.substr(0, length)), Malformed) << length;
  }
}

TEST(Codec, DamagedBytesAreRefusedOrReadAsSomethingWhole) {
  const std::string bytes = encode_value(sample_reply()).bytes;
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string damaged = bytes;
    for (int change = 0; change <= round % 3; ++change) damaged[random() % bytes.size()] = static_cast<char>(random());
    try {
      const Value value = decode_value(damaged);
      ASSERT_EQ(encode_value(value).bytes.size(), damaged.size());
      decode_answer(value);
    } catch (const Malformed&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 10'000);
}

TEST(Codec, DeepNestingIsRefused) {
  Value nested;
  for (int depth = 0; depth < 100; ++depth) nested = Value::List{nested};
  EXPECT_THROW(decode_value(encode_value(nested).bytes), Malformed);
}

TEST(Channel, CarriesAMessageLargerThanItsBufferAndThenSeesTheEnd) {
  auto ends = Channel::socket_pair();
  Channel receiver(std::move(ends.first));
  const std::jthread sender([&] { Channel(std::move(ends.second)).send(std::string(20 << 20, 'x')); });
  EXPECT_EQ(receiver.receive().value_or(Value()).text().size(), 20 << 20);
  EXPECT_FALSE(receiver.receive().has_value());
}

TEST(Channel, RefusesALengthPastTheLimit) {
  auto [near, far] = Channel::socket_pair();
  const std::uint64_t length = 1ULL << 40;
  ASSERT_EQ(write(far.get(), &length, sizeof length), sizeof length);
  EXPECT_THROW(Channel(std::move(near)).receive(), Malformed);
}

}  // namespace
}  // namespace warpvet::runner
