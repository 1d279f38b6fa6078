"""Writes the user's own headers into a source, so that they are split along with it."""

import re
from pathlib import Path

from warpvet.cuda_build.tokens import Edits, Unsplittable, read_tokens

# More than this is a library, which is better left to nvcc.
_MOST_CHARACTERS = 1 << 20


class Source:
    def __init__(self, path: Path, command: list[str]) -> None:
        self._folders = [Path(word[2:]) for word in command if word.startswith("-I")]
        self._characters = 0
        self._done: set[Path] = set()
        self.files: set[Path] = set()
        self.text = self._expand([path])

    def _expand(self, includers: list[Path]) -> str:
        path = includers[-1]
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        self.files.add(path)
        self._characters += len(text)
        if self._characters > _MOST_CHARACTERS:
            raise Unsplittable("its own headers are too long")
        edits = Edits(text)
        for directive in read_tokens(text)[1]:
            words = "".join(token.text for token in directive)
            if words == "#pragmaonce":
                self._done.add(path)
                edits.remove(directive)
            elif (named := re.fullmatch(r'#include"(.*)"', words)) and (header := self._find(named[1], path)):
                edits.remove(directive)
                if header not in self._done and header not in includers:
                    line = text.count("\n", 0, directive[0].start) + 1
                    edits.replace(directive[0], f'{self._expand([*includers, header])}\n#line {line} "{path}"\n')
        return f'#line 1 "{path}"\n{edits.text()}'

    def _find(self, name: str, includer: Path) -> Path | None:
        places = (folder / name for folder in [includer.parent, *self._folders])
        return next((place.resolve() for place in places if place.is_file()), None)
