"""Counts the parameters of a C++ function from its source."""

from warpvet.cuda_build.tokens import Unsplittable, closer_of, read_tokens

_DEPTHS = dict.fromkeys("<([{", 1) | dict.fromkeys(">)]}", -1)
_BEFORE_A_BODY = ("{", "->", "noexcept", "try")


def count_parameters(text: str, name: str) -> int | None:
    """None unless the text defines it, with one fixed number of them that takes no compiler to tell."""
    tokens = read_tokens(text)[0]
    words = [token.text for token in tokens]
    counts = set()
    for start in (at + 1 for at, word in enumerate(words) if word == name and words[at + 1 : at + 2] == ["("]):
        try:
            end = closer_of(tokens, start)
        except Unsplittable:
            return None
        if end + 1 < len(words) and words[end + 1] in _BEFORE_A_BODY:
            counts.add(_count(words[start + 1 : end]))
    return counts.pop() if len(counts) == 1 else None


def _count(words: list[str]) -> int | None:
    depth, count = 0, 0 if words in ([], ["void"]) else 1
    for at, word in enumerate(words):
        # A default or a pack leaves the number open, and so does pybind11's own pack.
        if depth == 0 and (word in ("=", ".") or (word in ("args", "kwargs") and words[at - 1] == "::")):
            return None
        depth += _DEPTHS.get(word, 0)
        count += word == "," and depth == 0
    return count if depth == 0 else None
