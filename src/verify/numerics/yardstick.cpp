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
    // A block of tiny values, such as a softmax's tail, may take on a little of its large neighbours' rounding.
    lengths_.push_back(std::max(relative * std::max(block.scale, scale_ * 0x1p-12), absolute));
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

std::size_t Yardstick::count_wrong_blocks(const Differences& errors) const {
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < lengths_.size(); ++i) wrong += errors[i].error > kAllowedMultiple * lengths_[i] ? 1 : 0;
  return wrong;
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

bool Yardstick::is_blind_to(const Differences& errors) const {
  for (std::size_t i = 0; i < lengths_.size(); ++i) {
    if (errors[i].error > kAllowedMultiple * lengths_[i] && !blind_[i]) return false;
  }
  return true;
}

}  // namespace warpvet::verify
