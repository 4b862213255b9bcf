"""Fitting the proposal: find the mode, tabulate the skew of each direction, then run pilots."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import FitError, ImproperError
from gridbayes.inference.approximation import OverBudget
from gridbayes.inference.density import Density
from gridbayes.inference.importance.proposal import Component, triangular
from gridbayes.inference.laplace.copula import Copula, fit_copula, scale_mode, several_modes
from gridbayes.inference.laplace.marginal_maps import SCORES, MarginalMap
from gridbayes.inference.laplace.model import LatentModel
from gridbayes.inference.laplace.pilots import adapted
from gridbayes.inference.laplace.predictors import Draws
from gridbayes.inference.laplace.proposal import Proposal
from gridbayes.inference.laplace.sites import StandIn, newton
from gridbayes.inference.laplace.skews import Skew, find_skews
from gridbayes.inference.laplace.trials import (
    log_weights_at,
    with_heavier_tails,
    with_nodes,
    with_quickest_arithmetic,
    with_skewness,
)
from gridbayes.inference.nested.integral import MarginalBlock, OverPoints
from gridbayes.language.syntax import listing
from gridbayes.model.block import Block
from gridbayes.numerics.lattice import wide_lattice
from gridbayes.numerics.newton import climb
from gridbayes.numerics.special import ndtri

ROUNDS = 8  # of moving φ and refitting the sites, at most
SETTLED = 0.3  # sds: a move of φ that ends them
FIRST_SD = 0.3  # of each of φ's coordinates, before its curvature is known
TRUSTED = 4.0  # the most that a dispersion's coordinate moves in a round, lest the stand-in soar
SCALE_PROBES = 16  # values of φ over whose draws the sites are averaged
WIDER = 0.0, 2.0, 4.0  # normal scores of φ at which to look for long tails, which grow with it
WIDE = 3.0  # the same for a label's own tail, which a sample of a million draws will meet there
APART, FAINT = 4, 10  # another mode lies so many sds away, and counts unless it is so much lower
MATCHINGS, MATCHING_SIZE = 30, 2**13  # rounds of matching a Gaussian's moments at most, and draws
STEADY_SHARE = 0.05  # an effective share of the draws, down to which their weights are tempered
INFLATION = 1.25  # of the matched sds, since a wall narrows a posterior but leaves its far tail


def for_scales_alone(block: Block) -> tuple[Proposal, dict[str, int]]:
    """The proposal, and each parameter's highest moment."""
    density = Density(block, {}, {})
    copula, powers = fit_copula(density, scale_mode(density))
    return adapted(Proposal(density, copula)), powers


def for_log_concave(block: Block) -> tuple[Proposal, dict[str, int]]:
    """A Gaussian with the posterior's mean and covariance, by population Monte Carlo.

    With few rows a posterior is its prior between walls, of which the mode's curvature says little.
    """
    density = Density(block, {}, {})
    mode, d = scale_mode(density), density.dimensions
    centre, factor = mode.centre, mode.basis
    for turn in range(MATCHINGS):
        z = ndtri(wide_lattice(np.arange(MATCHING_SIZE), MATCHING_SIZE, d, [3, turn])).T
        logs = density(centre + z @ factor.T) + np.square(z).sum(axis=1) / 2
        for power in 0.7 ** np.arange(60):
            weights = np.exp(power * (logs - logs.max()))
            if weights.mean() ** 2 > STEADY_SHARE * np.square(weights).mean():
                break
        change = INFLATION * np.linalg.cholesky(np.cov(z.T, aweights=weights))
        centre, factor = centre + factor @ np.average(z, axis=0, weights=weights), factor @ change
        if power == 1 and abs(np.log(np.linalg.svdvals(change))).max() < np.log(INFLATION):
            break
    maps = [MarginalMap(SCORES)] * d
    return Proposal(density, Copula(maps, centre, triangular(factor))), {}


def for_latent_model(block: Block, model: LatentModel) -> tuple[Proposal, dict[str, int]]:
    plain = Block(
        model.scale_nodes, tuple(o for o in block.observations if o not in model.observations)
    )
    rest = Density(plain, {}, {})
    u = _with_dispersions_fitted(model, rest, _prior_centre(rest))
    scales = rest.values(u[None])
    stand_in, centre = newton(model, scales, model.origin(scales, 1))
    if not model.log_concave:
        _refuse_other_modes(stand_in, centre)
    copula, powers = Copula((), np.zeros(0), np.eye(0)), dict[str, int]()
    if rest.dimensions:
        stand_in, u, copula, powers = _with_scales(stand_in, rest, u)
    proposal = with_skewness(with_quickest_arithmetic(Proposal(rest, copula, stand_in)))
    wider, (wide,) = copula.diagonal(WIDER if len(u) else WIDER[:1]), copula.diagonal([WIDE])
    # A label's own long tail needs nodes, as under a prior that is not Normal or within a skew.
    tilted = any(line.labels is not None for line in model.densities if line not in model.sites)
    proposal = _with_skews(with_nodes(proposal, u, wide, tilted), wider)
    if proposal.skews and proposal.nodes == 1 and model.layout.q:
        proposal = _with_skews(with_nodes(replace(proposal, skews=()), u, u, True), wider)
    return adapted(with_heavier_tails(proposal)), powers


def _prior_centre(rest: Density) -> Array:
    spreads = zip(map(rest.spread, range(rest.dimensions)), rest.sides, strict=True)
    return np.array(
        [
            np.clip(spread[0], -5, 5 if side else np.inf) if spread and not p.prior.names else 0.0
            for (spread, side), p in zip(spreads, rest.block.continuous, strict=True)
        ]
    )


def _with_scales(
    stand_in: StandIn, rest: Density, u: Array
) -> tuple[StandIn, Array, Copula, dict[str, int]]:
    """In turn, climb φ's marginal under the stand-in, and refit the stand-in about its mode.

    Gives both, with φ's copula and each scale's highest moment.
    """
    model, plain, basis = stand_in.model, rest.block, FIRST_SD * np.eye(len(u))
    for turn in range(ROUNDS):
        log_marginal = OverPoints(stand_in.log_marginal, list(rest.formulas), stand_in.cost).formula
        density = Density(MarginalBlock(plain.nodes, (), plain, log_marginal, plain), {}, {})
        reach = np.where(_are_dispersions(model, rest), TRUSTED, np.inf)
        peak = climb(partial(_within, density, u, reach), u[None], basis[None])
        mode = Component(peak.u[0], triangular(peak.basis[0]))
        moved, gain = abs(mode.whiten(u[:, None])).max(), peak.height[0] - density(u[None])[0]
        u, basis = mode.centre, mode.basis
        if turn == ROUNDS - 1 or (turn and (moved < SETTLED or gain < SETTLED**2 / 2)):
            break
        scores = ndtri(wide_lattice(np.arange(SCALE_PROBES), SCALE_PROBES, len(u), [0]))
        around = rest.values(u + (basis @ scores).T.clip(-1.5, 1.5))
        stand_in = stand_in.for_spread(around, SCALE_PROBES, rest.values(u[None]))
    # Only a Normal prior with fixed sites is followed far from where the stand-in was fitted.
    local = bool(model.dispersions) or model.densities != model.sites
    try:
        return stand_in, u, *fit_copula(density, mode, local)
    except (FitError, np.linalg.LinAlgError) as error:
        if peak.converged[0] or isinstance(error, ImproperError):
            raise
        raise OverBudget(
            f"No clear peak was found for the scales {listing(n.name for n in plain.nodes)}. Let "
            "several priors share one scale, as `StudentT(3, 0, tau)` does in place of a "
            "horseshoe, or give them more informative priors. Otherwise a sampler such as PyMC "
            "suits this model."
        ) from None


def _within(density: Density, centre: Array, reach: Array, u: Array) -> Array:
    return np.where((abs(u - centre) <= reach).all(axis=1), density(u), -np.inf)


def _are_dispersions(model: LatentModel, rest: Density) -> list[bool]:
    return [parameter.name in model.dispersions for parameter in rest.block.continuous]


def _with_skews(proposal: Proposal, wider: Array) -> Proposal:
    assert proposal.stand_in

    def log_weights(u: Array, skews: Sequence[Skew], z: Array) -> Array:
        return log_weights_at(replace(proposal, skews=skews), u, z)

    places = [(proposal.rest.values(u[None]), partial(log_weights, u)) for u in wider]
    return replace(proposal, skews=find_skews(proposal.stand_in, places))


def _with_dispersions_fitted(model: LatentModel, rest: Density, u: Array) -> Array:
    """To all the outcome's scatter, since a narrow heavy-tailed one would have many peaks."""
    axes = np.eye(len(u))[:, _are_dispersions(model, rest)]

    def height(at: Array) -> Array:
        return rest(at) + model.log_joint(model.origin(rest.values(at), len(at)))[0]

    return climb(height, u[None], axes[None], tolerance=1).u[0] if axes.size else u


def _refuse_other_modes(stand_in: StandIn, centre: Draws) -> None:
    """Climb again from the mirror image of the peak, and from random points."""
    model, rng = stand_in.model, np.random.default_rng(0)
    probes = stand_in.probes(centre.scales, 1)
    sds, height = (
        [x.std(axis=-2, keepdims=True) + 1e-300 for x in probes[1:]],
        model.log_joint(centre)[0][0],
    )
    for mirror, scatter in ((-1, 0), (0, 1), (0, 1)):
        start = [
            mirror * x + scatter * rng.standard_normal(x.shape) * (abs(x) + sd)
            for x, sd in zip(centre[1:], sds, strict=True)
        ]
        start[0][:, -1] = 1
        try:
            other = newton(model, centre.scales, Draws(centre.scales, *start))[1]
        except FitError:
            continue
        apart = [abs(a - b) / sd for a, b, sd in zip(other[1:], centre[1:], sds, strict=True)]
        if (
            max(x.max(initial=0) for x in apart) > APART
            and model.log_joint(other)[0][0] > height - FAINT
        ):
            distances = {
                node.name: np.max(apart[0][0, at] if plate is None else apart[1][plate])
                for node in model.nodes
                for plate, at in [model.layout.place(node.variable)]
            }
            raise several_modes(max(distances, key=distances.__getitem__))
