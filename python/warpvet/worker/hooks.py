"""Checks that a library still has the private names that we call or replace, and replaces those of optional ones."""

import contextlib
import functools
import importlib.util
import inspect
import pkgutil
import sys
import types
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from typing import Any

from warpvet.worker.failures import Obstacle

_Context = Callable[[], contextlib.AbstractContextManager[Any]]


def require_hooks(names: str) -> None:
    """Each name is written as `module:attribute`. Without this, a missing one would pass for the kernel's fault."""
    for name in names.split():
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            raise Obstacle(_lack(name)) from None


def _lack(name: str) -> str:
    library = name.partition(":")[0].partition(".")[0]
    version = getattr(sys.modules.get(library), "__version__", "")
    return f"{library} {version} lacks {name.replace(':', '.')}, which warpvet needs"


class Hooks:
    """Changes a library as the kernel imports it. Importing it ahead would cost every other kernel seconds."""

    def __init__(self, refuse: Callable[[str], Exception] | None = None, entry: str = "") -> None:
        """With no `refuse`, a name that this version lacks is passed over, and the library works as it would alone.

        A module that is imported already may be of no use to the kernel. What it lacks stops only a call of `entry`.
        """
        self._refuse = refuse
        self._entry = entry

    def replace(self, place: str, make: Callable[[Any], Any]) -> None:
        """`place` is `module:attribute`, and `make` is given what is there now."""
        module, _, path = place.partition(":")
        *owners, name = path.split(".")
        can_wait = bool(self._entry) and module in sys.modules

        def refuse(*args: Any, **kwargs: Any) -> None:
            if self._refuse is not None:
                raise self._refuse(_lack(place)) from None

        def change() -> None:
            try:
                owner = functools.reduce(getattr, owners, sys.modules[module])
                old = getattr(owner, name)
            except AttributeError:
                return Hooks().set(self._entry, refuse) if can_wait else refuse()
            is_static = isinstance(inspect.getattr_static(owner, name, None), staticmethod)
            setattr(owner, name, staticmethod(make(old)) if is_static else make(old))

        after_import(module, change)

    def set(self, place: str, value: Any) -> None:
        self.replace(place, lambda old: value)

    def wrap(self, place: str, wrapper: Callable[..., Any]) -> None:
        """`wrapper` is called with the function that it replaces, and then with the arguments."""
        self.replace(place, lambda old: functools.wraps(old)(lambda *args, **kwargs: wrapper(old, *args, **kwargs)))

    def surround(self, place: str, context: _Context) -> None:
        def surrounded(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            with context():
                return function(*args, **kwargs)

        self.wrap(place, surrounded)


def after_import(module: str, action: Callable[[], object]) -> None:
    @contextlib.contextmanager
    def then_act() -> Iterator[None]:
        yield
        action()

    if module in sys.modules:
        action()
    else:
        around_import(module, then_act)


def around_import(module: str, context: _Context) -> None:
    if _IMPORTS not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTS)
    _IMPORTS.contexts.setdefault(module, []).append(context)


class _Imports:
    def __init__(self) -> None:
        self.contexts: dict[str, list[_Context]] = {}
        self._sought: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.contexts or name in self._sought:
            return None
        self._sought.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._sought.remove(name)
        if spec is not None and spec.loader is not None:
            vars(spec.loader)["exec_module"] = functools.partial(self._run, spec.loader.exec_module)
        return spec

    def _run(self, run: Callable[[types.ModuleType], None], module: types.ModuleType) -> None:
        with contextlib.ExitStack() as stack:
            # The last is outermost, so hooks are put in place in the order in which they were given.
            for context in reversed(self.contexts.get(module.__name__, [])):
                stack.enter_context(context())
            run(module)


_IMPORTS = _Imports()
