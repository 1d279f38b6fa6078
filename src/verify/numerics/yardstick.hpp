// How far from the truth a right answer may be: a floor of a few roundings, raised by each known-right run.
#pragma once

#include "verify/numerics/compare.hpp"

namespace warpvet::verify {

/// An error of more than this many yardsticks is wrong.
inline constexpr double kAllowedMultiple = 8;

class Yardstick {
 public:
  struct Reading {
    double multiple = 0;
    std::size_t block = 0;

    bool passes() const { return multiple <= kAllowedMultiple; }
  };

  /// `blocks` gives the truth's scale. The floor is `relative` of the local scale, and at least `absolute`.
  Yardstick(const Differences& blocks, double relative, double absolute);

  /// Takes in the error of a right run, times `weight`.
  void admit(const Differences& witness, double weight = 1);
  void raise_floor(double absolute);

  /// At the block that stands worst.
  Reading measure(const Differences& errors) const;
  double at(std::size_t block) const { return lengths_[block]; }
  double scale() const { return scale_; }
  bool rejects(const Differences& errors) const { return has_mismatch(merged(errors)) || !measure(errors).passes(); }
  std::size_t count_wrong_blocks(const Differences& errors) const;
  bool rejects_zeros() const;
  /// Whether right runs are themselves so far off that this error tells nothing.
  bool too_unstable_for(const Differences& errors) const;
  /// Whether each error that is too large lies in a block where a right run had NaN or Inf, and so measured nothing.
  bool is_blind_to(const Differences& errors) const;

 private:
  std::vector<double> lengths_;
  std::vector<double> scales_;
  std::vector<bool> blind_;
  double scale_ = 0;
  bool nonfinite_ = false;
  double witness_error_ = 0;
};

}  // namespace warpvet::verify
