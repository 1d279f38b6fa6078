// P = Diag(exp g) S      u = w*v - P^T (b*k), or beta (v - P^T k), or v      S' = P + k u^T      o = S'^T q
#include "recurrence/backends/cpu/token_form.hpp"

#include <algorithm>

#include "recurrence/backends/cpu/vectors.hpp"

namespace warpvet::recurrence::cpu {
namespace {

template <class Real>
class Steps {
 public:
  using Vector = std::vector<Real>;

  Steps(const HeadSizes& sizes, const HeadInputs<Real>& in)
      : sizes_(sizes),
        in_(in),
        keys_(sizes.key_size),
        values_(sizes.value_size),
        recalled_(values_),
        update_(values_),
        d_update_(values_),
        row_(values_) {}

  /// S to P.
  void decay(std::size_t token, Vector& state) const {
    if (sizes_.gate == Gate::none) return;
    for (std::size_t key = 0; key < keys_; ++key)
      scale(&state[key * values_], std::exp(in_.g[g_index(token, key)]), values_);
  }

  /// P to S'.
  void write(std::size_t token, Vector& state) {
    find_update(token, state);
    for (std::size_t key = 0; key < keys_; ++key)
      add_scaled(&state[key * values_], in_.k[token * keys_ + key], update_.data(), values_);
  }

  /// Takes d.state from dS' to dS, and writes the token's gradients.
  void reverse(std::size_t token, const Vector& decayed, const Real* d_o, HeadInputs<Real>& d) {
    find_update(token, decayed);
    std::ranges::fill(d_update_, 0);
    for (std::size_t key = 0; key < keys_; ++key) {
      const std::size_t at = token * keys_ + key;
      Real* d_row = &d.state[key * values_];
      std::copy_n(&decayed[key * values_], values_, row_.begin());
      add_scaled(row_.data(), in_.k[at], update_.data(), values_);
      d.q[at] = dot(row_.data(), d_o, values_);
      add_scaled(d_row, in_.q[at], d_o, values_);
      d.k[at] = dot(d_row, update_.data(), values_);
      add_scaled(d_update_.data(), in_.k[at], d_row, values_);
    }
    reverse_update(token, d);
    if (sizes_.erase != Erase::none) reverse_recall(token, decayed, d);
    if (sizes_.gate == Gate::none) return;
    for (std::size_t key = 0; key < keys_; ++key)
      d.g[g_index(token, key)] += dot(&d.state[key * values_], &decayed[key * values_], values_);
    decay(token, d.state);
  }

 private:
  std::size_t g_index(std::size_t token, std::size_t key) const {
    return sizes_.gate == Gate::channel ? token * keys_ + key : token;
  }

  Real eraser(std::size_t at) const { return sizes_.erase == Erase::channel ? in_.b[at] * in_.k[at] : in_.k[at]; }

  void find_update(std::size_t token, const Vector& decayed) {
    const Real* v = &in_.v[token * values_];
    if (sizes_.erase == Erase::none) {
      std::copy_n(v, values_, update_.begin());
      return;
    }
    std::ranges::fill(recalled_, 0);
    for (std::size_t key = 0; key < keys_; ++key)
      add_scaled(recalled_.data(), eraser(token * keys_ + key), &decayed[key * values_], values_);
    for (std::size_t value = 0; value < values_; ++value) {
      update_[value] = sizes_.erase == Erase::scalar ? in_.b[token] * (v[value] - recalled_[value])
                                                     : in_.w[token * values_ + value] * v[value] - recalled_[value];
    }
  }

  /// Leaves in d_update_ the gradient of what was recalled, negated.
  void reverse_update(std::size_t token, HeadInputs<Real>& d) {
    for (std::size_t value = 0; value < values_; ++value) {
      const std::size_t at = token * values_ + value;
      if (sizes_.erase == Erase::scalar) {
        d.b[token] += d_update_[value] * (in_.v[at] - recalled_[value]);
        d_update_[value] *= in_.b[token];
      }
      if (sizes_.erase == Erase::channel) d.w[at] = d_update_[value] * in_.v[at];
      d.v[at] = sizes_.erase == Erase::channel ? d_update_[value] * in_.w[at] : d_update_[value];
    }
  }

  void reverse_recall(std::size_t token, const Vector& decayed, HeadInputs<Real>& d) const {
    for (std::size_t key = 0; key < keys_; ++key) {
      const std::size_t at = token * keys_ + key;
      const Real d_eraser = -dot(&decayed[key * values_], d_update_.data(), values_);
      if (sizes_.erase == Erase::channel) d.b[at] = d_eraser * in_.k[at];
      d.k[at] += sizes_.erase == Erase::channel ? d_eraser * in_.b[at] : d_eraser;
      add_scaled(&d.state[key * values_], -eraser(at), d_update_.data(), values_);
    }
  }

  const HeadSizes& sizes_;
  const HeadInputs<Real>& in_;
  std::size_t keys_, values_;
  Vector recalled_, update_, d_update_, row_;
};

}  // namespace

template <class Real>
HeadOutputs<Real> token_forward(const HeadSizes& sizes, const HeadInputs<Real>& in) {
  Steps<Real> steps(sizes, in);
  const std::size_t values = sizes.value_size;
  HeadOutputs<Real> out{std::vector<Real>(in.v.size()), in.state};
  for (std::size_t token = 0; token < sizes.length; ++token) {
    steps.decay(token, out.state);
    steps.write(token, out.state);
    for (std::size_t key = 0; key < sizes.key_size; ++key)
      add_scaled(&out.o[token * values], in.q[token * sizes.key_size + key], &out.state[key * values], values);
  }
  return out;
}

/// It keeps a state for each stretch of sqrt(T) tokens, and makes a stretch's own states again when it gets there.
template <class Real>
HeadInputs<Real> token_backward(const HeadSizes& sizes, const HeadInputs<Real>& in, const HeadOutputs<Real>& d_out) {
  using Vector = std::vector<Real>;
  Steps<Real> steps(sizes, in);
  const std::size_t stretch = static_cast<std::size_t>(std::sqrt(sizes.length)) + 1;
  std::vector<Vector> checkpoints;
  Vector state = in.state;
  for (std::size_t token = 0; token < sizes.length; ++token) {
    if (token % stretch == 0) checkpoints.push_back(state);
    steps.decay(token, state);
    steps.write(token, state);
  }
  const auto zeros = [](const Vector& like) { return Vector(like.size()); };
  HeadInputs<Real> d{zeros(in.q), zeros(in.k), zeros(in.v), zeros(in.g), zeros(in.b), zeros(in.w), d_out.state};
  std::vector<Vector> decayed(stretch);
  for (; !checkpoints.empty(); checkpoints.pop_back()) {
    const std::size_t first = (checkpoints.size() - 1) * stretch;
    const std::size_t end = std::min(first + stretch, sizes.length);
    for (std::size_t token = first; token < end; ++token) {
      steps.decay(token, checkpoints.back());
      decayed[token - first] = checkpoints.back();
      steps.write(token, checkpoints.back());
    }
    for (std::size_t token = end; token-- > first;)
      steps.reverse(token, decayed[token - first], &d_out.o[token * sizes.value_size], d);
  }
  return d;
}

template HeadOutputs<float> token_forward(const HeadSizes&, const HeadInputs<float>&);
template HeadOutputs<double> token_forward(const HeadSizes&, const HeadInputs<double>&);
template HeadInputs<float> token_backward(const HeadSizes&, const HeadInputs<float>&, const HeadOutputs<float>&);
template HeadInputs<double> token_backward(const HeadSizes&, const HeadInputs<double>&, const HeadOutputs<double>&);

}  // namespace warpvet::recurrence::cpu
