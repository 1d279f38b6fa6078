#include "recurrence/backends/cpu/cpu.hpp"

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>

#include "recurrence/backends/cpu/elements.hpp"
#include "recurrence/backends/cpu/norms.hpp"

namespace warpvet::recurrence::cpu {
namespace {

/// A thread is worth starting for this many updates of a state's element.
constexpr double kWorkForAThread = 1 << 18;

template <class Real>
class Pass {
 public:
  using Vector = std::vector<Real>;

  Pass(const ops::Call& call, const Problem& sizes, unsigned threads)
      : call_(call),
        in_(call.inputs),
        problem_(sizes),
        slots_(slots_of(call)),
        scale_(static_cast<Real>(scale_of(call))) {
    if (call.cu_seqlens) offsets_ = read_offsets(*call.cu_seqlens, sizes.tokens);
    problem_.offsets = call.cu_seqlens ? offsets_.data() : nullptr;
    const double work = 1.0 * sizes.batches * sizes.tokens * sizes.heads * sizes.key_size * sizes.value_size;
    const double most = threads > 0 ? threads : std::thread::hardware_concurrency();
    threads_ = static_cast<int>(std::min(work / kWorkForAThread, most));
  }

  void forward(const ops::Outputs& out) const {
    const Leaving leaving = leaving_of(call_);
    clear_unused_rows(out.o);
    if (leaving == Leaving::by_token) clear_unused_states(out.final_state);
    in_parallel(problem_.heads, [&](int sequence, int head) {
      const Span span = problem_.span(sequence);
      const int slot = slots_.entering(sequence);
      Vector held = read(state(slot == kNoSlot ? MaybeTensor{} : in_.initial_state, slot, head));
      // A state that is wanted after each token is found a token at a time.
      const int stride = leaving == Leaving::by_token || slots_.columns > 0 ? 1 : span.length;
      for (int done = 0; done < span.length; done += stride) {
        held = scan(sequence, head, {span.batch, span.first + done, stride}, std::move(held), out);
        if (leaving == Leaving::by_token)
          state(out.final_state, span.batch * problem_.tokens + span.first + done, head).write(held);
        const int after = slots_.after(sequence, done + stride - 1, span.length);
        if (leaving == Leaving::in_place && after != kNoSlot) state(in_.initial_state, after, head).write(held);
      }
      if (span.length == 0) held = scan(sequence, head, span, std::move(held), out);
      if (leaving == Leaving::by_sequence) state(out.final_state, sequence, head).write(held);
    });
  }

  void backward(const ops::Outputs& d_out, const ops::Inputs& d_in) const {
    for (const MaybeTensor* tensor : {&d_in.q, &d_in.k, &d_in.v, &d_in.g, &d_in.beta, &d_in.b, &d_in.w})
      clear_unused_rows(*tensor);
    const int group = problem_.heads / problem_.key_heads;
    std::vector<GateSums> sums(static_cast<std::size_t>(problem_.sequences) * problem_.heads);
    // One thread takes all the heads that share a q and a k, so that their sum has one order.
    in_parallel(problem_.key_heads, [&](int sequence, int key_head) {
      Vector d_q(sizes_of(sequence).length * problem_.key_size);
      Vector d_k(d_q.size());
      for (int head = key_head * group; head < (key_head + 1) * group; ++head) {
        HeadInputs<Real> d = head_backward(sequence, head, d_out, d_in);
        add_scaled(d_q.data(), scale_, d.q.data(), d_q.size());
        add_scaled(d_k.data(), Real{1}, d.k.data(), d_k.size());
        sums[sequence * problem_.heads + head] = activations_backward(sequence, head, d);
        rows(d_in.v, sequence, head).write(d.v);
        rows(d_in.g, sequence, head).write(d.g);
        rows(in_.beta ? d_in.beta : d_in.b, sequence, head).write(d.b);
        rows(d_in.w, sequence, head).write(d.w);
        state(d_in.initial_state, sequence, head).write(d.state);
      }
      if (problem_.normalises) {
        l2norm_backward(read(rows(in_.q, sequence, key_head)), d_q, problem_.key_size);
        l2norm_backward(read(rows(in_.k, sequence, key_head)), d_k, problem_.key_size);
      }
      rows(d_in.q, sequence, key_head).write(d_q);
      rows(d_in.k, sequence, key_head).write(d_k);
    });
    if (call_.options.activate_gate) write_gate_sums(sums, d_in);
  }

 private:
  /// The gradients of one head's A_log and dt_bias, from one sequence.
  struct GateSums {
    double a_log = 0;
    std::vector<double> dt_bias;
  };

  static Vector read(const Matrix& matrix) { return matrix.read<Real>(); }

  HeadSizes sizes_of(int sequence) const { return sizes_of(problem_.span(sequence)); }

  HeadSizes sizes_of(Span span) const {
    const auto size = [](int value) { return static_cast<std::size_t>(value); };
    return {problem_.gate, problem_.erase, size(span.length), size(problem_.key_size), size(problem_.value_size)};
  }

  static Matrix rows(const MaybeTensor& tensor, Span span, int head) {
    const View view = view_of(tensor);
    const std::int64_t width = !tensor ? 0 : tensor->shape.size() == 4 ? tensor->shape[3] : 1;
    return {view, view.index(span.batch, span.first, head), view.strides[1], view.strides[3], span.length, width};
  }

  Matrix rows(const MaybeTensor& tensor, int sequence, int head) const {
    return rows(tensor, problem_.span(sequence), head);
  }

  Matrix state(const MaybeTensor& tensor, int sequence, int head) const {
    View view = view_of(tensor);
    if (problem_.state_v_first) std::swap(view.strides[2], view.strides[3]);
    return {view, view.index(sequence, head), view.strides[2], view.strides[3], problem_.key_size, problem_.value_size};
  }

  Matrix key_sum(const MaybeTensor& tensor, int sequence, int head) const {
    const View view = view_of(tensor);
    return {view, view.index(sequence, 0, head), 0, view.strides[3], 1, problem_.key_size};
  }

  static Matrix parameters(const MaybeTensor& tensor, int head, std::int64_t width) {
    const View view = view_of(tensor);
    return {view, view.index(head * width), 0, view.strides[0], 1, width};
  }

  int gate_width() const { return problem_.gate == Gate::channel ? problem_.key_size : 1; }

  /// One for each channel of g.
  std::vector<Activation<Real>> gate_activations(int head) const {
    Activation<Real> activation = gate_activation<Real>(call_.options);
    activation.rate = std::exp(read(parameters(in_.a_log, head, 1))[0]);
    std::vector<Activation<Real>> all;
    for (const Real bias : read(parameters(in_.dt_bias, head, gate_width()))) all.emplace_back(activation).bias = bias;
    return all;
  }

  /// Without the state.
  HeadInputs<Real> gather(Span span, int head) const {
    const auto own = [&](const MaybeTensor& tensor) { return read(rows(tensor, span, head)); };
    const auto shared = [&](const MaybeTensor& tensor) {
      Vector values = read(rows(tensor, span, problem_.key_head(head)));
      if (problem_.normalises) l2norm(values, problem_.key_size);
      return values;
    };
    HeadInputs<Real> in{shared(in_.q), shared(in_.k), own(in_.v), own(in_.g), own(in_.beta ? in_.beta : in_.b),
                        own(in_.w)};
    scale(in.q.data(), scale_, in.q.size());
    if (call_.options.activate_gate) {
      const auto gates = gate_activations(head);
      for (std::size_t at = 0; at < in.g.size(); ++at) in.g[at] = gates[at % gates.size()](in.g[at]);
    }
    std::ranges::transform(in.b, in.b.begin(), beta_activation<Real>(call_.options));
    return in;
  }

  /// Writes the outputs of some tokens, and gives the state after them.
  Vector scan(int sequence, int head, Span span, Vector entering, const ops::Outputs& out) const {
    HeadInputs<Real> in = gather(span, head);
    in.state = std::move(entering);
    HeadOutputs<Real> result = token_forward(sizes_of(span), in);
    if (call_.options.normalize) {
      Vector sum = read(key_sum(in_.initial_key_sum, sequence, head));
      divide_rows(result.o, denominators(in, sum), problem_.value_size);
      key_sum(out.final_key_sum, sequence, head).write(sum);
    }
    rows(out.o, span, head).write(result.o);
    return std::move(result.state);
  }

  HeadInputs<Real> head_backward(int sequence, int head, const ops::Outputs& d_out, const ops::Inputs& d_in) const {
    HeadInputs<Real> in = gather(problem_.span(sequence), head);
    in.state = read(state(in_.initial_state, sequence, head));
    HeadOutputs<Real> incoming{read(rows(d_out.o, sequence, head)), read(state(d_out.final_state, sequence, head))};
    if (!call_.options.normalize) return token_backward(sizes_of(sequence), in, incoming);

    const Vector first_sum = read(key_sum(in_.initial_key_sum, sequence, head));
    Vector last_sum = first_sum;
    const Vector divisors = denominators(in, last_sum);
    divide_rows(incoming.o, divisors, problem_.value_size);
    HeadInputs<Real> d = token_backward(sizes_of(sequence), in, incoming);
    Vector d_sum = read(key_sum(d_out.final_key_sum, sequence, head));
    denominators_backward(in, first_sum, divisors, d, d_sum);
    key_sum(d_in.initial_key_sum, sequence, head).write(d_sum);
    return d;
  }

  GateSums activations_backward(int sequence, int head, HeadInputs<Real>& d) const {
    if (call_.options.sigmoid_beta) {
      const Activation<Real> activation = beta_activation<Real>(call_.options);
      const Vector raw = read(rows(in_.beta, sequence, head));
      for (std::size_t at = 0; at < raw.size(); ++at) d.b[at] = activation.backward(raw[at], d.b[at]).x;
    }
    if (!call_.options.activate_gate) return {};
    const auto gates = gate_activations(head);
    const Vector raw = read(rows(in_.g, sequence, head));
    GateSums sums{0, std::vector<double>(gates.size())};
    for (std::size_t at = 0; at < raw.size(); ++at) {
      const auto gradients = gates[at % gates.size()].backward(raw[at], d.g[at]);
      d.g[at] = gradients.x;
      sums.dt_bias[at % gates.size()] += gradients.x;
      sums.a_log += gradients.log_rate;
    }
    return sums;
  }

  void write_gate_sums(const std::vector<GateSums>& sums, const ops::Inputs& d_in) const {
    for (int head = 0; head < problem_.heads; ++head) {
      GateSums total{0, std::vector<double>(gate_width())};
      for (std::size_t at = head; at < sums.size(); at += problem_.heads) {
        total.a_log += sums[at].a_log;
        add_scaled(total.dt_bias.data(), 1.0, sums[at].dt_bias.data(), total.dt_bias.size());
      }
      parameters(d_in.a_log, head, 1).write(std::vector{total.a_log});
      parameters(d_in.dt_bias, head, gate_width()).write(total.dt_bias);
    }
  }

  void clear_unused_rows(const MaybeTensor& tensor) const {
    if (!tensor || offsets_.empty()) return;
    const Span unused{0, offsets_.back(), problem_.tokens - offsets_.back()};
    for (int head = 0; head < tensor->shape[2]; ++head) rows(tensor, unused, head).clear();
  }

  void clear_unused_states(const MaybeTensor& tensor) const {
    for (int row = offsets_.empty() ? problem_.tokens : offsets_.back(); tensor && row < problem_.tokens; ++row) {
      for (int head = 0; head < problem_.heads; ++head) state(tensor, row, head).clear();
    }
  }

  void in_parallel(int heads, const std::function<void(int sequence, int head)>& job) const {
    const int count = problem_.sequences * heads;
    std::atomic<int> next = 0;
    const auto work = [&] {
      for (int at = next++; at < count; at = next++) job(at / heads, at % heads);
    };
    std::vector<std::future<void>> others;
    for (int thread = 1; thread < std::min(threads_, count); ++thread)
      others.push_back(std::async(std::launch::async, work));
    work();
    for (std::future<void>& other : others) other.get();
  }

  const ops::Call& call_;
  const ops::Inputs& in_;
  Problem problem_;
  Slots slots_;
  Real scale_;
  std::vector<int> offsets_;
  int threads_;
};

}  // namespace

void forward(const ops::Call& call, const ops::Outputs& out, unsigned threads) {
  const Problem sizes = outline(call);
  check_outputs(call, sizes, out, "");
  check_addresses(call, out);
  if (sizes.dtype == core::DType::f64) return Pass<double>(call, sizes, threads).forward(out);
  Pass<float>(call, sizes, threads).forward(out);
}

void backward(const ops::Call& call, const ops::Outputs& d_out, const ops::Inputs& d_in, unsigned threads) {
  const Problem sizes = outline(call);
  check_outputs(call, sizes, d_out, "the gradient of ");
  check_gradients(call, d_in);
  check_addresses(call, d_out, d_in);
  if (sizes.dtype == core::DType::f64) return Pass<double>(call, sizes, threads).backward(d_out, d_in);
  Pass<float>(call, sizes, threads).backward(d_out, d_in);
}

}  // namespace warpvet::recurrence::cpu
