"""Proposes the edge cases of a problem's integers, masks and float arguments, and puts them into a probe's inputs."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from warpvet.protocol.messages import EdgeCases, FloatArgument, Probe, Values
from warpvet.worker.devices.torch_internals import tree_leaves
from warpvet.worker.model.results import Labelled
from warpvet.worker.reference import integer_changes
from warpvet.worker.reference.definedness import Undefined
from warpvet.worker.reference.float_arguments import other_value
from warpvet.worker.reference.integer_uses import IntegerUses, Use
from warpvet.worker.reference.promises import Promises

_MOST_INPUTS = 4
_MOST_ARGUMENTS = 6


class EdgeCaseFinder:
    def __init__(
        self,
        promises: Promises,
        draw: Callable[[Probe], Labelled],
        prepare_call: Callable[[Probe, Labelled], Callable[[], object]],
    ) -> None:
        self._promises, self._draw, self._prepare_call = promises, draw, prepare_call
        self._uses: dict[str, dict[str, Use]] = {}

    def propose(self, probe: Probe) -> EdgeCases:
        cases = EdgeCases()
        for (name, of_constructor), stated in self._promises.floats.items():
            if self._promises.allows_argument(name, value := other_value(stated)):
                cases.arguments.append(FloatArgument(name=name, of_constructor=of_constructor, value=value))
        del cases.arguments[_MOST_ARGUMENTS:]
        inputs, uses = self._draw(probe), self._uses_at(probe)
        # An input that the reference ignores may repeat what the others say, and the kernel may count on that.
        if any(not use.is_read for label, use in uses.items() if not inputs[label].is_floating_point()):
            return cases
        extents = {extent for tensor in inputs.values() for extent in tensor.shape}
        for label in [label for label in uses if not self._promises.fixes(label)][:_MOST_INPUTS]:
            cases.integers += integer_changes.changes_for(label, inputs[label], uses[label], extents)
        return cases

    def change_integers(self, probe: Probe, inputs: Labelled, form: list[Any]) -> None:
        assert probe.integers is not None
        label = probe.integers.input
        usual = inputs[label]
        inputs[label] = integer_changes.changed(usual, probe.integers, self._uses_at(probe)[label], probe.seed)
        if probe.integers.pattern == "empty_segments":
            before, after = map(integer_changes.longest_segment, (usual, inputs[label]))
            if any(type(leaf) is int and before <= leaf < after for leaf in tree_leaves(form)):
                raise Undefined("an argument may bound the lengths of the segments")

    def point_at_far_ends(self, probe: Probe, inputs: Labelled) -> None:
        """The inputs are of the probe's earlier sizes. Indices into an axis that has grown move to its end."""
        usual = self._uses_at(dataclasses.replace(probe, sizes=probe.earlier_sizes))
        if not any(use.extent for use in usual.values()):
            return
        stated = self._promises.stated_sizes | probe.earlier_sizes
        grown = {name: size for name, size in probe.sizes.items() if size != stated[name]}
        doubled = probe.earlier_sizes | {name: 2 * stated[name] for name in grown}
        factor = min((size // stated[name] for name, size in grown.items()), default=1)
        for label, use in self._uses_at(dataclasses.replace(probe, sizes=doubled)).items():
            extent = usual[label].extent if label in usual else None
            if extent and use.extent == 2 * extent and extent * factor <= torch.iinfo(inputs[label].dtype).max:
                inputs[label] = torch.where(inputs[label] < 0, inputs[label], inputs[label] + extent * (factor - 1))

    def _uses_at(self, probe: Probe) -> dict[str, Use]:
        key = repr(probe.sizes)
        if key not in self._uses:
            usual = Probe(
                sizes=probe.sizes, values=Values(), seed=probe.seed, model_seed=probe.model_seed, train=probe.train
            )
            inputs = self._draw(usual)
            watch = IntegerUses({label: one for label, one in inputs.items() if integer_changes.can_be_changed(one)})
            # What came before an exception still tells.
            with contextlib.suppress(Exception):
                call = self._prepare_call(usual, inputs) if watch.uses else bool
                with watch.host_reads, watch:
                    call()
            self._uses[key] = watch.uses
        return self._uses[key]
