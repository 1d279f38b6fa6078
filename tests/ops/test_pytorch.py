"""The operators under torch.compile, autocast, streams and graphs, and inside a candidate of the verifier."""

import pytest
import torch
from running import ON_GPU, cases, device_of, run, same_bytes, watching
from support import failing_kinds, model, problem
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import warpvet
from warpvet import ops
from warpvet.ops._call import Inputs, Settings
from warpvet.ops._samples import function_of, results, sample


@pytest.fixture(autouse=True)
def no_compiled_graphs():
    torch.compiler.reset()


@pytest.mark.parametrize("backend", cases(["cpu", "sim:sm_90a", *ON_GPU], share=1))
def test_one_graph_serves_every_length_with_the_same_bytes(backend):
    compiler = "inductor" if backend in ON_GPU else "aot_eager"
    compiled = torch.compile(ops.chunk_gated_delta_rule, fullgraph=True, backend=compiler)
    for index, tokens in enumerate((70, 90, 150)):
        inputs = sample("gated_delta_rule", (1, tokens, 2, 64, 64), states=2)
        options = {"cu_seqlens": torch.tensor([0, 9, tokens]), "use_qk_l2norm_in_kernel": True, "scale": 0.5}
        with torch.compiler.set_stance("fail_on_recompile" if index == 2 else "default"):
            found = run(backend, compiled, inputs, **options)
        assert same_bytes(found, run(backend, ops.chunk_gated_delta_rule, inputs, **options))


@pytest.mark.parametrize("name", ops.__all__)
def test_every_function_compiles_to_one_graph(name):
    prefix = "chunk" if name.startswith("chunk") else "fused_recurrent"
    member = name.removeprefix(f"{prefix}_")
    function, inputs = function_of(member, prefix), sample(member, (2, 5, 2, 4, 3), torch.float32)
    options = {"normalize": True} if member == "linear_attn" else {}
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    assert same_bytes(results(compiled, inputs, **options), results(function, inputs, **options))


@pytest.mark.slow
def test_inductor_compiles_it():
    inputs = sample("kda", (2, 5, 2, 4, 3), torch.float32, states=2)
    assert same_bytes(results(torch.compile(ops.chunk_kda, fullgraph=True), inputs), results(ops.chunk_kda, inputs))


@pytest.mark.parametrize("backend", cases(["cpu", "sim:sm_90a", *ON_GPU], share=1))
def test_autocast_narrows_q_k_and_v_and_leaves_the_gate(backend):
    def under_autocast(**inputs):
        with torch.autocast(device_of(backend), torch.bfloat16):
            return ops.chunk_simple_gla(**inputs)

    narrow = sample("simple_gla", (1, 70, 1, 64, 64))
    found = run(backend, under_autocast, {name: tensor.float() for name, tensor in narrow.items()}, narrow["v"])
    expected = run(backend, ops.chunk_simple_gla, narrow, narrow["v"])
    assert (found["o"].dtype, found["dq"].dtype) == (torch.float32, torch.float32)
    assert all(torch.equal(found[name].float(), expected[name].float()) for name in found)


def test_a_second_backward_gives_the_first_ones_bytes():
    inputs = {name: one.requires_grad_() for name, one in sample("delta_rule", (1, 70, 1, 64, 64)).items()}
    with watching("sim:sm_90a"):
        o, _ = ops.chunk_delta_rule(**inputs)
        first, _, second = (
            torch.autograd.grad(o, inputs["k"], torch.full_like(o, value), retain_graph=True)[0]
            for value in (1, torch.nan, 1)
        )
    assert torch.equal(first, second)


def test_a_mode_sees_the_operators_and_gets_the_plain_calls_bytes():
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, _, arguments=(), options=None):
            seen.add(str(function))
            return function(*arguments, **options or {})

    seen, inputs = set(), sample("kda", (2, 5, 2, 4, 3), torch.float32, states=2)
    with Recorder():
        found = results(ops.chunk_kda, inputs)
    assert {"warpvet.recurrence.default", "warpvet.recurrence_backward.default"} <= seen
    assert same_bytes(found, results(ops.chunk_kda, inputs))


def test_a_second_derivative_and_batched_gradients_are_refused():
    q, k, v, g = (one.requires_grad_() for one in sample("gla", (1, 4, 1, 3, 2), torch.float32).values())
    (d_q,) = torch.autograd.grad(ops.chunk_gla(q, k, v, g)[0].sum(), q, create_graph=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        d_q.sum().backward()
    with pytest.raises(RuntimeError, match="Batching rule"):
        torch.autograd.grad(ops.chunk_gla(q, k, v, g)[0], k, torch.ones(2, *v.shape), is_grads_batched=True)


def test_checkpoints_and_negated_views_give_the_plain_calls_values():
    q, k, v, g = (one.requires_grad_() for one in sample("gla", (1, 4, 1, 3, 2), torch.float32).values())
    o, d_o = ops.chunk_gla(q, k, v, g)[0], torch.arange(8.0).view(1, 4, 1, 2)
    (d_k,) = torch.autograd.grad(o, k, d_o)
    recomputed = checkpoint(ops.chunk_gla, q, k, v, g, use_reentrant=False)[0]
    assert torch.equal(torch.autograd.grad(recomputed, k, d_o)[0], d_k)
    assert torch.equal(ops.chunk_gla(q, k, torch.complex(v, v).conj().imag, g)[0], -o)


def test_saved_tensors_may_move_before_the_backward():
    q, k, v, g = (one.requires_grad_() for one in sample("gla", (1, 4, 1, 3, 2), torch.float32).values())
    (d_k,) = torch.autograd.grad(ops.chunk_gla(q, k, v, g)[0].sum(), k)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda tensor: tensor):
        o = ops.chunk_gla(q, k, v, g)[0]
    q.data.fill_(torch.nan)
    assert torch.equal(torch.autograd.grad(o.sum(), k)[0], d_k)


def test_an_incoming_gradient_of_a_wrong_dtype_is_refused_by_name():
    q, k, v, g = sample("gla", (1, 4, 1, 3, 2), torch.float32).values()
    inputs, settings = (
        Inputs(q, k, v, g, *[None] * 7),
        Settings("gla", "cpu", None, None, *[False] * 7, True, False, False),
    )
    incoming, saved = (v.to(torch.int8), None, None), torch.empty(0, dtype=torch.uint8)
    with pytest.raises(warpvet.UsageError, match="the gradient of o must be .* and is int8"):
        torch.ops.warpvet.recurrence_backward(*incoming, saved, [True] + [False] * 10, *inputs, None, *settings)


def test_plain_tensors_may_be_closed_over_by_a_transform():
    q, k, v, g = sample("gla", (1, 4, 1, 3, 2), torch.float32).values()
    total, one = ops.chunk_gla(q, k, v, g)[0].sum(), torch.ones(())

    def scaled(factor):
        return ops.chunk_gla(q, k, v, g)[0].sum() * factor

    assert torch.func.grad(scaled)(one) == torch.func.functionalize(scaled)(one) == total
    q.requires_grad_()
    assert torch.vmap(scaled)(torch.ones(2)).tolist() == [total, total]


def test_an_incoming_gradient_may_be_zeros_with_no_memory():
    q, k, v, g = (one.requires_grad_() for one in sample("gla", (1, 4, 1, 3, 2), torch.float32).values())
    ops.chunk_gla(q, k, v, g)[0].sgn().sum().backward()
    assert torch.equal(k.grad, torch.zeros_like(k))


def test_meta_tensors_get_their_shapes():
    inputs = {name: one.to("meta") for name, one in sample("gla", (2, 5, 3, 4, 6)).items()}
    assert [one.shape for one in ops.chunk_gla(**inputs, output_final_state=True)] == [(2, 5, 3, 6), (2, 3, 4, 6)]


def test_forward_mode_is_refused():
    q, k, v, g = sample("gla", (1, 4, 1, 3, 2), torch.float32).values()
    with pytest.raises(warpvet.UsageError, match="forward-mode"):
        torch.func.jvp(lambda v: ops.chunk_gla(q, k, v, g)[0], (v,), (v,))


@pytest.mark.parametrize("backend", cases(["cpu", "sim:sm_90a"], share=1))
def test_a_backward_that_the_forward_did_not_expect(backend):
    def mapped(output_final_state, **inputs):
        one = torch.vmap(lambda *given: ops.chunk_delta_rule(*given, output_final_state=True))
        return [result[0] for result in one(*(tensor[None] for tensor in inputs.values()))]

    inputs = sample("delta_rule", (1, 70, 1, 64, 64))
    assert same_bytes(run(backend, mapped, inputs), run(backend, ops.chunk_delta_rule, inputs))


def test_the_final_state_alone_has_a_gradient():
    inputs = sample("gla", (1, 4, 1, 3, 2), torch.float64)
    leaves = [one.requires_grad_() for one in inputs.values()]
    assert torch.autograd.gradcheck(lambda *given: ops.chunk_gla(*given, output_final_state=True)[1], leaves)


@pytest.mark.parametrize("backend", cases(ON_GPU))
def test_a_cuda_graph_replays_with_new_inputs_and_offsets(backend):
    device = device_of(backend)
    held, later = (sample("kda", (1, 200, 2, 64, 64), seed=seed, device=device) for seed in (0, 1))
    offsets = torch.tensor([0, 9, 200], device=device)

    def step(inputs):
        leaves = {name: one.detach().requires_grad_() for name, one in inputs.items()}
        o, _ = ops.chunk_kda(**leaves, cu_seqlens=offsets)
        return dict(enumerate([o.detach(), *torch.autograd.grad(o, list(leaves.values()), inputs["v"])]))

    graph = torch.cuda.CUDAGraph()
    with watching(backend):
        step(held)
        # Capture fails on any other stream's work, and on any wait for the host.
        with torch.cuda.graph(graph):
            replayed = step(held)
        torch._foreach_copy_([*held.values(), offsets], [*later.values(), offsets.new_tensor([0, 130, 190])])
        graph.replay()
        assert same_bytes(replayed, step(later))


def test_a_candidates_launches_feed_the_gates():
    device_of("sim:sm_90a")
    inputs = ", ".join(["torch.rand(1, tokens, 2, size)"] * 3)
    reference = "torch.einsum('bhij,bjhd->bihd', torch.einsum('bihd,bjhd->bhij', q, k).tril(), v)"
    source = problem(reference, inputs, "tokens, size = 9, 5", arguments="q, k, v")

    def judge(scale):
        forward = f"ops.fused_recurrent_linear_attn(q, k, v, scale={scale})[0]"
        kernel = model(forward, arguments="q, k, v", before="from warpvet import ops")
        return warpvet.check(source, kernel, device="sim", gates="CMP-01,USE-01,MEM-01,SYN-01")

    report = judge(1.0)
    assert (report.verdict, report.findings) == ("pass", []), str(report)
    assert {report.gates[gate]["status"] for gate in ("USE-01", "MEM-01", "SYN-01")} == {"pass"}
    assert failing_kinds(judge(1.1)) == {"wrong-value"}
