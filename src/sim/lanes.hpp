// A warp's registers. Each is a row of 32 values, so that an instruction is a loop that the compiler vectorises.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace warpvet::sim {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s16 = std::int16_t;
using s32 = std::int32_t;
using s64 = std::int64_t;

/// One bit a lane.
using Mask = u32;
inline constexpr u32 kLanes = 32;
inline constexpr Mask kAllLanes = ~Mask{0};

template <class T>
using Lanes = std::array<T, kLanes>;

/// A table, because testing against it vectorises and a shift by the lane does not.
inline constexpr Lanes<Mask> kLaneBit = [] {
  Lanes<Mask> bits{};
  for (u32 lane = 0; lane < kLanes; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

inline u32 first_lane(Mask lanes) { return static_cast<u32>(std::countr_zero(lanes)); }

template <class Visit>
void for_lanes(Mask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(first_lane(lanes));
}

template <class Test>
Mask lanes_where(Test test) {
  Mask found = 0;
  for (u32 lane = 0; lane < kLanes; ++lane) found |= kLaneBit[lane] & (0 - static_cast<Mask>(test(lane)));
  return found;
}

/// Where an operand's row is. A predicate is one Mask; a value of up to 32 bits takes 32, and a wide one 64.
struct Slot {
  u32 offset = 0;
  bool is_constant = false;
  bool is_wide = false;
  bool is_negated = false;
};

template <class T>
using Word = std::conditional_t<sizeof(T) == 8, u64, u32>;

template <class T>
T from_word(Word<T> word) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(word);
  } else {
    return static_cast<T>(word);
  }
}

template <class T>
Word<T> to_word(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<Word<T>>(value);
  } else {
    return static_cast<Word<T>>(value);
  }
}

template <class T>
struct Row {
  const Word<T>* words;
  T operator[](u32 lane) const { return from_word<T>(words[lane]); }
};

template <>
struct Row<bool> {
  Mask bits;
  bool operator[](u32 lane) const { return (bits & kLaneBit[lane]) != 0; }
};

class Registers {
 public:
  Registers(std::byte* own, const std::byte* constants) : own_(own), banks_{own, constants} {}

  Mask predicate(Slot slot) const { return *words<Mask>(slot) ^ (0 - static_cast<Mask>(slot.is_negated)); }

  void set_predicate(Slot slot, Mask lanes, Mask value) {
    Mask& bits = *target<Mask>(slot);
    bits = (bits & ~lanes) | (value & lanes);
  }

  template <class T>
  Row<T> row(Slot slot) const {
    if constexpr (std::is_same_v<T, bool>) {
      return {predicate(slot)};
    } else {
      return {words<Word<T>>(slot)};
    }
  }

  /// Calls `value` for all 32 lanes before it writes any, so the target may be a source too.
  template <class T, class Value>
  void set(Slot slot, Mask lanes, Value value) {
    if constexpr (std::is_same_v<T, bool>) {
      set_predicate(slot, lanes, lanes_where(value));
    } else {
      Lanes<Word<T>> fresh;
      for (u32 lane = 0; lane < kLanes; ++lane) fresh[lane] = to_word<T>(value(lane));
      Word<T>* to = target<Word<T>>(slot);
      if (lanes == kAllLanes) {
        for (u32 lane = 0; lane < kLanes; ++lane) to[lane] = fresh[lane];
      } else {
        for (u32 lane = 0; lane < kLanes; ++lane) {
          const Word<T> chosen = 0 - static_cast<Word<T>>((lanes & kLaneBit[lane]) != 0);
          to[lane] = (fresh[lane] & chosen) | (to[lane] & ~chosen);
        }
      }
    }
  }

  /// One lane of a row of either width.
  u64 get(Slot slot, u32 lane) const { return slot.is_wide ? words<u64>(slot)[lane] : words<u32>(slot)[lane]; }
  u32 get32(Slot slot, u32 lane) const { return static_cast<u32>(get(slot, lane)); }

  void put(Slot slot, u32 lane, u64 value) {
    if (slot.is_wide) {
      target<u64>(slot)[lane] = value;
    } else {
      target<u32>(slot)[lane] = static_cast<u32>(value);
    }
  }

  template <class W>
  W* target(Slot slot) {
    return reinterpret_cast<W*>(own_ + slot.offset);
  }

 private:
  template <class W>
  const W* words(Slot slot) const {
    return reinterpret_cast<const W*>(banks_[slot.is_constant ? 1 : 0] + slot.offset);
  }

  std::byte* own_;
  std::array<const std::byte*, 2> banks_;
};

/// Backing for rows, aligned so that none straddles a cache line.
struct alignas(64) CacheLine {
  std::array<std::byte, 64> bytes;
};

template <class T>
T read_as(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

}  // namespace warpvet::sim
