"""Draws of linear predictors, each in the effects of a label of its own.

Drawing a label's several effects takes a table for every draw. Their sum takes one for all the
draws at a value of θ.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial

from gridbayes.belief import Array
from gridbayes.formula.tree import Value, Variable, names
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.conditionals import Continuous, Marginals
from gridbayes.inference.nested.effects import QuadratureIntegral
from gridbayes.inference.nested.integral import Draws, Integral

Predictors = tuple[Callable[[Set[str]], Draws], list[Value]]  # their sampler, and their variables


def as_predictors(integral: Integral, formulas: Sequence[Value]) -> Predictors | None:
    """None unless they are such predictors, and some use several effects."""
    if not isinstance(integral, QuadratureIntegral) or integral.effects.discrete:
        return None
    effects = integral.effects
    used = [names(formula) & effects.members for formula in formulas]
    labels = {effects.positions[min(members)][1] for members in used if members}
    if len(labels) < len(formulas) or max(map(len, used)) < 2:
        return None
    each = (integral.marginals(formula, 1) for formula in formulas)
    found = {f"predictor {i}": marginals for i, marginals in enumerate(each) if marginals}
    if len(found) < len(formulas):
        return None
    return partial(PredictorSampler, found, integral.table), list(map(Variable, found))


class PredictorSampler:
    """Of those that are `wanted`, from tables at this `level`."""

    def __init__(self, predictors: Mapping[str, Marginals], level: int, wanted: Set[str]) -> None:
        self._predictors = {name: of for name, of in predictors.items() if name in wanted}
        self._level, self.dimensions = level, len(self._predictors)
        self.coordinates: Mapping[str, range] = {
            name: range(i, i + 1) for i, name in enumerate(self._predictors)
        }
        self.size = max(of.size for of in self._predictors.values())

    def __call__(self, point: Point, normal: Array) -> dict[str, Array]:
        values = {}
        for (name, of), scores in zip(self._predictors.items(), normal, strict=True):
            table = of.given(point, len(scores), self._level)
            assert isinstance(table, Continuous)
            y = table.quantiles(scores[None])[0]
            values[name] = of.link(y) if of.link else y
        return values
