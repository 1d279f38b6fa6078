"""What becomes of a keyword that a function's signature does not name. Model libraries pass on many of their own."""

import difflib
import warnings

import torch

from warpvet.ops._call import TENSORS, Slots

TENSOR_NAMES = {*TENSORS, *Slots._fields, "gk", "g_gamma", "cu_seqlens_cpu"}
OPTIONS = {
    *TENSOR_NAMES,
    *("scale", "output_final_state", "state_v_first", "transpose_state_layout", "normalize", "lower_bound"),
    *("use_qk_l2norm_in_kernel", "use_gate_in_kernel", "use_beta_sigmoid_in_kernel", "allow_neg_eigval"),
    *("disable_recompute", "batch_invariant", "inplace_final_state", "cp_context"),
}
UNSUPPORTED = {"gv", "head_first", "out", "return_intermediate_states", "reverse"}
MEANINGLESS = {
    # fla's hints to its own kernels.
    *("chunk_size", "chunk_indices", "safe_gate", "use_graph", "max_num_seqs"),
    # What transformers hands to every layer. A model that packs sequences also gives cu_seqlens.
    *("attention_mask", "cache_position", "position_ids", "position_embeddings", "seq_idx", "is_causal"),
    *("cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k", "past_key_values", "use_cache"),
    *("labels", "shift_labels", "num_items_in_batch", "logits_to_keep", "return_dict"),
    *("output_attentions", "output_hidden_states", "output_router_logits"),
}
KNOWN = OPTIONS | UNSUPPORTED | MEANINGLESS


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def objection(name: str, holds_tensor: bool) -> str:
    """Why an unknown keyword is refused. If there is no reason, it is ignored with a warning."""
    options = sorted(OPTIONS)
    shortened = [
        option
        for option in options
        if (len(name) > 3 and name in option) or (len(option) > 3 and name.endswith(f"_{option}"))
    ]
    meant = difflib.get_close_matches(name, options, 1, 0.75) or shortened
    if meant:
        return f"there is no argument {name}; did you mean {meant[0]}?"
    if holds_tensor:
        return f"there is no argument {name}, and a tensor is never ignored"
    warn(f"warpvet.ops has no argument {name}, and ignores it")
    return ""


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def warn(message: str) -> None:
    """torch.compile cannot trace a warning, so it gives this one while it compiles."""
    warnings.warn(message, stacklevel=1)
