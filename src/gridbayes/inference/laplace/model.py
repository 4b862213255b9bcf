"""A block as scales φ and latent coefficients x, with its log density in those terms.

A latent coefficient is the deviation of a parameter, on its unconstrained scale, from the centre of
its prior. Where that prior is not Normal but moves with φ, a Normal of the same spread stands in
for it in the proposal.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.family import POSITIVE
from gridbayes.families.transform import Transform
from gridbayes.formula.affine import NotAffine, Term, affine, structure_of
from gridbayes.formula.operations import rule_of
from gridbayes.formula.properties import curvature
from gridbayes.formula.tree import (
    Formula,
    Members,
    Value,
    add,
    arrays,
    by_row,
    log_indicator,
    names,
    parts,
    take_rows,
)
from gridbayes.inference.laplace.predictors import Draws, Predictors, RowDensity, RowFunction
from gridbayes.inference.latent import Layout, Point
from gridbayes.inference.nested.linear import is_gaussian
from gridbayes.inference.noncentred import Deviations, Expansion
from gridbayes.model.block import Block
from gridbayes.model.groups import distinct_rows
from gridbayes.model.parameter import Parameter

USUAL_STEPS = 3  # operations in a row's log likelihood
HEAVIER = 2**0.5  # the sd over the scale, of a Laplace or of a Student t with 4 degrees of freedom
WIDEST_START = 10.0  # the most that a vague prior's centre may lie from 0, on a log or logit scale


def dispersions(block: Block) -> frozenset[str]:
    """Parameters that set the width or the shape of a regression's outcome on every row."""
    found: set[str] = set()
    for seen in block.observations:
        for family in (part.family for _, part in seen.distribution.components()):
            is_regression = any(names(arg) and by_row(arg) for arg in family.args)
            if is_regression and family.width_powers and len(family.args) > 1:
                kinds = list(
                    zip(family.args, family.width_powers, family.domains.values(), strict=False)
                )
                # One that multiplies only some of a Gamma's or a Beta's arguments moves its mean.
                widths = [_multipliers(arg) for arg, power, _ in kinds if power]
                found |= frozenset.intersection(*widths) if widths else set()
                shapes = (arg for arg, power, domain in kinds if domain is POSITIVE and not power)
                found |= names(*(arg for arg in shapes if not by_row(arg)))
    return frozenset(found).intersection(node.name for node in block.nodes if not node.plate)


def _multipliers(value: Value) -> frozenset[str]:
    if not by_row(value):
        return names(value)
    is_product = isinstance(value, Formula) and rule_of(value.op).monomial
    return frozenset().union(*map(_multipliers, value.args if is_product else ()))


def latent_nodes(block: Block) -> list[Parameter]:
    """All but those that set the width or the shape of a prior or of the outcome, or multiply a
    group's effects."""
    scales = set(dispersions(block))
    for value in (value for seen in block.observations for value in seen.distribution.values):
        for product in (part for part in parts(value) if part.op is np.multiply):
            for factor, rest in (product.args, product.args[::-1]):
                if not by_row(factor) and any(isinstance(part, Members) for part in parts(rest)):
                    scales |= names(factor)
    while True:
        nodes = [node for node in block.nodes if scales.isdisjoint(node.members)]
        latent = frozenset(member for node in nodes for member in node.members)
        effects = frozenset(member for node in nodes if node.plate for member in node.members)
        for node in block.nodes:
            spread = node.prior.family.spread() if node in nodes else None
            used = node.prior.names if node not in nodes else names(*node.prior.family.args)
            if spread and not node.prior.truncated:
                used = used - _linear_in(spread[0], latent, effects) | names(spread[1])
            scales |= used
        if scales.isdisjoint(latent):
            return nodes


def _linear_in(value: Value, *choices: frozenset[str]) -> frozenset[str]:
    """The names that it uses of the first set in which it is linear."""
    for unknowns in choices:
        with suppress(NotAffine):
            return names(*(term.leaf for term in affine(value, unknowns)))
    return frozenset()


class Line(NamedTuple):
    """An observation's log density, or that of a prior that is not Normal."""

    terms: list[list[Term]]  # of each predictor
    formula: Value
    weights: Array  # how often each row counts
    has_sites: bool  # or else a Normal prior stands in for it


def _as_rows(lines: Sequence[Line]) -> Line:
    """Single parameters' priors of one form, as the rows of one line that is computed at once."""
    if len(lines) == 1:
        return lines[0]
    terms = []
    for each in zip(*(line.terms for line in lines), strict=True):
        shared = len({tuple(structure_of(v) for term in own for v in term) for own in each}) == 1
        rows = zip(each, np.eye(len(lines)), strict=True)
        terms.append(
            each[0] if shared else [t._replace(data=t.data * row) for own, row in rows for t in own]
        )
    return lines[0]._replace(terms=terms, weights=np.ones(len(lines)))


class LatentModel:
    def __init__(self, block: Block, nodes: Sequence[Parameter]) -> None:
        self.nodes, self.expand = nodes, Expansion(nodes)
        self.scale_nodes = tuple(node for node in block.nodes if node not in nodes)
        self.dispersions = dispersions(block)
        self.observations = [
            seen
            for seen in block.observations
            if not seen.distribution.names.isdisjoint(self.expand.names)
        ]
        exact, proposed = {}, {}
        alike = dict[Hashable, list[Line]]()
        for node in nodes:
            proposed[node.name], prior = self._add(node)
            exact[node.name] = proposed[node.name] if prior is None else np.inf
            if prior is not None:
                line = Line(*prior, np.ones(len(node.members)), not names(proposed[node.name]))
                key = node.plate or (structure_of(line.formula), len(line.terms), line.has_sites)
                alike.setdefault(key, []).append(line)
        lines = list(map(_as_rows, alike.values()))
        for seen in self.observations:
            first, kinds = distinct_rows([seen.x, *arrays(seen.upper, *seen.distribution.values)])
            weights = np.bincount(kinds, seen.weights)
            seen, predictors = seen.take(first), Predictors(self.expand.names)
            of = seen.distribution.map(lambda value: predictors.named(self.expand(value)))  # noqa: B023
            term, slack = replace(seen, distribution=of, counts=None).terms()
            formula = add([term, *map(log_indicator, slack)])
            lines.append(Line(predictors.terms, formula, weights, has_sites=True))
        self.layout = Layout(nodes, ([t for each in line.terms for t in each] for line in lines))
        self.densities = [self._density(line.terms, line.formula, line.weights) for line in lines]
        self.sites = [
            density for density, line in zip(self.densities, lines, strict=True) if line.has_sites
        ]
        self.priors, self.stand_ins = (
            Deviations(self.layout, exact),
            Deviations(self.layout, proposed),
        )

    def _add(self, node: Parameter) -> tuple[Value, tuple[list[list[Term]], Value] | None]:
        """Define a node from its deviation. Gives the scale of the Normal prior that the proposal
        uses and, unless that is exact, the predictors and the formula of the true log prior."""
        prior = node.prior.map(self.expand)
        if is_gaussian(node):
            mean, scale = prior.family.args or (0.0, np.inf)
            self.expand.formulas[node.name] = mean + node.variable
            return scale, None
        transform = Transform(*prior.support())
        centre, scale = (not prior.truncated and prior.family.spread()) or (0.0, np.inf)
        if not transform.sides:
            scale = HEAVIER * scale
        elif not names(centre):
            centre = np.clip(centre, -WIDEST_START, WIDEST_START)
        self.expand.formulas[node.name] = transform.constrain(centre + node.variable)
        predictors = Predictors(self.expand.names)
        prior, free = prior.map(predictors.named), predictors.named(centre + node.variable)
        transform = Transform(*prior.support())
        density = prior.log_density_inside(transform.constrain(free)) + transform.log_jacobian(free)
        return scale if names(scale) else np.inf, (predictors.terms, density)

    def _density(self, terms: list[list[Term]], formula: Value, weights: Array) -> RowDensity:
        leaves = (term.leaf for each in terms for term in each)
        labels = next((at for plate, at in map(self.layout.place, leaves) if plate is not None), 0)
        order = np.argsort(np.broadcast_to(labels, len(weights)), kind="stable")
        terms = [
            [Term(*(take_rows(value, order) for value in term)) for term in each] for each in terms
        ]
        return RowDensity(self.layout, terms, take_rows(formula, order), weights[order])

    @cached_property
    def log_concave(self) -> bool:
        """Whether x is known to have one mode given φ: each row is concave in one predictor."""
        return all(len(site.terms) == 1 and curvature(site.formula) <= 0 for site in self.sites)

    @property
    def cost(self) -> float:
        """Of one draw, in evaluations of a usual row's log likelihood."""
        steps = (
            sum(bool(part.args) for piece, _ in d.pieces for part in parts(piece))
            for d in self.densities
        )
        return sum(
            d.rows * max(1, n / USUAL_STEPS) for d, n in zip(self.densities, steps, strict=True)
        )

    def function(self, formula: Value, rows: int) -> RowFunction:
        predictors = Predictors(self.expand.names)
        named = predictors.named(self.expand(formula))
        return RowFunction(self.layout, predictors.terms, named, rows)

    def origin(self, scales: Point, n: int) -> Draws:
        """x = 0, at n values of φ."""
        layout = self.layout
        dense = np.tile(np.eye(1, layout.P + 1, layout.P), (n, 1))
        return Draws(scales, dense, np.zeros((layout.q, 1, n, layout.G)))

    def _log_prior(self, draws: Draws) -> tuple[Array, Array]:
        """Of the Normal priors: a part [draw], and one [node, draw, G] by label."""
        dense, grouped, total = self.priors.at(draws.scales, len(draws.dense))
        total -= (dense * np.square(draws.dense[:, :-1])).sum(axis=1) / 2
        halves = (grouped / -2).astype(draws.effects.dtype)
        return total, np.einsum("qng,qkng,qkng->kng", halves, draws.effects, draws.effects)

    def log_joint(
        self, draws: Draws, dtype: Any = np.float64, by_label: bool = False
    ) -> tuple[Array, Array]:
        """Of x and the data, given φ: a part [draw] and, if asked, one [node, draw, G] by label."""
        total, each = self._log_prior(draws)
        for density in self.densities:
            total += density.total(draws, dtype, each if by_label else None)
        if not by_label:
            total, each = total + each[0].sum(axis=1, dtype=float), np.zeros((), each.dtype)
        return np.fmax(total, -np.inf), np.fmax(each, -np.inf)

    def slopes(self, draws: Draws, dtype: Any, nudged: Sequence[Point] = ()) -> tuple[Draws, Array]:
        """Of that, at draws with one node: the gradient in x, and the rises [nudge, draw] to some
        nearby values of φ. Raises Jumps if it may not be continuous."""
        dense, grouped, _ = self.priors.at(draws.scales, len(draws.dense))
        gradient = Draws(draws.scales, -draws.dense, -grouped[:, None] * draws.effects)
        gradient.dense[:, :-1] *= dense
        rises = np.zeros((len(nudged), len(dense)))
        for density in self.densities:
            rises += density.add_gradient(gradient, draws, dtype, nudged)
        if nudged and self.priors.move:
            priors = (self._log_prior(draws._replace(scales=at)) for at in (draws.scales, *nudged))
            here, *there = (total + each[0].sum(axis=1) for total, each in priors)
            rises += np.subtract(there, here)
        return gradient, rises
