"""A costly, smooth operation on one or two uncertain arguments, as a piecewise cubic interpolant.

Each argument is freed of its bounds, centred, and compressed by arcsinh onto [−1, 1]. The
interpolant is used only if it proves accurate on the posterior, and only within that range.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.transform import Transform
from gridbayes.formula.program import Program
from gridbayes.formula.properties import bounds
from gridbayes.formula.tree import Operation, Value, Variable, apply, names
from gridbayes.inference.fitted import Fitted
from gridbayes.numerics.resampling import quantiles, systematic

NODES = {1: 256, 2: 56}  # along each axis, by the number of axes
COVERED = 1e-16  # points with less probability than this may lie outside the range
CHUNK = 2**12  # points whose stencils are held at once
TRIALS = 256  # points of the posterior on which it is tried
TOLERANCE = 4e-4  # of its mean error there, as a share of the mean absolute deviation


class Axis(NamedTuple):
    transform: Transform
    centre: float
    unit: float
    low: float
    high: float

    @classmethod
    def of(cls, transform: Transform, p: Array, x: Array) -> "Axis":
        free = transform.unconstrain(x)
        low, centre, high = quantiles(p, free, np.array([0.16, 0.5, 0.84]))
        reach = np.arcsinh((free[(p > COVERED) & np.isfinite(free)] - centre) / (high - low))
        return cls(transform, centre, high - low, reach.min(initial=0), reach.max(initial=0))

    def forward(self, x: Array) -> Array:
        t = np.arcsinh((self.transform.unconstrain(x) - self.centre) / self.unit)
        return np.asarray(2 * (t - self.low) / (self.high - self.low) - 1)

    def back(self, position: Array) -> Array:
        t = self.low + (position + 1) / 2 * (self.high - self.low)
        return np.asarray(self.transform.constrain(self.centre + self.unit * np.sinh(t)))


def interpolated(fitted: Fitted, operation: Operation, args: list[Value]) -> Value:
    """The operation on these arguments, by an interpolant if one serves.

    Its axes are the uncertain arguments, or the parameters in them if those are fewer.
    """
    whole, used = apply(operation, *args), sorted(names(*args))
    varying = list(dict.fromkeys(arg for arg in args if names(arg)))
    if len(used) < len(varying):
        varying, program = list(map(Variable, used)), Program(whole)
    else:
        used = [f"axis {i}" for i in range(len(varying))]
        stand_ins = (Variable(used[varying.index(arg)]) if names(arg) else arg for arg in args)
        program = Program(apply(operation, *stand_ins))
    if len(varying) not in NODES or names(whole) & (fitted.discrete | fitted.future.keys()):
        return whole

    def exact(*columns: Array) -> Array:
        return np.asarray(program(dict(zip(used, columns, strict=True))))

    p, *columns = next(fitted.refinements(*varying)).flat(*varying)
    transforms = (Transform(*bounds(arg, fitted.ranges)) for arg in varying)
    axes = tuple(Axis.of(t, p, x) for t, x in zip(transforms, columns, strict=True))
    if not np.isfinite([axis.high / (axis.high - axis.low) for axis in axes]).all():
        return whole
    interpolant, picks = Interpolant(exact, axes), systematic(np.sqrt(p), TRIALS)
    weights = np.sqrt(p.flat[picks]) / np.sqrt(p.flat[picks]).sum()
    truth = exact(*(trial := [x.flat[picks] for x in columns]))
    error, deviation = abs(interpolant(*trial) - truth), abs(truth - weights @ truth)
    accurate = weights @ error <= TOLERANCE * (weights @ deviation)
    return apply(interpolant, *varying) if accurate else whole


class Interpolant:
    def __init__(self, exact: Callable[..., Array], axes: tuple[Axis, ...]) -> None:
        self._exact, self._axes = exact, axes
        nodes = np.linspace(-1, 1, NODES[len(axes)])
        grid = np.meshgrid(*(axis.back(nodes) for axis in axes), indexing="ij")
        self._values = exact(*(x.ravel() for x in grid))

    def __call__(self, *args: Value) -> Value:
        columns = np.broadcast_arrays(*(np.asarray(arg, float) for arg in args))
        shape, columns = columns[0].shape, tuple(x.ravel() for x in columns)
        result = np.empty(len(columns[0]))
        for points in (slice(i, i + CHUNK) for i in range(0, len(result), CHUNK)):
            index, weights = _stencil(self._axes, *(x[points].tobytes() for x in columns))
            result[points] = np.einsum("ij,ij->j", self._values.take(index), weights)
        if (outside := np.isnan(result)).any():
            result[outside] = self._exact(*(x[outside] for x in columns))
        return result.reshape(shape)[()]


@lru_cache(maxsize=4)  # each action asks for the same points in turn
def _stencil(axes: tuple[Axis, ...], *columns: bytes) -> tuple[Array, Array]:
    """[neighbour, point]: the nodes around each point, and their weights, which are NaN outside."""
    nodes, offsets = NODES[len(axes)], np.arange(4)[:, None]
    index, weights = np.zeros((1, 1), np.intp), np.ones((1, 1))
    for axis, x in zip(axes, columns, strict=True):
        position = (axis.forward(np.frombuffer(x)) + 1) / 2 * (nodes - 1)
        position[~((position >= 0) & (position <= nodes - 1))] = np.nan
        first = np.clip(np.nan_to_num(position) - 1, 0, nodes - 4).astype(np.intp)
        a, b, c, d = position - first - offsets
        lagrange = np.array([-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6])
        index = (index[:, None] * nodes + first + offsets).reshape(-1, len(first))
        weights = (weights[:, None] * lagrange).reshape(index.shape)
    return index, weights
