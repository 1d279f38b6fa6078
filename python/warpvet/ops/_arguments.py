"""Turns the arguments of any of the fourteen functions into a call of the one operator. torch.compile traces this."""

import numbers
import operator
import warnings
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from warpvet._native import UsageError
from warpvet.ops import _backends, _eager, _keywords, _parallel, _serving
from warpvet.ops._call import TENSORS, Settings, Slots, check_offsets, has_chunked_kernels
from warpvet.ops._ranks import Ranks

Results = tuple[Tensor, Any]

_WITHOUT_GATE = {"gated_delta_rule": "delta_rule", "gla": "linear_attn", "simple_gla": "linear_attn"}


def by_chunk(member: str, q: Tensor, k: Tensor, v: Tensor, /, **others: Any) -> Results:
    return _run(member, q, k, v, others, token_by_token=False)


def by_token(member: str, q: Tensor, k: Tensor, v: Tensor, /, **others: Any) -> Results:
    return _run(member, q, k, v, others, token_by_token=True)


def _run(member: str, q: Tensor, k: Tensor, v: Tensor, others: dict[str, Any], token_by_token: bool) -> Results:
    """`_only_if_fast` is for `compat.fla`, which would rather be refused than go token by token on a GPU."""
    context = others.get("cp_context")
    if context is not None and not isinstance(context, Ranks):
        return _parallel.together(  # type: ignore[no-any-return]
            context, q, lambda ranks: _run(member, q, k, v, others | {"cp_context": ranks}, token_by_token)
        )
    only_if_fast = others.pop("_only_if_fast", False)
    given: dict[str, Any] = {"q": q, "k": k, "v": v}
    given.update({name: value for name, value in others.items() if value is not None and name not in given})
    if isinstance(given.get("initial_state"), (tuple, list)):
        given["initial_state"], given["initial_key_sum"] = _pair(given["initial_state"], given.get("normalize"))
    _check_types(given)
    if member == "gated_delta_rule" and "lower_bound" in given:
        _keywords.warn("Gated DeltaNet's gate has no lower_bound, so it is ignored, as in fla")
        del given["lower_bound"]
    member = _fill_in_gates(member, given)
    _fill_in_activation(given)
    home = q.device
    kind = home.type
    backend = _backends.choose(kind, home.index, _backends.forced())
    autocasts = kind != "meta" and torch.is_autocast_enabled(kind) and q.dtype != torch.float64
    if autocasts:
        narrow = torch.get_autocast_dtype(kind)
        given.update({name: given[name].to(narrow) for name in ("q", "k", "v")})
    tensors = [given.get(name) for name in TENSORS]
    if not torch.compiler.is_compiling():
        _check_values(given, tensors)
    settings = Settings(
        member=member,
        backend=backend,
        scale=given.get("scale"),
        lower_bound=given.get("lower_bound"),
        l2norm=bool(given.get("use_qk_l2norm_in_kernel")),
        activate_gate=bool(given.get("use_gate_in_kernel")),
        sigmoid_beta=bool(given.get("use_beta_sigmoid_in_kernel")),
        double_beta=bool(given.get("allow_neg_eigval")),
        normalize=bool(given.get("normalize")),
        state_v_first=_is_v_first(given),
        token_by_token=token_by_token,
        for_backward=torch.is_grad_enabled() and any([one.requires_grad for one in tensors if one is not None]),
        keeps_state=bool(given.get("output_final_state")),
        disable_recompute=bool(given.get("disable_recompute")),
        batch_invariant=bool(given.get("batch_invariant")),
        inplace_final_state=bool(given.get("inplace_final_state", "ssm_state_indices" in given)),
    )
    if only_if_fast and not token_by_token and q.ndim == v.ndim == 4:
        dtypes = given["q"].dtype, given["k"].dtype, given["v"].dtype
        # Under torch.compile these may be symbols, which `index` pins.
        keys, values = operator.index(q.shape[3]), operator.index(v.shape[3])
        if not has_chunked_kernels(member, backend, settings.normalize, dtypes, keys, values):
            raise UsageError("there are no chunked kernels for this call")
    slots = Slots(given.get("ssm_state_indices"), given.get("num_accepted_tokens"))
    o: Any
    if kind == "cuda" and _backends.is_on_host(backend):
        moved = [None if one is None else one.cpu() for one in (*tensors, *slots)]
        made = _launch(moved[:-2], Slots(*moved[-2:]), settings, given.get("cp_context"))
        o, state, key_sum = (None if one is None else one.to(home) for one in made)
        if settings.inplace_final_state:
            given["initial_state"].copy_(moved[TENSORS.index("initial_state")])
    else:
        o, state, key_sum = _launch(tensors, slots, settings, given.get("cp_context"))
    kept = given.get("initial_state") if settings.inplace_final_state else state if settings.keeps_state else None
    return o.to(v.dtype) if autocasts else o, (kept, key_sum) if settings.normalize else kept


def _launch(
    tensors: list[Tensor | None], slots: Slots, settings: Settings, cp_context: Ranks | None
) -> tuple[Any, ...]:
    """Gives o, the final state and the final sum of keys. The last two mean nothing unless asked for."""
    serves = settings.inplace_final_state or any([table is not None for table in slots])
    if cp_context is not None:
        if serves:
            raise UsageError("cp_context does not go with a pool of states, or with inplace_final_state")
        return _parallel.run(tensors, settings, cp_context), None, None
    if serves:
        return *_serving.run(tensors, slots, settings), None
    return tuple(_eager.run(tensors, settings)[:3])


def _pair(state: Any, normalizes: Any) -> Any:
    if not normalizes:
        raise UsageError("initial_state is a pair only with normalize, which is off")
    if len(state) != 2:
        raise UsageError(f"initial_state must be a state and a sum of keys, and has {len(state)} parts")
    return state


def _is_v_first(given: dict[str, Any]) -> bool:
    if "transpose_state_layout" not in given:
        return bool(given.get("state_v_first"))
    if given.get("state_v_first"):
        raise UsageError("transpose_state_layout is the old name of state_v_first, and both were given")
    if not torch.compiler.is_compiling():
        warnings.warn("transpose_state_layout is now called state_v_first", DeprecationWarning, stacklevel=5)
    return bool(given["transpose_state_layout"])


def _check_types(given: dict[str, Any]) -> None:
    for name, value in given.items():
        if name in _keywords.TENSOR_NAMES:
            if value is not None or name in ("q", "k", "v"):
                _check_tensor(name, value, given["q"])
        elif name in _keywords.UNSUPPORTED and value is not False:
            raise UsageError(f"warpvet.ops does not support the argument {name}")
        elif name in ("scale", "lower_bound") and not isinstance(value, (float, numbers.Real)):
            raise UsageError(f"{name} must be a number or None, and is a {type(value).__name__}")
        elif name not in _keywords.KNOWN:
            parts = value if isinstance(value, (tuple, list)) else [value]
            if reason := _keywords.objection(name, any([isinstance(part, Tensor) for part in parts])):
                raise UsageError(reason)


def _check_tensor(name: str, value: Any, q: Tensor) -> None:
    if not isinstance(value, Tensor):
        raise UsageError(f"{name} must be a tensor, and is a {type(value).__name__}")
    if value.layout != torch.strided:
        raise UsageError(f"{name} must be a dense tensor, and is {value.layout}")
    expected = torch.device("cpu") if name == "cu_seqlens_cpu" else q.device
    if value.device != expected:
        raise UsageError(f"{name} must be on {expected}, and is on {value.device}")


def _check_values(given: dict[str, Any], tensors: list[Tensor | None]) -> None:
    # PyTorch would take a custom operator's tangent to be zero.
    may_be_dual = getattr(forward_ad, "_current_level", 0) >= 0
    if may_be_dual and any(one is not None and forward_ad.unpack_dual(one).tangent is not None for one in tensors):
        raise UsageError("warpvet.ops does not support forward-mode differentiation")
    if "cu_seqlens_cpu" in given and given["q"].ndim > 1:
        check_offsets(given["cu_seqlens_cpu"], given["q"].shape[1])
        if "cu_seqlens" not in given:
            raise UsageError("cu_seqlens_cpu is a copy of cu_seqlens, which is missing")


def _fill_in_gates(member: str, given: dict[str, Any]) -> str:
    """Some functions let a gate be left out or come in another form, which can make them another member."""
    v = given["v"]
    forms = [name for name in ("g", "gk", "g_gamma") if name in given]
    if len(forms) > 1:
        raise UsageError(f"there must be one gate, and there are {' and '.join(forms)}")
    if forms == ["gk"]:
        given["g"] = given["gk"]
        member = "kda" if member == "gated_delta_rule" else member
    elif forms == ["g_gamma"]:
        if v.ndim == 4 and given["g_gamma"].shape != v.shape[2:3]:
            raise UsageError(f"g_gamma must have shape [HV] = [{v.shape[2]}], and has {list(given['g_gamma'].shape)}")
        given["g"] = given["g_gamma"].expand(v.shape[:3]) if v.ndim == 4 else None
    elif not forms:
        member = _WITHOUT_GATE.get(member, member)
    if member in ("kda", "gated_delta_rule", "delta_rule") and given.get("beta") is None:
        given["beta"] = v.new_ones((), dtype=torch.float32).expand(v.shape[:3])
    return member


def _fill_in_activation(given: dict[str, Any]) -> None:
    """Models pass the gate's parameters in several shapes, and also when the kernel is not to use them."""
    is_on = bool(given.get("use_gate_in_kernel"))
    for name in ("A_log", "dt_bias"):
        given[name] = given[name].reshape(-1) if is_on and given.get(name) is not None else None
    given["lower_bound"] = given.get("lower_bound") if is_on else None
    if is_on and given["A_log"] is None and given["lower_bound"] is None:
        raise UsageError("use_gate_in_kernel needs A_log or lower_bound, and got neither")
