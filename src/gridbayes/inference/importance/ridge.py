"""Fitting a transport map, by Laplace approximations along a posterior's ridge.

At each of some values of one coordinate, Newton's method finds the mode and the covariance of the
others. Nodes are added past each end until the mass is negligible, and by bisection wherever the
ridge is not yet straight between neighbours. Points are `u[point, dimension]`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.importance.modes import NEGLIGIBLE
from gridbayes.inference.importance.proposal import Component, triangular
from gridbayes.inference.transport import TransportMap
from gridbayes.numerics.batched import log_determinant, solve_lower
from gridbayes.numerics.newton import climb
from gridbayes.numerics.resampling import inverse_cdf

FIRST_NODES, BISECTIONS = 9, 9  # so the nodes can get 4,000 times closer than the ridge is long
MAX_NODES = 400  # a ridge that needs more is rough, and no map will straighten it
CLIMB = 30, 1e-4  # Newton's steps and tolerance at a node; this is about 0.01 sds
SCORE_NU = 10  # degrees of freedom of the score by which maps are compared
TOLERANCE = 0.04  # in sds: how far the ridge may stray from a straight line between nodes
FAINT = 40.0  # a fall in log mass past which the ridge's course no longer matters
OUTWARD = 1 / 4  # of its length, by which the ridge is followed past an end that has mass
LEAST_GAIN = 0.02  # in mean log score over an ellipse, for a map to be worth its cost
ASTRAY, MOST_ASTRAY = 10.0, 0.02  # sds off the ridge, as a ring's far side is; the weight allowed


def fit_transport(
    f: Callable[[Array], Array],
    u: Array,
    weight: Array,
    modes: list[Component],
    defensive: list[Component],
    rough: list[int],
) -> TransportMap | None:
    """The map that best describes weighted points u[point, dimension], if any beats an ellipse.

    It must pass through every mode, or a second ridge could be lost. A `rough` coordinate, along
    which the density jumps, always leads: a lattice is at its best on jumps in one coordinate.
    """
    best, most = None, -np.inf if rough else LEAST_GAIN
    centres = np.array([mode.centre for mode in modes])
    deviations = (u - weight @ u) * np.sqrt(weight)[:, None]
    for index in rough or range(u.shape[1]):
        if (transport := _trace(f, index, u, weight, modes + defensive)) is None:
            continue
        v, log_jacobian = transport.across(u)
        q, r = np.linalg.qr(deviations[:, [index, *np.delete(np.arange(u.shape[1]), index)]])
        plain = _log_score(q[:, 1:] / np.sqrt(weight)[:, None]) - np.log(abs(np.diag(r)[1:])).sum()
        gain = weight @ (_log_score(v) - log_jacobian - plain)
        astray = weight[np.linalg.norm(v, axis=1) > ASTRAY].sum()
        off_modes = np.linalg.norm(transport.across(centres)[0], axis=1).max()
        if gain > most and (rough or (astray < MOST_ASTRAY and off_modes < ASTRAY)):
            best, most = transport, gain
    return best


def _log_score(z: Array) -> Array:
    """The log density of a standard Student t, which forgives a few outliers."""
    return np.asarray(-(SCORE_NU + z.shape[1]) / 2 * np.log1p((z * z).sum(axis=1) / SCORE_NU))


class Nodes(NamedTuple):
    """Points on the ridge: a transport map's fields."""

    t: Array
    centres: Array
    factors: Array
    mass: Array

    def take(self, index: Array) -> "Nodes":
        return Nodes(*(field[index] for field in self))

    def merged(self, other: "Nodes") -> "Nodes":
        """In order, keeping the heavier of any two at one place."""
        both = Nodes(*map(np.concatenate, zip(self, other, strict=True)))
        order = np.lexsort((-both.mass, both.t))
        return both.take(order[np.unique(both.t[order], return_index=True)[1]])


def _trace(
    f: Callable[[Array], Array], index: int, u: Array, weight: Array, known: list[Component]
) -> TransportMap | None:
    """Climb to the ridge from some of the points, then past its ends, and wherever it bends."""

    def nodes_from(starts: Array, bases: Array) -> Nodes:
        maxima = climb(f, starts, bases, *CLIMB)
        factors = triangular(np.delete(maxima.basis, index, axis=1))
        mass = maxima.height + log_determinant(factors.T)
        found = Nodes(maxima.u[:, index], np.delete(maxima.u, index, axis=1), factors, mass)
        return found.take(np.isfinite(mass))

    order = np.argsort(u[:, index])
    picks = order[np.unique(inverse_cdf(weight[order], np.linspace(1e-3, 0.999, FIRST_NODES)))]
    starts = np.concatenate([u[picks], [component.centre for component in known]])
    nearest = np.argmax([component.log_density(starts.T) for component in known], axis=0)
    first = nodes_from(starts, np.array([known[k].split()[1][index] for k in nearest]))
    nodes, bent = first.merged(first), first.t
    if len(nodes.t) < 2:
        return None
    for _ in range(BISECTIONS):
        transport, flagged = TransportMap(index, *nodes), np.isin(nodes.t, bent)
        middles = ((nodes.t[1:] + nodes.t[:-1]) / 2)[flagged[1:] | flagged[:-1]]
        beyond = nodes.t[[0, -1]] + OUTWARD * np.ptp(nodes.t) * np.array([-1, 1])
        middles = np.append(middles, beyond[nodes.mass[[0, -1]] > nodes.mass.max() - NEGLIGIBLE])
        if not len(middles) or len(nodes.t) + len(middles) > MAX_NODES:
            break
        centres, factors = transport.at(middles)
        new = nodes_from(np.insert(centres, index, middles, 1), np.insert(factors, index, 0, 1))
        nodes, bent = nodes.merged(new), new.t[_unforeseen(transport, new, nodes.mass.max())]
    return TransportMap(index, *nodes)


def _unforeseen(transport: TransportMap, new: Nodes, heaviest: float) -> Array:
    """Which new nodes lie too far from where the map had them."""
    centres, factors = transport.at(new.t)
    changes = np.concatenate([(new.centres - centres)[..., None], new.factors - factors], axis=2)
    off = abs(solve_lower(*(np.moveaxis(x, 0, -1) for x in (factors, changes)))).max(axis=(0, 1))
    return np.asarray((off > TOLERANCE) & (new.mass > heaviest - FAINT))
