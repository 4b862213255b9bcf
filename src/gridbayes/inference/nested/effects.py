"""One grouping's effects as an inner integral: its marginal likelihood, marginals and draws."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from itertools import product

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import FitError, ImproperError
from gridbayes.formula.program import Program, evaluate
from gridbayes.formula.tree import Value, add, arrays, names, take_rows
from gridbayes.inference.latent import Point, on_rows
from gridbayes.inference.nested import rules
from gridbayes.inference.nested.conditionals import (
    Conditionals,
    DiscreteConditionals,
    Marginals,
    MixedConditionals,
    TabulatedConditionals,
    linked,
)
from gridbayes.inference.nested.placement import ROUGHLY, Placement
from gridbayes.inference.nested.quadrature import (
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
from gridbayes.model.block import Block
from gridbayes.model.groups import distinct_rows
from gridbayes.model.parameter import Parameter
from gridbayes.numerics.batched import log_sum
from gridbayes.numerics.differences import stencil
from gridbayes.numerics.special import ndtr

PLACING_STEPS = 2  # that Newton's method usually takes
SLOWNESS = 3  # of a row at a node, beside a plain one; each component of a mixture adds as much
FINER_TABLES = 6, 24  # labels, past which: the largest of many lies far out in its table
MAX_NODES = 20_000
ROUGH_COST, FEWEST_LABELS, ROUGH_LEVEL = 10_000, 40, 1  # which keep a rough search well under 1 s
OTHER_STARTS = (-2.5, -1.0, 1.0, 2.5)  # in prior sds, from which to look for a second mode
FAR = np.array([[-10.0, 10.0], [-1e3, 1e3]])  # times an effect's size, to see if it levels off
SLIGHT = 1e-5  # a second mode with less of its label's probability than this changes no figure


class QuadratureIntegral:
    shared_cost = 0

    def __init__(self, block: Block, nodes: Sequence[Parameter]) -> None:
        if combinations(nodes, FIRST_LEVEL) > MAX_CANDIDATES:
            raise nodes[0].statement.place.error(
                f"Each label's discrete parameters have over {MAX_CANDIDATES:,} combinations of "
                "values, too many to sum. Narrow their range, or make a wide count continuous.",
                FitError,
            )
        self._effects = effects = Effects(block, nodes)
        self.nodes, self.observations, self.level = nodes, effects.observations, FIRST_LEVEL
        self._chunks = list(in_chunks(effects, effects.first))
        self._repeats = np.bincount(effects.first[effects.kinds], minlength=effects.labels)
        if all(node.prior.proper for node in nodes):  # with no rows, its integral is exactly 1
            rows = [factor.labels for factor in effects.factors[len(nodes) :]]
            self._repeats *= np.isin(np.arange(effects.labels), np.hstack([[], *rows]))
        self._adaptive = True
        self._table = 0  # the level of the tables that draws are made from
        way = "adaptive quadrature" if effects.continuous else "an exact sum"
        self.method = (
            f"{way} over {' and '.join(f'`{node.statement.target.place}`' for node in nodes)}"
        )

    @property
    def cost(self) -> int:
        return self._cost(self._chunks, self._nodes(self.level))

    @property
    def work(self) -> int:
        families = (seen.distribution.family for seen in self.observations)
        components = max((len(family.weighted_components()) for family in families), default=0)
        return self.cost * SLOWNESS * (1 + components)

    def _nodes(self, level: int) -> int:
        return len(rules.rule(level, len(self._effects.continuous)).log_weights)

    def _cost(self, chunks: Sequence[Labels], nodes: int) -> int:
        q, options = len(self._effects.continuous), combinations(self.nodes, self.level)
        nodes = options * (nodes + (q and PLACING_STEPS * stencil(q).shape[1]))
        return sum(
            c.integrand.rows + nodes * (c.integrand.rows_per_node + 2 * len(c.labels))
            for c in chunks
        )

    def refined(self, steps: int) -> "QuadratureIntegral | None":
        other = copy(self)
        other.level = level = self.level + steps
        if level >= rules.LEVELS or self._nodes(level) > MAX_NODES:
            return None
        same = self._nodes(level) == 1 and combinations(self.nodes, level) == combinations(
            self.nodes, 0
        )
        return None if same or combinations(self.nodes, level) > MAX_CANDIDATES else other

    def rough(self) -> "QuadratureIntegral":
        """Few labels, and few nodes that are not adapted."""
        first, other = self._effects.first, copy(self)
        step = max(1, min(self.cost // ROUGH_COST, len(first) // FEWEST_LABELS))
        other._chunks = list(in_chunks(self._effects, first[::step]))
        other._repeats, other._adaptive, other.level = self._repeats * step, False, ROUGH_LEVEL
        return other

    def learn(self, point: Point) -> None:
        if self._effects.continuous and not self._effects.discrete:
            given = [chunk.given(point, len(next(iter(point.values())))) for chunk in self._chunks]
            parts = zip(*((*each.placed()[0], each.start) for each in given), strict=True)
            centre, basis, prior = (np.concatenate(part, axis=-2) for part in parts)
            self._effects.sites = Sites(point, Placement(centre, basis), prior)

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
        self._refuse_improper(point)
        self._refuse_second_modes(point)

    def _refuse_improper(self, point: Point) -> None:
        """An integrand that levels off under a flat prior, as for all zeros."""
        effects = self._effects
        flat = [node for node in self.nodes if not node.prior.proper]
        for node, chunk in product(flat, self._chunks if not effects.discrete else ()):
            given, j = chunk.given(point, 1), effects.continuous.index(node.name)
            found = given.placed()[0]
            u = np.repeat(found.centre[:, None], FAR.size, axis=1)
            u[j] += FAR.reshape(-1, 1, 1) * (abs(found.centre[j]) + abs(found.basis[j]).sum(axis=0))
            far, farther = given(u).reshape(*FAR.shape, -1)
            if (level := (np.isfinite(far) & (farther > far - 1e-6)).any(axis=0)).any():
                raise node.statement.place.error(
                    "The posterior is improper: the data do not pin down "
                    f"`{node.members[int(chunk.labels[level.argmax()])]}`. Give it a proper prior, "
                    "such as Normal(0, 10).",
                    ImproperError,
                )

    def _refuse_second_modes(self, point: Point) -> None:
        """An integrand with a mode that the nodes would miss."""
        effects = self._effects
        for chunk in self._chunks if effects.continuous else ():
            for given in self._each_candidate(chunk.given(point, 1)):
                usual, log_volume = given.placed()
                mass, sd = (
                    given(usual.centre[:, None])[0] + log_volume,
                    np.linalg.norm(usual.basis, axis=1),
                )
                for other, volume in map(given.placed, OTHER_STARTS):
                    apart = (abs(other.centre - usual.centre) / sd).max(axis=0) > rules.BEND
                    heavy = given(other.centre[:, None])[0] + volume > mass + np.log(SLIGHT)
                    between = given((other.centre + usual.centre)[:, None] / 2)[0] + log_volume
                    if (
                        missed := (apart & heavy & (between < mass + np.log(SLIGHT))).any(axis=1)
                    ).any():
                        member = self.nodes[0].members[int(chunk.labels[missed.argmax()])]
                        raise FitError(
                            f"`{member}` has separate modes, which cannot be integrated out among "
                            "so many parameters. Give it a prior that allows only one, such as "
                            "HalfNormal."
                        )

    def _each_candidate(self, given: Given) -> list[Given]:
        options = candidates(self._effects, self.level)[..., None, None]
        return (
            list(map(given.fixing, options.swapaxes(0, 1))) if self._effects.discrete else [given]
        )

    def _shares(self, given: Given) -> Array:
        """[candidate, label, N]: the probability of each combination of the discrete effects."""
        logs = given.log_integrals(self.level)
        return np.asarray(np.nan_to_num(np.exp(logs - log_sum(logs, axis=0))))

    def members(self) -> list[tuple[list[str], Value]]:
        return [(list(node.members), node.variable) for node in self.nodes]

    def alike(self, formula: Value, rows: int) -> tuple[Array, Array]:
        expanded, labels = self._effects.expand(formula, rows)
        kinds = np.where(labels < 0, -1 - np.arange(rows), self._effects.kinds[labels])
        return distinct_rows([kinds, *arrays(expanded)])

    def marginals(self, formula: Value, rows: int) -> Marginals | None:
        effects = self._effects
        expanded, labels = effects.expand(formula, rows)
        # Beside a continuous effect, discrete ones only choose its offset and its slope.
        unknowns = names(expanded).intersection(effects.continuous) or effects.names
        if (labels < 0).any() or not (found := linked(expanded, unknowns)):
            return None
        terms, link = found
        if len(used := names(*(term.leaf for term in terms if term.leaf))) != 1:
            return None
        (name,), (distinct, codes) = used, np.unique(labels, return_inverse=True)
        line = [add([t.data * t.factor for t in terms if bool(t.leaf) == k]) for k in (False, True)]
        programs, chunk = list(map(Program, line)), effects.of_labels(distinct)
        options = dict(
            zip((n.name for n in effects.discrete), candidates(effects, self.level), strict=True)
        )

        def line_at(point: Point, candidate: int) -> list[Array]:
            inputs = {**point, **{k: x[[candidate]] for k, x in options.items()}}
            return [on_rows(f(inputs), value).T for f, value in zip(programs, line, strict=True)]

        def discrete(point: Point, n: int, level: int) -> Conditionals:
            (offset, slope), shares = line_at(point, 0), self._shares(chunk.given(point, n))
            return DiscreteConditionals(
                offset + slope * options[name][:, None, None], shares[:, codes]
            )

        def continuous(point: Point, n: int, level: int) -> Conditionals:
            given, j, parts = chunk.given(point, n), effects.continuous.index(name), []
            order = [j, *np.delete(np.arange(len(effects.continuous)), j)]
            for candidate, each in enumerate(self._each_candidate(given)):
                placement = each.placed(settled=ROUGHLY)[0].triangular(order)
                of, (offset, slope) = (
                    each.tabulated(placement, j, (level, self.level)),
                    line_at(point, candidate),
                )
                centre, scale = offset + slope * of.centre[codes], slope * of.scale[codes]
                parts.append(TabulatedConditionals(centre, scale, of.nodes, of.p[:, codes]))
            self._table = max(self._table, level)
            return MixedConditionals(parts, self._shares(given)[:, codes]) if options else parts[0]

        others = rules.rule(self.level, max(len(effects.continuous) - 1, 0)).log_weights
        cost = self._cost([chunk], len(rules.trapezoid(0).z) * len(others))
        if name in effects.continuous:
            return Marginals(continuous, link, cost)
        return None if names(*line) else Marginals(discrete, link, cost)

    def sampler(self, names: Sequence[str]) -> "EffectSampler":
        return EffectSampler(self, names)


class EffectSampler:
    """Draws each label's effects in turn, from the inverse of each one's conditional table."""

    def __init__(self, integral: QuadratureIntegral, wanted: Sequence[str]) -> None:
        self._integral, self._effects = integral, integral._effects
        labels = np.unique([self._effects.positions[name][1] for name in wanted])
        self._chunks = list(in_chunks(self._effects, labels))
        self._each = len(self._effects.continuous) + bool(self._effects.discrete)
        self.dimensions = self._each * len(labels)
        order = {label: i for i, label in enumerate(k for c in self._chunks for k in c.labels)}
        firsts = {name: self._each * order[self._effects.positions[name][1]] for name in wanted}
        self.coordinates: Mapping[str, range] = {
            name: range(i, i + self._each) for name, i in firsts.items()
        }
        self._table = max(integral._table, int(np.searchsorted(FINER_TABLES, len(labels))))
        self.cost = integral._cost(self._chunks, len(rules.trapezoid(0).z) * self._each)
        self.draw_cost = self.cost if self._each > 1 else 10 * self.dimensions

    def __call__(self, point: Point, normal: Array) -> dict[str, Array]:
        (_, n, draws), values = normal.shape, dict[str, Array]()
        for chunk, z in self._by_chunk(normal):
            values |= self._members(chunk, point, self._draw(chunk.given(point, n), ndtr(z)), draws)
        return values

    def weighted(self, point: Point, normal: Array) -> tuple[dict[str, Array], Array]:
        """A table is too rough in its tails, so effects come from a heavy-tailed Laplace fit."""
        own, n, values = self._effects.continuous, normal.shape[1], dict[str, Array]()
        log_weights = np.zeros(n)
        for chunk, z in self._by_chunk(normal[..., None]):
            variables, given = self._discrete(chunk.given(point, n), ndtr(z[-1]))
            if own:
                placement, z = given.placed()[0], z[: len(own), ..., 0]
                steps = np.einsum("qkln,kln->qln", placement.basis, rules.Trapezoid.stretch(z))
                u, (nodes, logs) = (
                    placement.centre + steps,
                    rules.rule(self._integral.level, len(z)),
                )
                shares = given(u[:, None]) - given._log_sum(placement, nodes, logs[None])
                slopes = np.log(np.cosh(z / rules.BEND)) + (z * z + np.log(2 * np.pi)) / 2
                log_weights += (shares[0] + slopes.sum(axis=0)).sum(axis=0)
                variables |= zip(own, u, strict=True)
            values |= self._members(chunk, point, variables, 1)
        return {name: x.ravel() for name, x in values.items()}, log_weights

    def _by_chunk(self, normal: Array) -> Iterator[tuple[Labels, Array]]:
        """Each chunk with its own coordinates, as [step, label, N, draw]."""
        ends = np.cumsum([len(chunk.labels) for chunk in self._chunks])[:-1]
        by_step = normal.reshape(-1, self._each, *normal.shape[1:]).swapaxes(0, 1)
        return zip(self._chunks, np.split(by_step, ends, axis=1), strict=True)

    def _members(
        self, chunk: Labels, point: Point, variables: dict[str, Array], draws: int
    ) -> dict[str, Array]:
        """Each member [N, draw], from its plate's variables [label, N × draw]."""
        inputs, values = {name: x[:, None] for name, x in point.items()}, {}
        for node in self._effects.nodes:
            formula = self._effects.formulas[node.name]
            for i, label in enumerate(chunk.labels):
                own = {name: x[i].reshape(-1, draws) for name, x in variables.items()}
                values[node.members[label]] = evaluate(take_rows(formula, label), inputs | own)
        return values

    def _discrete(self, given: Given, levels: Array) -> tuple[dict[str, Array], Given]:
        """The discrete effects at levels[label, N, draw], and the integrands given those."""
        effects, (labels, n, draws) = self._effects, levels.shape
        if not effects.discrete:
            return {}, given
        running = np.cumsum(self._integral._shares(given), axis=0)
        picks = sum((row[..., None] < levels for row in running[:-1]), np.zeros(levels.shape, int))
        chosen = candidates(effects, self._integral.level)[:, picks].reshape(-1, labels, n * draws)
        variables = {node.name: x for node, x in zip(effects.discrete, chosen, strict=True)}
        if effects.continuous:
            given = given.at(np.repeat(np.arange(n), draws)).fixing(chosen)
        return variables, given

    def _draw(self, given: Given, levels: Array) -> dict[str, Array]:
        """Each variable [label, N × draw], from uniform levels[step, label, N, draw]."""
        effects, integral, (_, labels, n, draws) = self._effects, self._integral, levels.shape
        by_draw, rule_levels = np.repeat(np.arange(n), draws), (self._table, integral.level)
        variables, given = self._discrete(given, levels[-1])
        if not effects.continuous:
            return variables
        placement = given.placed(settled=ROUGHLY)[0].triangular(
            list(range(len(effects.continuous)))
        )
        for j in range(len(effects.continuous)):
            table = given.tabulated(placement, j, rule_levels)
            if table.p.shape[-1] < n * draws:  # so far, one table has served all of a θ's draws
                z = np.moveaxis(table.standard_quantile(np.moveaxis(levels[j], -1, 0)), 0, -1)
                placement = Placement(*(x[..., by_draw] for x in placement))
                given = given.at(by_draw) if len(effects.continuous) > 1 else given
            else:
                z = table.standard_quantile(levels[j].reshape(labels, -1))
            centre = placement.centre + placement.basis[:, 0] * z.reshape(labels, -1)
            placement = Placement(centre, placement.basis[:, 1:])
        return variables | dict(zip(effects.continuous, placement.centre, strict=True))
