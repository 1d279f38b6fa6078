import threading

import pytest
import torch
import triton
import triton.language as tl

import warpvet


def conforms(candidate, reference, *examples):
    return warpvet.assert_conforms(candidate, reference, examples, allow="no-kernel")


def moments(x, weights, scale):
    return {"mean": (x * weights).mean(-1) * scale, "top": x.amax(-1)}


def test_several_inputs_and_outputs(device):
    def candidate(x, weights, scale):
        return {"top": x.amax(-1), "mean": (x.float() @ weights.float() * (scale / x.size(-1))).to(x.dtype)}

    report = conforms(candidate, moments, torch.rand(8, 50, device=device), torch.rand(50, device=device), 2.5)
    assert report.scope["device"] == device and report.gates["CMP-03"]["status"] == "pass"


def test_a_fault_in_the_second_output_is_named():
    with pytest.raises(AssertionError, match=r"out1\[0\]: reference"):
        conforms(
            lambda x, w, s: moments(x, w, s) | {"top": x.abs().amax(-1)},
            moments,
            torch.rand(8, 50),
            torch.rand(50),
            2.5,
        )


def test_a_fault_at_another_shape_is_found():
    with pytest.raises(AssertionError, match="CMP-03"):
        warpvet.assert_conforms(lambda x: x[:, :64].sum(-1), lambda x: x.sum(-1), torch.rand(4, 64))


def test_a_module_is_given_the_references_weights_and_the_callers_tensors_are_untouched():
    layer, x = torch.nn.Linear(12, 5), torch.rand(7, 12)
    weight, before = layer.weight.detach().clone(), x.clone()
    conforms(torch.nn.Sequential(layer), layer, x)
    assert conforms(torch.nn.Linear(12, 5), layer, x).scope["copied_weights"]
    with pytest.raises(AssertionError, match="wrong-value"):
        conforms(torch.nn.Linear(12, 5, bias=False), layer, x)
    assert torch.equal(layer.weight, weight) and torch.equal(x, before)


def test_labels_and_structure_are_kept():
    def loss(logits, labels):
        return -logits.float().log_softmax(-1).gather(1, labels[:, None]).mean().to(logits.dtype)

    report = conforms(loss, torch.nn.functional.cross_entropy, torch.rand(16, 10), torch.arange(16) % 10)
    assert report.gates["CMP-03"]["probes"] > 3
    conforms(lambda x: x.triu() * 2, lambda x: x * 2, torch.rand(9, 9).triu())


@pytest.mark.parametrize(
    ("example", "structured"),
    [
        (torch.rand(6, 9).softmax(-1), lambda x: x.abs()),
        (torch.rand(6, 9).tril(), lambda x: x.tril()),
        (torch.rand(6, 9).triu(), lambda x: x.triu()),
        (1 - torch.eye(6, 9).flip(0), lambda x: x * x),
        (torch.eye(6, 9).flip(0), lambda x: x * x / x.sum(-1, keepdim=True)),
    ],
    ids=["probabilities", "lower", "upper", "mask", "one-hot"],
)
def test_a_structure_is_kept_at_sizes_that_hide_it(example, structured):
    def scaled(given, x):
        return given * x

    conforms(lambda given, x: structured(given).detach() * x, scaled, example, torch.rand(6, 9))


def test_a_tensor_that_is_written_to_is_a_result():
    def reference(x, out):
        out.copy_(x * 2)

    examples = torch.rand(5, 9), torch.zeros(5, 9)
    conforms(lambda x, out: (out.copy_(x + x), None)[1], reference, *examples)
    for wrong in (lambda x, out: None, lambda x, out: out.copy_(x * 3).numel() and None):
        with pytest.raises(AssertionError, match=r"input out\[0, 0\]"):
            conforms(wrong, reference, *examples)


def test_complex_values():
    conforms(lambda z: z + z, lambda z: z * 2, torch.rand(6, 7, dtype=torch.complex64))


def test_what_cannot_be_judged_does_not_pass():
    with pytest.raises(AssertionError, match="constant"):
        conforms(torch.zeros_like, torch.zeros_like, torch.rand(8))


def test_bad_arguments_are_refused():
    lock = threading.Lock()
    for arguments in ((3, abs, torch.rand(2)), (abs, abs, [1.0]), (lambda x: lock and x, abs, torch.rand(2))):
        with pytest.raises(warpvet.UsageError):
            warpvet.assert_conforms(*arguments)


@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 256})], key=["count"])
@triton.jit
def relu_kernel(x, out, count, KEEP_NAN: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, mask=at < count)
    tl.store(out + at, tl.where(values < 0, 0, values) if KEEP_NAN else tl.maximum(values, 0), mask=at < count)


def relu(x, keep_nan=True):
    x = x.contiguous()
    out = torch.empty_like(x)
    relu_kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, out, x.numel(), keep_nan)
    return out


@pytest.mark.gpu
def test_a_triton_kernel():
    x = torch.rand(30, 100, device="cuda")
    assert warpvet.assert_conforms(relu, torch.relu, x).gates["USE-01"]["status"] == "pass"
    with pytest.raises(AssertionError, match="lost-nan"):
        warpvet.assert_conforms(lambda x: relu(x, False), torch.relu, x)


def test_a_triton_kernel_reaches_the_worker_and_is_not_judged_on_the_cpu():
    with pytest.raises(AssertionError, match="needs a GPU"):
        warpvet.assert_conforms(relu, torch.relu, torch.rand(30, 100))
