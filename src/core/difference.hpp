// How a tensor differs from the truth, block by block. Compiled for the host and for the GPU.
#pragma once

#include "core/dtype.hpp"

namespace warpvet::core {

enum class Mismatch : std::uint8_t { lost_nan, wrong_inf, new_nonfinite, swapped };
inline constexpr int kMismatchCount = 4;

struct Difference {
  double error = 0;  ///< The largest, over elements that are finite on both sides.
  double scale = 0;  ///< The largest finite magnitude of the truth.
  std::int64_t worst = -1;
  std::int64_t nonfinite = 0;  ///< Elements of the truth.
  std::int64_t nans = 0;
  std::int64_t first[kMismatchCount] = {-1, -1, -1, -1};

  WARPVET_PORTABLE void note_error(double size, std::int64_t index) {
    if (size > error || (size == error && size > 0 && index < worst)) {
      error = size;
      worst = index;
    }
  }

  WARPVET_PORTABLE void note_mismatch(int kind, std::int64_t index) {
    if (index >= 0 && (first[kind] < 0 || index < first[kind])) first[kind] = index;
  }

  WARPVET_PORTABLE void merge(const Difference& other) {
    note_error(other.error, other.worst);
    if (other.scale > scale) scale = other.scale;
    nonfinite += other.nonfinite;
    nans += other.nans;
    for (int kind = 0; kind < kMismatchCount; ++kind) note_mismatch(kind, other.first[kind]);
  }
};

struct CompareJob {
  Elements actual;
  Elements truth;
  Elements alternates[2];  ///< Other right answers as to where NaN and Inf stand. Either may be null.
  std::int64_t count;
  std::int64_t block;
  double relative;  ///< This share of |truth| is taken off each error, as allclose does.
  Difference* out;
};

WARPVET_PORTABLE bool finite(double x) { return x - x == 0; }  // NOLINT(misc-redundant-expression)
WARPVET_PORTABLE bool same_class(double a, double b) { return finite(a) ? finite(b) : a == b || (a != a && b != b); }

WARPVET_PORTABLE void compare_element(const CompareJob& job, std::int64_t index, Difference& into) {
  const double actual = job.actual[index];
  double truth = job.truth[index];
  if (!finite(truth)) ++into.nonfinite;
  if (truth != truth) ++into.nans;
  bool reference_finite = finite(truth);
  for (const Elements& alternate : job.alternates) {
    if (same_class(actual, truth) || alternate.data == nullptr) continue;
    reference_finite = reference_finite && finite(alternate[index]);
    if (same_class(actual, alternate[index])) truth = alternate[index];
  }
  if (finite(truth) && fabs(truth) > into.scale) into.scale = fabs(truth);

  if (!same_class(actual, truth)) {
    Mismatch kind = Mismatch::swapped;
    if (reference_finite) {
      kind = Mismatch::new_nonfinite;
    } else if (finite(actual)) {
      kind = truth != truth ? Mismatch::lost_nan : Mismatch::wrong_inf;
    } else if (actual == -truth) {
      kind = Mismatch::wrong_inf;
    }
    into.note_mismatch(static_cast<int>(kind), index);
  } else if (finite(actual)) {
    double error = fabs(actual - truth) - job.relative * fabs(truth);
    // Two 64-bit integers can differ and still round to one double.
    const bool wide = job.actual.type == DType::i64 && job.truth.type == DType::i64;
    if (wide && error == 0 && job.actual.bits(index) != job.truth.bits(index)) error = 1;
    into.note_error(error, index);
  }
}

}  // namespace warpvet::core
