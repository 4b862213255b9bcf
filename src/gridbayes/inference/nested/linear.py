"""Integrating out Gaussian-linear coefficients exactly.

These have Normal or flat priors, and enter nothing but the means of Normal outcomes and of each
other's priors, linearly. Given the other parameters θ they are jointly Normal, however they are
grouped, crossed or nested. See `inference/latent.py` for the algebra.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import FitError, ImproperError
from gridbayes.families.family import Pair
from gridbayes.formula.affine import NotAffine, Term, affine
from gridbayes.formula.program import Program
from gridbayes.formula.sufficient import total
from gridbayes.formula.tree import Value, Variable, add, choose, names, take_rows
from gridbayes.inference.approximation import OverBudget
from gridbayes.inference.latent import (
    Design,
    Gaussian,
    Layout,
    Loadings,
    Point,
    QuadraticForm,
    SeveralLabels,
)
from gridbayes.inference.nested.conditionals import (
    Conditionals,
    Marginals,
    NormalConditionals,
    linked,
)
from gridbayes.inference.noncentred import ROOT_2_PI, Deviations, Expansion
from gridbayes.language.syntax import listing
from gridbayes.model.block import Block
from gridbayes.model.parameter import Parameter
from gridbayes.model.problem import Observation
from gridbayes.numerics.lattice import MAX_DIMENSIONS

SWAMPED = 1e12  # a log density whose rounding error is near the target for the evidence
STACKED = 256  # members, up to which they share one formula
PER_PIECE = 3  # row evaluations for the factor of each fixed matrix in the quadratic form
CANCELLATION = 1e4  # the offset is moved to a first solution if it is this much larger than that


def is_gaussian(node: Parameter) -> bool:
    """Whether the prior is a plain Normal, or its limit the flat one."""
    return node.prior.family.gaussian and not node.prior.truncated and not node.discrete


def gaussian_linear(block: Block) -> list[Parameter]:
    """The largest set of nodes that can be integrated out exactly."""
    nodes = [node for node in block.nodes if is_gaussian(node)]
    while True:
        unknowns = frozenset(member for node in nodes for member in node.members)
        lines = [
            (node.prior.values, node in nodes and node.prior.family.proper) for node in block.nodes
        ]
        lines += [(seen.distribution.values, _is_normal(seen)) for seen in block.observations]
        spoilt = set(names(*(value for values, normal in lines for value in values[normal:])))
        try:
            for mean in (values[0] for values, normal in lines if normal):
                affine(mean, unknowns) if unknowns.isdisjoint(spoilt) else None
        except NotAffine as error:
            spoilt |= error.names
        if unknowns.isdisjoint(spoilt):
            return nodes
        nodes = [node for node in nodes if spoilt.isdisjoint(node.members)]


def _is_normal(seen: Observation) -> bool:
    of = seen.distribution
    return (
        of.family.to_normal(seen.x) is not None
        and not of.truncated
        and not seen.censored
        and seen.upper is None
    )


class LinearIntegral:
    method = "exact integration of its Gaussian-linear coefficients"

    def __init__(self, block: Block, nodes: Sequence[Parameter]) -> None:
        self.nodes = nodes
        self._expand = expand = Expansion(nodes)
        self.observations = [
            seen
            for seen in block.observations
            if not seen.distribution.names.isdisjoint(expand.names)
        ]
        self._build({node.name: 0.0 for node in nodes})
        self._recentre([m for node in block.nodes if node not in nodes for m in node.members])

    def _build(self, origins: dict[str, Value]) -> None:
        """Deviations are measured from `origins`, by node."""
        expand, scales, priors = self._expand, {}, []
        for node in self.nodes:
            mean, scales[node.name] = node.prior.family.args or (0.0, np.inf)
            expand.formulas[node.name] = expand(mean) + origins[node.name] + node.variable
            if np.any(origins[node.name]) and node.prior.family.proper:
                priors.append(node)
        residuals, constants = [], []
        lines = (replace(o, distribution=o.distribution.map(expand)) for o in self.observations)
        # Rows that pick the same members of θ, such as a region's scale, reduce to fixed matrices.
        for seen in (part for line in lines for part in line.by_member(but=expand.names)):
            (mean, scale, *_), ones = seen.distribution.family.args, seen.weights
            y, log_slope = cast(Pair, seen.distribution.family.to_normal(seen.x))
            residuals.append((affine(mean - y, expand.names), scale, ones))
            constants.append(-total(np.log(scale) + np.log(ROOT_2_PI) - log_slope, ones))
        for node in priors:  # away from its prior's mean, a deviation is like an observation
            ones, scale = np.ones(len(node.members)), scales[node.name]
            residuals.append(
                (affine(node.variable + origins[node.name], expand.names), scale, ones)
            )
            constants.append(-total(np.log(scale * ROOT_2_PI), ones))
            scales[node.name] = np.inf
        self.layout = Layout(self.nodes, (terms for terms, *_ in residuals))
        self._form, self._priors = QuadraticForm(self.layout), Deviations(self.layout, scales)
        for terms, scale, weights in residuals:
            split = affine(scale, frozenset())
            _, factor, data = split[0] if len(split) == 1 else (None, scale, 1.0)
            self._form.add(
                terms,
                terms,
                Term(None, 1 / np.square(factor), weights / np.square(data)),
                len(weights),
            )
        self._log_constant = Program(add(constants))

    def _recentre(self, outer: list[str]) -> None:
        """Sums of squares about 0 would lose the answer when the data are near 1e9."""
        point = dict.fromkeys(outer, np.full(1, 0.5))  # inside nearly any parameter's range
        form = self._form.at(point, 1)
        self._priors.add_to(form, point)
        gaussian = Gaussian.of(form)
        left = form.dense[0, -1, -1] - np.square(gaussian.between[:, 0, -1]).sum()
        left -= np.square(gaussian.dense[0, -1, :-1]).sum()
        if not form.dense[0, -1, -1] > CANCELLATION * abs(left):
            return
        gaussian = Gaussian(gaussian.within, gaussian.between, gaussian.dense, np.zeros(1))
        dense = gaussian.dense_part(np.zeros((1, self.layout.P, 1)))
        effects, origins = gaussian.effects(dense, np.zeros(())), {}
        for node in self.nodes:
            plate, index = self.layout.place(node.variable)
            found = np.nan_to_num(dense[0, index, 0] if plate is None else effects[plate, 0, :, 0])
            origins[node.name] = 0.0 if names(*node.prior.family.args[1:]) else found
        self._build(origins)

    @property
    def cost(self) -> int:
        return self._form.cost

    size = shared_cost = cost

    @property
    def work(self) -> int:
        return self.cost + self._form.pieces * (PER_PIECE + (self.layout.P + 1) ** 2 // 40)

    def given(self, point: Point, n: int) -> tuple[Gaussian, Array]:
        """The coefficients given θ, and the log of the constant that their density leaves out."""
        form = self._form.at(point, n)
        log_constant = self._priors.add_to(form, point) + self._log_constant(point)
        return Gaussian.of(form), log_constant

    def log_marginal(self, point: Point, n: int) -> Array:
        gaussian, log_constant = self.given(point, n)
        # NaN, not −∞: the mass is unknown there, and a tail's profile must not take it for a wall.
        return np.where(np.isfinite(gaussian.log_mass), gaussian.log_mass + log_constant, np.nan)

    def rough(self) -> None:
        return None

    def refined(self, steps: int) -> None:
        return None

    def coarsest(self) -> "LinearIntegral":
        return self

    def learn(self, point: Point) -> None:
        """It has no search to shorten."""

    def vet(self, point: Point) -> None:
        """Rounding can swamp the θ that fit the data, and leave only those that are far from it."""
        if abs(self.log_marginal(point, 1)[0]) > SWAMPED:
            raise OverBudget(
                "The data lie too many sds from the model for floating point to tell its "
                "parameters apart. Subtract a typical value from the outcome, or widen its scale."
            )

    def why_undefined(self) -> FitError:
        """The coefficients' precision matrix is singular."""
        if flat := [node.name for node in self.nodes if not node.prior.proper]:
            return ImproperError(
                "The posterior is improper, or too nearly so to compute: the data do not pin down "
                f"all of {listing(flat)}. Drop a predictor that repeats others, or give them "
                "proper priors such as Normal(0, 10).",
            )
        return FitError(
            f"The data cannot tell {listing(node.name for node in self.nodes)} apart, and their "
            "priors are too wide to. Drop a predictor that repeats others, or narrow the priors."
        )

    def design(self, formula: Value, rows: int) -> Design:
        return Design(self.layout, affine(self._expand(formula), self._expand.names), rows)

    def members(self) -> list[tuple[list[str], Value]]:
        """One formula serves a small model, since each costs some milliseconds of Python."""
        groups = as_rows(self.nodes, [member for node in self.nodes for member in node.members])
        sizes = [len(members) for members, _ in groups]
        if sum(sizes) > STACKED:
            return groups
        group, own = np.repeat(np.arange(len(sizes)), sizes), np.hstack([*map(np.arange, sizes)])
        each = (take_rows(formula, own % len(members)) for members, formula in groups)
        stacked = add([(group == i) * 1.0 * formula for i, formula in enumerate(each)])
        return [([member for members, _ in groups for member in members], stacked)]

    def alike(self, formula: Value, rows: int) -> tuple[Array, Array]:
        return np.arange(rows), np.arange(rows)

    def marginals(self, formula: Value, rows: int) -> Marginals | None:
        if not (found := linked(self._expand(formula), self._expand.names)):
            return None
        try:
            design = Design(self.layout, found[0], rows)
        except SeveralLabels:
            return None

        def conditionals(point: Point, n: int, level: int) -> Conditionals:
            loadings = _loadings(self.given(point, n)[0], design, point)
            return NormalConditionals(loadings.mean.T, loadings.sd.T)

        cost = self.cost + rows * (1 + self.layout.P)
        return Marginals(conditionals, found[1], cost, size=cost)

    def sampler(self, names: Sequence[str], apart: Sequence[Value] = ()) -> "LinearSampler":
        return LinearSampler(self, names)


def _loadings(gaussian: Gaussian, design: Design, point: Point) -> Loadings:
    return gaussian.loadings(design.at(point), design.labels if design.touches_effects else None)


def as_rows(nodes: Sequence[Parameter], wanted: Sequence[str]) -> list[tuple[list[str], Value]]:
    """Some parameters as the rows of a few formulas: one for each plate, and one for the rest."""
    chosen, formulas = set(wanted), []
    for node in (node for node in nodes if node.plate):
        if kept := [i for i, member in enumerate(node.members) if member in chosen]:
            formulas.append(
                ([node.members[i] for i in kept], take_rows(node.variable, np.array(kept)))
            )
    if singles := [node.name for node in nodes if not node.plate and node.name in chosen]:
        formulas.append((singles, choose(np.arange(len(singles)), list(map(Variable, singles)))))
    return formulas


class LinearSampler:
    """Many parameters take a coordinate for each label's effects. A few take just one each."""

    def __init__(self, integral: LinearIntegral, wanted: Sequence[str]) -> None:
        self._integral, layout = integral, integral.layout
        groups = as_rows(integral.nodes, wanted)
        self._names = [name for members, _ in groups for name in members]
        self._designs = [integral.design(formula, len(members)) for members, formula in groups]
        labels = [design.labels for design in self._designs if design.touches_effects]
        self._labels = np.unique(np.concatenate([np.empty(0, int), *labels]))
        self._few, own = len(wanted) <= MAX_DIMENSIONS, layout.q * len(self._labels)
        self._shared = min(layout.P + own * self._few, len(wanted))
        self.dimensions = self._shared + own * (not self._few)
        self.cost = integral.cost + len(wanted) * (1 + layout.P)
        self.size, self.draw_cost = self.cost, 3 * self.dimensions
        self.coordinates: Mapping[str, range] = {
            name: range(first := self._shared + layout.q * int(i), first + layout.q)
            for (members, _), design in zip(groups, self._designs, strict=True)
            if design.touches_effects and not self._few
            for name, i in zip(members, np.searchsorted(self._labels, design.labels), strict=True)
        }

    def __call__(self, point: Point, normal: Array) -> dict[str, Array]:
        (_, n, draws), q = normal.shape, self._integral.layout.q
        gaussian = self._integral.given(point, n)[0]
        found = [_loadings(gaussian, design, point) for design in self._designs]
        parts = list(zip(self._designs, found, strict=True))
        dense = np.concatenate([self._dense(*part) for part in parts], axis=2)
        if dense.shape[1] > self._shared:
            dense = np.asarray(np.linalg.qr(np.nan_to_num(dense), mode="r"))
            dense *= np.sign(np.einsum("nii->ni", dense))[..., None]
        x, start = dense.mT @ normal[: self._shared].swapaxes(0, 1), 0
        for design, loadings in parts:
            part = x[:, start : (start := start + design.rows)]
            part += loadings.mean[..., None]
            if design.touches_effects and not self._few:
                own = normal[self._shared :].reshape(len(self._labels), q, n, draws)
                z = own[np.searchsorted(self._labels, design.labels)]
                part += np.einsum("qnr,rqnd->nrd", loadings.grouped, z)
        return dict(zip(self._names, x.swapaxes(0, 1), strict=True))

    def weighted(self, point: Point, normal: Array) -> tuple[dict[str, Array], Array]:
        values = self(point, normal[..., None] if point else normal[:, None])
        return {name: x.ravel() for name, x in values.items()}, np.zeros(normal.shape[1])

    def _dense(self, design: Design, loadings: Loadings) -> Array:
        """[N, coordinate, row]: the loadings on the shared coordinates."""
        if not self._few:
            return loadings.dense
        n, q = len(loadings.dense), self._integral.layout.q
        own = np.zeros((n, len(self._labels), q, design.rows))
        if design.touches_effects:
            mine = self._labels[:, None, None] == design.labels
            own += mine * loadings.grouped.swapaxes(0, 1)[:, None]
        return np.concatenate([loadings.dense, own.reshape(n, -1, design.rows)], axis=1)
