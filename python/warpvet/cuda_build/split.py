"""Splits a .cu file into its device code, for nvcc, and its host code, for the C++ compiler.

Only the host's half needs PyTorch's headers, and it can use them precompiled. The halves link as any two files do when
one declares a kernel and the other defines it. Whatever is not understood raises Unsplittable.
"""

import dataclasses
import itertools
import re

from warpvet.cuda_build.declarations import Declaration, read_declarations
from warpvet.cuda_build.tokens import Edits, Token, Unsplittable, closer_of, read_tokens

# Each of these means something else, or nothing, once the halves are apart.
_NEEDS_ONE_FILE = re.compile(r"__CUDACC\w*|__NVCC__|__managed__|cuda\w*Symbol\w*|__CUDA_ARCH_LIST__")
_COPIES_TO_SYMBOL = {"cudaMemcpyToSymbol", "cudaMemcpyToSymbolAsync"}
# The host's half has these under other names, since a header that saw nvcc's would take its compiler for nvcc.
_VERSIONS = {"__CUDACC_VER_MAJOR__": "WARPVET_NVCC_MAJOR", "__CUDACC_VER_MINOR__": "WARPVET_NVCC_MINOR"}
_TORCH_HEADER = re.compile(r"(torch|ATen|c10|pybind11)/")
_DEVICE_HEADER = re.compile(
    r"(cub|thrust|cute|cutlass|cuda|nv)/|cooperative_groups|mma\.h|curand_kernel|cuda_pipe|.*\.cuh"
)
_SHARED_TORCH_HEADER = re.compile(r"c10/(util|macros)/|ATen/(AccumulateType|OpMathType)\.h")
_LIBRARY_HEADER = re.compile(r"cu(da|blas|dnn|rand)\w*\.h|math(_constants)?\.h|float\.h|device_launch_parameters\.h")
_ON_DEVICE = {"__global__", "__device__", "__constant__", "__shared__"}
_FOR_BOTH = {"const", "constexpr", "typedef", "using", "namespace", "static_assert", "struct", "class", "union", "enum"}
_HOST_TYPES = {"Tensor", "TensorOptions", "IntArrayRef", "py", "pybind11", "string", "vector"}
_CLASSES = {"struct", "class", "union"}


@dataclasses.dataclass
class Halves:
    host: str
    device: str
    kernels: set[str]
    has_templates: bool


def split(source: str) -> Halves:
    return _Splitter(source).halves


class _Splitter:
    def __init__(self, source: str) -> None:
        self._source = source
        self._host, self._device = Edits(source), Edits(source)
        self.halves = Halves("", "", set(), False)
        code, directives = read_tokens(source)
        copies = self._lower_copies_to_symbols(code)
        for token in itertools.chain(code, *directives):
            if token.text in _VERSIONS:
                self._host.replace(token, _VERSIONS[token.text])
            elif _NEEDS_ONE_FILE.fullmatch(token.text) and token not in copies:
                raise Unsplittable(f"it uses {token.text}")
        self._lower_launches(code)
        for directive in directives:
            self._share_directive(directive)
        self._share_scope(code)
        self.halves.host, self.halves.device = self._host.text(), self._device.text()
        self._share_symbols(sorted(set(copies.values())))

    def _lower_copies_to_symbols(self, code: list[Token]) -> dict[Token, str]:
        """Each call that names a variable of the device's half, and that name. The host asks for its address."""
        copies: dict[Token, str] = {}
        variables: set[str] = set()
        for one in read_declarations(code):
            if not one.function_name and not _ON_DEVICE.isdisjoint(one.words):
                variables |= one.words
            for call, _, name, comma in zip(*(one.tokens[shift:] for shift in range(4)), strict=False):
                if call.text in _COPIES_TO_SYMBOL and name.text in variables and comma.text == ",":
                    copies[call] = name.text
                    self._host.replace(name, f"warpvet_address_of_{name.text}()")
        return copies

    def _share_symbols(self, names: list[str]) -> None:
        host_words = {token.text for token in read_tokens(self.halves.host)[0]} if names else set()
        for name in names:
            if name in host_words:
                raise Unsplittable(f"host code does more with {name} than copy to it")
            self.halves.host = f"const void* warpvet_address_of_{name}();\n{self.halves.host}"
            self.halves.device += f"\nconst void* warpvet_address_of_{name}() {{ return (const void*)&{name}; }}"

    def _share_directive(self, directive: list[Token]) -> None:
        words = [token.text for token in directive]
        if words[1:2] == ["include"]:
            self._share_include(directive, "".join(words[2:]))
        elif words[1:2] == ["define"]:
            if not _ON_DEVICE.isdisjoint(words):
                raise Unsplittable("a macro declares device code")
            self._lower_launches(directive)
        elif words[1:3] == ["pragma", "unroll"]:
            self._host.remove(directive)

    def _share_include(self, directive: list[Token], named: str) -> None:
        header = named[1:-1]
        is_known = any(one.match(header) for one in (_TORCH_HEADER, _LIBRARY_HEADER))
        if not named.startswith("<") and not is_known:
            raise Unsplittable(f"it includes {named}")
        if _DEVICE_HEADER.match(header):
            self._host.remove(directive)
        elif _TORCH_HEADER.match(header) and not _SHARED_TORCH_HEADER.match(header):
            self._device.remove(directive)

    def _share_scope(self, tokens: list[Token]) -> None:
        for one in read_declarations(tokens):
            texts = [token.text for token in one.head]
            if one.body is not None and ("namespace" in texts or texts == ["extern", '"C"']):
                if texts == ["namespace"]:
                    # A kernel must have one name in both halves.
                    for half in (self._host, self._device):
                        half.replace(one.head[0], "inline namespace warpvet_unnamed")
                self._share_scope(one.body)
            elif "__global__" in texts:
                self._declare_kernel(one)
            elif not self._share_device_code(one) and not _is_for_device_too(one):
                self._device.remove(one.tokens)

    def _declare_kernel(self, kernel: Declaration) -> None:
        name = kernel.function_name
        if name is None or not name.isidentifier():
            raise Unsplittable("it specialises a kernel")
        self.halves.kernels.add(name)
        self.halves.has_templates |= kernel.tokens[0].text == "template"
        linkage = [token for token in kernel.head if token.text in ("static", "inline", "__forceinline__")]
        self._host.remove(linkage)
        self._device.remove(linkage)
        if kernel.body is not None:
            self._host.remove(kernel.body)
            self._host.remove([kernel.tokens[-1]])
            self._host.replace(kernel.tokens[-len(kernel.body) - 2], ";")

    def _share_device_code(self, one: Declaration) -> bool:
        """Takes from the host what only the device can run. False if it holds no device code."""
        words = one.words
        if _ON_DEVICE.isdisjoint(token.text for token in one.tokens):
            return False
        if _ON_DEVICE.isdisjoint(words):
            if one.body is None or _CLASSES.isdisjoint(words) or one.function_name:
                raise Unsplittable("host code holds device code")
            for member in read_declarations(one.body):
                self._share_device_code(member)
        elif "virtual" in words or "__global__" in words:
            raise Unsplittable("a class has a kernel or a virtual device function")
        elif "__host__" not in words:
            self._host.remove(one.tokens)
        elif words.isdisjoint({"inline", "__inline__", "__forceinline__", "constexpr"}):
            # nvcc compiles it for the host too.
            self._host.replace(next(token for token in one.head if token.text == "__host__"), "inline")
        return True

    def _lower_launches(self, tokens: list[Token]) -> None:
        """`kernel<<<shape>>>(arguments)` becomes `(push(shape) ? void() : kernel(arguments))`, as it does in nvcc."""
        for index in (at for at, token in enumerate(tokens) if token.text == "<<<"):
            last = index + 1
            while [token.text for token in tokens[last - 3 : last + 1]] != [">", ">", ">", "("]:
                if last >= len(tokens):
                    raise Unsplittable("a launch has no arguments")
                last = closer_of(tokens, last) + 1 if tokens[last].text == "(" else last + 1
            shape = tokens[index + 1 : last - 3]
            spelt = "".join(
                " " * (token.start > before.end) + token.text
                for before, token in itertools.pairwise([tokens[index], *shape])
            )
            self._host.remove(tokens[index:last])
            self._host.prefix(
                tokens[_start_of_callee(tokens, index)], f"(__cudaPushCallConfiguration({spelt}) ? void() : "
            )
            self._host.prefix(tokens[closer_of(tokens, last)], ")")


def _is_for_device_too(one: Declaration) -> bool:
    if not _HOST_TYPES.isdisjoint(token.text for token in one.tokens):
        return False
    if one.function_name:
        return not one.words.isdisjoint({"constexpr", "typedef", "using", "static_assert"})
    return not _FOR_BOTH.isdisjoint(one.words)


def _start_of_callee(tokens: list[Token], launch: int) -> int:
    index, angles, parentheses = launch, 0, 0
    while index > 0:
        index -= 1
        text = tokens[index].text
        parentheses += {")": 1, "(": -1}.get(text, 0)
        angles += 0 if parentheses else {">": 1, "<": -1}.get(text, 0)
        if angles or parentheses or text in ("<", "::", "##"):
            continue
        if text == "(" or (tokens[index].is_word and tokens[index - 1].text not in ("::", "##")):
            return index
        if not tokens[index].is_word:
            break
    raise Unsplittable("a launch names its kernel in an unusual way")
