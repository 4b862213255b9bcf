"""The proposal: a mixture of elliptical components with power-law tails.

A component is a smooth radial map of the standard Normal, so it carries a lattice over one roughly
elliptical part of the posterior and has a density in closed form, close to a Student t's. Where
components overlap they share the space by the power heuristic of multiple importance sampling.
Points are `u[dimension, point]`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridbayes.belief import Array
from gridbayes.numerics.interpolation import RisingCurve
from gridbayes.numerics.newton import inverse

SPREAD = 2.0  # times what it covers: weights then fade at the cube's faces, as a lattice needs
TAIL_WEIGHT = 0.08  # the least; it is the dimension over the Student t's degrees of freedom
POWER = 2  # the densest component takes nearly all, or a sparse one would spoil its accuracy
SHARE_POWER = 0.7  # points go by this power of the mass, as is best when errors fall like 1 / n
FEWEST = 16  # points of a component, in each replicate
TILE = 64_000  # numbers that fit the cache, and no power of two, whose rows would clash in it


@dataclass(frozen=True, eq=False)
class Component:
    centre: Array
    basis: Array  # its columns are steps of one sd
    share: float = 1.0  # of the sample's points, relative to the other components
    tail_weights: tuple[float, ...] = (TAIL_WEIGHT,)  # with two, the first coordinate has its own
    spread: float = SPREAD
    maps: tuple[RisingCurve, ...] = ()  # from each axis's normal score to its steps; see `skew`

    @cached_property
    def inverse(self) -> Array:
        return inverse(self.basis)

    @cached_property
    def sds(self) -> Array:
        """Of each coordinate."""
        return np.asarray(np.linalg.norm(self.basis, axis=1))

    @cached_property
    def log_volume(self) -> float:
        """Of the Gaussian with this basis: its mass over its height."""
        return float(np.linalg.slogdet(self.basis)[1] + len(self.centre) * np.log(2 * np.pi) / 2)

    def whiten(self, u: Array) -> Array:
        """Points as steps from the centre."""
        return np.asarray(self.inverse @ (u - self.centre[:, None]))

    def split(self) -> tuple[Array, Array]:
        """The basis, turned for each coordinate: one step that raises it, and others that leave it.

        They are [coordinate, dimension] and [coordinate, dimension, direction].
        """
        normals = self.basis / np.sqrt(np.square(self.basis).sum(axis=1, keepdims=True))
        along = normals @ self.basis.T
        normals[:, 0] += np.copysign(1, normals[:, 0])  # of Householder reflections
        pivots = normals[:, None, 1:] / abs(normals[:, None, :1])
        across = self.basis[:, 1:] - (normals @ self.basis.T)[..., None] * pivots
        across[np.diag_indices(len(across))] = 0
        return along, across

    def place(self, normal: Array) -> tuple[Array, Array]:
        """Carry standard normal points onto the component. Also gives its log density at each."""
        steps, log_density = [], np.array(-self._log_width)
        for z, squared, rate in self._groups(normal):
            growth = rate * squared + 1e-300
            stretch = np.expm1(growth) / growth
            steps.append(z * (self.spread * np.sqrt(stretch)))
            log_density = log_density - _fall(len(z), rate, growth, stretch)
        z = np.concatenate(steps)
        for i, curve in enumerate(self.maps):
            z[i], slope = curve(z[i])
            log_density -= np.log(slope)
        return self.centre[:, None] + self.basis @ z, np.asarray(log_density)

    def unskew(self, z: Array) -> Array | float:
        """Turn steps into normal scores, in place. Returns the log of that map's Jacobian."""
        log_jacobian: Array | float = 0.0
        for i, curve in enumerate(self.maps):
            z[i], slope = curve.inverse(z[i])
            log_jacobian -= np.log(slope)
        return log_jacobian

    def log_density(self, u: Array, spread: float | None = None) -> Array:
        if spread:
            return replace(self, spread=spread).log_density(u)
        log_density = self.unskew(steps := self.whiten(u)) - self._log_width
        for z, squared, rate in self._groups(steps):
            grown = rate / self.spread**2 * squared + 1e-300
            growth = np.log1p(grown)
            log_density = log_density - _fall(len(z), rate, growth, grown / growth)
        return np.asarray(log_density)

    @property
    def groups(self) -> list[slice]:
        """The coordinates that each tail weight applies to."""
        return [slice(None)] if len(self.tail_weights) == 1 else [slice(1), slice(1, None)]

    @property
    def _log_width(self) -> float:
        return float(self.log_volume + len(self.centre) * np.log(self.spread))

    def _groups(self, z: Array) -> Iterator[tuple[Array, Array, float]]:
        for group, tail_weight in zip(self.groups, self.tail_weights, strict=True):
            yield z[group], np.einsum("ij,ij->j", z[group], z[group]), tail_weight / len(z[group])


def _fall(dimensions: int, rate: float, growth: Array, stretch: Array) -> Array:
    """How far the log density lies below its peak."""
    fall = growth * (1 + 0.5 / rate)
    return fall if dimensions == 2 else fall + (dimensions / 2 - 1) * np.log(stretch)


@dataclass(frozen=True, eq=False)
class Proposal:
    components: list[Component]
    sizes: Array  # each one's points in a replicate at first, which set its claim on the space

    @classmethod
    def of(cls, components: list[Component], n: int) -> "Proposal":
        """With about n points in each replicate."""
        shares = np.array([component.share for component in components])
        sizes = 2 ** np.round(np.log2(np.maximum(n * shares / shares.sum(), FEWEST)))
        return cls(components, sizes.astype(int))

    def log_counts(self, u: Array) -> Array:
        """[component, point]: the log of the points that each puts in a unit volume, roughly.

        Student t kernels in single precision are several times quicker than the true densities,
        and any positive functions will do to share out the space.
        """
        centres, inverses, logs, tail_weights, spreads = self._stacked
        z = whitened(centres, inverses, u)
        log_jacobians = {k: c.unskew(z[k]) for k, c in enumerate(self.components) if c.maps}
        for group, tail_weight in zip(self.components[0].groups, tail_weights, strict=True):
            size = z[:, group].shape[1]
            squared = np.einsum("kij,kij->kj", z[:, group], z[:, group])
            kernel = np.fmin(squared, 1e30, out=squared).astype("f4")
            kernel *= tail_weight / (size * spreads**2)
            kernel += 1
            logs = logs - (size + size / tail_weight) / 2 * np.log(kernel, out=kernel)
        for k, log_jacobian in log_jacobians.items():
            logs[k] += log_jacobian
        return logs

    def log_claims(self, u: Array, owner: Array) -> tuple[Array, Array]:
        """At each point, the log of its owner's claim on the space and of all claims together."""
        own, total = np.empty((2, u.shape[1]), "f4")
        step = max(TILE // len(u) // len(self.sizes), 256)
        for part in (slice(i, i + step) for i in range(0, len(own), step)):
            logs = POWER * self.log_counts(u[:, part])
            own[part], top = logs[owner[part], np.arange(logs.shape[1])], logs.max(axis=0)
            logs -= top
            np.maximum(logs, -50, out=logs)  # subnormal numbers are slow
            total[part] = top + np.log(np.exp(logs, out=logs).sum(axis=0))
        return own, total

    @cached_property
    def _stacked(self) -> tuple[Array, ...]:
        parts = self.components
        return (
            np.array([c.centre for c in parts]),
            np.array([c.inverse for c in parts]),
            (np.log(self.sizes) - [c._log_width for c in parts]).astype("f4")[:, None],
            np.array([c.tail_weights for c in parts], "f4").T[..., None],
            np.array([[c.spread] for c in parts], "f4"),
        )


def whitened(centres: Array, inverses: Array, u: Array) -> Array:
    """[component, dimension, point]: steps from each centre, by a single matrix product."""
    affine = np.concatenate([inverses, inverses @ (centres[0] - centres)[..., None]], axis=2)
    points = np.vstack([u - centres[0][:, None], np.ones(u.shape[1])])
    return np.asarray(affine.reshape(-1, len(points)) @ points).reshape(len(centres), *u.shape)


def triangular(basis: Array) -> Array:
    """The lower triangle with a positive diagonal that spans the same ellipsoid."""
    r = np.asarray(np.linalg.qr(np.where(np.isfinite(basis), basis, 0).mT, mode="r"))
    return np.asarray(r.mT * np.sign(np.diagonal(r, axis1=-2, axis2=-1))[..., None, :])
