"""One rank of test_context_parallel.py. It prints a line of JSON for each task."""

import datetime
import importlib.util
import json
import os
import random
import sys
import time
import types

import torch
import torch.distributed as dist

from warpvet import UsageError, ops
from warpvet.ops import _samples
from warpvet.ops._samples import function_of, sample


def context_for(offsets, layout):
    """What fla's build_cp_context gives, and the tokens that this rank has."""
    size, rank = dist.get_world_size(), dist.get_rank()
    positions = [rank] if layout == "contiguous" else [rank, 2 * size - 1 - rank]
    length = offsets[-1] // size // len(positions)
    starts = [position * length for position in positions]
    inside = [sorted({at - start for at in offsets if start < at < start + length} | {length}) for start in starts]
    own = torch.tensor([0, *(index * length + at for index, ends in enumerate(inside) for at in ends)])
    is_first, is_last = ([start + shift in offsets for start in starts] for shift in (0, length))
    context = types.SimpleNamespace(group=dist.group.WORLD, cu_seqlens=own, cu_seqlens_cpu=own, layout=layout)
    vars(context).update(is_first_rank=is_first[0], is_last_rank=is_last[0], front_num_seqs=len(inside[0]))
    vars(context).update(is_first_by_part=is_first, is_last_by_part=is_last)
    return context, torch.cat([torch.arange(start, start + length) for start in starts])


def errors_of(member, seed, backend):
    """Of this rank's rows, against one process in fp64."""
    draw, size = random.Random(f"{member} {seed}"), dist.get_world_size()
    device = "cpu" if backend == "cpu" or backend.startswith("sim") else "cuda"
    dtype, keys, values = (torch.float64, 5, 3) if backend == "cpu" else (torch.bfloat16, 64, 72)
    length, heads = {"cpu": (4, 2), "cuda": (900, 8)}[device] if backend[:3] != "sim" else (40, 2)
    # A scalar gate's gradient is smooth along a sequence, so a head is little more than one sample of its error.
    # docs/benchmarks.md has the spread.
    if backend != "cpu" and _samples.GATES[member].get("g") == "":
        heads = 16 if device == "cuda" else 8
    tokens = 2 * size * length
    # One sequence, an end that falls between two ranks, or ends anywhere.
    ends = [[], [2 * length, tokens - 3], draw.sample(range(1, tokens), 3)][min(seed, 2)]
    offsets = sorted({0, *ends, tokens})
    inputs = sample(member, (1, tokens, heads, keys, values), dtype, group=draw.choice([1, 2]), seed=seed)
    # A state must last from the first rank to the last. b is weaker still: at full strength, and with a gate that
    # barely forgets, db is over the bound in one process too. test_hard_inputs.py holds that case to fla's error.
    for name in inputs.keys() & {"g", "b", "beta"}:
        least = 8 if name == "b" and backend != "cpu" else 1
        inputs[name] = inputs[name] / (max(tokens // 16, 1) if name == "g" else max(tokens // 128, least))
    options = {"disable_recompute": draw.random() < 0.5}
    if member == "linear_attn" and seed % 2 == 0:
        inputs |= {"q": inputs["q"].abs(), "k": inputs["k"].abs()}
        options["normalize"] = True
    else:
        options["use_qk_l2norm_in_kernel"] = draw.random() < 0.5
    if backend == "cpu" and "g" in inputs and draw.random() < 0.5:
        options |= {"use_gate_in_kernel": True, "A_log": torch.full((heads,), -3.0, dtype=dtype)}
    if backend == "cpu" and seed == 3:
        inputs["v"][0, 1, 0, 1] = torch.nan
    layout = draw.choice(["contiguous", "zigzag"])
    context, rows = context_for(offsets, layout)
    if device == "cuda" and importlib.util.find_spec("fla"):
        from fla.ops.cp import build_cp_context

        context = build_cp_context(torch.tensor(offsets, device=device), dist.group.WORLD, layout=layout)

    def results(given, d_o, **more):
        leaves = {name: one.clone().requires_grad_() for name, one in given.items()}
        o = function_of(member)(**leaves, **options, **more)[0]
        gradients = torch.autograd.grad(o, list(leaves.values()), d_o)
        return dict(zip(["o", *leaves], [one.detach().cpu() for one in (o, *gradients)], strict=True))

    d_o = inputs["v"].flip(1).nan_to_num()
    with _samples.backend("cpu"):
        whole = results(
            {name: one.double() for name, one in inputs.items()}, d_o.double(), cu_seqlens=torch.tensor(offsets)
        )
    with _samples.backend(backend):
        own = {name: one[:, rows].to(device) for name, one in inputs.items()}
        found = results(own, d_o[:, rows].to(device), cp_context=context)
    expected = {name: one[:, rows] for name, one in whole.items()}
    assert all(torch.equal(found[name].isfinite(), expected[name].isfinite()) for name in found)
    # Each rank's share of the whole tensor's error.
    return {
        name: float((found[name] - expected[name]).nan_to_num().norm() / whole[name].nan_to_num().norm())
        for name in found
    }


def failure_of(kind):
    """What this rank is told when the last one goes wrong."""
    is_wrong = dist.get_rank() == dist.get_world_size() - 1
    context, rows = context_for([0, 16], "contiguous")
    inputs = sample("kda", (1, len(rows), 3 if is_wrong and kind == "heads" else 2, 4, 4), torch.float32)
    inputs["q"].requires_grad_(not (is_wrong and kind == "gradients"))
    if is_wrong and kind == "sequences":
        context.is_first_rank = True
    if kind == "stalled":
        context.group = dist.new_group(timeout=datetime.timedelta(seconds=2))
    try:
        if is_wrong and kind == "stalled":
            time.sleep(4)
            return "slept"
        o, _ = ops.chunk_kda(**inputs, cp_context=context)
        if is_wrong and kind == "lost":
            os._exit(0)
        if is_wrong and kind == "pass":
            ops.chunk_kda(**inputs, cp_context=context)
        o.sum().backward()
    except RuntimeError as error:
        return str(error)
    return ""


def steps_around(mistake, wrong_rank):
    """Three steps on other inputs each, and one rank's mistake in the second: each one's error, or what it raised."""
    outcomes = []
    for step in range(3):
        context, rows = context_for([0, 16], "contiguous")
        inputs = sample("kda", (1, 16, 2, 4, 4), torch.float64, seed=step)
        own = {name: one[:, rows].requires_grad_() for name, one in inputs.items()}
        if step == 1 and dist.get_rank() == wrong_rank:
            own |= {"beta": {"beta": own["beta"][:, :-1]}, "keyword": {"initial_states": own["q"]}}.get(mistake, {})
            context.cu_seqlens[-1] += mistake == "offsets"
            context.layout = "spiral" if mistake == "context" else context.layout
        try:
            o, _ = ops.chunk_kda(**own, cp_context=context)
            o.sum().backward()
            outcomes.append(float((o.detach() - ops.chunk_kda(**inputs)[0][:, rows]).norm()))
        except (RuntimeError, UsageError) as error:
            outcomes.append(f"{type(error).__name__}: {error}")
    return outcomes


if __name__ == "__main__":
    size, store, tasks, rank = sys.argv[1:]
    dist.init_process_group("gloo", store, datetime.timedelta(seconds=300), int(size), int(rank))
    for name, *arguments in json.loads(tasks):
        print(
            json.dumps({"errors": errors_of, "failure": failure_of, "steps": steps_around}[name](*arguments)),
            flush=True,
        )
        if name == "failure" and arguments != ["lost"]:
            dist.barrier()
    os._exit(0)
