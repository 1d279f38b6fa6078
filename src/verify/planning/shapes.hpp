// Chooses sizes that the reference accepts. It learns which sizes are tied, and their steps, by asking.
#pragma once

#include <array>

#include "verify/model/subject.hpp"

namespace warpvet::verify {

/// Whether the device has room for both programs, and time for the reference.
bool fits(const DeviceInfo& device, const Footprint& needs);

/// Such as "rows = 8". One that the problem does not name is told by its stated value.
std::string describe_sizes(const ProblemInfo& problem, const Sizes& sizes);

class Shapes {
 public:
  /// Size variables that move together.
  struct Axis {
    std::vector<std::string> names;
    std::int64_t stated;
    std::int64_t step;  ///< Sizes are the stated one plus multiples of this.
    SizeLimits limits;
    std::int64_t ratio = 1;  ///< The last name's size is so many times the others'.
  };

  static constexpr std::int64_t kLongSize = 4099;
  /// The second is past the limit of a grid's second and third axes, and of a 16-bit index. The simulator may give
  /// it up, so every device runs the first too.
  static constexpr std::array<std::int64_t, 2> kFarSizes = {kLongSize, 65'539};

  Shapes(Reference& reference, std::int64_t seed);

  const std::vector<Axis>& axes() const { return axes_; }
  /// Sizes that the contract leaves out are not valid.
  Footprint footprint(const Sizes& sizes);
  /// They fit, and on the simulator the kernel is expected to end in good time.
  bool affordable(const Sizes& sizes);
  /// The stated sizes if they are affordable. If not, on the simulator or past the user's limit, the nearest that are.
  std::optional<Sizes> largest();
  /// Fits the sizes to a kernel that takes the simulator so much effort at these. True if `reduced` has changed.
  bool pace(const Sizes& sizes, std::int64_t effort);

  /// Makes `reduced` and `largest` by the next rule. False once each has been tried, and the first is then back.
  bool reduce_another_way();

  static std::int64_t get(const Sizes& sizes, const Axis& axis);
  static Sizes set(Sizes sizes, const Axis& axis, std::int64_t size);
  /// The nearest size that the axis can take: from above, unless that is past its limit.
  static std::int64_t round_up(const Axis& axis, std::int64_t size);

  /// The stated sizes, halved until they are quick.
  const Sizes& reduced() const { return reduced_; }
  /// The same, with only the first axis halved.
  Sizes reduced_batch();
  const Sizes& smallest() const { return smallest_; }
  /// Unequal primes, chosen by the seed.
  Sizes primes();
  /// Unequal powers of two, plus `offset`.
  Sizes around_tile(int offset);
  /// Whole 16-element vectors that are no power of two.
  Sizes vectors();
  /// One axis past its stated size, and the others small.
  Sizes longer(const Axis& axis);
  /// One axis at this size, and the others small. Empty if that is not valid, or not quick.
  /// Tensors of under `quick_elements` count as quick whatever the work.
  std::optional<Sizes> along(const Axis& axis, std::int64_t size, Sizes others, std::int64_t quick_elements = 0);
  /// The smallest sizes, but at least 3 where they can be.
  Sizes small();
  /// The axis at zero, if the contract allows that and no weight has the axis.
  std::optional<Sizes> empty(const Axis& axis, const Sizes& others);
  /// The axis so long that an input, a weight or an output has over 2^31 elements.
  std::optional<Sizes> past_int32(const Axis& axis, const Sizes& others);
  /// Whether a sum gets longer with this axis.
  bool is_summed(const Axis& axis);

 private:
  /// Which size is halved next.
  enum class Rule : std::uint8_t { the_largest, equal_ones_together, in_order, keeping_the_weights };

  const Footprint& measure(const Sizes& sizes);
  void learn_axes();
  void tie_by_ratio(std::vector<Axis> stuck);
  void apply_limits(Axis& axis) const;
  std::optional<std::int64_t> learn_step(const Axis& axis);
  Sizes halve(std::size_t axis_count, std::int64_t quick);
  Sizes halve_in_order(std::size_t axis_count, std::int64_t quick);
  Sizes find_smallest();
  Sizes nearest(const std::vector<std::int64_t>& wanted);
  bool small_enough(const Sizes& sizes);
  const Footprint& doubled(const Axis& axis, const Sizes& others);
  /// Whether the reference makes more operations as the axis grows, as a loop in Python does.
  bool is_looped_over(const Axis& axis, const Sizes& others);

  Reference& reference_;
  std::int64_t seed_;
  std::int64_t quick_;    ///< The cost of most probes.
  std::int64_t ceiling_;  ///< Of any.
  Rule rule_ = Rule::the_largest;
  std::map<Sizes, Footprint> footprints_;
  std::vector<Axis> axes_;
  Sizes reduced_;
  Sizes smallest_;
};

}  // namespace warpvet::verify
