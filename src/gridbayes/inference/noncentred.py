"""Non-centring: each Normal coefficient as its prior mean plus an independent deviation.

A centred hierarchy then has the same form as a non-centred one, and its precision matrix keeps
its digits as a scale goes to 0. A deviation keeps its parameter's name.
"""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.affine import Leaf, replace_leaves, structure_of
from gridbayes.formula.program import Program
from gridbayes.formula.tree import Value, Variable, by_row, substitute, take_rows
from gridbayes.inference.latent import Layout, Point, Precision, on_rows
from gridbayes.model.locality import Positions
from gridbayes.model.parameter import Parameter


class Expansion:
    """Parameters as formulas in new coordinates, which have the same names."""

    def __init__(self, nodes: Sequence[Parameter]) -> None:
        self.names = frozenset(member for node in nodes for member in node.members)
        self._positions = Positions(nodes)
        self.formulas: dict[str, Value] = {}  # by node; a plate's has a row for each member

    def __call__(self, value: Value) -> Value:
        """A formula in the parameters, written in the new coordinates."""
        return replace_leaves(value, self._leaf, self.names)

    def _leaf(self, leaf: Leaf) -> Value:
        try:
            node, position = self._positions.of(leaf)
        except KeyError:  # it picks labels with lines of their own
            return substitute(leaf, {name: self(Variable(name)) for name in leaf.names})
        formula = self.formulas[node.name]
        return take_rows(formula, position) if node.plate else formula


class Deviations:
    """The independent Normal priors of the deviations, whose scales may depend on θ."""

    def __init__(self, layout: Layout, scales: Mapping[str, Value]) -> None:
        """`scales` is by node. One that is infinite is a flat prior."""
        self.layout, moving = layout, dict[Hashable, tuple[int | None, list[int], Value]]()
        self._dense, self._grouped = np.zeros(layout.P), np.zeros((layout.q, layout.G))
        self._log_constant = 0.0
        for node in (*layout.dense, *layout.grouped):
            plate, index = layout.place(node.variable)
            if not isinstance(scale := scales[node.name], float | np.ndarray):
                # Dense coefficients that share a scale are computed at once.
                key = node if plate is not None or by_row(scale) else structure_of(scale)
                moving.setdefault(key, (plate, [], scale))[1].extend(np.ravel(index))
            elif np.isfinite(scale).all():
                (self._dense if plate is None else self._grouped[plate])[index] = scale**-2.0
                self._log_constant -= np.log(
                    np.broadcast_to(scale, np.shape(index)) * ROOT_2_PI
                ).sum()
        self._moving = [
            (plate, np.array(index), scale, Program(scale))
            for plate, index, scale in moving.values()
        ]

    @property
    def move(self) -> bool:
        """Whether any of them depends on θ."""
        return bool(self._moving)

    def at(self, point: Point, n: int) -> tuple[Array, Array, Array]:
        """The precisions [N, P] and [q, N, G], and the log of the normalising constant [N]."""
        dense, grouped = self._dense[None].repeat(n, 0), self._grouped[:, None].repeat(n, 1)
        log_constant = np.full(n, self._log_constant)
        for plate, index, formula, program in self._moving:
            scale = on_rows(program(point), formula)
            if plate is None:
                dense[:, index] = scale**-2.0
            else:
                grouped[plate] = scale**-2.0
            members = 1 if by_row(formula) else len(index)
            log_constant -= members * np.log(scale * ROOT_2_PI).sum(axis=1)
        return dense, grouped, log_constant

    def add_to(self, form: Precision, point: Point, strength: float = 1.0) -> Array:
        """Add the priors to a quadratic form, and return the log of their normalising constant.

        Those that depend on θ have their precisions multiplied by `strength`.
        """
        dense, grouped, log_constant = self.at(point, len(form.dense))
        if strength != 1:
            dense = self._dense + strength * (dense - self._dense)
            grouped = self._grouped[:, None] + strength * (grouped - self._grouped[:, None])
        np.einsum("nii->ni", form.dense)[:, :-1] += dense
        np.einsum("iing->ing", form.within)[...] += grouped
        return log_constant


ROOT_2_PI = np.sqrt(2 * np.pi)
