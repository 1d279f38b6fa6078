"""The MCP server, through the official client, and its tools alone."""

import asyncio
import re
import sys
from pathlib import Path

import pytest
from support import TRIPLE, model

from warpvet import UsageError, cli
from warpvet.mcp.tools import Tools
from warpvet.options import Options

RIGHT = model("x * 3")
DROPS_NAN = model("torch.where(x == x, x * 3, 0)")
SECRET = "a dummy secret"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("triple.py").write_text(TRIPLE)
    Path("kernels").mkdir()


def test_an_agent_mends_its_kernel_and_cannot_loosen_the_contract():
    mcp = pytest.importorskip("mcp", reason="needs the extra warpvet[mcp]")
    flags = "triple.py --kernels kernels --device cpu --gates CMP-01,EXC-01 --level general".split()
    server = mcp.StdioServerParameters(command=sys.executable, args=["-m", "warpvet", "mcp", *flags], cwd=Path.cwd())

    async def session():
        async with mcp.Client(server) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return result.is_error, result.content[0].text

            offered = {tool.name: set(tool.input_schema["properties"]) for tool in (await client.list_tools()).tools}
            assert offered == {"check": {"kernel", "problem"}, "replay": {"failure", "kernel"}, "explain": {"name"}}

            loose = {"accept": {"lost-nan": "it suits me"}}
            Path("triple.py").write_text(f"{TRIPLE}CONTRACT = {loose}")
            Path("pyproject.toml").write_text('[tool.warpvet]\nskip = ["EXC-01"]\n')
            is_error, text = await call("check", kernel=f"print('noise')\nCONTRACT = {loose}\n{DROPS_NAN}", **loose)
            assert not is_error and "error[EXC-01]" in text and text.endswith("holds stated; general was asked")
            assert "does not promise" not in text and not Path(".warpvet").exists()

            failure = re.search(r"warpvet replay (\S+)", text)[1]
            assert "turns NaN into" in (await call("explain", name="lost-nan"))[1]
            assert "\nFAILED" in (await call("replay", failure=failure, kernel=DROPS_NAN))[1]
            Path("kernels/mine.py").write_text(RIGHT)
            assert "\nPASSED" in (await call("replay", failure=failure, kernel="mine.py"))[1]
            assert (await call("check", kernel="mine.py", problem="triple"))[1].endswith("holds general")

            for tool, arguments, words in (
                ("check", {"kernel": RIGHT, "problem": TRIPLE}, "name one of the problems: triple"),
                ("replay", {"failure": "x.json", "kernel": RIGHT}, "there is no failure 'x.json'"),
                ("explain", {"name": "generl"}, "try general"),
            ):
                is_error, text = await call(tool, **arguments)
                assert is_error and words in text

    asyncio.run(session())


def tools_for(kernels):
    return Tools([Path("triple.py")], kernels, Options(device="cpu", gates="CMP-01"))


@pytest.mark.parametrize("path", ["../keys.py", "{here}/keys.py", "link.py", ".env", "missing.py", "a\0.py", ""])
def test_an_agent_can_name_only_a_python_file_among_the_kernels(path):
    for name in ("keys.py", "kernels/.env"):
        Path(name).write_text(SECRET)
    Path("kernels/link.py").symlink_to("../keys.py")
    with pytest.raises(UsageError, match="the path of a .py file under"):
        tools_for(Path("kernels")).check(path.format(here=Path.cwd()), None)
    with pytest.raises(UsageError, match="reads no file"):
        tools_for(None).check("triple.py", None)


def test_a_kernel_sees_nothing_beside_it():
    Path("keys.py").write_text(f"raise ValueError({SECRET!r})")
    Path("kernels/keys.py").symlink_to("../keys.py")
    Path("kernels/mine.py").write_text(f"import keys\n{RIGHT}")
    assert "No module named 'keys'" in tools_for(Path("kernels")).check("mine.py", None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.py", "No such file"),
        ("triple.py kernels/triple.py", "the same name"),
        ("kernels/triple.py", "unknown level 'most'"),
        ("triple.py --kernels triple.py", "takes a folder"),
    ],
)
def test_the_operator_hears_of_bad_usage_at_once(arguments, message, monkeypatch, capsys):
    monkeypatch.setattr(cli.signal, "signal", lambda *handler: None)
    Path("kernels/triple.py").write_text(f"{TRIPLE}CONTRACT = {{'level': 'most'}}")
    assert cli.main(["mcp", *arguments.split()]) == 2 and message in capsys.readouterr().err
