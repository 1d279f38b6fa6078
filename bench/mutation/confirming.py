"""Asks a witness of the compiled mutant on the simulator, to check the emulator that found it."""

import importlib.util
import re
import tempfile
from pathlib import Path

from ledger import Record

from mutation.mutants import Mutant
from mutation.running import Results, Scene, poisoned_memory
from mutation.trials import Trial
from mutation.witnesses import Search
from warpvet import sim


def _run_compiled(source: str, scene: Scene) -> Results:
    # Triton reads a kernel's source from its file.
    with tempfile.TemporaryDirectory() as folder, sim.triton_target():
        (path := Path(folder) / "kernel.py").write_text(re.sub(r"\w+\.is_cuda", "True", source))
        spec = importlib.util.spec_from_file_location("kernel", path)
        assert spec and spec.loader
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return scene.run(module.ModelNew)


def can_be_confirmed(mutant: Mutant) -> bool:
    return not {"hollow", "config"} & mutant.witness.keys()


def confirm(mutant: Mutant) -> Record:
    """`shows` is how the compiled mutant differs from the emulated parent, or None."""
    with poisoned_memory():
        question = Search(mutant.parent).question(Trial(**mutant.witness))
        assert question is not None
        try:
            shows = question.difference(_run_compiled(mutant.pair.kernel, question.scene))
        except sim.Fault as fault:
            shows = fault.finding.kind
        except RuntimeError as error:
            if mutant.effect != "grid-limit":
                raise
            shows = str(error)
    return {"name": mutant.name, "effect": mutant.effect, "shows": shows}
