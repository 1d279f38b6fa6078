"""What a worker imports after the fork, every check pays for again."""

from pathlib import Path

from support import PLANTED

from warpvet.fork_server import shared_fork_server
from warpvet.judge import judge_sources
from warpvet.options import Options
from warpvet.source import Source

# The collector no longer lists what the fork server froze. One import comes before the count and one after it, to
# show that both are seen.
COUNTING = """
import gc, sched, sys
if not hasattr(sys, "imports"):
    sys.imports = open("imports", "a", buffering=1)
    print(*(one.__name__ for one in gc.get_objects() if type(one) is type(sys)), file=sys.imports)
    sys.addaudithook(lambda event, about: event == "import" and print(about[0], file=sys.imports))
import netrc
"""


def test_the_workers_of_a_triton_check_import_next_to_nothing():
    imported = {}

    def read(gate):
        lists = Path(shared_fork_server().folder).glob("*/*/imports")
        imported.update({path.parent.name: set(path.read_text().split()) for path in lists})

    names = "problems/scale.py", "triton/scale_twin.py"
    sources = [Source(name, (PLANTED / name).read_text() + COUNTING) for name in names]
    assert judge_sources(*sources, Options(device="sim"), on_gate=read).verdict == "pass"
    for role in ("oracle", "candidate"):
        assert imported[role] >= {"sched", "netrc"} and len(imported[role]) <= 8, imported
