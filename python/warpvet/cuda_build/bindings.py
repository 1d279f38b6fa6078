"""Tells when an extension's file of bindings may be compiled together with the host's half of its .cu file.

Each file that includes PyTorch's headers takes four seconds, however short it is. The bindings come first, so they can
use nothing of the other file's. That one must then gain nothing from them.
"""

import re

from warpvet.cuda_build.declarations import Declaration, read_declarations
from warpvet.cuda_build.tokens import read_tokens

# The precompiled headers have all of these already.
_ALREADY_INCLUDED = re.compile(r"#line.*|#include<(torch/(extension|types)\.h|vector|string|tuple|optional)>")
_NO_FUNCTION = {
    "typedef",
    "using",
    "static",
    "inline",
    "extern",
    "struct",
    "class",
    "enum",
    "template",
    "static_assert",
}


def can_come_before(bindings: str, host_half: str) -> bool:
    """Whether `bindings` only declares functions and binds them, and `host_half` never calls one."""
    code, directives = read_tokens(bindings)
    if not all(_ALREADY_INCLUDED.fullmatch("".join(token.text for token in one)) for one in directives):
        return False
    others = [one for one in read_declarations(code) if one.function_name != "PYBIND11_MODULE"]
    if not all(map(_only_declares_a_function, others)):
        return False
    names = {one.function_name for one in others}
    host_code, host_directives = read_tokens(host_half)
    uses = [token for one in host_directives for token in one]
    for one in read_declarations(host_code):
        # A function's own name is a use only in its body.
        uses += [token for token in one.tokens if token.text != one.function_name] + (one.body or [])
    return names.isdisjoint(token.text for token in uses)


def _only_declares_a_function(one: Declaration) -> bool:
    return bool(one.function_name) and one.body is None and _NO_FUNCTION.isdisjoint(token.text for token in one.tokens)
