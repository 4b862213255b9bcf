"""One grouping's effects as an inner integral: its marginal likelihood and marginals."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import FitError
from gridbayes.formula.logarithms import log_beta
from gridbayes.formula.tree import Value, arrays, names, parts
from gridbayes.inference.latent import Point
from gridbayes.inference.nested import rules
from gridbayes.inference.nested.conditionals import Marginals
from gridbayes.inference.nested.effect_draws import EffectSampler
from gridbayes.inference.nested.effect_marginals import effect_marginals
from gridbayes.inference.nested.placement import Placement
from gridbayes.inference.nested.quadrature import (
    FAR,
    FIRST_LEVEL,
    MAX_CANDIDATES,
    Effects,
    Given,
    Labels,
    candidates,
    combinations,
    in_chunks,
)
from gridbayes.inference.nested.sites import Sites
from gridbayes.inference.nested.vetting import vet
from gridbayes.model.block import Block
from gridbayes.model.groups import distinct_rows
from gridbayes.model.parameter import Parameter
from gridbayes.numerics import special as sp
from gridbayes.numerics.batched import log_sum
from gridbayes.numerics.differences import stencil

PLACING_STEPS = 2  # that Newton's method usually takes
SLOWNESS = 3  # of a row at a node, beside a plain one; each component of a mixture adds as much
SPECIAL = sp.log_ndtr, sp.ndtr, sp.gammaln, log_beta, sp.gammainc, sp.gammaincc, sp.betainc
MAX_NODES = 20_000
ROUGH_COST, FEWEST_LABELS, ROUGH_LEVEL = 10_000, 40, 1  # which keep a rough search well under 1 s
LABEL_TOLERANCE = 2e-4  # of one label's log integral, at values of θ that are harder than most


class QuadratureIntegral:
    shared_cost = 0

    def __init__(self, block: Block, nodes: Sequence[Parameter]) -> None:
        if combinations(nodes, FIRST_LEVEL) > MAX_CANDIDATES:
            raise nodes[0].statement.place.error(
                f"Each label's discrete parameters have over {MAX_CANDIDATES:,} combinations of "
                "values, too many to sum. Narrow their range, or make a wide count continuous.",
                FitError,
            )
        self.effects = effects = Effects(block, nodes)
        self.nodes, self.observations, self.level = nodes, effects.observations, FIRST_LEVEL
        self._chunks = list(in_chunks(effects, effects.first))
        self._repeats = np.bincount(effects.first[effects.kinds], minlength=effects.labels)
        if all(node.prior.proper for node in nodes):  # with no rows, its integral is exactly 1
            rows = [factor.labels for factor in effects.factors[len(nodes) :]]
            self._repeats *= np.isin(np.arange(effects.labels), np.hstack([[], *rows]))
        self._adaptive, self._reach = True, np.inf  # in sds, of the nodes that typical θ need
        self._across, self._extent = rules.LEVELS, np.inf  # of tables; the latter in sds
        self.table = 0  # the level of the tables that draws are made from
        way = "adaptive quadrature" if effects.continuous else "an exact sum"
        lines = dict.fromkeys(f"`{node.statement.target.place}`" for node in nodes)
        self.method = f"{way} over {' and '.join(lines)}"

    @property
    def cost(self) -> int:
        nodes = rules.rule(self.level, len(self.effects.continuous)).nodes
        return self.cost_of(self._chunks, int((abs(nodes) <= self._reach).all(axis=0).sum()))

    @property
    def work(self) -> int:
        return self.cost * self._slowness

    @property
    def size(self) -> int:
        return max(self.size_of(chunk, self._nodes(self.level)) for chunk in self._chunks)

    def size_of(self, chunk: Labels, nodes: int) -> int:
        """Rows are taken a few nodes at a time."""
        each = nodes * len(chunk.labels) // 2 + 2 * chunk.integrand.rows
        return combinations(self.nodes, self.level) * each

    @cached_property
    def _slowness(self) -> int:
        families = (seen.distribution.family for seen in self.observations)
        components = max((len(family.weighted_components()) for family in families), default=0)
        terms = (factor.term for factor in self.effects.factors[len(self.nodes) :])
        steps = (part for term in terms for part in parts(term) if part.by_row)
        special = any(s.op in SPECIAL and not s.names.isdisjoint(self.effects.names) for s in steps)
        return SLOWNESS * (1 + components + SLOWNESS * special)

    def _nodes(self, level: int) -> int:
        return len(rules.rule(level, len(self.effects.continuous)).log_weights)

    def cost_of(self, chunks: Sequence[Labels], nodes: int) -> int:
        q, options = len(self.effects.continuous), combinations(self.nodes, self.level)
        nodes = options * (nodes + (q and PLACING_STEPS * stencil(q).shape[1]))
        return sum(
            c.integrand.rows + nodes * (c.integrand.rows_per_node + 2 * len(c.labels))
            for c in chunks
        )

    def refined(self, steps: int) -> "QuadratureIntegral | None":
        bounded = all(np.isfinite(node.range[1]) for node in self.effects.discrete)
        if bounded and not self.effects.continuous:  # an exact sum
            return None
        other = copy(self)
        other.level = level = self.level + steps
        if level >= rules.LEVELS or self._nodes(level) > MAX_NODES:
            return None
        return other if combinations(self.nodes, level) <= MAX_CANDIDATES else None

    def rough(self) -> "QuadratureIntegral":
        """Few labels, and few nodes that are not adapted."""
        first, other = self.effects.first, copy(self)
        step = max(1, min(self.cost // ROUGH_COST, len(first) // FEWEST_LABELS))
        other._chunks = list(in_chunks(self.effects, first[::step]))
        other._repeats, other._adaptive, other.level = self._repeats * step, False, ROUGH_LEVEL
        return other

    def coarsest(self) -> "QuadratureIntegral":
        """A rule past Gauss-Hermite's is there for a long tail, which few nodes would miss."""
        is_bell = self.level < len(rules.HERMITE_SIZES) and not self.effects.discrete
        return (is_bell and self.refined(-self.level)) or self

    def learn(self, point: Point) -> None:
        if self.effects.continuous and not self.effects.discrete:
            given = [chunk.given(point, len(next(iter(point.values())))) for chunk in self._chunks]
            found = zip(*((*each.placed()[0], *each.prior) for each in given), strict=True)
            centre, basis, *prior = (np.concatenate(part, axis=-2) for part in found)
            used = names(*(factor.term for factor in self.effects.factors[len(self.nodes) :]))
            point = {name: x for name, x in point.items() if name in used}
            self.effects.sites = Sites(point, Placement(centre, basis), Placement(*prior))
            starts = np.cumsum([len(chunk.labels) for chunk in self._chunks])[:-1]
            placements = map(Placement, *(np.split(x, starts, axis=-2) for x in (centre, basis)))
            self._extent = max(map(Given.extent, given, placements))
            if len(self.effects.continuous) > 1:
                self._across = self._level_for_one_label(given[0])
            else:
                fades = all(each.fades(each.placed()[0]) for each in given)
                self._reach = FAR if fades else np.inf

    def _level_for_one_label(self, given: Given) -> int:
        """The marginal likelihood needs a finer rule, since all the labels' errors add up in it."""
        placement, q = given.placed()[0], len(self.effects.continuous)
        levels = range(FIRST_LEVEL - 1, len(rules.HERMITE_SIZES))
        logs = (given.log_sum(placement, *rules.rule(level, q)) for level in levels)
        for level, (coarse, fine) in zip(levels, pairwise(logs), strict=False):
            if abs(coarse - fine).mean(axis=1).max() < LABEL_TOLERANCE:
                return level
        return rules.LEVELS

    @property
    def across(self) -> int:
        """The level of the rule for a label's other effects, while one of them is tabulated."""
        return min(self.level, self._across)

    def table_nodes(self, drawn: int = 0) -> int:
        """Of one effect's first table, once so many of its label's others have been drawn."""
        others = rules.rule(self.across, max(len(self.effects.continuous) - 1 - drawn, 0))
        return len(rules.trapezoid(0).z) * len(others.log_weights)

    def line(self, level: int) -> rules.Trapezoid:
        """A table's rule. The first ends where the mass has faded, and −1 has the centre alone."""
        return rules.trapezoid(max(level, 0), {-1: 0.0, 0: self._extent}.get(level, np.inf))

    def log_marginal(self, point: Point, n: int) -> Array:
        total = np.zeros(n)
        for chunk in self._chunks:
            each = log_sum(chunk.given(point, n).log_integrals(self.level, self._adaptive), axis=0)
            repeats = self._repeats[chunk.labels]
            total += repeats[repeats > 0] @ each[repeats > 0]
        return total

    def why_undefined(self) -> None:
        return None

    def vet(self, point: Point) -> None:
        for chunk in self._chunks if self.effects.continuous else ():
            for given in self.each_candidate(chunk.given(point, 1)):
                vet(given)

    def each_candidate(self, given: Given) -> list[Given]:
        options = candidates(self.effects, self.level)[..., None, None]
        return list(map(given.fixing, options.swapaxes(0, 1))) if self.effects.discrete else [given]

    def shares(self, given: Given) -> Array:
        """[candidate, label, N]: the probability of each combination of the discrete effects."""
        logs = given.log_integrals(self.level)
        return np.asarray(np.nan_to_num(np.exp(logs - log_sum(logs, axis=0))))

    def members(self) -> list[tuple[list[str], Value]]:
        return [(list(node.members), node.variable) for node in self.nodes]

    def alike(self, formula: Value, rows: int) -> tuple[Array, Array]:
        expanded, labels = self.effects.expand(formula, rows)
        kinds = np.where(labels < 0, -1 - np.arange(rows), self.effects.kinds[labels])
        return distinct_rows([kinds, *arrays(expanded)])

    def marginals(self, formula: Value, rows: int) -> Marginals | None:
        return effect_marginals(self, formula, rows)

    def sampler(self, names: Sequence[str], apart: Sequence[Value] = ()) -> EffectSampler:
        rows = max(map(len, arrays(*apart)), default=1)
        labels = self.effects.expand(reduce(np.maximum, apart, 0.0), rows)[1]
        return EffectSampler(self, names, comonotonic=bool((labels >= 0).all()))
