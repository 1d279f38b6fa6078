"""The gated linear recurrences, token by token, in fp32. A gate that is left out is g = 0, b = 0 or w = 1.

S_t = (I - k_t (b_t * k_t)^T) Diag(exp g_t) S_(t-1) + k_t (w_t * v_t)^T          o_t = S_t^T (scale q_t)
"""

import torch


def by_token(tensor):
    """[B, T, H, D] or [B, T, H] as [T, B H, 1, D]."""
    tensor = tensor.float().movedim(1, 0)
    return tensor.reshape(len(tensor), tensor.shape[1] * tensor.shape[2], 1, -1)


def recurrence(scale, q, k, v, g=None, b=None, w=None):
    queries, keys, values = by_token(q), by_token(k), by_token(v)
    decays = None if g is None else by_token(g).exp().mT.unbind()
    erased = None if b is None else (by_token(b) * keys).unbind()
    written = values if w is None else by_token(w) * values
    state, outputs = keys.new_zeros(keys.shape[1], keys.shape[3], values.shape[3]), []
    for t, (query, key, value) in enumerate(zip(queries, keys.mT, written, strict=True)):
        state = state if g is None else decays[t] * state
        value = value if b is None else torch.baddbmm(value, erased[t], state, alpha=-1)
        state = torch.baddbmm(state, key, value)
        outputs.append(torch.bmm(query, state))
    return (scale * torch.stack(outputs)).view(v.movedim(1, 0).shape).movedim(0, 1).to(v.dtype)
