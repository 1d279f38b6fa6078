// DeltaNet as a memory: a key is written twice, and reading it gives the later value.
//
// This runs on the host. For a GPU, set `device` and `stream` in the call, give it that GPU's addresses, and pass
// Memory of the sizes that saved_bytes and the two *_workspace_bytes ask for.
#include <iostream>
#include <warpvet/ops.hpp>

namespace ops = warpvet::ops;

int main() {
  // Three tokens of one head, with K = 2 and V = 1.
  std::vector<float> q = {1, 0, 1, 0, 1, 0}, k = {1, 0, 0, 1, 1, 0}, v = {5, 7, 9}, beta = {1, 1, 1};
  std::vector<float> o(3), d_o = {1, 1, 1}, d_v(3);
  const auto tokens = [](std::vector<float>& values) {
    return ops::Tensor{values.data(), ops::DType::f32, {1, 3, 1, std::ssize(values) / 3}};
  };
  const ops::Call call{
      .member = ops::Member::delta_rule,
      .inputs = {.q = tokens(q),
                 .k = tokens(k),
                 .v = tokens(v),
                 .beta = ops::Tensor{beta.data(), ops::DType::f32, {1, 3, 1}}},
      .options = {.scale = 1, .for_backward = true},
  };
  ops::forward(call, {.o = tokens(o)});
  ops::backward(call, {.o = tokens(d_o)}, {.v = tokens(d_v)});
  std::cout << "o = " << o[0] << ' ' << o[1] << ' ' << o[2] << '\n';
  std::cout << "dv = " << d_v[0] << ' ' << d_v[1] << ' ' << d_v[2] << '\n';
}
