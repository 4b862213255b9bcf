"""Joint draws of one grouping's effects, given θ."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import by_row, names, take_rows
from gridbayes.inference.latent import Point
from gridbayes.inference.nested import rules
from gridbayes.inference.nested.placement import ROUGHLY, Placement
from gridbayes.inference.nested.quadrature import (
    FAR,
    Given,
    Labels,
    candidates,
    in_chunks,
)
from gridbayes.numerics.special import ndtr

if TYPE_CHECKING:
    from gridbayes.inference.nested.effects import QuadratureIntegral


class EffectSampler:
    """Draws each label's effects in turn, from the inverse of each one's conditional table.

    Continuous effects that are not wanted stay integrated out. If they are `comonotonic`, all the
    labels share their scores: each is right by itself, and needs a lattice in few dimensions.
    """

    def __init__(
        self, integral: "QuadratureIntegral", wanted: Sequence[str], comonotonic: bool
    ) -> None:
        self._integral, self._effects = integral, integral.effects
        labels = np.unique([self._effects.positions[name][1] for name in wanted])
        self._chunks = list(in_chunks(self._effects, labels))
        own, plates = self._effects.continuous, {self._effects.positions[n][0] for n in wanted}
        needed = names(*(self._effects.formulas[node.name] for node in plates))
        self._nodes = [node for node in self._effects.nodes if node in plates]
        self._drawn = [name for name in own if name in needed]
        self._order = sorted(range(len(own)), key=lambda j: own[j] not in needed)
        self._each = len(self._drawn) + bool(self._effects.discrete)
        self._labels = len(labels)
        self.dimensions = self._each * (1 if comonotonic else len(labels))
        order = {label: i for i, label in enumerate(k for c in self._chunks for k in c.labels)}
        firsts = {
            name: self._each * order[self._effects.positions[name][1]] % self.dimensions
            for name in wanted
        }
        self.coordinates: Mapping[str, range] = {
            name: range(i, i + self._each) for name, i in firsts.items()
        }
        first = integral.table_nodes()
        later = sum(map(integral.table_nodes, range(1, len(self._drawn))))  # anew for each draw
        self.cost = integral.cost_of(self._chunks, first * self._each)
        self.size = max(integral.size_of(chunk, first) for chunk in self._chunks)
        self.draw_cost = (
            integral.cost_of(self._chunks, later) if later else 10 * self._each * len(labels)
        )

    def __call__(self, point: Point, normal: Array) -> dict[str, Array]:
        (_, n, draws), values = normal.shape, dict[str, Array]()
        for chunk, z in self._by_chunk(normal):
            values |= self._members(chunk, point, self._draw(chunk.given(point, n), z), draws)
        return values

    def weighted(self, point: Point, normal: Array) -> tuple[dict[str, Array], Array]:
        """A table is too rough in its tails, so effects come from a heavy-tailed Laplace fit."""
        own, n, values = self._drawn, normal.shape[1], dict[str, Array]()
        log_weights = np.zeros(n)
        for chunk, z in self._by_chunk(normal[..., None]):
            variables = self._discrete(given := chunk.given(point, n), z[-1])[1]
            if own:
                given = given.fixing(np.array([*variables.values()]))
                whole, z = given.placed()[0].triangular(self._order), z[: len(own), ..., 0]
                steps = whole.basis[:, : len(own)] * rules.trapezoid(0).stretch(z)
                rest = Placement(whole.centre + steps.sum(axis=1), whole.basis[:, len(own) :])
                part, total = (
                    given.log_sum(each, *rules.rule(self._integral.level, each.basis.shape[1]))
                    for each in (rest, whole)
                )
                slopes = np.log(np.cosh(z / rules.BEND)) + (z * z + np.log(2 * np.pi)) / 2
                log_weights += (part - total + slopes.sum(axis=0)).sum(axis=0)
                variables |= zip(own, rest.centre[self._order], strict=False)
            values |= self._members(chunk, point, variables, 1)
        return {name: x.ravel() for name, x in values.items()}, log_weights

    def _by_chunk(self, normal: Array) -> Iterator[tuple[Labels, Array]]:
        """Each chunk with its own coordinates, as [step, label, N, draw]."""
        ends = np.cumsum([len(chunk.labels) for chunk in self._chunks])[:-1]
        by_step = normal.reshape(-1, self._each, *normal.shape[1:]).swapaxes(0, 1)
        by_step = np.broadcast_to(by_step, (self._each, self._labels, *normal.shape[1:]))
        return zip(self._chunks, np.split(by_step, ends, axis=1), strict=True)

    def _members(
        self, chunk: Labels, point: Point, variables: dict[str, Array], draws: int
    ) -> dict[str, Array]:
        """Each member [N, draw], from its plate's variables [label, N × draw]."""
        inputs, values = {name: x[:, None] for name, x in point.items()}, dict[str, Array]()
        own = {name: x.reshape(len(x), -1, draws) for name, x in variables.items()}
        for node in self._nodes:
            formula, labels = self._effects.formulas[node.name], chunk.labels.tolist()
            if by_row(formula):  # its bounds differ by label
                each = (inputs | {name: x[i] for name, x in own.items()} for i in count())
                found: Iterable[Array] = map(
                    evaluate, (take_rows(formula, k) for k in labels), each
                )
            else:
                found = evaluate(formula, inputs | own)
            values |= zip((node.members[label] for label in labels), found, strict=True)
        return values

    def _discrete(self, given: Given, scores: Array) -> tuple[Array, dict[str, Array]]:
        """The candidates at scores[label, N, draw], and the discrete effects [label, N × draw]."""
        picks = np.zeros(scores.shape, int)
        if not (nodes := self._effects.discrete):
            return picks, {}
        levels = ndtr(scores)
        for running in np.cumsum(self._integral.shares(given), axis=0)[:-1]:
            picks += running[..., None] < levels
        chosen = candidates(self._effects, self._integral.level)[:, picks.reshape(len(picks), -1)]
        return picks, {node.name: x for node, x in zip(nodes, chosen, strict=True)}

    def _draw(self, given: Given, scores: Array) -> dict[str, Array]:
        """Each variable [label, N × draw], from normal scores[step, label, N, draw]."""
        (picks, variables), own = self._discrete(given, scores[-1]), self._drawn
        if not own:
            return variables
        each, picks = self._integral.each_candidate(given), picks.reshape(len(picks), -1)
        u = np.zeros((len(own), *picks.shape))
        for candidate in np.flatnonzero(np.bincount(picks.ravel())):
            np.copyto(u, self._continuous(each[candidate], scores), where=picks == candidate)
        return variables | dict(zip(own, u, strict=True))

    def _continuous(self, given: Given, scores: Array) -> Array:
        """[effect, label, N × draw]"""
        (_, labels, n, draws), drawn = scores.shape, self._order[: len(self._drawn)]
        by_draw, axes = np.repeat(np.arange(n), draws), np.eye(len(self._order))[..., None, None]
        placement = given.placed(settled=ROUGHLY)[0].triangular(self._order)
        fades = len(axes) == 1 and given.fades(placement)
        line = rules.trapezoid(self._integral.table, FAR if fades else np.inf)
        for j, axis in enumerate(axes[drawn]):
            table = given.tabulated(placement, axis, line, self._integral.across)
            if table.p.shape[-1] < n * draws:  # so far, one table has served all of a θ's draws
                z = table.standard_quantiles(scores[j])
                placement = placement.take(by_draw)
                given = given.at(by_draw) if len(drawn) > 1 else given
            else:
                z = table.standard_quantiles(scores[j].reshape(labels, -1, 1))
            centre = placement.centre + placement.basis[:, 0] * z.reshape(labels, -1)
            placement = Placement(centre, placement.basis[:, 1:])
        return placement.centre[drawn]
