#include "verify/numerics/yardstick.hpp"

#include <algorithm>
#include <limits>

namespace warpvet::verify {

Yardstick::Yardstick(const Differences& blocks, double relative, double absolute) : blind_(blocks.size()) {
  const core::Difference all = merged(blocks);
  scale_ = all.scale;
  nonfinite_ = all.nonfinite > 0;
  for (const core::Difference& block : blocks) {
    scales_.push_back(block.scale);
    lengths_.push_back(std::max(relative * local_scale(lengths_.size()), absolute));
  }
}

void Yardstick::admit(const Differences& witness, double weight) {
  for (std::size_t i = 0; i < lengths_.size(); ++i) {
    lengths_[i] = std::max(lengths_[i], witness[i].error * weight);
    witness_error_ = std::max(witness_error_, witness[i].error);
    if (witness[i].first[static_cast<int>(core::Mismatch::new_nonfinite)] >= 0) blind_[i] = true;
  }
}

void Yardstick::raise_floor(double absolute) {
  for (double& length : lengths_) length = std::max(length, absolute);
}

Yardstick::Reading Yardstick::measure(const Differences& errors) const {
  Reading worst;
  for (std::size_t i = 0; i < lengths_.size(); ++i) {
    if (errors[i].error == 0) continue;
    const double multiple = lengths_[i] > 0 ? errors[i].error / lengths_[i] : std::numeric_limits<double>::infinity();
    if (multiple > worst.multiple) worst = {multiple, i};
  }
  return worst;
}

bool Yardstick::rejects_zeros() const {
  for (std::size_t i = 0; i < lengths_.size(); ++i) {
    if (scales_[i] > kAllowedMultiple * lengths_[i]) return true;
  }
  return nonfinite_;
}

bool Yardstick::too_unstable_for(const Differences& errors) const {
  return witness_error_ >= scale_ / 4 && merged(errors).error <= kAllowedMultiple * witness_error_;
}

bool Yardstick::too_erratic_for(const Differences& errors) const {
  if (scale_ == 0) return false;
  std::vector<double> shares;
  for (std::size_t i = 0; i < lengths_.size(); ++i) shares.push_back(lengths_[i] / local_scale(i));
  std::ranges::sort(shares);
  const double longest = std::ranges::max(lengths_);
  for (std::size_t i = 0; i < lengths_.size(); ++i) {
    if (errors[i].error > kAllowedMultiple * std::min(shares.back() * local_scale(i), longest)) return false;
  }
  return shares.back() > kAllowedMultiple * shares[(shares.size() - 1) / 2];
}

bool Yardstick::is_blind_to(const Differences& errors) const {
  for (std::size_t i = 0; i < lengths_.size(); ++i) {
    if (errors[i].error > kAllowedMultiple * lengths_[i] && !blind_[i]) return false;
  }
  return true;
}

}  // namespace warpvet::verify
