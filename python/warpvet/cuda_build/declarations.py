"""The declarations of one C++ scope, as far as brackets and semicolons show them."""

import dataclasses
import itertools
from collections.abc import Iterator

from warpvet.cuda_build.tokens import Token, Unsplittable, closer_of

# These take parentheses, and do not make a declaration a function.
_ATTRIBUTES = {"alignas", "__align__", "__attribute__", "__launch_bounds__", "__cluster_dims__", "decltype"}


@dataclasses.dataclass
class Declaration:
    tokens: list[Token]
    # What comes before its first braces, without its template's parameters, and what is inside those braces.
    head: list[Token]
    body: list[Token] | None

    @property
    def words(self) -> set[str]:
        return {token.text for token in self.head}

    @property
    def function_name(self) -> str | None:
        for before, token in itertools.pairwise(self.head):
            if "operator" in (before.text, token.text):
                return "operator"
            if token.text == "=":
                break
            if token.text == "(" and before.text not in _ATTRIBUTES:
                return before.text
        return None


def read_declarations(tokens: list[Token]) -> Iterator[Declaration]:
    start = index = 0
    one = Declaration([], [], None)
    while index < len(tokens):
        token = tokens[index]
        if token.text == "template" and not one.head:
            index = _after_template_parameters(tokens, index + 1)
            continue
        last = closer_of(tokens, index) if token.text in ("(", "[", "{") else index
        is_over = token.text == ";" or (token.text == ":" and one.words <= {"public", "private", "protected"})
        if token.text == "{":
            # Braces that follow a name in a constructor's list are an initialiser, and its body is still to come.
            is_initialiser = ":" in one.words and one.function_name and tokens[index - 1].text not in (")", "}")
            if one.body is None and not is_initialiser:
                one.body = tokens[index + 1 : last]
                is_over = bool(one.function_name) or "namespace" in one.words or one.words == {"extern", '"C"'}
        elif one.body is None:
            one.head.append(token)
        index = last + 1
        if is_over:
            one.tokens = tokens[start:index]
            yield one
            start, one = index, Declaration([], [], None)
    if start < len(tokens):
        raise Unsplittable("a declaration has no end")


def _after_template_parameters(tokens: list[Token], index: int) -> int:
    depth = 0
    while index < len(tokens) and (depth or tokens[index].text == "<"):
        depth += {"<": 1, ">": -1}.get(tokens[index].text, 0)
        index = (closer_of(tokens, index) if tokens[index].text == "(" else index) + 1
    return index
