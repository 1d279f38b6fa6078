// Compiles a loop twice, for any x86-64 and for AVX2, and chooses at run time.
#pragma once

namespace warpvet::sim {

inline bool has_avx2() {
  static const bool has =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  return has;
}

template <class Work, class... Arguments>
[[gnu::target("avx2,fma,bmi,bmi2,popcnt"), gnu::flatten]] void with_avx2(const void* work, Arguments... arguments) {
  (*static_cast<const Work*>(work))(arguments...);
}

template <class Work, class... Arguments>
[[gnu::cold]] void without_avx2(const void* work, Arguments... arguments) {
  (*static_cast<const Work*>(work))(arguments...);
}

template <class Work, class... Arguments>
auto fastest() {
  return has_avx2() ? &with_avx2<Work, Arguments...> : &without_avx2<Work, Arguments...>;
}

template <class Work>
void vectorised(const Work& work) {
  fastest<Work>()(&work);
}

}  // namespace warpvet::sim
