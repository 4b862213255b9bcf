"""Hamiltonian Monte Carlo for many independent chains at once, and its warm-up.

Coordinates are whitened, so that the posterior is near a standard normal. That part of the motion
is a rotation, and is followed exactly. Only the rest of the gradient kicks the momentum, as in
split Hamiltonian Monte Carlo, so steps stay long in hundreds of dimensions. The Metropolis rule
corrects what error is left. Arrays are [chain, coordinate].
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.derivative import Jumps
from gridbayes.inference.laplace.joint import JointDensity
from gridbayes.numerics.threads import in_order

WARM_UP = 6, 10, 16  # transitions, after each lot of which the whitening is fitted again
ACCEPTANCE = 0.75  # that the step is tuned to
JITTER = 0.3  # each trajectory's step differs by up to this share, so that no place traps a chain
FIRST_STEP, LONGEST_STEP = 0.25, 0.8  # radians
MAX_STEPS = 8  # in a trajectory; what the control variates leave is forgotten within a short one
CROSSING = 1.2  # radians for each sd of the widest axis, if that is more than a quarter turn
DIVERGENT = 50.0  # a rise in energy that shows a place where the steps are too long to go
BATCHES = 2  # of chains, each for a thread; in more, Python's overhead would lead
RIDGE = 1e-6  # keeps the covariances of a few draws invertible


class State(NamedTuple):
    position: Array
    gradient: Array
    log_density: Array


class Path(NamedTuple):
    """Arrays start with an axis for the transitions."""

    positions: Array
    gradients: Array
    log_densities: Array
    rises: Array  # in energy, of each trajectory
    last: State


@dataclass(frozen=True, eq=False)
class Kernel:
    density: JointDensity
    centre: Array
    root: Array  # a point is centre + position @ root
    step: float = FIRST_STEP
    duration: float = 1.0  # of a trajectory, in radians

    @property
    def steps(self) -> int:
        return min(round(self.duration / self.step), MAX_STEPS)

    def point(self, position: Array) -> Array:
        return np.asarray(self.centre + position @ self.root)

    def gradient(self, position: Array) -> Array:
        gradient = self.density.gradient(self.point(position))
        return np.asarray(gradient.astype(self.root.dtype) @ self.root.T)

    def transition(self, old: State, rng: np.random.Generator) -> tuple[State, Array]:
        """With each trajectory's rise in energy."""
        (position, gradient, _), n, dtype = old, len(old.position), self.root.dtype
        step = (self.step * rng.uniform(1 - JITTER, 1 + JITTER, (n, 1))).astype(dtype)
        cos, sin, momentum = np.cos(step), np.sin(step), rng.standard_normal(position.shape, dtype)
        energy = np.vecdot(momentum, momentum) / 2 - old.log_density
        momentum += step / 2 * (gradient + position)
        for left in reversed(range(self.steps)):
            position, momentum = cos * position + sin * momentum, cos * momentum - sin * position
            gradient = self.gradient(position)
            momentum += (step if left else step / 2) * (gradient + position)
        new = State(position, gradient, self.density(self.point(position)))
        rise = np.vecdot(momentum, momentum) / 2 - new.log_density - energy
        rise[np.isnan(rise)] = np.inf
        rejected = rise > rng.exponential(size=n)
        for proposed, kept in zip(new, old, strict=True):
            proposed[rejected] = kept[rejected]
        return new, rise

    def run(self, start: State, transitions: int, seed: list[int]) -> Path:
        def path(batch: int) -> list[Array]:
            state = State(*(np.split(x, BATCHES)[batch] for x in start))
            visits, rng = [], np.random.default_rng([*seed, batch])
            for _ in range(transitions):
                state, rise = self.transition(state, rng)
                visits.append((*state, rise))
            return [np.array(each) for each in zip(*visits, strict=True)]

        paths = in_order(path, range(BATCHES), parallel=True)
        *visited, rises = (np.hstack(each) for each in zip(*paths, strict=True))
        return Path(visited[0], visited[1], visited[2], rises, State(*(x[-1] for x in visited)))


def warmed_up(
    density: JointDensity, points: Array, chains: int
) -> tuple[Kernel, tuple[Array, Array], State]:
    """From rough draws of the posterior, of which the first start the chains.

    With the positions and gradients of the last lot, and where the chains stand.
    """
    kernel = Kernel(density, points.mean(axis=0), np.diag(points.std(axis=0)).astype(density.dtype))
    positions = ((points - kernel.centre) / np.diag(kernel.root)).astype(density.dtype)
    kernel, visited = _refitted(
        kernel, State(positions, kernel.gradient(positions), density(points))
    )
    state = State(*(x[:chains] for x in visited))
    for lot, transitions in enumerate(WARM_UP):
        states = []
        for turn in range(transitions):
            path = kernel.run(state, 1, [4, lot, turn])
            acceptance = np.exp(np.minimum(-path.rises, 0)).mean()
            step = kernel.step * np.exp((acceptance - ACCEPTANCE) * 2 / (1 + lot))
            kernel, state = replace(kernel, step=min(step, LONGEST_STEP)), path.last
            states.append(state)
        kernel, visited = _refitted(kernel, State(*map(np.concatenate, zip(*states, strict=True))))
        state = State(*(x[-chains:] for x in visited))
    return kernel, (visited.position, visited.gradient), state


def _refitted(kernel: Kernel, visited: State) -> tuple[Kernel, State]:
    """Whitened so that some draws and their gradients have the same covariance; and those draws.

    For a Gaussian that is exact with any draws, however few or ill spread.
    """
    positions, gradients, log_densities = visited
    if not np.isfinite(gradients).all():
        raise Jumps
    of_positions, of_gradients = (
        np.cov(x.T) + RIDGE * np.diag(x.var(axis=0)) for x in (positions, gradients)
    )
    lower = np.linalg.cholesky(of_positions)
    squares, axes = np.linalg.eigh(lower.T @ of_gradients @ lower)
    variances = np.sqrt(np.maximum(squares, RIDGE))  # along the new axes
    change = (lower @ axes / np.sqrt(variances)).T
    # A step of Newton's method improves the centre, since the gradient's true mean is 0.
    shift = positions.mean(axis=0) + gradients.mean(axis=0) @ change.T @ change
    dtype = kernel.root.dtype
    kernel = replace(
        kernel,
        centre=kernel.point(shift),
        root=(change @ kernel.root).astype(dtype),
        duration=float(max(np.pi / 2, CROSSING * np.sqrt(variances.max()))),
    )
    positions = (positions - shift).astype(dtype) @ np.linalg.inv(change).astype(dtype)
    return kernel, State(positions, gradients @ change.T.astype(dtype), log_densities)
