"""Which plates are local: those whose members meet only within a label."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from gridbayes.formula.tree import Members, Value, Variable, parts
from gridbayes.model.parameter import Parameter


class Positions:
    """Finds the node, and the positions in it, that a variable or a pick of members stands for."""

    def __init__(self, nodes: Sequence[Parameter]) -> None:
        self._nodes = nodes
        self._whole = {node.plate or node.name: node for node in nodes}

    @cached_property
    def _members(self) -> dict[str, tuple[Parameter, int]]:
        return {name: (node, i) for node in self._nodes for i, name in enumerate(node.members)}

    def __getitem__(self, name: str) -> tuple[Parameter, int]:
        return (self._whole[name], 0) if name in self._whole else self._members[name]

    def of(self, leaf: Variable | Members) -> tuple[Parameter, Value]:
        """Raises KeyError if it is of no one node of these."""
        if isinstance(leaf, Variable):
            return self[leaf.name]
        node = self._whole[leaf.plate]
        return node, leaf.codes if node.codes is None else node.codes.searchsorted(leaf.codes)


def largest_grouping(
    nodes: Sequence[Parameter], lines: Iterable[Iterable[Value]]
) -> list[Parameter]:
    """The most numerous set of plates that each row of each line reads at a single label.

    Given all else, different labels' members are then independent.
    """
    labels: dict[Parameter, dict[int, bytes]] = {node: {} for node in nodes if node.plate}
    positions = Positions(list(labels))
    for i, values in enumerate(lines if labels else ()):
        for leaf in (p for v in values for p in parts(v) if isinstance(p, Variable | Members)):
            try:
                node, codes = positions.of(leaf)
            except KeyError:  # not of these plates, or it mixes one with labels that have own lines
                mixed = isinstance(leaf, Members)
                labels = {n: c for n, c in labels.items() if not mixed or n.name != leaf.plate.name}  # type: ignore[union-attr]
                continue
            picked = np.asarray(codes, np.int64).tobytes()
            if labels.get(node, {}).setdefault(i, picked) != picked:
                del labels[node]  # as in skill[home] - skill[away]

    def agree(a: Parameter, b: Parameter) -> bool:
        same = (labels[b].get(i, picked) == picked for i, picked in labels[a].items())
        return len(a.members) == len(b.members) and all(same)

    sets: list[list[Parameter]] = []
    for node in labels:
        if fitting := next((s for s in sets if all(agree(node, other) for other in s)), None):
            fitting.append(node)
        else:
            sets.append([node])
    return max(sets, key=lambda plates: len(plates) * len(plates[0].members), default=[])
