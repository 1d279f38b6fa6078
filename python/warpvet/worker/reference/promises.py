"""Fits a contract to the problem's arguments, and keeps each probe within it."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch

from warpvet.contract.requirements import size_limits_of
from warpvet.protocol.messages import DimensionRule, Probe, ProblemInfo, SizeLimits, SizeVariable, Terms, ValueRule
from warpvet.worker.devices.jobs import in_native_type
from warpvet.worker.devices.torch_internals import tree_map_only
from warpvet.worker.failures import Contradiction
from warpvet.worker.model.recipe import Placeholder, label_tensors, placeholders_in, take_tensors
from warpvet.worker.model.results import INCOMING_GRADIENT, Labelled
from warpvet.worker.narrow_floats import is_narrow, saturated
from warpvet.worker.reference.float_arguments import floats_in
from warpvet.worker.reference.outline import Outline
from warpvet.worker.reference.problem import Problem, Sizes


class Promises:
    def __init__(self, terms: Terms, problem: Problem, outline: Outline) -> None:
        self._terms, self._problem, self._outline = terms, problem, outline
        self._form, tensors = take_tensors(outline.arguments({}))
        self._labels = label_tensors(self._form, problem.argument_names)
        self._stated = {label: tensor.shape for label, tensor in zip(self._labels, tensors, strict=True)}
        self.stated_sizes = problem.sizes
        # The stated value of each float argument, by its name and whether it is the constructor's.
        self.floats = {
            (name, of_constructor): value
            for of_constructor, arguments, names in (
                (True, problem.at({}).get_init_inputs(), problem.constructor_names),
                (False, self._form, problem.argument_names),
            )
            for name, value in floats_in(arguments, names).items()
        }
        self._fixed = [label for name in terms.fixed for label in self._find("fixed", name)]
        # A fixed tensor of indices or lengths would have to change with these.
        self._held_sizes = {name for label in self._fixed for name in problem.bounds.get(self._labels.index(label), ())}
        # A rule on a size of the problem's source has no axis, and keeps that size's name.
        self._dimensions: list[DimensionRule] = []
        self._ranges: dict[str, list[ValueRule]] = {}
        for dimension in terms.dimensions:
            self._add_dimension(dimension)
        for rule in terms.values:
            self._add_range(rule)

    def narrow(self, info: ProblemInfo) -> None:
        terms = self._terms
        if terms.dtypes and info.dtypes and not {*terms.dtypes} & {*info.dtypes}:
            raise Contradiction(f"dtypes leaves out {' and '.join(info.dtypes)}, which the problem's inputs are in")
        info.int_tolerance = terms.int_tolerance
        for name in terms.may_overwrite:
            info.overwritable += [name] if name == INCOMING_GRADIENT else self._find("may_overwrite", name)
        if self._fixed or self._dimensions:
            info.size_variables = [variable for variable in info.size_variables if self._limit(variable)]

    def allows(self, sizes: Sizes) -> bool:
        if not self._fixed and not self._dimensions:
            return True
        shapes = self._shapes(sizes)
        keeps_fixed = all(shapes[label] == self._stated[label] for label in self._fixed)
        return keeps_fixed and all(_fits(self._size(rule, sizes, shapes), rule.limits) for rule in self._dimensions)

    def fixes(self, label: str) -> bool:
        return label in self._fixed

    def allows_argument(self, name: str, value: float) -> bool:
        rules = [rule for rule in self._terms.values if name in self._floats_named(rule.argument)]
        is_fixed = any(name in self._floats_named(fixed) for fixed in self._terms.fixed)
        return not is_fixed and all(_inside(torch.tensor(value), rule) for rule in rules)

    def mark(self, form: list[Any]) -> list[Any]:
        """Tells the candidate's worker what it must keep, when it makes other values or asks for gradients."""

        def marked(placeholder: Placeholder) -> Placeholder:
            label = self._labels[min(placeholder.index, len(self._labels) - 1)]
            return dataclasses.replace(
                placeholder,
                differentiable=placeholder.index not in self._problem.frozen,
                keeps="values" if label in self._fixed else "range" if label in self._ranges else "nothing",
            )

        return list(tree_map_only(Placeholder, marked, form))

    def enforce(self, probe: Probe, inputs: Labelled, draw_own: Callable[[], Labelled]) -> str:
        """Changes the inputs to fit. If the probe is about something that is not promised, says so instead."""
        own = draw_own() if self._fixed else {}
        for label in self._fixed:
            if probe.plant and not torch.equal(*(in_native_type(one[label]).isfinite() for one in (inputs, own))):
                return f"the contract fixes {label}"
            inputs[label] = own[label]
        for label, rules in self._ranges.items():
            tensor = inputs[label].float() if is_narrow(inputs[label].dtype) else inputs[label]
            if all(_inside(tensor, rule).all() for rule in rules):
                continue
            broken = next(rule.text for rule in rules if not _inside(tensor, rule).all())
            is_own = probe.values.pattern == "native" or not tensor.is_floating_point()
            is_changed = probe.plant or probe.dtype or probe.sizes or probe.integers or probe.scenario != "ordinary"
            if is_own and not is_changed:
                raise Contradiction(f"the problem's own values of {label} break the requirement {broken}")
            if is_own or not tensor.isfinite().all():
                return f"the contract requires {broken}"
            inputs[label] = saturated(_folded(tensor, rules), inputs[label].dtype)
        return ""

    def _floats_named(self, name: str) -> list[str]:
        names = self._problem.argument_names
        name = names[int(name)] if name.isdecimal() and int(name) < len(names) else name
        return [known for known, _ in self.floats if name in (known, known.partition("[")[0])]

    def _find(self, word: str, name: str) -> list[str]:
        """The labels of the tensors that an argument holds."""
        names = self._problem.argument_names[: len(self._form)]
        if name in self._labels:
            return [name]
        if self._floats_named(name) and word != "may_overwrite":
            return []
        if name not in names and not (name.isdecimal() and int(name) < len(self._form)):
            known = ", ".join(names) or "unnamed"
            sizes = (
                f"; the sizes are {', '.join(self._size_names())}" if word == "requires" and self._size_names() else ""
            )
            gradients = f"; {INCOMING_GRADIENT} stands for the incoming gradients" if word == "may_overwrite" else ""
            positions = f"positions 0 to {len(self._form) - 1}" if len(self._form) > 1 else "position 0"
            raise Contradiction(
                f"{word} names an unknown argument '{name}'; the arguments are {known}, "
                f"at {positions}{sizes}{gradients}"
            )
        argument = self._form[names.index(name) if name in names else int(name)]
        labels = [self._labels[placeholder.index] for placeholder in placeholders_in(argument)]
        if not labels and word != "fixed":
            raise Contradiction(f"{word} names the argument '{name}', which is not a tensor")
        return labels

    def _size_names(self) -> list[str]:
        return [name for name in self._problem.sizes if name.isidentifier() and name not in self._labels]

    def _add_dimension(self, rule: DimensionRule) -> None:
        is_size = rule.axis is None and rule.argument in self._size_names()
        for name in [rule.argument] if is_size else self._find("requires", rule.argument):
            if not is_size and (
                rule.axis is None or not -len(self._stated[name]) <= rule.axis < len(self._stated[name])
            ):
                raise Contradiction(
                    f"the requirement {rule.text} names no axis of {name}, whose shape is {[*self._stated[name]]}"
                )
            self._dimensions.append(dataclasses.replace(rule, argument=name))
            if not _fits(stated := self._size(self._dimensions[-1], {}, self._stated), rule.limits):
                raise Contradiction(f"the stated size, {stated}, breaks the requirement {rule.text}")

    def _add_range(self, rule: ValueRule) -> None:
        if rule.argument in self._size_names():
            return self._add_dimension(
                DimensionRule(text=rule.text, argument=rule.argument, limits=size_limits_of(rule))
            )
        for label in self._find("requires", rule.argument):
            self._ranges.setdefault(label, []).append(rule)

    def _shapes(self, sizes: Sizes) -> dict[str, torch.Size]:
        tensors = take_tensors(self._outline.arguments(sizes))[1]
        return self._stated | {label: tensor.shape for label, tensor in zip(self._labels, tensors, strict=False)}

    def _size(self, rule: DimensionRule, sizes: Sizes, shapes: dict[str, torch.Size]) -> int:
        return (self._problem.sizes | sizes)[rule.argument] if rule.axis is None else shapes[rule.argument][rule.axis]

    def _limit(self, variable: SizeVariable) -> bool:
        """Gives it the limits of each dimension that it sets outright. False if it may not change at all."""
        if variable.name in self._held_sizes:
            return False
        doubled = {variable.name: 2 * variable.stated}
        try:
            shapes = self._shapes(doubled)
        except ValueError:
            return True
        limits = variable.limits
        for rule in self._dimensions:
            if (self._size(rule, {}, self._stated), self._size(rule, doubled, shapes)) == (
                variable.stated,
                2 * variable.stated,
            ):
                limits.least, limits.most = max(limits.least, rule.limits.least), min(limits.most, rule.limits.most)
                limits.multiple = math.lcm(limits.multiple, rule.limits.multiple)
                limits.power_of_two |= rule.limits.power_of_two
        return limits.least < limits.most and all(shapes[label] == self._stated[label] for label in self._fixed)


def _fits(size: int, limits: SizeLimits) -> bool:
    is_power = size.bit_count() == 1 or not limits.power_of_two
    return limits.least <= size <= limits.most and size % limits.multiple == 0 and is_power


def _inside(tensor: torch.Tensor, rule: ValueRule) -> torch.Tensor:
    inside = tensor.isfinite()
    if rule.unique and tensor.dim() > 0 and not tensor.is_floating_point():
        inside &= (tensor.sort().values.diff() != 0).all(-1, keepdim=True)
    if rule.low is not None:
        inside &= tensor > rule.low if rule.above_low else tensor >= rule.low
    if rule.high is not None:
        inside &= tensor < rule.high if rule.below_high else tensor <= rule.high
    return inside


def _folded(tensor: torch.Tensor, rules: list[ValueRule]) -> torch.Tensor:
    """What lies outside the range is reflected into it. Clamping would leave most probes with just the two bounds."""
    low = max((rule.low for rule in rules if rule.low is not None), default=-math.inf)
    high = min((rule.high for rule in rules if rule.high is not None), default=math.inf)
    wide = tensor.double()
    if math.isfinite(high - low):
        reflected, middle = high - ((wide - low) % (2 * (high - low)) - (high - low)).abs(), (low + high) / 2
    elif math.isfinite(low):
        reflected, middle = low + (wide - low).abs(), low + max(1, abs(low))
    else:
        reflected, middle = high - (wide - high).abs(), high - max(1, abs(high))

    def inside(values: torch.Tensor) -> torch.Tensor:
        return torch.stack([_inside(values, rule) for rule in rules]).all(0)

    folded = torch.where(inside(tensor), tensor, reflected.to(tensor.dtype))
    return folded.masked_fill_(~inside(folded), middle)
