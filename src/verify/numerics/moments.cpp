#include "verify/numerics/moments.hpp"

#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>

#include "core/text.hpp"
#include "verify/numerics/compare.hpp"

namespace warpvet::verify {
namespace {

using core::cat;
using core::show_number;
using Numbers = std::vector<double>;
using Draws = std::span<const Answer>;
/// Of one draw, and the one before it.
using Statistic = std::function<double(const Answer&, const Answer&)>;

// These give the mean that later draws are projected on, and so take no further part.
constexpr std::size_t kDrawsForTheMean = 8;
constexpr double kStandardErrors = 8;
// Rounding and TF32 move a sum by less than this share of it.
constexpr double kSlack = 5e-3;
constexpr double kHalfSlack = 3e-2;
// A kernel that leaves its row or its block out of a random number's counter repeats its draws this far apart.
constexpr auto kBlockLengths = std::to_array<std::int64_t>({128, 256, 512, 1024, 2048, 4096});
constexpr std::int64_t kMostPairs = 1 << 14;

Numbers numbers_of(const core::Tensor& tensor) {
  const core::Tensor host = tensor.moved_to(nullptr);
  Numbers numbers(host.count());
  for (std::int64_t i = 0; i < host.count(); ++i) numbers[i] = host.elements()[i];
  return numbers;
}

Numbers numbers_of(const Answer& answer, const std::string& label) {
  const Result* result = find_result(answer, label);
  return result != nullptr && result->tensor ? numbers_of(*result->tensor) : Numbers();
}

template <class Term>
double sum_of(const Numbers& a, const Numbers& b, Term term) {
  return a.size() == b.size() ? std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(), term) : NAN;
}

double dot(const Numbers& a, const Numbers& b) { return sum_of(a, b, std::multiplies()); }

struct Sample {
  Sample(Draws draws, const Statistic& statistic) : count(static_cast<double>(draws.size() - 1)) {
    Numbers values;
    for (std::size_t i = 1; i < draws.size(); ++i) values.push_back(statistic(draws[i], draws[i - 1]));
    mean = std::reduce(values.begin(), values.end()) / count;
    for (double& value : values) value -= mean;
    deviation = std::sqrt(dot(values, values) / (count - 1));
  }

  double count;
  double mean = 0;
  double deviation = 0;
};

class Moments {
 public:
  Moments(const std::string& label, Draws reference, Draws candidate)
      : label_(label), first_(reference.front()), reference_(reference), candidate_(candidate) {
    const Result* result = find_result(first_, label);
    slack_ = result != nullptr && result->tensor && core::is_half(result->tensor->dtype) ? kHalfSlack : kSlack;
    mean_.resize(numbers_of(first_, label).size());
    for (const Answer& answer : reference.first(kDrawsForTheMean)) {
      const Numbers values = numbers_of(answer, label);
      if (values.size() == mean_.size()) std::ranges::transform(mean_, values, mean_.begin(), std::plus());
    }
    for (double& total : mean_) total /= kDrawsForTheMean;
  }

  std::string find_difference() const {
    const auto own = [&](const Answer& answer) { return numbers_of(answer, label_); };
    const auto squared_gap = [](double a, double b) { return (a - b) * (a - b); };
    const auto joint = [](double a, double b) { return std::abs(a * b); };
    const Statistic size = [&](auto& now, auto&) { return dot(own(now), own(now)); };
    const Statistic change = [&](auto& now, auto& last) { return sum_of(own(now), own(last), squared_gap); };
    std::vector<std::pair<std::string, Statistic>> statistics = {
        {"its product with the reference's mean", [&](auto& now, auto&) { return dot(own(now), mean_); }},
        {"its sum of squares", size},
        {"its squared change from one call to the next", change},
    };
    if (is_gradient()) {
      statistics.emplace_back("its overlap with the output, which shows that both have one mask,",
                              [&](auto& now, auto&) { return sum_of(own(now), numbers_of(now, "out"), joint); });
    }
    for (const std::int64_t lag : lags()) {
      statistics.emplace_back(cat("the covariance of its elements that lie ", lag, " apart"),
                              [this, lag](auto& now, auto& last) { return covariance(now, last, lag); });
    }
    for (const auto& [name, statistic] : statistics) {
      const Sample wanted(reference_.subspan(kDrawsForTheMean), statistic);
      const Sample got(candidate_, statistic);
      const double allowed = allowance(wanted, got, std::max(wanted.deviation, got.deviation));
      if (!std::isfinite(wanted.mean) || std::abs(got.mean - wanted.mean) <= allowed + slack_ * std::abs(wanted.mean))
        continue;
      return cat("over several draws, ", name, " is ", show_number(got.mean, 3), ", and the reference's is ",
                 show_number(wanted.mean, 3), " give or take ", show_number(wanted.deviation, 2));
    }
    if (never_draws(size, change)) return "it is the same in every call, and the reference's never is";
    return is_gradient() && breaks_homogeneity() ? "it does not belong to the draw that the forward made" : "";
  }

  bool is_gradient() const { return label_.starts_with("grad"); }

 private:
  static double allowance(const Sample& a, const Sample& b, double deviation) {
    return kStandardErrors * deviation * std::sqrt(1 / a.count + 1 / b.count);
  }

  /// The moments of a few dozen elements vary too much to show this.
  bool never_draws(const Statistic& size, const Statistic& change) const {
    if (Sample(candidate_, change).mean != 0) return false;
    std::set<std::uint64_t> outcomes;
    for (const Answer& answer : reference_) {
      const Result* result = find_result(answer, label_);
      if (result != nullptr && result->tensor) outcomes.insert(fingerprint(*result->tensor));
    }
    const bool is_more_than_rounding = Sample(reference_, change).mean > slack_ * Sample(reference_, size).mean;
    return is_more_than_rounding && outcomes.size() == reference_.size();
  }

  /// From an element to its neighbour along each axis, and to its like in the next block.
  std::set<std::int64_t> lags() const {
    const Result* result = find_result(first_, label_);
    if (result == nullptr || !result->tensor) return {};
    std::set<std::int64_t> found(kBlockLengths.begin(), kBlockLengths.end());
    std::int64_t stride = 1;
    for (auto size = result->tensor->shape.rbegin(); size != result->tensor->shape.rend(); stride *= *size++)
      found.insert(stride);
    std::erase_if(found, [&](std::int64_t lag) { return lag >= std::ssize(mean_); });
    return found;
  }

  /// Each change is signed as its element's mean is, so that two which are dropped together count alike.
  double covariance(const Answer& now, const Answer& last, std::int64_t lag) const {
    const std::array results = {find_result(now, label_), find_result(last, label_)};
    for (const Result* result : results) {
      if (result == nullptr || !result->tensor || result->tensor->count() != std::ssize(mean_)) return NAN;
    }
    const core::Tensor a = results[0]->tensor->moved_to(nullptr), b = results[1]->tensor->moved_to(nullptr);
    const auto change = [&](std::int64_t i) { return (a.elements()[i] - b.elements()[i]) * (mean_[i] < 0 ? -1 : 1); };
    double total = 0;
    for (std::int64_t i = 0; i < std::min(a.count() - lag, kMostPairs); ++i) total += change(i) * change(i + lag);
    return total;
  }

  /// Where the output is linear in an input, as attention's is in its values, <dx, x> = <dy, y> under every mask.
  bool breaks_homogeneity() const {
    const auto input = std::ranges::find(first_.inputs, label_.substr(std::size("grad of")), &Input::label);
    if (input == first_.inputs.end()) return false;
    const Numbers x = numbers_of(input->tensor);
    const Numbers dy = numbers_of(first_, "gradient given to out");
    const double floor =
        slack_ * std::sqrt(sum_of(dy, numbers_of(first_, "out"), [](double a, double b) { return a * a * b * b; }));
    const Statistic gap = [&](const Answer& now, const Answer&) {
      return std::log(std::abs(dot(numbers_of(now, label_), x) - dot(dy, numbers_of(now, "out"))) + floor);
    };
    const Sample wanted(reference_, gap);
    const Sample got(candidate_, gap);
    return got.mean - wanted.mean > allowance(wanted, got, wanted.deviation) + 2;
  }

  const std::string& label_;
  const Answer& first_;
  Draws reference_;
  Draws candidate_;
  double slack_ = kSlack;
  Numbers mean_;
};

}  // namespace

std::vector<std::string> varying_results(std::span<const Answer> answers) {
  std::vector<std::string> labels;
  for (const Result& result : answers.front().results) {
    const auto differs = [&](const Answer& answer) {
      const Result* other = find_result(answer, result.label);
      return result.tensor && (other == nullptr || !other->tensor || !same_bytes(*result.tensor, *other->tensor));
    };
    if (std::ranges::any_of(answers, differs)) labels.push_back(result.label);
  }
  return labels;
}

std::optional<Fault> compare_moments(const std::string& label, Draws reference, Draws candidate) {
  const Moments moments(label, reference, candidate);
  const std::string difference = moments.find_difference();
  if (difference.empty()) return std::nullopt;
  return Fault{moments.is_gradient() ? Kind::wrong_gradient : Kind::wrong_value,
               cat(label, " is random; ", difference)};
}

}  // namespace warpvet::verify
