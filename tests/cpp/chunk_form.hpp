// The chunk form of GDN-2 in fp64: the rung between the token oracle and the chunked kernels, with their notation.
//
//   A_ij = sum_d q_id k_jd D_ijd (i >= j)      L_ij = sum_d e_id k_jd D_ijd (i > j)      T = (I + L)^-1
//   U = T (w*v - (e*E) S)      O = (q*E) S + A U      S' = E_last*S + (k*R)^T U
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "recurrence/backends/cpu/token_form.hpp"

namespace warpvet::testing {

struct Matrix {
  /// From a function of the row and the column.
  Matrix(std::size_t row_count, std::size_t column_count, const auto& element)
      : rows(row_count), columns(column_count) {
    for (std::size_t at = 0; at < rows * columns; ++at) values.push_back(element(at / columns, at % columns));
  }

  static Matrix part(const std::vector<double>& all, std::size_t first, std::size_t rows, std::size_t columns) {
    return {rows, columns, [&](auto i, auto j) { return all[(first + i) * columns + j]; }};
  }

  double operator()(std::size_t row, std::size_t column) const { return values[row * columns + column]; }
  Matrix like(const auto& element) const { return {rows, columns, element}; }
  Matrix transposed() const {
    return {columns, rows, [&](auto i, auto j) { return (*this)(j, i); }};
  }
  void copy_to(std::vector<double>& all, std::size_t first) const { std::ranges::copy(values, &all[first * columns]); }

  std::size_t rows, columns;
  std::vector<double> values;
};

double sum(std::size_t first, std::size_t end, const auto& term) {
  double total = 0;
  for (std::size_t at = first; at < end; ++at) total += term(at);
  return total;
}

inline Matrix operator+(const Matrix& a, const Matrix& b) {
  return a.like([&](auto i, auto j) { return a(i, j) + b(i, j); });
}
inline Matrix operator-(const Matrix& a, const Matrix& b) {
  return a.like([&](auto i, auto j) { return a(i, j) - b(i, j); });
}
/// Element by element.
inline Matrix operator*(const Matrix& a, const Matrix& b) {
  return a.like([&](auto i, auto j) { return a(i, j) * b(i, j); });
}

inline Matrix product(const Matrix& a, const Matrix& b) {
  return {a.rows, b.columns,
          [&](auto i, auto j) { return sum(0, a.columns, [&](auto d) { return a(i, d) * b(d, j); }); }};
}

class ChunkForm {
 public:
  using Inputs = recurrence::cpu::HeadInputs<double>;

  ChunkForm(const recurrence::cpu::HeadSizes& sizes, const Inputs& in, std::size_t first, std::size_t rows,
            Matrix state)
      : first_(first),
        rows_(rows),
        keys_(sizes.key_size),
        q_(Matrix::part(in.q, first, rows, keys_)),
        k_(Matrix::part(in.k, first, rows, keys_)),
        b_(Matrix::part(in.b, first, rows, keys_)),
        v_(Matrix::part(in.v, first, rows, sizes.value_size)),
        w_(Matrix::part(in.w, first, rows, sizes.value_size)),
        e_(b_ * k_),
        running_(q_.like(
            [&](auto i, auto d) { return sum(0, i + 1, [&](auto t) { return in.g[(first + t) * keys_ + d]; }); })),
        entering_(q_.like([&](auto i, auto d) { return std::exp(running_(i, d)); })),
        leaving_(q_.like([&](auto i, auto d) { return decay(rows_ - 1, i, d); })),
        state_(std::move(state)),
        a_(pairs(q_, 0)),
        t_(inverse(pairs(e_, 1))),
        u_(product(t_, w_ * v_ - product(e_ * entering_, state_))) {}

  Matrix output() const { return product(q_ * entering_, state_) + product(a_, u_); }
  Matrix next_state() const { return decayed(state_) + product((k_ * leaving_).transposed(), u_); }

  /// Writes the chunk's gradients, and takes dS' to dS.
  Matrix reverse(const std::vector<double>& all_d_o, const Matrix& d_next, Inputs& d) const {
    const Matrix d_o = Matrix::part(all_d_o, first_, rows_, v_.columns);
    const Matrix d_y = product(t_.transposed(), product(a_.transposed(), d_o) + product(k_ * leaving_, d_next));
    const Matrix d_a = product(d_o, u_.transposed()), minus_d_l = product(d_y, u_.transposed());
    const auto from_earlier = [&](const Matrix& d_pairs) {
      return q_.like(
          [&](auto i, auto c) { return sum(0, i, [&](auto j) { return d_pairs(i, j) * k_(j, c) * decay(i, j, c); }); });
    };
    // The terms of i = j stay apart, since in dg they would only cancel.
    const auto own = [&](const Matrix& other) {
      return q_.like([&](auto i, auto c) { return d_a(i, i) * other(i, c); });
    };
    const Matrix d_q = entering_ * product(d_o, state_.transposed()) + from_earlier(d_a);
    const Matrix minus_d_e = entering_ * product(d_y, state_.transposed()) + from_earlier(minus_d_l);
    const Matrix to_state = leaving_ * product(u_, d_next.transposed());
    const Matrix to_later = q_.like([&](auto j, auto c) {
      return sum(j + 1, rows_,
                 [&](auto i) { return (d_a(i, j) * q_(i, c) - minus_d_l(i, j) * e_(i, c)) * decay(i, j, c); });
    });
    const Matrix steps = q_ * d_q - e_ * minus_d_e - k_ * to_later, carried = decayed(state_) * d_next;
    q_.like([&](auto t, auto c) {
        return sum(t, rows_, [&](auto i) { return steps(i, c); }) +
               sum(0, t, [&](auto j) { return k_(j, c) * to_state(j, c); }) +
               sum(0, v_.columns, [&](auto n) { return carried(c, n); });
      }).copy_to(d.g, first_);
    (d_q + own(k_)).copy_to(d.q, first_);
    (to_state + to_later + own(q_) - b_ * minus_d_e).copy_to(d.k, first_);
    q_.like([&](auto i, auto c) { return -k_(i, c) * minus_d_e(i, c); }).copy_to(d.b, first_);
    (w_ * d_y).copy_to(d.v, first_);
    (v_ * d_y).copy_to(d.w, first_);
    return decayed(d_next) + product((q_ * entering_).transposed(), d_o) - product((e_ * entering_).transposed(), d_y);
  }

 private:
  double decay(std::size_t i, std::size_t j, std::size_t d) const { return std::exp(running_(i, d) - running_(j, d)); }
  Matrix decayed(const Matrix& state) const {
    return state.like([&](auto d, auto n) { return entering_(rows_ - 1, d) * state(d, n); });
  }

  Matrix pairs(const Matrix& left, std::size_t gap) const {
    return {rows_, rows_, [&](auto i, auto j) {
              return i < j + gap ? 0 : sum(0, keys_, [&](auto d) { return left(i, d) * k_(j, d) * decay(i, j, d); });
            }};
  }

  /// Of I + L, by substitution.
  Matrix inverse(const Matrix& lower) const {
    Matrix found = lower.like([](auto i, auto j) { return i == j ? 1.0 : 0.0; });
    for (std::size_t i = 0; i < rows_; ++i) {
      for (std::size_t j = 0; j < i; ++j)
        found.values[i * rows_ + j] = -sum(j, i, [&](auto m) { return lower(i, m) * found(m, j); });
    }
    return found;
  }

  std::size_t first_, rows_, keys_;
  Matrix q_, k_, b_, v_, w_, e_;
  Matrix running_, entering_, leaving_;  ///< G, E and R.
  Matrix state_, a_, t_, u_;
};

}  // namespace warpvet::testing
