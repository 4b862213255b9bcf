"""What is learnt before any sample: the modes, the tails, and whether the mass is finite.

The modes give the proposal its main components, and the profiles of their tails give it defensive
ones. Both are `Component`s on the density's coordinates `u`.
"""

from dataclasses import dataclass, replace

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Variable, defined
from gridbayes.inference.density import Centring, Density
from gridbayes.inference.importance import refusals
from gridbayes.inference.importance.modes import (
    NEGLIGIBLE,
    ROUNDINGS,
    distinct,
    find_modes,
    log_masses,
    out_of_range,
    separate,
)
from gridbayes.inference.importance.profiles import profile_tails
from gridbayes.inference.importance.proposal import SHARE_POWER, TAIL_WEIGHT, Component, triangular
from gridbayes.inference.importance.regions import separate_parts
from gridbayes.inference.importance.tails import LOST, TailProfile, highest_moment
from gridbayes.model.block import Block, Impossible
from gridbayes.numerics.newton import Maxima, climb

PROFILED = 4  # modes at most have their tails profiled: the highest, and any as heavy as
HEAVY_MODE = 0.3  # this share, which is about a tenth of the mass
DEFENDED = 1e-5  # the share of a variance from which a profile point gets a component
DEFENDED_MASS = 1e-8  # the same, of the mass, with no mean: far quantiles move with next to nothing
SKEWED_NU = 14  # degrees of freedom of a mode's component, unless all tails are nearly Gaussian
DEFENSIVE_SHARE = 1 / 4  # of the points that a mode of its mass would get, since they overlap
LOOSE = 10  # times its width: a prior that gives even a monotone likelihood a peak
RUNAWAY = 5.0  # e-folds from its prior's centre, at which a scale may be on its way to 0


@dataclass(frozen=True, eq=False)
class Exploration:
    density: Density
    modes: list[Component]
    tails: list[TailProfile]
    powers: dict[str, int]  # each continuous parameter's highest moment within reach, up to 2

    def with_powers(self, lower: dict[str, int]) -> "Exploration":
        return replace(self, powers=self.powers | lower)

    @property
    def defensive(self) -> list[Component]:
        """Components for the profile points that could affect an estimate."""
        return [
            replace(point, share=tail.mode.share * part**SHARE_POWER * DEFENSIVE_SHARE)
            for tail in self.tails
            for point, part in zip(tail.points, self._parts(tail), strict=True)
            if part > (DEFENDED if self.powers[tail.parameter.name] else DEFENDED_MASS)
        ]

    def _parts(self, tail: TailProfile) -> Array:
        """Each point's largest share of a moment that is sought."""
        leverage = (np.array(list(self.powers.values())) * tail.shifts).max(axis=1)
        return np.asarray(np.exp(np.minimum(tail.log_mass + leverage, 0)))


def explore(block: Block, axes: dict[str, Array]) -> Exploration:
    moving = {p.name: (0.0, 0.0) for p in block.continuous if p.prior.names}
    density, maxima = locate(block, axes, moving)
    if moving and block.observations:
        density, maxima = locate(block, axes, _centring(density, maxima.u[0]))
    thorough, mouth = not maxima.converged[0], _mouth_of_funnel(density, maxima.take([0]))
    modes = distinct(mouth or maxima)
    if not thorough:  # the highest may be a mere needle, deep in a funnel
        modes.sort(key=lambda mode: -mode.share)
    elif not mouth:
        modes[0] = _against_a_wall(density, modes[0])
    heavy = [mode for mode in modes[1:] if mode.share > HEAVY_MODE][: PROFILED - 1]
    if parts := separate_parts(density):
        extra = distinct(separate(density, parts))
        modes, heavy = modes + extra, heavy + extra
    tails = profile_tails(density, modes[0], thorough or bool(mouth))
    tails += [tail for mode in heavy for tail in profile_tails(density, mode, thorough=False)]
    _refuse_divergent(tails)
    if mouth and (higher := [t.parameter for t in tails if max(t.log_mass) > NEGLIGIBLE / 2]):
        raise refusals.beyond_floating_point(higher[:1])  # the mass is in the spike after all
    powers = {p.name: highest_moment(tails, Variable(p.name)) for p in block.continuous}
    if tails:
        tail_weights = (max(density.dimensions / SKEWED_NU, TAIL_WEIGHT),)
        modes = [replace(mode, tail_weights=tail_weights) for mode in modes]
    return Exploration(density, modes, tails, powers)


def locate(
    block: Block, axes: dict[str, Array], centring: Centring, sparing: bool = False
) -> tuple[Density, Maxima]:
    """The posterior and its local maxima."""
    ranges = [block.ranges[p.name] for p in block.continuous]
    if all(map(len, axes.values())) and all(low < high for low, high in ranges):
        density = Density(block, axes, centring)
        if maxima := find_modes(density, sparing):
            return density, maxima
    raise Impossible(block)


def _against_a_wall(density: Density, peak: Component) -> Component:
    """A corner has no curvature, so its sds may be anything. On a log scale they are cut to 1."""
    sds = np.where(density.sides, peak.sds, 1)
    return replace(peak, basis=peak.basis / np.maximum(sds, 1)[:, None])


def _refuse_divergent(tails: list[TailProfile]) -> None:
    """Refuse a posterior whose mass is infinite, or lies where floating point cannot follow."""
    improper = list(dict.fromkeys(tail.parameter for tail in tails if tail.is_improper))
    if loose := [parameter for parameter in improper if not parameter.prior.proper]:
        raise refusals.unpinned(loose)
    for tail in tails:
        if tail.is_improper and tail.limit is not None:
            raise refusals.piled_up(tail.parameter, tail.limit, improper=True)
    if improper:
        raise refusals.exact_fit(improper[0])
    for tail in tails:
        if tail.overflows() or (tail.far and tail.log_mass[-1] > -LOST and tail.is_spike):
            if tail.limit is not None:
                raise refusals.piled_up(tail.parameter, tail.limit, improper=False)
            raise refusals.beyond_floating_point([tail.parameter])


def _mouth_of_funnel(density: Density, top: Maxima) -> Maxima | None:
    """A place to work from, if the density peaks where a scale vanishes but the mass may not.

    A line through two points does that. The scale is held at its prior's centre, and the other
    parameters are put at their mode.
    """
    stuck, parameters = out_of_range(density, top.u, top.basis)[0], density.block.continuous
    if top.converged[0] and not stuck.any():
        return None
    stuck |= _rounds_onto_bound(density, top.u[0])
    wide = stuck & (np.linalg.norm(top.basis[0], axis=1) > 1e-6 * abs(top.u[0]))
    if loose := [parameters[i] for i in np.flatnonzero(wide) if not parameters[i].prior.proper]:
        raise refusals.unpinned(loose)
    centres, axes = np.array(density.typical)[:, 0], np.eye(density.dimensions)
    held = np.array(density.sides, bool) & (abs(top.u[0] - centres) > RUNAWAY)
    if held.any():
        start = np.where(held, centres, top.u)
        found = climb(density, start, 0.01 * (1 + abs(start[..., None])) * axes[:, ~held])
        basis = triangular(np.concatenate([found.basis, axes[None][..., held]], axis=2))
        found = found._replace(basis=basis)
        if log_masses(found)[0] > (-np.inf if stuck.any() else log_masses(top)[0]):
            return found
    if stuck.any():
        raise refusals.beyond_floating_point([parameters[i] for i in np.flatnonzero(stuck)])
    return None


def _rounds_onto_bound(density: Density, u: Array) -> Array:
    """Which bounded parameters an e-fold hardly moves, as with an onset that meets a datum."""
    values = density.values(u + np.vstack([0 * u, np.eye(len(u))]))
    x = np.array([values[name].reshape(len(u) + 1, -1)[:, 0] for name in density.formulas])
    still = abs(x[:, 1:].diagonal() - x[:, 0]) < ROUNDINGS * np.spacing(abs(x[:, 0]))
    return np.asarray(still & np.array(density.sides, bool))


def _centring(density: Density, mode: Array) -> Centring:
    """For each parameter whose prior moves, a Gaussian fitted to its likelihood near the mode."""
    block, best = density.block, density.joint(mode[None])[0]
    picks = np.unravel_index(best.argmax(), best.shape)
    axes = {name: c[[i]] for (name, c), i in zip(density.axes.items(), picks, strict=True)}
    inputs = Density(block, axes, density.centring).inputs(mode[None])
    free = np.array([evaluate(formula, inputs).item() for formula in density.free.values()])
    plain = Density(block, axes, {})
    centring = dict(density.centring)
    for i, name in enumerate(density.free):
        spread = density.spread(i)
        if name in centring and spread and name in block.log_likelihood.names:
            loose = LOOSE * evaluate(spread[1], plain.values(free[None])).item()

            def f(u: Array, i: int = i, loose: float = loose) -> Array:
                tether = np.square((u[:, i] - free[i]) / loose) / 2
                return np.asarray(defined(plain.log_likelihood(u)) - tether)

            peak = climb(f, free[None], np.eye(len(free))[None, :, [i]] * loose / 100)
            precision = float(peak.basis[0, i, 0] ** -2 - loose**-2)
            centring[name] = float(peak.u[0, i]), precision if precision * loose**2 > 0.5 else 0.0
    return centring
