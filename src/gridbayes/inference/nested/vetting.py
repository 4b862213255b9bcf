"""Refusing labels' integrands that a quadrature would get wrong, as seen at one typical θ."""

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import FitError, ImproperError
from gridbayes.inference.approximation import OverBudget
from gridbayes.inference.nested import rules
from gridbayes.inference.nested.placement import Placement
from gridbayes.inference.nested.quadrature import Given

FAR = np.array([[-10.0, 10.0], [-1e3, 1e3]])  # times an effect's size, to see if it levels off
CLIFF = 4.0  # a fall in log density; the finest rule can afford a jump from lower than that
OTHER_STARTS = (-2.5, -1.0, 1.0, 2.5)  # in prior sds, from which to look for a second mode
SLIGHT = 1e-5  # a second mode with less of its label's probability than this changes no figure


def vet(given: Given) -> None:
    found, log_volume = given.placed()
    if not given.of.effects.discrete:  # one candidate may leave an effect free, or impossible
        _refuse_improper(given, found)
        _refuse_cliffs(given, found)
    _refuse_second_modes(given, found, log_volume)


def _refuse_improper(given: Given, found: Placement) -> None:
    """An integrand that levels off under a flat prior, as for all zeros."""
    for j, node in enumerate(given.of.effects.nodes):
        if node.prior.proper:
            continue
        u = np.repeat(found.centre[:, None], FAR.size, axis=1)
        u[j] += FAR.reshape(-1, 1, 1) * (abs(found.centre[j]) + abs(found.basis[j]).sum(axis=0))
        far, farther = given(u).reshape(*FAR.shape, -1)
        if (level := (np.isfinite(far) & (farther > far - 1e-6)).any(axis=0)).any():
            raise node.statement.place.error(
                "The posterior is improper: the data do not pin down "
                f"`{node.members[int(given.of.labels[level.argmax()])]}`. Give it a proper prior, "
                "such as Normal(0, 10).",
                ImproperError,
            )


def _refuse_cliffs(given: Given, found: Placement) -> None:
    """An integrand that drops to 0 at a bound which `limits` could not make its range's end."""
    effects, line = given.of.effects, rules.trapezoid(-1).z
    for axis in np.eye(len(effects.continuous))[..., None] if effects.is_bounded else ():
        heights = given(found.at(axis * line))
        high, zero = heights > heights.max(axis=0) - CLIFF, heights == -np.inf
        if (high[1:] & zero[:-1]).any() or (high[:-1] & zero[1:]).any():
            raise OverBudget(
                f"The data put a sharp bound on `{effects.nodes[0].statement.target.place}` "
                "through a formula, so it cannot be integrated out. Let the effect be the bound "
                "itself, as in `shifted(onset[g])`, or use a family with a smooth edge, such as "
                "LogNormal."
            )


def _refuse_second_modes(given: Given, usual: Placement, log_volume: Array) -> None:
    """An integrand with a mode that the nodes would miss."""
    least = given(usual.centre[:, None])[0] + log_volume + np.log(SLIGHT)
    sd = np.linalg.norm(usual.basis, axis=1)
    for other, volume in map(given.placed, OTHER_STARTS):
        apart = (abs(other.centre - usual.centre) / sd).max(axis=0) > rules.BEND
        heavy = given(other.centre[:, None])[0] + volume > least
        between = given((other.centre + usual.centre)[:, None] / 2)[0] + log_volume
        if (missed := (apart & heavy & (between < least)).any(axis=1)).any():
            member = given.of.effects.nodes[0].members[int(given.of.labels[missed.argmax()])]
            raise FitError(
                f"`{member}` has separate modes, which cannot be integrated out among so many "
                "parameters. Give it a prior that allows only one, such as HalfNormal."
            )
