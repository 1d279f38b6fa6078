"""An extension that was built for the simulator goes to a worker as the call that built it."""

import dataclasses
import functools
import importlib
import os
import types
from typing import Any

BUILDERS = "torch.utils.cpp_extension"


@dataclasses.dataclass
class Recipe:
    builder: str
    settings: dict[str, Any]
    # The Python file that made the call.
    caller: str

    def build(self) -> Any:
        return getattr(importlib.import_module(BUILDERS), self.builder)(**self.settings, warpvet_caller=self.caller)

    def files(self) -> list[str]:
        sources = self.settings.get("sources", [])
        return [self.caller, *map(os.path.dirname, sources), *(self.settings.get("extra_include_paths") or [])]


def attach(recipe: Recipe, module: Any) -> None:
    if isinstance(module, types.ModuleType):
        for name, function in vars(module).items():
            if isinstance(function, functools.partial):
                vars(function)["warpvet_origin"] = module, name
        vars(module)["warpvet_recipe"] = recipe


def reduce(value: Any, files: set[str]) -> Any:
    if isinstance(value, functools.partial) and "warpvet_origin" in vars(value):
        return getattr, vars(value)["warpvet_origin"]
    if isinstance(value, types.ModuleType) and (recipe := vars(value).get("warpvet_recipe")):
        files.update(filter(os.path.exists, recipe.files()))
        return Recipe.build, (recipe,)
    return None
