"""Works out the files that one worker may read."""

import os
import pwd
from collections.abc import Collection, Iterable
from pathlib import Path

from warpvet.protocol.messages import Sight
from warpvet.sandbox import installation
from warpvet.sandbox.modules import entries_of, modules_named


def sight_of(
    names: Iterable[str], search_path: Iterable[str], granted: Iterable[str], hidden: Collection[Path]
) -> Sight:
    """For code that uses these names. What is `hidden` stays so inside any folder, unless it is itself `granted`."""
    given = {Path(path).absolute() for path in granted}
    secrets = {path.resolve() for path in hidden} - {path.resolve() for path in given}
    paths = installation.installed_paths()
    folders = {*map(Path, search_path), *installation.source_folders()}
    # A caller of assert_conforms has Python's own library on its search path too.
    projects = {folder for folder in folders if paths.isdisjoint([folder, *folder.parents])}
    sight = Sight(listable=sorted(map(str, projects)), home=_home())
    _add(sight, [*paths, *modules_named(names, projects, secrets | paths), *given], secrets)
    return sight


def _add(sight: Sight, paths: Iterable[Path], secrets: set[Path]) -> None:
    """A folder that holds a secret is replaced by its other entries, since Landlock can only add to what is seen."""
    holders = {parent for secret in secrets for parent in secret.parents}
    for path in paths:
        real = Path(os.path.realpath(path))
        if real in holders:
            sight.listable.append(str(path))
            # A cached module gives its source away, and a link in a folder grants nothing that the folder did not.
            others = (one for one in entries_of(path) if one.name != "__pycache__" and not one.is_symlink())
            _add(sight, others, secrets)
        elif secrets.isdisjoint([real, *real.parents]):
            sight.readable.append(str(path))


def _home() -> str:
    try:
        return os.path.realpath(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:
        return ""
