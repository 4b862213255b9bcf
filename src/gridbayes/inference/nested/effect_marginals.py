"""The distribution given θ of a linear predictor in one label's effects, on each of some rows."""

from typing import TYPE_CHECKING

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.transform import Transform
from gridbayes.formula.program import Program
from gridbayes.formula.tree import Value, Variable, add, apply, names, parts
from gridbayes.inference.latent import Point, on_rows
from gridbayes.inference.nested.conditionals import (
    BoundedConditionals,
    Conditionals,
    Continuous,
    DiscreteConditionals,
    Marginals,
    MixedConditionals,
    TabulatedConditionals,
    linked,
)
from gridbayes.inference.nested.placement import ROUGHLY
from gridbayes.inference.nested.quadrature import Given, candidates
from gridbayes.numerics.special import expit

if TYPE_CHECKING:
    from gridbayes.inference.nested.effects import QuadratureIntegral

RANGES = {np.exp: Transform(0.0), expit: Transform(0.0, 1.0)}


def effect_marginals(integral: "QuadratureIntegral", formula: Value, rows: int) -> Marginals | None:
    effects = integral.effects
    expanded, labels = effects.expand(formula, rows)
    # Beside a continuous effect, discrete ones only choose its offset and its slope.
    unknowns = names(expanded).intersection(effects.continuous) or effects.names
    if (labels < 0).any():
        return None
    found, transform = linked(expanded, unknowns), None
    if not found and len(unknowns) == 1 and (bounded := _in_bounded(expanded, min(unknowns))):
        found, transform = linked(bounded[0], unknowns), bounded[1]
    if not found:
        return None
    terms, link = found
    used = sorted(names(*(term.leaf for term in terms if term.leaf)))
    coefficients = [
        add([term.data * term.factor for term in terms if names(term.leaf) == own])
        for own in (set(), *({name} for name in used))
    ]
    predictor = _Predictor(integral, labels, used, coefficients, transform)
    if not set(used).isdisjoint(effects.continuous):
        return Marginals(predictor.continuous, link, *predictor.cost_and_size)
    if used and not names(*coefficients):
        return Marginals(predictor.discrete, link, *predictor.cost_and_size)
    return None


def _in_bounded(formula: Value, name: str) -> tuple[Value, Transform] | None:
    """If it uses a variable only through its exp or its logistic: the formula with that result in
    the variable's place, and the result's range."""
    own = (
        part.op
        for part in parts(formula)
        if any(isinstance(arg, Variable) and arg.name == name for arg in part.args)
    )
    if len(ops := set(own)) != 1 or not ops <= RANGES.keys():
        return None

    def replaced(part: Value) -> Value:
        if name not in names(part):
            return part
        is_own = part.op in ops and isinstance(part.args[0], Variable)
        return part.args[0] if is_own else apply(part.op, *map(replaced, part.args))

    return replaced(formula), RANGES[next(iter(ops))]


class _Predictor:
    """An offset, plus a slope times each effect that it uses. Those are its `coefficients`.

    With a `transform`, its one effect is taken through that first.
    """

    def __init__(
        self,
        integral: "QuadratureIntegral",
        labels: Array,
        used: list[str],
        coefficients: list[Value],
        transform: Transform | None,
    ) -> None:
        self._integral, effects, self._transform = integral, integral.effects, transform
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

    def _table(self, given: Given, level: int, offset: Array, *slopes: Array) -> Continuous:
        factor, slopes = (slopes[0], (np.ones((1, 1)),)) if len(slopes) == 1 else (1.0, slopes)
        direction = np.tensordot(self._axes, np.broadcast_arrays(*slopes), 1)
        placement = given.placed(settled=ROUGHLY)[0].along(direction)
        of = given.tabulated(
            placement, direction, self._integral.line(level), self._integral.across
        )
        centre, scale, p = (x[..., self._tables, :] for x in (of.centre, of.scale, of.p))
        if self._transform:
            free = TabulatedConditionals(centre, scale, of.nodes, p)
            offset, factor, _ = np.broadcast_arrays(offset, factor, centre)
            return BoundedConditionals(free, self._transform, offset, factor)
        return TabulatedConditionals(offset + factor * centre, factor * scale, of.nodes, p)
