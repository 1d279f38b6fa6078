"""Each member token by token, from its own definition, in plain PyTorch. A state is [batch, head, K, V]."""

import torch


def outer(left, right):
    return left[..., :, None] * right[..., None, :]


def read(state, key):
    return (state * key[..., None]).sum(-2)


def linear_attn(state, k, v):
    return state + outer(k, v)


def simple_gla(state, k, v, g):
    return g.exp()[..., None, None] * state + outer(k, v)


def gla(state, k, v, g):
    return g.exp()[..., None] * state + outer(k, v)


def delta_rule(state, k, v, beta):
    """A step of gradient descent on |S^T k - v|^2 / 2."""
    return state - outer(k, beta[..., None] * (read(state, k) - v))


def gated_delta_rule(state, k, v, g, beta):
    kept = g.exp()[..., None, None] * state
    return kept + outer(k, beta[..., None] * (v - read(kept, k)))


def kda(state, k, v, g, beta):
    kept = g.exp()[..., None] * state
    return kept + outer(k, beta[..., None] * (v - read(kept, k)))


def gdn2(state, k, v, g, b, w):
    kept = g.exp()[..., None] * state
    return kept + outer(k, w * v - read(kept, b * k))


def function_of(member):
    def call(q, initial_state=None, output_final_state=False, scale=None, **others):
        batches, tokens, heads, keys = q.shape
        state = q.new_zeros(batches, heads, keys, others["v"].shape[-1]) if initial_state is None else initial_state
        outputs = []
        for token in range(tokens):
            state = globals()[member](state, **{name: tensor[:, token] for name, tensor in others.items()})
            outputs.append(read(state, q[:, token] * (keys**-0.5 if scale is None else scale)))
        return torch.stack(outputs, 1), state

    return call
