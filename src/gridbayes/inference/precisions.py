"""Coordinates in which a hierarchy's log marginal likelihood is nearly a polynomial of low degree.

Say that a label's effects have a prior mean m and covariance Σ, and that its rows estimate them as
y, with covariance C. Its log marginal likelihood is (log |W| − (m − y)ᵀ W (m − y)) / 2, where W is
the precision (Σ + C)⁻¹. Labels differ in y and C, and their likelihoods are not quite Normal, but
all that is smooth in W and in the score W m. Those stay bounded however far a funnel reaches. So
they replace the scales, their correlation and the means, and log |W| and mᵀ W m are further terms.
Points are u[point, dimension], unconstrained.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.tree import softplus
from gridbayes.inference.importance.proposal import Component


class Scale(NamedTuple):
    """Of τ = exp(u): its precision is C / (τ ** power + C), which is a half where u is the knee."""

    knee: float
    power: int

    def log_precision(self, u: Array) -> Array:
        return np.asarray(-softplus(self.power * (u - self.knee)))


@dataclass(frozen=True, eq=False)
class Precisions:
    """The parts that some of the coordinates play, by their indices."""

    mode: Component
    scales: dict[int, Scale] = field(default_factory=dict)
    means: dict[int, int] = field(default_factory=dict)  # each with its scale
    correlation: tuple[int, ...] = ()  # if there is one: itself, and then its two scales

    def __call__(self, u: Array) -> tuple[Array, Array]:
        """The new coordinates [dimension, point], and the further terms [term, point]."""
        x, further = u.T.copy(), [s.log_precision(u[:, i]) for i, s in self.scales.items()]
        for i, log_precision in zip(self.scales, further, strict=True):
            x[i] = np.exp(log_precision)
        between = {(i, i): x[i] for i in self.scales}
        if self.correlation:
            k, i, j = self.correlation
            r = np.tanh(x[k] / 2) * np.sqrt((1 - x[i]) * (1 - x[j]))  # the correlation in Σ + C
            left = np.maximum(1 - r * r, 1e-12)
            x[[k, i, j]] = -r * np.sqrt(x[i] * x[j]) / left, x[i] / left, x[j] / left
            between[i, j] = between[j, i] = x[k]
            further.append(np.log(left))
        m = dict(zip(self.means, self._deviations @ (u - self.mode.centre).T, strict=True))
        x[list(m)] = 0  # to become the scores
        for (a, i), (b, j) in product(self.means.items(), repeat=2):
            if (i, j) in between:
                part = between[i, j] * m[b]
                x[a] += part if a == b or i != j else 0
                further += [m[a] * part] if a <= b else []
        return x, np.reshape(further, (-1, len(u)))

    def for_effects(self, u: Array) -> tuple[Array, Array]:
        """The same for the effects' conditional distributions.

        Their sds vanish as τ does, and not as its square, so a precision is written as the squared
        cosine of an angle. An effect that is added to a mean falls as that rises, without bound.
        """
        (x, further), scales = self(u), list(self.scales)
        x[scales] = np.arccos(np.sqrt(x[scales].clip(0, 1)))
        means = (u - self.mode.centre).T[list(self.means)]
        return x, np.vstack([further, means, np.square(means)])

    @cached_property
    def _deviations(self) -> Array:
        """[mean, dimension]: each less its regression on plain coordinates, in units of √C.

        An intercept beside a predictor that is not centred would otherwise move with its slope.
        """
        basis, means = self.mode.basis, list(self.means)
        plain = [i for i in range(len(basis)) if i not in {*means, *self.scales, *self.correlation}]
        rows = np.eye(len(basis))[means]
        if means and plain:
            rows[:, plain] = -np.linalg.lstsq(basis[plain].T, basis[means].T)[0].T
        units = np.exp([self.scales[i].knee for i in self.means.values()])
        return np.asarray(rows / units[:, None])
