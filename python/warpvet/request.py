"""One request to the native judge."""

import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from warpvet import _native
from warpvet.contract import declared_in, terms_of
from warpvet.cuda_build import headers
from warpvet.folders import REPLAY_FOLDER, build_folder, builds_extensions, builds_root, own_extensions, remove_folder
from warpvet.fork_server import shared_fork_server
from warpvet.options import Options
from warpvet.programs import Program
from warpvet.protocol.messages import CheckRequest, Sight, WorkerSettings
from warpvet.sandbox.environment import values_of
from warpvet.sandbox.sight import sight_of


class CheckFolder:
    """It holds the workers' folders. Requests about one kernel that share it compile nothing twice."""

    def __init__(self) -> None:
        self._path = ""

    def within(self, parent: str) -> str:
        self._path = self._path or os.path.join(parent, uuid.uuid4().hex)
        return self._path

    def close(self) -> None:
        remove_folder(self._path)


def ask_judge(
    problem: Program,
    kernel: Program,
    options: Options,
    on_gate: Callable[[str], object] = str,
    time_limit: float | None = None,
    shared_folder: CheckFolder | None = None,
    **more: Any,
) -> dict[str, Any]:
    """The native report. `time_limit` takes the place of the options' own. `more` holds other fields of the request."""
    contract = options.project | declared_in(problem.code.source or "") | options.declared()
    try:
        fork_server = shared_fork_server()
    except OSError as error:
        reason = f"no worker process could be started: {error.strerror}"
        return _native.unjudged(reason) | {"guards": {}, "hindrance": "no-worker", "contract": contract}
    folder = shared_folder or CheckFolder()

    def sight(program: Program, *hidden: Path | None) -> Sight:
        # A replay file holds a problem's source.
        replays = [folder / REPLAY_FOLDER for folder in map(Path, [os.curdir, *options.allow_read])]
        other_checks = [Path(fork_server.folder), builds_root(), *filter(os.path.isdir, replays)]
        granted = [*options.allow_read, *program.needs]
        return sight_of(program.names, program.code.search_path, granted, [*other_checks, *filter(None, hidden)])

    problem_sight, kernel_sight = sight(problem), sight(kernel, problem.file)
    environment = values_of(options.pass_env)
    kernel_text = _building_code(kernel, kernel_sight)
    if options.device != "cpu" and builds_extensions(kernel_text) and (precompiled := headers.precompile()):
        kernel_sight.readable.append(str(precompiled))
        environment[headers.VARIABLE] = str(precompiled)
    request = CheckRequest(
        problem=problem.code,
        kernel=kernel.code,
        problem_sight=problem_sight,
        kernel_sight=kernel_sight,
        settings=WorkerSettings(
            device=options.device,
            arch=options.arch,
            environment=environment,
            size_limit=max(1, int(options.max_size * 2**30)) if options.max_size else 0,
        ),
        folder=folder.within(fork_server.folder),
        build_folder=build_folder(kernel_text) or "",
        policy=options.policy(contract),
        terms=terms_of(contract),
        seed=options.seed,
        fail_fast=options.fail_fast,
        timeout=options.timeout,
        time_limit=options.time_limit if time_limit is None else time_limit,
        memory_limit=int(options.memory * 2**30),
        timed_calls=options.time,
        **more,
    )
    try:
        found = fork_server.native.check(request, on_gate)
    except _native.UsageError as error:
        # The user may not know that the project declares anything.
        inherited = [word for word, value in options.project.items() if contract[word] is value]
        raise (
            _native.UsageError(f"{error} (pyproject.toml declares {', '.join(inherited)})") if inherited else error
        ) from None
    finally:
        if shared_folder is None:
            folder.close()
    fork_server.has_served |= bool(found["guards"])
    if found["hindrance"] == "no-worker" and not found["guards"] and (cause := fork_server.last_words()):
        found["reason"] += f": {cause}"
    return found | {"contract": contract}


def _building_code(kernel: Program, sight: Sight) -> str:
    """The text that may build an extension: a file and the modules beside it, or the calls that this process made."""
    beside = [path for path in map(Path, sight.readable) if str(path.parent) in kernel.code.search_path]
    modules = (path.read_text(errors="replace") for path in beside if path.suffix == ".py" and os.access(path, os.R_OK))
    return "".join(sorted(own_extensions) if kernel.code.source is None else [kernel.code.source, *sorted(modules)])
