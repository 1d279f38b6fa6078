"""Context parallelism: each rank has some of the tokens, and states cross from rank to rank as they cross cuts.

A part that one sequence crosses maps the state that enters it to P S + Z, and the gradient that comes back to
P^T dS' + R. Every rank finds its own P and Z, or R, at once. They exchange them, link them in fp64, and then each runs
an ordinary pass from its true state. With `normalize` the sum of keys is one more column of the state.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from warpvet._native import UsageError
from warpvet.ops import _passes
from warpvet.ops._call import GATES, Inputs, Settings, bind
from warpvet.ops._ranks import Group, Part, Ranks

# The chunked kernels take V in multiples of this.
_COLUMNS = 8
_BY_TOKEN = "q", "k", "v", "g", "beta", "b", "w"


@torch.compiler.disable  # type: ignore[untyped-decorator]
def together(context: Any, q: Any, call: Callable[[Ranks], Any]) -> Any:
    """All of a call goes in here, from the first check of its arguments, so that no rank can fail unheard."""
    group = Group(context, q.device if isinstance(q, Tensor) else torch.device("cpu"))
    with group.one_pass():
        return call(Ranks(context, group))


def run(tensors: Sequence[Tensor | None], settings: Settings, ranks: Ranks) -> Tensor:
    """Gives o. The context's offsets stand for any others, as in fla."""
    inputs = Inputs._make(tensors[:-1])
    if inputs.initial_state is not None or inputs.initial_key_sum is not None or settings.keeps_state:
        raise UsageError("cp_context does not go with initial_state or output_final_state")
    # A summary sees only some of the tokens, so it would pass a tensor of the wrong length.
    bind(inputs, torch.tensor(ranks.offsets), settings)
    return _Parallel.apply(ranks, settings._replace(state_v_first=False), *inputs)  # type: ignore[no-any-return]


class _Parallel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ranks: Ranks, settings: Settings, *tensors: Any) -> Tensor:
        inputs = Inputs._make(tensors)
        own = [_summarise(inputs, settings, ranks, part) for part in ranks.parts]
        chain = ranks.agree(_facts("forward", inputs, settings))
        width = inputs.v.shape[3] + settings.normalize
        summaries = ranks.exchange(own)
        transitions = torch.stack([summary[..., width:] for summary in summaries])
        states = _zeros(inputs, len(ranks.offsets) - 1, width)
        for part in ranks.parts:
            if part.enters:
                earlier = reversed(range(part.position))
                states[part.first] = _link(chain, earlier, transitions, [one[..., :width] for one in summaries])
        cu_seqlens = ranks.cu_seqlens.to(inputs.q.device)
        o, _, _, saved = _passes.forward(_starting_from(states, inputs, settings), cu_seqlens, settings)[0]
        ctx.ranks, ctx.settings = ranks, settings
        firsts = torch.stack([states[part.first] for part in ranks.parts])
        ctx.save_for_backward(saved, firsts, transitions, cu_seqlens.clone(), *tensors)
        return o

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_o: Tensor) -> tuple[Tensor | None, ...]:
        with ctx.ranks.group.one_pass():
            saved, firsts, transitions, cu_seqlens, *tensors = ctx.saved_tensors
            ranks, settings, inputs = ctx.ranks, ctx.settings, Inputs._make(tensors)
            states, d_states = (_zeros(inputs, len(ranks.offsets) - 1, firsts.shape[3]) for _ in range(2))
            for part, state in zip(ranks.parts, firsts, strict=True):
                states[part.first] = state
            call = _starting_from(states, inputs, settings), cu_seqlens, settings
            returned = d_states
            if any(part.enters for part in ranks.parts):
                wanted = [name.startswith("initial") for name in Inputs._fields]
                d_state, d_key_sum = _passes.backward((d_o, None, None), saved, wanted, *call)[-2:]
                assert d_state is not None
                returned = d_state if d_key_sum is None else torch.cat([d_state, d_key_sum[:, 0, ..., None]], -1)
            chain = ranks.agree(_facts("backward", inputs, settings))
        shares = ranks.exchange([returned[part.first] for part in ranks.parts])
        for part in ranks.parts:
            if part.leaves:
                later = range(part.position + 1, len(chain))
                d_states[part.last] = _link(chain, later, transitions.mT if _erases(settings) else transitions, shares)
        incoming = d_o, *_apart(d_states, settings)
        return None, None, *_passes.backward(incoming, saved, ctx.needs_input_grad[2:], *call)


def _facts(direction: str, inputs: Inputs, settings: Settings) -> dict[str, object]:
    return {
        "the pass": direction,
        "the member": settings.member,
        "scale": settings.scale,
        "lower_bound": settings.lower_bound,
        "use_qk_l2norm_in_kernel": settings.l2norm,
        "use_gate_in_kernel": settings.activate_gate,
        "use_beta_sigmoid_in_kernel": settings.sigmoid_beta,
        "allow_neg_eigval": settings.double_beta,
        "normalize": settings.normalize,
        "the need for gradients": settings.for_backward,
        "q's shape": list(inputs.q.shape),
        "v's shape": list(inputs.v.shape),
        "v's dtype": inputs.v.dtype,
    }


def _erases(settings: Settings) -> bool:
    return not GATES[settings.member].keys().isdisjoint({"beta", "b"})


def _zeros(inputs: Inputs, count: int, columns: int) -> Tensor:
    wide = torch.promote_types(inputs.v.dtype, torch.float32)
    return inputs.v.new_zeros((count, inputs.v.shape[2], inputs.q.shape[3], columns), dtype=wide)


def _apart(states: Tensor, settings: Settings) -> tuple[Tensor, Tensor | None]:
    return (states[..., :-1], states[:, None, ..., -1]) if settings.normalize else (states, None)


def _starting_from(states: Tensor, inputs: Inputs, settings: Settings) -> Inputs:
    state, key_sum = _apart(states, settings)
    return inputs._replace(initial_state=state, initial_key_sum=key_sum)


def _summarise(inputs: Inputs, settings: Settings, ranks: Ranks, part: Part) -> Tensor:
    """Z, and beside it P, for the sequence that leaves a part. With nothing erased P is diagonal, and is one column."""
    keys, values = inputs.q.shape[3], inputs.v.shape[3]
    summary = _zeros(inputs, 1, values + settings.normalize + (keys if _erases(settings) else 1))[0]
    if not part.leaves:
        return summary
    tokens = slice(*ranks.offsets[part.last : part.last + 2])
    own = {name: one[:, tokens] for name in _BY_TOKEN if (one := getattr(inputs, name)) is not None}
    # More columns of the same scan: P's have no values, and the sum of keys has values of one.
    more = keys if part.is_crossed and _erases(settings) else _COLUMNS * (part.is_crossed or settings.normalize)
    if more:
        own |= {name: F.pad(own[name], (0, more), value=float(settings.normalize)) for name in own.keys() & {"v", "w"}}
    start = _zeros(inputs, 1, values + more)
    if part.is_crossed and not settings.normalize:
        start[..., values:] = torch.eye(keys, device=start.device) if _erases(settings) else 1
    plain = settings._replace(normalize=False, for_backward=False, keeps_state=True)
    state = _passes.forward(inputs._replace(**own, initial_state=start), None, plain, writes_o=False)[0][1]
    assert state is not None
    found = min(summary.shape[2], state.shape[3])
    summary[..., :found] = state[0, ..., :found]
    if settings.normalize:
        summary[..., -1] = 1
    return summary


def _link(chain: Sequence[Part], outward: Iterable[int], transitions: Tensor, shares: Sequence[Tensor]) -> Tensor:
    """What reaches a part from those at the positions that go `outward` from it, as far as its sequence does."""
    positions = []
    for position in outward:
        positions.append(position)
        if not chain[position].is_crossed:
            break
    total = shares[positions.pop()].double()
    for position in reversed(positions):
        transition = transitions[position].double()
        total = (transition @ total if transition.shape[2] > 1 else transition * total) + shares[position]
    return total
