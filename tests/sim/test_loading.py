"""What a module is made from, and what it says of text that it cannot run."""

import pytest
from watch import line_of, need_nvcc, ptx_kernel, zeros

from warpvet import UsageError, sim

STORE = "st.global.u32 [%out], 7;"
CUDA = "__global__ void fill(int* out) { *out = VALUE; }\n"


def stored_by(module, name="k"):
    out = zeros(1)
    module.launch(name, 1, 1, out)
    return out.item()


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["plain", "byte-order mark"])
def test_ptx_from_text_and_from_a_file(tmp_path, mark):
    text = mark + ptx_kernel(STORE)
    path = tmp_path / "kernel.ptx"
    path.write_text(text, encoding="utf-8", newline="\r\n")
    for source in (text, path, str(path)):
        module = sim.Module(source)
        assert module.kernels == ["k"]
        assert stored_by(module) == 7


@pytest.mark.parametrize(("encoding", "newline"), [("utf-16", "\r\n"), ("latin-1", "\n"), ("utf-8", "\r")])
def test_ptx_as_other_systems_save_it(tmp_path, encoding, newline):
    path = tmp_path / "KERNEL.PTX"
    text = "// Café\n" + ptx_kernel(STORE)
    path.write_text(text, encoding=encoding, newline=newline)
    assert stored_by(sim.Module(str(path))) == 7
    path.write_text(text.replace(", 7", ", %absent"), encoding=encoding, newline=newline)
    with pytest.raises(UsageError, match=rf"line {line_of(text, STORE)}\b"):
        sim.Module(str(path))


def test_cuda_file_with_its_extension_in_capitals(tmp_path):
    need_nvcc()
    (tmp_path / "FILL.CU").write_text(CUDA)
    assert stored_by(sim.Module(str(tmp_path / "FILL.CU"), nvcc_flags=["-DVALUE=7"]), "fill") == 7


def test_flags_in_one_string():
    with pytest.raises(UsageError, match=r"such as \['-O2', '-DVALUE=7'\]"):
        sim.Module(CUDA, nvcc_flags="-O2 -DVALUE=7")


def test_cuda_from_text_with_flags():
    need_nvcc()
    module = sim.Module(CUDA, "sm_100a", ["-DVALUE=7"])
    assert ".target sm_100a" in module.ptx
    assert stored_by(module, "fill") == 7


def test_finding_calls_a_cpp_kernel_by_its_plain_name():
    module = sim.Module(ptx_kernel("trap;").replace(" k(", " _ZN3foo7productIfEEvPT_("))
    with pytest.raises(sim.Fault, match="^trap: in product, thread 0"):
        stored_by(module, "product")


def test_cuda_that_does_not_compile():
    need_nvcc()
    with pytest.raises(UsageError, match=r"(?s)kernel.cu\(1\).*VALUE"):
        sim.Module(CUDA)


def test_missing_file(tmp_path):
    with pytest.raises(UsageError, match="cannot read .*absent.ptx"):
        sim.Module(tmp_path / "absent.ptx")


@pytest.mark.parametrize("source", [None, 3, b".version 8.8"])
def test_source_that_is_neither_path_nor_text(source):
    with pytest.raises(UsageError, match="a path or from text"):
        sim.Module(source)


def test_unknown_architecture():
    with pytest.raises(UsageError, match="sm_75.*sm_90a"):
        sim.Module(ptx_kernel(STORE), "sm_75")


def test_finding_without_line_information_names_the_ptx_line():
    text = ptx_kernel("st.global.u32 [%out+4], 7;")
    line = line_of(text, "st.global")
    with pytest.raises(sim.Fault, match=rf"^stray-access: .*st.global.u32 at PTX line {line}\b") as caught:
        stored_by(sim.Module(text))
    finding = caught.value.finding
    assert (finding.file, finding.line, finding.ptx_line) == ("", 0, line)


@pytest.mark.parametrize(
    ("instruction", "name"),
    [
        ("frobnicate.b32 %r, %t;", "frobnicate.b32"),
        ("add.sideways.u32 %r, %t, 1;", "add.sideways.u32"),
        ("multimem.ld_reduce.add.u32 %r, [%out];", "multimem.ld_reduce"),
        ("vadd.u32.u32.u32 %r, %t, %t;", "vadd"),
    ],
)
def test_unknown_instruction_matters_only_if_it_is_reached(instruction, name):
    text = ptx_kernel(f"{STORE}\nsetp.eq.u32 %p, %t, 1;\n@%p {instruction}")
    module = sim.Module(text)
    assert stored_by(module) == 7
    out = zeros(1)
    with pytest.raises(sim.Unsupported, match=rf"{name}.*line {line_of(text, instruction)}\b"):
        module.launch("k", 1, 2, out)
    assert out.item() == 0


def test_unsupported_kernel_does_not_spoil_its_module():
    module = sim.Module(ptx_kernel(STORE) + ".visible .entry paired() .blocksareclusters { ret; }\n")
    assert stored_by(module) == 7
    with pytest.raises(sim.Unsupported, match="cluster"):
        module.launch("paired", 2, 1)


@pytest.mark.parametrize(
    "statement",
    [
        "add.u32 %r, %t, ;",
        "add.u32 %r, %t;",
        "add.u32 %r, %t, %t, %t;",
        "add.u32 %r, %undeclared, 1;",
        "add.u32 5, %t, 1;",
        "add.u32 %r, %p, 1;",
        "bra nowhere;",
        "@%t ret;",
        "ld.global.u32 %r, [%out;",
        "ld.global.u32 %r, %out;",
        "ld.global.v2.u32 {%r}, [%out];",
        "mov.f32 %r, 0f3F80;",
        "mov.u32 %r, `;",
        "mov.u32 %r, \0;",
        "tcgen05.wait::ld.sync.aligned;",
    ],
)
def test_malformed_statement(statement):
    text = ptx_kernel(statement)
    with pytest.raises(UsageError, match=rf"line {line_of(text, statement)}\b"):
        sim.Module(text)


def test_every_truncation_of_a_kernel_names_a_line():
    text = ptx_kernel(STORE)
    for end in range(text.index(".visible") + 1, text.rindex("}")):
        if text[:end].rstrip().endswith(")"):
            continue  # A header with no body is a declaration.
        last = text[:end].rstrip().count("\n") + 1
        with pytest.raises(UsageError, match=rf"line ({last}|{last + 1})\b"):
            sim.Module(text[:end])


@pytest.mark.parametrize("text", ["", "\n", "hello", "/* never closed\n"])
def test_text_that_is_not_ptx(text):
    with pytest.raises(UsageError, match=r"line \d"):
        sim.Module(text)
