"""Decides whether a mutant passes the stock test, and seeks an input on which it differs from its parent."""

import dataclasses
import math
import warnings

import torch
from torch import Tensor

from mutation.catalogue import Parent
from mutation.emulator.launch import Emulated
from mutation.emulator.memory import Fault, Machine
from mutation.running import Problem, Results, Scene
from mutation.trials import Trial, trials_for

# As shares of a result's largest value: the most that a right answer may be off, and the least that a wrong one is.
AGREES = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
DIFFERS = {torch.float32: 2e-4, torch.float16: 2e-2, torch.bfloat16: 0.16}
# The most work that a trial may cost its parent. Only mutants of a grid are worth the dear ones.
_CHEAP, _DEAR = 1e6, 1e7
_STOCK_DRAWS = 5


def error_of(found: Tensor, truth: Tensor) -> float:
    """As a share of the truth's largest finite value. NaN and Inf must be where the truth has them."""
    if found.shape != truth.shape:
        return math.inf
    if not truth.is_floating_point() or not truth.numel():
        return 0.0 if torch.equal(found, truth) else math.inf
    wide = found.double()
    gaps = (wide - truth).abs().masked_fill((wide == truth) | (wide.isnan() & truth.isnan()), 0)
    scale = max(truth.nan_to_num(0, 0, 0).abs().max().item(), torch.finfo(found.dtype).tiny, 1e-30)
    return float(gaps.nan_to_num(math.inf, math.inf).max().item() / scale)


@dataclasses.dataclass
class Question:
    """A trial, with those of its results on which the parent and the reference both agree with the truth."""

    scene: Scene
    work: int
    parents: Results
    truths: Results

    def difference(self, found: Results) -> str | None:
        for name, truth in self.truths.items():
            ours, parents = found[name], self.parents[name]
            if ours.dtype != parents.dtype:
                return name
            if not torch.equal(ours, parents) and error_of(ours, truth) > DIFFERS.get(ours.dtype, 0):
                return name
        return None


class Search:
    """Use it inside `poisoned_memory`."""

    def __init__(self, parent: Parent) -> None:
        self.problem = Problem(parent.problem, parent.has_backward)
        self._parent = parent
        self.kernel = Emulated(parent.kernel)
        self.questions: list[Question] = []
        scenes = [self.problem.scene(Trial(seed=draw)) for draw in range(_STOCK_DRAWS)]
        scenes = [dataclasses.replace(scene, differentiates=False) for scene in scenes]
        self._stock = [(scene, scene.run(self.problem.model)) for scene in scenes]

    def attributes(self) -> dict[str, float]:
        model = self.kernel.names["ModelNew"](*self._stock[0][0].arguments)
        return {name: value for name, value in vars(model).items() if type(value) in (int, float)}

    def prepare(self, seed: int) -> None:
        seen = []
        for trial in trials_for(self.problem.stated, self._parent.has_backward, self.problem.elements, seed):
            if trial not in seen and self._bears(trial) and (question := self.question(trial)):
                self.questions.append(question)
            seen.append(trial)

    def _bears(self, trial: Trial) -> bool:
        """Whether the parent has what a trial of one change would vary."""
        stated = self._stock[0][0]
        lacks = {
            "integers": all(one.is_floating_point() for one in stated.inputs),
            "other_weights": not stated.weights,
            "config": "autotune" not in self._parent.kernel,
        }
        changed = list(trial.to_dict())
        return len(changed) != 1 or not lacks.get(changed[0], False)

    def question(self, trial: Trial) -> Question | None:
        """None if the reference or the parent refuses the trial, or if it costs too much."""
        self.kernel.machine = machine = Machine(_DEAR, config=trial.config)
        try:
            with warnings.catch_warnings(action="ignore"):
                scene = self.problem.scene(trial)
                parents = scene.run(self.kernel.names["ModelNew"])
                if trial.hollow:
                    return Question(scene, machine.work, {}, {})
                references, truths = scene.run(self.problem.model), scene.run(self.problem.model, torch.float64)
        except Exception:
            return None
        settled = {
            name: truth
            for name, truth in truths.items()
            if max(error_of(parents[name], truth), error_of(references[name], truth))
            <= AGREES.get(parents[name].dtype, 0)
        }
        # A parent that is wrong in its output is no measure of anything else.
        is_right = all(name in settled for name in truths if name.startswith("output"))
        return Question(scene, machine.work, parents, settled) if is_right else None

    def passes_stock_test(self, mutant: Emulated) -> bool:
        for scene, expected in self._stock:
            mutant.machine = Machine(_DEAR, lenient=True)
            try:
                found = scene.run(mutant.names["ModelNew"])
            except Exception:
                return False
            for name, wanted in expected.items():
                if name.startswith("output") and not _is_close(found[name], wanted):
                    return False
        return True

    def witness(self, mutant: Emulated, thorough: bool) -> tuple[str, Trial] | None:
        for question in self.questions:
            if (thorough or question.work <= _CHEAP) and (effect := self.effect(mutant, question)):
                return effect, question.scene.trial
        return None

    def effect(self, mutant: Emulated, question: Question) -> str | None:
        """How the mutant differs. An exception of its own is a refusal and no wrong answer, so it does not count."""
        trial = question.scene.trial
        mutant.machine = Machine(10 * question.work + _CHEAP, config=trial.config)
        try:
            found = question.scene.run(mutant.names["ModelNew"])
        except Fault as fault:
            is_far = trial.hollow and max(one.numel() for one in question.scene.inputs + question.scene.weights) > 2**31
            return "index-overflow" if is_far and str(fault).startswith("stray") else str(fault)
        except Exception:
            return None
        name = question.difference(found)
        return name and _EFFECTS[name.split()[0]]


_EFFECTS = {
    "output": "wrong-output",
    "gradient": "wrong-gradient",
    "input": "changed-input",
    "incoming": "changed-input",
}


def _is_close(found: Tensor, wanted: Tensor) -> bool:
    alike = found.shape == wanted.shape and found.dtype == wanted.dtype
    return alike and torch.allclose(found, wanted, rtol=1e-2, atol=1e-2)
