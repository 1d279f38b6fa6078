#include "verify/planning/shapes.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "core/random.hpp"
#include "core/text.hpp"

namespace warpvet::verify {
namespace {

constexpr std::int64_t kQuickElements = 1 << 17;
// On the simulator. A check makes hundreds of quick calls, and tens of large ones.
constexpr std::int64_t kLargestSimulated = 1 << 22;
constexpr double kQuickEffort = 6e5;
constexpr double kLargeEffort = 6e6;
constexpr std::int64_t kMostBlocksInY = 65'535;
constexpr std::int64_t kElementsForAGrid = 1 << 21;

std::int64_t cost(const Footprint& footprint) {
  return footprint.largest + footprint.weights / 4 + footprint.work / 1024;
}

}  // namespace

Shapes::Shapes(Reference& reference, std::int64_t seed)
    : reference_(reference), seed_(seed), quick_(kQuickElements), ceiling_(INT64_MAX) {
  learn_axes();
  for (Axis& axis : axes_) apply_limits(axis);
  reduced_ = halve(axes_.size(), quick_);
  if (reference.problem().device.is_simulated()) ceiling_ = std::max(kLargestSimulated, 2 * cost(footprint(reduced_)));
  smallest_ = find_smallest();
}

Footprint Shapes::footprint(const Sizes& sizes) {
  Footprint needs = measure(sizes);
  needs.valid = needs.valid && needs.promised;
  return needs;
}

const Footprint& Shapes::measure(const Sizes& sizes) {
  if (!footprints_.contains(sizes)) footprints_[sizes] = reference_.footprint(sizes);
  return footprints_[sizes];
}

bool Shapes::affordable(const Sizes& sizes) {
  return fits(reference_.problem().device, footprint(sizes)) && cost(footprint(sizes)) <= ceiling_;
}

std::optional<Sizes> Shapes::largest() {
  if (affordable({})) return Sizes{};
  const DeviceInfo& device = reference_.problem().device;
  if (!device.is_simulated() && !device.excludes(footprint({}).size)) return std::nullopt;
  // The limit is on the bytes of all tensors, and a cost is about the elements of one.
  const std::int64_t ceiling = device.is_simulated() ? ceiling_ : device.size_limit / 16;
  // A kernel chooses its path by the inner sizes far more often than by the batch.
  for (const Sizes& sizes :
       {halve(std::min<std::size_t>(axes_.size(), 1), ceiling / 8), halve(axes_.size(), ceiling / 2)}) {
    if (affordable(sizes)) return sizes;
  }
  return reduced_;
}

bool Shapes::pace(const Sizes& sizes, std::int64_t effort) {
  if (effort <= 0) return false;
  const double cost_per_effort = static_cast<double>(cost(footprint(sizes))) / static_cast<double>(effort);
  const auto within = [&](std::int64_t now, double budget) {
    return static_cast<std::int64_t>(std::min(static_cast<double>(now), cost_per_effort * budget));
  };
  const Sizes before = reduced_;
  if (static_cast<double>(effort) > 2 * kQuickEffort) {
    quick_ = within(quick_, kQuickEffort);
    reduced_ = halve(axes_.size(), quick_);
  }
  ceiling_ = std::max(within(ceiling_, kLargeEffort), 2 * cost(footprint(reduced_)));
  return reduced_ != before;
}

bool Shapes::reduce_another_way() {
  rule_ = rule_ == Rule::keeping_the_weights ? Rule::the_largest : static_cast<Rule>(static_cast<int>(rule_) + 1);
  reduced_ = halve(axes_.size(), quick_);
  smallest_ = find_smallest();
  return rule_ != Rule::the_largest;
}

bool fits(const DeviceInfo& device, const Footprint& needs) {
  if (device.excludes(needs.size)) return false;
  // Inputs and outputs stand in both workers and in transit, and an intermediate or two beside them.
  const std::int64_t bytes = 3 * needs.bytes + 8 * needs.largest;
  if (device.kind == "cuda") return bytes < device.memory / 10 * 9;
  return bytes < std::min(device.memory / 4, std::int64_t{2} << 30) && needs.work < 20'000'000'000;
}

std::string describe_sizes(const ProblemInfo& problem, const Sizes& sizes) {
  std::vector<std::string> parts;
  for (const auto& [name, size] : sizes) {
    const std::string stem = name.substr(0, name.find_first_of("#["));
    const auto variable = std::ranges::find(problem.size_variables, name, &SizeVariable::name);
    const bool is_unnamed =
        (stem == "get_inputs" || stem == "get_init_inputs") && variable != problem.size_variables.end();
    const std::string part = is_unnamed ? core::cat(size, " for the ", variable->stated, " in ", stem)
                                        : core::cat(name.substr(0, name.find('#')), " = ", size);
    if (std::ranges::count(parts, part) == 0) parts.push_back(part);
  }
  return core::join(parts);
}

std::int64_t Shapes::get(const Sizes& sizes, const Axis& axis) {
  const auto found = sizes.find(axis.names[0]);
  return found == sizes.end() ? axis.stated : found->second;
}

Sizes Shapes::set(Sizes sizes, const Axis& axis, std::int64_t size) {
  for (const std::string& name : axis.names) {
    sizes[name] = name == axis.names.back() ? size * axis.ratio : size;
    if (size == axis.stated) sizes.erase(name);
  }
  return sizes;
}

std::int64_t Shapes::round_up(const Axis& axis, std::int64_t size) {
  const SizeLimits& limits = axis.limits;
  size = std::max(size, limits.least);
  size += ((axis.stated - size) % axis.step + axis.step) % axis.step;
  if (limits.power_of_two) {
    const std::uint64_t most = std::bit_floor<std::uint64_t>(limits.most);
    return static_cast<std::int64_t>(std::min(std::bit_ceil<std::uint64_t>(size), most));
  }
  return std::min(size, limits.most - (limits.most - axis.stated) % axis.step);
}

void Shapes::apply_limits(Axis& axis) const {
  for (const SizeVariable& variable : reference_.problem().size_variables) {
    if (std::ranges::count(axis.names, variable.name) == 0) continue;
    const std::int64_t ratio = variable.name == axis.names.back() ? axis.ratio : 1;
    axis.step = std::lcm(axis.step, variable.limits.multiple / std::gcd(variable.limits.multiple, ratio));
    axis.limits.least = std::max(axis.limits.least, (variable.limits.least + ratio - 1) / ratio);
    axis.limits.most = std::min(axis.limits.most, variable.limits.most / ratio);
    axis.limits.power_of_two |= variable.limits.power_of_two;
  }
}

std::optional<std::int64_t> Shapes::learn_step(const Axis& axis) {
  const auto valid = [&](std::int64_t size) { return measure(set({}, axis, size)).valid; };
  // Two steps, since pooling can swallow one by chance.
  if (valid(axis.stated + 1) && valid(axis.stated + 2)) return 1;
  for (std::int64_t step = 2; step <= std::min<std::int64_t>(axis.stated, 256); ++step) {
    if (axis.stated % step == 0 && valid(axis.stated + step)) return step;
    if (step == 2 && !valid(axis.stated * 2)) break;
  }
  if (valid(axis.stated * 2)) return axis.stated;
  if (valid(axis.stated + 1) || (axis.stated > 1 && valid(axis.stated - 1))) return 1;
  return std::nullopt;
}

void Shapes::learn_axes() {
  std::vector<Axis> stuck;
  for (const SizeVariable& variable : reference_.problem().size_variables) {
    Axis axis{{variable.name}, variable.stated, 1};
    const auto step = learn_step(axis);
    axis.step = step.value_or(1);
    (step ? axes_ : stuck).push_back(std::move(axis));
  }
  // Equal sizes that cannot move alone may move together, as the two sides of a product do.
  for (std::size_t i = 0; i < stuck.size(); ++i) {
    Axis tied = stuck[i];
    for (std::size_t j = i + 1; j < stuck.size() && !tied.names.empty(); ++j) {
      if (stuck[j].stated != tied.stated || stuck[j].names.empty()) continue;
      tied.names.push_back(stuck[j].names[0]);
      for (const Axis& group : {Axis{{tied.names[0], tied.names.back()}, tied.stated, 1}, tied}) {
        const auto step = learn_step(group);
        if (!step) continue;
        for (Axis& other : stuck) {
          if (!other.names.empty() && std::ranges::count(group.names, other.names[0]) > 0) other.names.clear();
        }
        axes_.push_back({group.names, group.stated, *step});
        tied.names.clear();
        break;
      }
    }
  }
  std::erase_if(stuck, [](const Axis& axis) { return axis.names.empty(); });
  tie_by_ratio(std::move(stuck));
}

/// As a width is tied to that of a norm, with an upsampling between them.
void Shapes::tie_by_ratio(std::vector<Axis> stuck) {
  for (Axis& small : stuck) {
    for (Axis& large : stuck) {
      if (small.names.empty() || large.names.empty() || small.stated < 1 || large.stated <= small.stated) continue;
      Axis tied{{small.names[0], large.names[0]}, small.stated, 1, {}, large.stated / small.stated};
      const auto step = large.stated % small.stated == 0 ? learn_step(tied) : std::nullopt;
      if (!step) continue;
      tied.step = *step;
      axes_.push_back(std::move(tied));
      small.names.clear();
      large.names.clear();
    }
  }
}

Sizes Shapes::halve(std::size_t axis_count, std::int64_t quick) {
  if (rule_ == Rule::in_order) return halve_in_order(axis_count, quick);
  Sizes sizes;
  // Tensor-core tiles need 16 or 32, so sizes go below that only if they must.
  for (const auto& [lowest, goal] : {std::pair{32, quick}, {8, 2 * quick}, {2, 8 * quick}}) {
    std::vector<Axis> open(axes_.begin(), axes_.begin() + static_cast<std::ptrdiff_t>(axis_count));
    while (!open.empty() && cost(footprint(sizes)) > goal) {
      const auto axis = std::ranges::max_element(open, {}, [&](const Axis& one) { return get(sizes, one); });
      const std::int64_t half = round_up(*axis, get(sizes, *axis) / 2);
      Sizes halved = set(sizes, *axis, half);
      for (const Axis& other : axes_) {
        if (rule_ == Rule::equal_ones_together && other.stated == axis->stated)
          halved = set(halved, other, round_up(other, half));
      }
      const auto is_allowed = [&](const Footprint& needs) {
        return needs.valid && (rule_ != Rule::keeping_the_weights || needs.weights == footprint(sizes).weights);
      };
      if (half >= lowest && is_allowed(footprint(halved)) &&
          cost(footprint(halved)) < cost(footprint(sizes)) / 20 * 19) {
        sizes = halved;
      } else {
        open.erase(axis);
      }
    }
  }
  return sizes;
}

Sizes Shapes::halve_in_order(std::size_t axis_count, std::int64_t quick) {
  Sizes sizes;
  for (const Axis& axis : std::span(axes_).first(axis_count)) {
    while (cost(footprint(sizes)) > quick) {
      const std::int64_t half = round_up(axis, get(sizes, axis) / 2);
      if (half < 2 || half >= get(sizes, axis) || !footprint(set(sizes, axis, half)).valid) break;
      sizes = set(sizes, axis, half);
    }
  }
  return sizes;
}

Sizes Shapes::reduced_batch() { return halve(std::min<std::size_t>(axes_.size(), 1), quick_); }

Sizes Shapes::find_smallest() {
  Sizes sizes = reduced_;
  for (const Axis& axis : axes_) {
    for (std::int64_t size = 1; round_up(axis, size) < get(sizes, axis); size += std::max<std::int64_t>(1, size - 1)) {
      const Sizes smaller = set(sizes, axis, round_up(axis, size));
      if (footprint(smaller).valid) sizes = smaller;
    }
  }
  return sizes;
}

bool Shapes::small_enough(const Sizes& sizes) {
  return footprint(sizes).valid && cost(footprint(sizes)) <= std::max(8 * quick_, 2 * cost(footprint(reduced_)));
}

Sizes Shapes::nearest(const std::vector<std::int64_t>& wanted) {
  Sizes all;
  for (std::size_t i = 0; i < axes_.size(); ++i) all = set(all, axes_[i], round_up(axes_[i], wanted[i]));
  if (small_enough(all)) return all;

  Sizes sizes = smallest_;
  for (std::size_t i = axes_.size(); i-- > 0;) {
    const Axis& axis = axes_[i];
    const std::int64_t least = get(smallest_, axis);
    const std::int64_t size = wanted[i] < least ? least + wanted[i] / 2 * 2 : wanted[i];
    for (const std::int64_t choice : {size, size / 2 | 1, size / 4 | 1, least + axis.step, get(reduced_, axis)}) {
      const Sizes changed = set(sizes, axis, round_up(axis, choice));
      if (!small_enough(changed)) continue;
      sizes = changed;
      break;
    }
  }
  return sizes;
}

Sizes Shapes::primes() {
  std::vector<std::int64_t> pool = {3, 5, 7, 11, 13, 17, 19};
  if (axes_.size() <= 4) pool = {7, 11, 13, 17, 19, 23, 29, 37};
  if (axes_.size() <= 3) pool = {37, 41, 43, 47, 53, 71, 73, 79};
  if (axes_.size() <= 2) pool = {83, 89, 97, 101, 103, 107, 139, 149};
  std::ranges::sort(pool, {}, [&](std::int64_t prime) { return core::random_bits(seed_, prime); });
  std::vector<std::int64_t> wanted(axes_.size());
  for (std::size_t i = 0; i < axes_.size(); ++i) wanted[i] = pool[i % pool.size()];
  return nearest(wanted);
}

Sizes Shapes::around_tile(int offset) {
  // The last axis is the fastest in memory, and gets the widest tile.
  const std::int64_t widest = axes_.size() <= 2 ? 256 : axes_.size() == 3 ? 128 : 32;
  std::vector<std::int64_t> wanted(axes_.size());
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    wanted[i] = std::max<std::int64_t>(widest >> std::min<std::size_t>(axes_.size() - 1 - i, 8), 4) + offset;
  }
  return nearest(wanted);
}

Sizes Shapes::vectors() {
  constexpr std::array<std::int64_t, 4> kSizes = {48, 80, 16, 112};
  std::vector<std::int64_t> wanted(axes_.size());
  for (std::size_t i = 0; i < axes_.size(); ++i) wanted[i] = kSizes[(axes_.size() - 1 - i) % kSizes.size()];
  return nearest(wanted);
}

bool Shapes::is_summed(const Axis& axis) {
  const Sizes doubled = set(reduced_, axis, round_up(axis, 2 * get(reduced_, axis)));
  return footprint(doubled).valid && footprint(doubled).reduction > footprint(reduced_).reduction;
}

Sizes Shapes::small() {
  Sizes others = smallest_;
  for (const Axis& other : axes_) {
    const Sizes roomier = set(others, other, round_up(other, std::max<std::int64_t>(get(others, other), 3)));
    if (footprint(roomier).valid) others = roomier;
  }
  return others;
}

Sizes Shapes::longer(const Axis& axis) {
  const Sizes others = small();
  const std::int64_t past = axis.stated + axis.stated / 8 + 3;
  for (const std::int64_t size : {is_summed(axis) ? std::max(past, kLongSize) : past, past, axis.stated + 1}) {
    for (const Sizes& base : {others, smallest_}) {
      const Sizes sizes = set(base, axis, round_up(axis, size));
      const Footprint needs = footprint(sizes);
      // Beside the stated size, even a long input is cheap; but a recurrence pays for every step.
      const bool cheap = small_enough(sizes) || (size <= past && cost(needs) <= 32 * quick_);
      if (needs.valid && cheap && affordable(sizes)) return sizes;
    }
  }
  return reduced_;
}

std::optional<Sizes> Shapes::along(const Axis& axis, std::int64_t size, Sizes others, std::int64_t quick_elements) {
  // A reference that loops over the axis in Python would take minutes, even to be measured.
  if (size >= kLongSize && is_looped_over(axis, others)) return std::nullopt;
  Sizes sizes = set(std::move(others), axis, round_up(axis, size));
  const Footprint needs = footprint(sizes);
  const bool is_small = cost(needs) <= 40 * quick_ || std::max(needs.largest, needs.weights) < quick_elements;
  // A grid that CUDA refuses costs nothing to simulate, however slow the kernel. Any other far call is cut short.
  const bool may_overfill_grid = size > kMostBlocksInY && cost(needs) <= kElementsForAGrid;
  const bool is_cheap = may_overfill_grid ? fits(reference_.problem().device, needs) : is_small && affordable(sizes);
  return needs.valid && is_cheap && get(sizes, axis) >= size ? std::optional(std::move(sizes)) : std::nullopt;
}

const Footprint& Shapes::doubled(const Axis& axis, const Sizes& others) {
  return measure(set(others, axis, round_up(axis, 2 * get(others, axis))));
}

bool Shapes::is_looped_over(const Axis& axis, const Sizes& others) {
  // Twice a size of one may add a single operation, which is too few to tell.
  const Sizes more = set(others, axis, round_up(axis, 2 * get(others, axis) + 1));
  return measure(more).operations > measure(others).operations + 1;
}

std::optional<Sizes> Shapes::empty(const Axis& axis, const Sizes& others) {
  Sizes sizes = set(others, axis, 0);
  const bool is_bounded = axis.limits.least > 1 || axis.limits.power_of_two;
  const Footprint& twice = doubled(axis, others);
  if (is_bounded || !twice.valid || twice.weights != measure(others).weights || !measure(sizes).promised)
    return std::nullopt;
  return sizes;
}

std::optional<Sizes> Shapes::past_int32(const Axis& axis, const Sizes& others) {
  double goal = 0x1.2p31;
  // Such an axis is never lengthened, so the offset of its last index must pass 2^31 through this one.
  for (const Axis& other : axes_) {
    const auto size = static_cast<double>(get(others, other));
    if (size >= 3 && is_looped_over(other, others)) goal = std::max(goal, 0x1.08p31 * size / (size - 1));
  }
  const Footprint& twice = doubled(axis, others);
  const Footprint& usual = measure(others);
  // A large model would take too long to build at each step.
  const bool may_grow = twice.weights == usual.weights || usual.weights < core::kLargeTensor;
  if (!twice.valid || !may_grow || !reference_.problem().scales_freely || is_looped_over(axis, others))
    return std::nullopt;
  const auto factor_for = [&](std::int64_t elements, std::int64_t doubled_elements) {
    const double growth = static_cast<double>(doubled_elements) / static_cast<double>(elements);
    return growth > 1.5 ? std::pow(goal / static_cast<double>(elements), growth > 3 ? 0.5 : 1) : HUGE_VAL;
  };
  // The largest of them may not be one that grows.
  double for_inputs = HUGE_VAL;
  for (std::size_t i = 0; i < std::min(usual.inputs.size(), twice.inputs.size()); ++i)
    for_inputs = std::min(for_inputs, factor_for(usual.inputs[i], twice.inputs[i]));
  const auto [sooner, later] = std::minmax({for_inputs, factor_for(usual.output, twice.output)});
  if (!std::isfinite(sooner)) return std::nullopt;
  double enough = sooner;
  // A kernel may be given what one of PyTorch's layers has made, and never see an input.
  for (const double other : {later, factor_for(usual.intermediate, twice.intermediate)})
    enough = other <= 4 * sooner ? std::max(enough, other) : enough;
  const auto factor = static_cast<std::int64_t>(std::ceil(enough));
  Sizes sizes = set(others, axis, round_up(axis, get(others, axis) * factor));
  const Footprint needs = footprint(sizes);
  return needs.valid && needs.largest_input_or_output() > INT32_MAX ? std::optional(sizes) : std::nullopt;
}

}  // namespace warpvet::verify
