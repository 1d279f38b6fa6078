#include "sim/machine.hpp"

#include <numeric>

#include "core/error.hpp"
#include "support.hpp"

namespace warpvet::sim {
namespace {

// Reverses a block's words in place, through dynamic shared memory.
constexpr std::string_view kReverse = R"(.version 8.8
.target sm_90a
.address_size 64
.extern .shared .align 4 .b8 tile[];
.visible .entry reverse(.param .u64 words, .param .u32 waits) {
  .reg .pred %p;
  .reg .b32 %thread, %last, %tile, %at, %word;
  .reg .b64 %own;
  ld.param.u32 %word, [waits];
  setp.ne.u32 %p, %word, 0;
  mov.u32 %thread, %tid.x;
  mov.u32 %last, %ntid.x;
  mov.u32 %tile, tile;
  ld.param.u64 %own, [words];
  mad.wide.u32 %own, %thread, 4, %own;
  .loc 1 7 0
  ld.global.u32 %word, [%own];
  mad.lo.u32 %at, %thread, 4, %tile;
  .loc 1 8 0
  st.shared.u32 [%at], %word;
  @%p bar.sync 0;
  sub.u32 %last, %last, %thread;
  mad.lo.u32 %at, %last, 4, %tile;
  ld.shared.u32 %word, [%at+-4];
  st.global.u32 [%own], %word;
}
.file 1 "reverse.cu"
)";
constexpr unsigned kThreads = 64;

class OnTheMachine : public ::testing::Test {
 protected:
  OnTheMachine() { machine.settings.shared_bytes = sizeof(u32) * kThreads; }

  /// Host code that knows only a Launcher.
  static std::vector<u32> reversed(core::Launcher& launcher, std::size_t count, u32 waits) {
    std::vector<u32> words(count);
    std::iota(words.begin(), words.end(), 0);
    const auto storage = launcher.allocate(sizeof(u32) * count);
    void* address = storage->data();
    launcher.copy(address, words.data(), storage->size());
    std::array<void*, 2> arguments = {static_cast<void*>(&address), &waits};
    launcher.launch("reverse", {}, {kThreads}, arguments, 0);
    launcher.copy(words.data(), address, storage->size());
    return words;
  }

  template <class Work>
  static Finding fault_of(Work work) {
    try {
      work();
    } catch (const Fault& fault) {
      return fault.finding;
    }
    return {Problem::lost_nan, Severity::note, "no fault"};
  }

  Machine machine{kReverse};
};

TEST_F(OnTheMachine, HostCodeGetsItsResultUnderEverySchedule) {
  std::vector<u32> expected(kThreads);
  std::iota(expected.rbegin(), expected.rend(), 0);
  for (machine.settings.seed = 0; machine.settings.seed < 4; ++machine.settings.seed) {
    EXPECT_EQ(reversed(machine, kThreads, 1), expected);
    EXPECT_TRUE(machine.last_result.findings.empty());
  }
}

TEST_F(OnTheMachine, ARaceIsThrownWithItsLine) {
  const Finding race = fault_of([&] { reversed(machine, kThreads, 0); });
  EXPECT_EQ(std::tuple(race.problem, race.file, race.line), std::tuple(Problem::race, "reverse.cu", 8));
}

TEST_F(OnTheMachine, AnAllocationEndsAtItsLastByte) {
  const Finding stray = fault_of([&] { reversed(machine, kThreads - 1, 1); });
  EXPECT_EQ(std::tuple(stray.problem, stray.line), std::tuple(Problem::stray_access, 7));
  EXPECT_NE(stray.message.find("thread 63 of block 0 reads 4 bytes at byte 252"), std::string::npos) << stray.message;
}

TEST_F(OnTheMachine, NeitherHostMemoryNorFreedMemoryCanBeTouched) {
  std::vector<u32> host(kThreads, 5);
  u32 waits = 1;
  void* freed = machine.allocate(sizeof(u32) * kThreads)->data();
  for (void* address : {static_cast<void*>(host.data()), freed}) {
    std::array<void*, 2> arguments = {static_cast<void*>(&address), &waits};
    EXPECT_EQ(fault_of([&] { machine.launch("reverse", {}, {kThreads}, arguments, 0); }).problem,
              Problem::stray_access);
  }
}

TEST_F(OnTheMachine, FreshMemoryHoldsThePoison) {
  machine.settings.poison = 0xA5;
  EXPECT_EQ(*static_cast<const u32*>(machine.allocate(sizeof(u32))->data()), 0xA5A5A5A5);
}

TEST_F(OnTheMachine, ALaunchThatAGpuWouldRefuseIsBadUsage) {
  u64 zero = 0;
  std::array<void*, 2> arguments = {&zero, &zero};
  EXPECT_THROW(machine.launch("absent", {}, {}, arguments, 0), core::UsageError);
  EXPECT_THROW(machine.launch("reverse", {}, {}, std::span(arguments).first(1), 0), core::UsageError);
  EXPECT_THROW(machine.launch("reverse", {}, {1025}, arguments, 0), core::UsageError);
}

}  // namespace
}  // namespace warpvet::sim
