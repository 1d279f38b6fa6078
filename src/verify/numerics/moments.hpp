// Judges a random result with no common draws, by sums that vary little from one draw to the next.
#pragma once

#include <span>

#include "verify/model/answer.hpp"

namespace warpvet::verify {

inline constexpr int kReferenceDraws = 32;
inline constexpr int kCandidateDraws = 8;

/// The labels of the results that differ among the answers.
std::vector<std::string> varying_results(std::span<const Answer> answers);

/// Each span holds answers to the same inputs, under different draws. The first of the reference's has those inputs.
std::optional<Fault> compare_moments(const std::string& label, std::span<const Answer> reference,
                                     std::span<const Answer> candidate);

}  // namespace warpvet::verify
