"""Offers the tools through the Model Context Protocol. The docstrings below are what the agent reads."""

import contextlib
from collections.abc import Iterator

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from warpvet._native import UsageError
from warpvet.mcp.tools import Tools
from warpvet.report import explain as explanations

_INSTRUCTIONS = """\
warpvet judges a GPU kernel against a PyTorch problem, on many more inputs than the problem's own.
A kernel is one Python file with a class ModelNew, which takes and returns what the problem's Model does.
Call check, mend the cause of the first error, try the mend with replay, and finish with a check that says PASSED.
"""


def make_server(tools: Tools, version: str) -> MCPServer:
    given = "its whole source" + (f", or the path of a .py file under {tools.kernels}" if tools.kernels else "")
    setting = f"The problems are: {', '.join(tools.problems)}. Give a kernel as {given}."
    server = MCPServer("warpvet", instructions=_INSTRUCTIONS + setting, version=version, log_level="WARNING")

    def check(kernel: str, problem: str | None = None) -> str:
        """Judges a kernel. Each error has its line where that is known, a small failing input, and advice.
        The last line says PASSED, FAILED or INCONCLUSIVE. `problem` may be left out if there is only one."""
        with _as_tool_errors():
            return tools.check(kernel, problem)

    def replay(failure: str, kernel: str) -> str:
        """Asks one failing input of a mended kernel, which is quicker than check. `failure` is the name that check
        gave after `warpvet replay`."""
        with _as_tool_errors():
            return tools.replay(failure, kernel)

    def explain(name: str | None = None) -> str:
        """Describes a gate (CMP-01), a kind of finding (lost-nan), a level (general) or a word of a contract.
        With no name, it lists them all."""
        with _as_tool_errors():
            return explanations.explain(name)

    harmless = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    for tool, more in ((check, setting), (replay, f"Give a kernel as {given}."), (explain, "")):
        description = " ".join(f"{tool.__doc__} {more}".split())
        server.add_tool(tool, description=description, annotations=harmless, structured_output=False)
    return server


@contextlib.contextmanager
def _as_tool_errors() -> Iterator[None]:
    """The SDK hides the words of any other exception from the agent."""
    try:
        yield
    except UsageError as error:
        raise ToolError(str(error)) from None
