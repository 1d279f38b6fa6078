"""C++ text as tokens that remember their places, and edits that keep every line where it was."""

import re
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<blank>\s+|\\\n|//(?:\\\n|[^\n])*|/\*.*?\*/)
    |(?P<text>(?:u8|[uUL])?R"(?P<mark>\w{0,16})\(.*?\)(?P=mark)"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')
    |(?P<number>\.?\d(?:[eEpP][+-]|['\w.])*)
    |(?P<word>\w+)
    |(?P<sign><<<|::|->|\#\#|.)""",
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Unsplittable(Exception):
    """The source needs the ordinary build, for this reason."""


class Token(NamedTuple):
    text: str
    start: int
    is_word: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def read_tokens(source: str) -> tuple[list[Token], list[list[Token]]]:
    """The code, and apart from it each directive of the preprocessor."""
    code: list[Token] = []
    directives: list[list[Token]] = []
    target = code
    for found in _TOKEN.finditer(source):
        if found["blank"] is None:
            if found[0] == "#" and target is code:
                directives.append(target := [])
            target.append(Token(found[0], found.start(), found["word"] is not None))
        elif found[0].isspace() and "\n" in found[0]:
            target = code
    return code, directives


def closer_of(tokens: list[Token], opener: int) -> int:
    expected: list[str] = []
    for index in range(opener, len(tokens)):
        text = tokens[index].text
        if text in _CLOSERS:
            expected.append(_CLOSERS[text])
        elif text in _CLOSERS.values():
            if text != expected.pop():
                break
            if not expected:
                return index
    raise Unsplittable("its brackets do not pair up")


class Edits:
    def __init__(self, source: str) -> None:
        self._source = source
        self._new: dict[Token, str] = {}

    def replace(self, token: Token, text: str) -> None:
        self._new[token] = text

    def prefix(self, token: Token, text: str) -> None:
        self._new[token] = text + self._new.get(token, token.text)

    def remove(self, tokens: list[Token]) -> None:
        self._new |= dict.fromkeys(tokens, "")

    def text(self) -> str:
        pieces, done = [], 0
        for token in sorted(self._new, key=lambda one: one.start):
            pieces += [self._source[done : token.start], self._new[token] or "\n" * token.text.count("\n") or " "]
            done = token.end
        return "".join(pieces) + self._source[done:]
