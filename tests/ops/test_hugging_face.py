"""Hugging Face's models, through their own PyTorch path and through `warpvet.compat.fla.install()`."""

import contextlib
import copy
import inspect
import sys
from unittest import mock

import pytest
import torch
import transformers
from running import EVERYWHERE, SIMULATED, cases, device_of, watching

from warpvet.compat import fla

SHARED = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
}
SHARED |= {"layer_types": ["linear_attention", "full_attention"], "initializer_range": 0.1}
SHARED |= dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"))
QWEN = {"linear_key_head_dim": 64, "linear_value_head_dim": 64, "linear_num_key_heads": 1, "linear_num_value_heads": 2}
QWEN |= {"head_dim": 32, "num_key_value_heads": 1}
KIMI = {"linear_head_dim": 64, "linear_num_heads": 2, "num_key_value_heads": 2, "mlp_layer_types": ["dense"] * 2}
KIMI |= {"kv_lora_rank": 16, "qk_rope_head_dim": 16, "qk_nope_head_dim": 16, "v_head_dim": 32}
MODELS = {
    "qwen3_5": ("Qwen3_5ForCausalLM", QWEN),
    "qwen3_next": ("Qwen3NextForCausalLM", QWEN | {"mlp_only_layers": [0, 1]}),
    "kimi_linear": ("KimiLinearForCausalLM", KIMI),
}
CASES = [
    *cases([backend for backend in EVERYWHERE if backend not in SIMULATED], *MODELS),
    *cases(SIMULATED, "qwen3_5", share=1),
    *cases(SIMULATED, "qwen3_next", "kimi_linear"),
]


def build(name, device):
    class_name, sizes = MODELS[name]
    model_class = getattr(transformers, class_name)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(**SHARED, **sizes))
    for label, weight in model.named_parameters():
        # As initialised, a head may forget everything at each token, and then no state is tested.
        if label.endswith("A_log"):
            weight.data.view(-1)[0] = -4
    return model.bfloat16().to(device)


@contextlib.contextmanager
def own_path(model):
    """Even where fla is installed."""
    names = vars(sys.modules[type(model).__module__])
    with mock.patch.dict(names, {name: inspect.unwrap(one) for name, one in names.items() if "_delta_" in name}):
        yield


@contextlib.contextmanager
def our_path(backend):
    """It gives the launches, and the operators that were called. Afterwards the models are as they were."""
    with contextlib.ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith(tuple(f"transformers.models.{model}" for model in MODELS)):
                stack.enter_context(mock.patch.dict(vars(module)))
        stack.enter_context(mock.patch.object(sys, "meta_path", list(sys.meta_path)))
        fla.install()
        yield stack.enter_context(watching(backend)), stack.enter_context(torch.autograd.profiler.profile())


def calls(profile, name):
    return sum(event.name() == name for event in profile.kineto_results.events())


def loss_and_gradients(model, batches):
    """Those of each batch, stacked."""
    names, weights = zip(*model.named_parameters(), strict=True)
    losses = (model(tokens, labels=tokens, use_cache=False).loss for tokens in batches)
    rows = [(loss.detach(), *torch.autograd.grad(loss, weights)) for loss in losses]
    return dict(zip(("loss", *names), map(torch.stack, zip(*rows, strict=True)), strict=True))


def distance(found, expected):
    return float((found.float() - expected).norm() / expected.norm())


@pytest.mark.parametrize(("backend", "name"), CASES)
def test_the_loss_and_gradients_are_the_models_own(backend, name):
    device = device_of(backend)
    # A_log's gradient is two sums that cancel. On one batch, the model's own path has it from 0.2% to 50% off.
    model, tokens = build(name, device), torch.randint(96, (8, 2, 150)).to(device)
    with own_path(model):
        truth, own = loss_and_gradients(copy.deepcopy(model).float(), tokens), loss_and_gradients(model, tokens)
    with our_path(backend) as (watcher, profile):
        ours = loss_and_gradients(model, tokens)
    assert calls(profile, "warpvet::recurrence") == calls(profile, "warpvet::recurrence_backward") == len(tokens)
    assert backend not in SIMULATED or (watcher.launches and not watcher.went_by_token)

    errors = {label: (distance(ours[label], one), distance(own[label], one)) for label, one in truth.items()}
    worst = [max(column) for column in zip(*errors.values(), strict=True)]
    print(
        "losses", *(float(one["loss"].mean()) for one in (ours, own, truth)), "worst errors of ours and its own", *worst
    )
    assert distance(ours["loss"], own["loss"]) < 2**-9
    # The model's own path in bf16 shows what that type costs.
    assert {label: pair for label, pair in errors.items() if not pair[0] <= max(2 * pair[1], 2**-5)} == {}


@pytest.mark.parametrize(("backend", "name"), CASES)
def test_it_generates_with_its_cache(backend, name):
    device = device_of(backend)
    model, prompt = build(name, device).eval(), torch.randint(96, (2, 70)).to(device)
    with our_path(backend) as (_, profile):
        made = model.generate(
            prompt, max_new_tokens=5, do_sample=False, return_dict_in_generate=True, output_logits=True
        )
    assert calls(profile, "warpvet::recurrence") == 5
    with own_path(model), torch.no_grad():
        own = model(made.sequences, use_cache=False).logits[:, 69:-1]
        truth = model.float()(made.sequences, use_cache=False).logits[:, 69:-1]
    assert distance(torch.stack(made.logits, 1), truth) <= 2 * distance(own, truth) < 0.1
