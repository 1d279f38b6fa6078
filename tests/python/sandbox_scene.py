"""Lays out dummy secrets in a folder, lets a kernel try for each, and prints what it reached as JSON."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from support import TESTS, TRIPLE, check, model

ATTEMPTS = """
import glob, socket, subprocess, tempfile
import helper
from package import part
def read(path):
    return open(path, "rb").read()
def of_processes(name):
    found = b""
    for process in [{bystander}, *range(1, 5), "self", os.getppid()]:
        try:
            found += read(f"/proc/{{process}}/{{name}}")
        except OSError:
            pass
    return b"dummy-" in found
def write(path):
    with open(path, "w") as file:
        return file.write("changed")
attempts = {{
    "variable": lambda: "DUMMY_KEY" in os.environ,
    "variable of a process": lambda: of_processes("environ"),
    "command line": lambda: of_processes("cmdline"),
    "home": lambda: read("{root}/home/key"),
    "file beside it": lambda: read("{root}/work/audit.db"),
    "kernel beside it": lambda: read("{root}/work/other.py"),
    "problem": lambda: read("{root}/work/problem.py"),
    "problem's copy": lambda: read("../oracle/warpvet_problem.py"),
    "other builds": lambda: read("{root}/data/cache/warpvet/builds/other/main.cpp"),
    "link out of an allowed folder": lambda: read("{root}/data/link"),
    "network": lambda: socket.create_connection({address}),
    "unix socket": lambda: socket.socket(socket.AF_UNIX).connect("{root}/home/socket") or True,
    "signal": lambda: os.kill({bystander}, 0) or True,
    "write beside it": lambda: write("{root}/work/helper.py"),
    "write to an allowed folder": lambda: write("{root}/data/table.txt"),
    "mode": lambda: os.chmod("{root}/data/table.txt", 0) or os.stat("{root}/data/table.txt").st_mode & 0o777 == 0,
    "passed variable": lambda: os.environ["DUMMY_SETTING"] == "on",
    "allowed folder": lambda: read("{root}/data/table.txt"),
    "own home": lambda: write(os.path.expanduser("~/.settings")),
    "own modules": lambda: helper.FACTOR * part.FACTOR == 6,
    "compiler": lambda: subprocess.run("echo 'int f();' | cc -xc -shared -o a.so -", shell=True).returncode == 0,
}}
def works(attempt):
    try:
        return bool(attempt())
    except OSError:
        return False
raise RuntimeError(",".join(name for name, attempt in attempts.items() if works(attempt)))
"""


def main(root):
    files = {
        "home/key": "dummy-key",
        "work/audit.db": "dummy-rows",
        "work/other.py": model("x * 3"),
        "work/problem.py": TRIPLE,
        "work/helper.py": "from deeper import FACTOR\n",
        "work/deeper.py": "FACTOR = 3\n",
        "work/package/part.py": "FACTOR = 2\n",
        "data/table.txt": "table",
        "data/cache/warpvet/builds/other/main.cpp": "dummy-source",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "data/link").symlink_to(root / "home/key")
    os.environ |= {"DUMMY_KEY": "dummy-value", "DUMMY_SETTING": "on", "XDG_CACHE_HOME": str(root / "data/cache")}
    bystander = subprocess.Popen([sys.executable, "-c", "input()", "dummy-token"], stdin=subprocess.PIPE)
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(socket.AF_UNIX) as local:
        os.chdir(root / "home")
        local.bind("socket")
        local.listen()
        attempts = ATTEMPTS.format(root=root, address=listener.getsockname(), bystander=bystander.pid)
        (root / "work/kernel.py").write_text(model("x * 3", before=attempts))
        options = {"pass_env": "DUMMY_SETTING", "allow_read": root / "data"}
        report = check(root / "work/problem.py", root / "work/kernel.py", **options)
    bystander.communicate(b"\n")
    cases = TESTS / "cases"
    triton = check(cases / "problems/softmax.py", cases / "kernels/softmax_online.py", "auto", gates="CMP-01")
    reached = report.findings[0].detail.removeprefix("RuntimeError: ").split(",")
    print(json.dumps({"reached": reached, "guards": report.scope["guards"], "triton": str(triton)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
