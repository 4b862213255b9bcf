"""The distribution given θ of a linear predictor in one label's effects, on each of some rows."""

from typing import TYPE_CHECKING

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.program import Program
from gridbayes.formula.tree import Value, add, names
from gridbayes.inference.latent import Point, on_rows
from gridbayes.inference.nested.conditionals import (
    Conditionals,
    DiscreteConditionals,
    Marginals,
    MixedConditionals,
    TabulatedConditionals,
    linked,
)
from gridbayes.inference.nested.placement import ROUGHLY
from gridbayes.inference.nested.quadrature import Given, candidates

if TYPE_CHECKING:
    from gridbayes.inference.nested.effects import QuadratureIntegral


def effect_marginals(integral: "QuadratureIntegral", formula: Value, rows: int) -> Marginals | None:
    effects = integral.effects
    expanded, labels = effects.expand(formula, rows)
    # Beside a continuous effect, discrete ones only choose its offset and its slope.
    unknowns = names(expanded).intersection(effects.continuous) or effects.names
    if (labels < 0).any() or not (found := linked(expanded, unknowns)):
        return None
    terms, link = found
    used = sorted(names(*(term.leaf for term in terms if term.leaf)))
    coefficients = [
        add([term.data * term.factor for term in terms if names(term.leaf) == own])
        for own in (set(), *({name} for name in used))
    ]
    predictor = _Predictor(integral, labels, used, coefficients)
    if not set(used).isdisjoint(effects.continuous):
        return Marginals(predictor.continuous, link, *predictor.cost_and_size)
    if used and not names(*coefficients):
        return Marginals(predictor.discrete, link, *predictor.cost_and_size)
    return None


class _Predictor:
    """An offset, plus a slope times each effect that it uses. Those are its `coefficients`."""

    def __init__(
        self,
        integral: "QuadratureIntegral",
        labels: Array,
        used: list[str],
        coefficients: list[Value],
    ) -> None:
        self._integral, effects = integral, integral.effects
        self._used, self._coefficients = used, [(Program(c), c) for c in coefficients]
        # In one effect, all of a label's rows lie along one direction, and share its table.
        self._tables = np.arange(len(labels))
        if len(used) == 1:
            labels, self._tables = np.unique(labels, return_inverse=True)
        self._chunk = effects.of_labels(labels)
        values = candidates(effects, integral.level)
        self._options = {node.name: x for node, x in zip(effects.discrete, values, strict=True)}
        self._axes = np.array([[own == name for name in used] for own in effects.continuous])

    @property
    def cost_and_size(self) -> tuple[int, int]:
        integral, nodes = self._integral, self._integral.table_nodes()
        return integral.cost_of([self._chunk], nodes), integral.size_of(self._chunk, nodes)

    def _at(self, point: Point, candidate: int) -> list[Array]:
        """The coefficients [row or 1, N or 1]."""
        inputs = {**point, **{name: x[[candidate]] for name, x in self._options.items()}}
        return [on_rows(program(inputs), value).T for program, value in self._coefficients]

    def discrete(self, point: Point, n: int, level: int) -> Conditionals:
        offset, *slopes = self._at(point, 0)
        options = (self._options[name][:, None, None] for name in self._used)
        shares = self._integral.shares(self._chunk.given(point, n))
        return DiscreteConditionals(
            sum(map(np.multiply, slopes, options), offset), shares[:, self._tables]
        )

    def continuous(self, point: Point, n: int, level: int) -> Conditionals:
        integral, given = self._integral, self._chunk.given(point, n)
        integral.table = max(integral.table, level)
        each = enumerate(integral.each_candidate(given))
        parts = [self._table(fixed, level, *self._at(point, i)) for i, fixed in each]
        if not self._options:
            return parts[0]
        return MixedConditionals(parts, integral.shares(given)[:, self._tables])

    def _table(
        self, given: Given, level: int, offset: Array, *slopes: Array
    ) -> TabulatedConditionals:
        factor, slopes = (slopes[0], (np.ones((1, 1)),)) if len(slopes) == 1 else (1.0, slopes)
        direction = np.tensordot(self._axes, np.broadcast_arrays(*slopes), 1)
        placement = given.placed(settled=ROUGHLY)[0].along(direction)
        of = given.tabulated(placement, direction, (level, self._integral.across))
        centre, scale = offset + factor * of.centre[self._tables], factor * of.scale[self._tables]
        return TabulatedConditionals(centre, scale, of.nodes, of.p[:, self._tables])
