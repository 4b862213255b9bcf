"""A patch lays the lattice over one roughly elliptical part of a posterior."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from gridbayes.belief import Array

SPREAD = 2.0  # a patch is this much wider than what it covers, so weights fade at the cube's faces
FLARE = 0.08  # and its outer points spread at least this much further, for power-law tails
SHARPNESS = 2
RIM = 0.05


@dataclass(frozen=True, eq=False)
class Patch:
    centre: Array
    basis: Array  # its columns are steps of one sd
    share: float = 1.0  # of the grid's points, relative to the other patches
    flare: float = FLARE

    @cached_property
    def inverse(self) -> Array:
        scale = np.abs(self.basis).max(axis=1)
        return np.asarray(np.linalg.pinv(self.basis / scale[:, None], rcond=1e-16) / scale)

    @cached_property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.basis)[1] + len(self.centre) * np.log(2 * np.pi) / 2)

    def whiten(self, u: Array) -> Array:
        """Points [dimension, i] as steps from the centre."""
        return np.asarray(self.inverse @ (u - self.centre[:, None]))

    def split(self, i: int) -> tuple[Array, Array]:
        """The basis, turned: one step that moves coordinate i, and others that leave it alone."""
        turned = self.basis @ np.linalg.qr(self.basis[i][:, None], mode="complete")[0]
        turned[i, 1:] = 0
        return turned[:, 0], turned[:, 1:]

    def reaching(self, squared_distance: float) -> "Patch":
        """The patch with enough flare to leave a few percent of its points beyond this distance."""
        d = len(self.centre)
        flares = FLARE * 1.25 ** np.arange(20)
        reach = SPREAD**2 * d / flares * np.expm1(flares / d * chdtri(d, RIM))
        return replace(self, flare=float(flares[min(np.searchsorted(reach, squared_distance), 19)]))

    def place(self, normal: Array, spread: float = SPREAD) -> Array:
        """Carry standard normal points [dimension, i] onto the patch."""
        flare = self.flare / len(normal) * np.einsum("ij,ij->j", normal, normal) + 1e-300
        stretch = spread * np.sqrt(np.expm1(flare) / flare)
        return np.asarray(self.centre[:, None] + self.basis @ (normal * stretch))

    def log_density(self, u: Array, spread: float = SPREAD) -> Array:
        """How thickly `place` puts points at u."""
        z, d = self.whiten(u), len(self.centre)
        stretched = self.flare / d / spread**2 * np.einsum("ij,ij->j", z, z) + 1e-300
        flare = np.log1p(stretched)
        log_jacobian = d * np.log(spread) + flare + (d / 2 - 1) * np.log(stretched / flare)
        return np.asarray(-flare * (d / self.flare / 2) - log_jacobian - self.log_volume)


def log_coverage(patches: list[Patch], sizes: list[int], u: Array, spread: float = SPREAD) -> Array:
    """The log of the number of points per unit volume at u, from all patches together."""
    if len(patches) == 1:
        return np.asarray(patches[0].log_density(u, spread) + np.log(sizes[0]))
    pieces = []
    for start in range(0, u.shape[1], 2**14):
        logs = np.stack([patch.log_density(u[:, start : start + 2**14], spread) for patch in patches])
        peak = logs.max(axis=0)
        pieces.append(np.log(np.einsum("i,ij->j", np.array(sizes, float), np.exp(logs - peak))) + peak)
    return np.concatenate(pieces)


def log_cell_volume(patches: list[Patch], sizes: list[int], u: Array, owner: Array) -> Array:
    """The volume that each point stands for, given the patch that placed it.

    Where patches overlap they share the space, the densest taking nearly all: a sparse patch would
    otherwise spoil a dense one's accuracy. This is Veach's power heuristic.
    """
    if len(patches) == 1:
        return -log_coverage(patches, sizes, u)
    pieces = []
    for start in range(0, u.shape[1], 2**14):
        part = slice(start, start + 2**14)
        logs = np.stack([p.log_density(u[:, part]) + np.log(n) for p, n in zip(patches, sizes, strict=True)])
        own = np.take_along_axis(logs, owner[None, part], axis=0)[0]
        pieces.append(-own - np.log(np.exp(SHARPNESS * (logs - own)).sum(axis=0)))
    return np.concatenate(pieces)
