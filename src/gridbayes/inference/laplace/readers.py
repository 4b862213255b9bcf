"""Reading the standard figures of a formula's rows from batches of weighted draws."""

from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.derivative import Jumps
from gridbayes.inference.laplace.histograms import Histograms, linear_table
from gridbayes.inference.laplace.predictors import Draws, RowFunction
from gridbayes.inference.laplace.proposal import Proposal, Weighted
from gridbayes.inference.laplace.sample import RUNS, one_node
from gridbayes.inference.laplace.stein import Control, Stein
from gridbayes.inference.latent import Gaussian
from gridbayes.inference.summary_table import SummaryTable

WALLED = 1e-4  # the share of draws that may be impossible before Stein's identity fails


class Reading(NamedTuple):
    """What the readers of one batch share."""

    batch: Weighted
    weights: Array  # [N, draw]
    newton: tuple[Draws, Draws, Gaussian] | None  # one node's draws, before and after a step

    @classmethod
    def of(cls, proposal: Proposal, batch: Weighted, log_unit: float, stein: bool) -> "Reading":
        """For `stein`, raises Jumps unless the density is continuous in x."""
        logs = batch.log_weights.reshape(len(batch.scores), -1)
        weights = np.exp(logs - log_unit)
        if not stein:
            return cls(batch, weights, None)
        gaussian, stepped = proposal.stepped(batch, draws := one_node(batch))
        slopes = stepped.dense.sum(axis=1) + stepped.effects.sum(axis=(0, 1, 3))
        lost = ~np.isfinite(logs + slopes.reshape(logs.shape))
        if weights.sum(axis=1) @ lost.mean(axis=1) > WALLED * weights.sum():
            raise Jumps
        return cls(batch, weights, (draws, stepped, gaussian))


class Reader:
    def __init__(self, function: RowFunction, powers: Array, pilot: Reading) -> None:
        """`powers` are the rows' highest moments."""
        self._function, self._powers, self.stein = function, powers, None
        if pilot.newton and function.latent:
            self._linear = function.linearised(pilot.newton[0])
            self.stein = Stein(RUNS, self._control(pilot), pilot.weights)
        is_linear = self.stein and self._linear is function
        self._histograms = (
            None if is_linear else Histograms(RUNS, function(one_node(pilot.batch))[0])
        )

    def _control(self, reading: Reading) -> Control:
        assert reading.newton
        linear, batch, (*both, gaussian) = self._linear, reading.batch, reading.newton
        loadings = gaussian.loadings(linear.designs[0].at(batch.point), linear.labels)
        shape, nodes, shares = (*reading.weights.shape, linear.rows), None, batch.shares
        if shares.ndim and linear.labels is not None:
            nodes = linear(batch.draws).reshape(-1, *shape)
            shares = shares[..., linear.labels].reshape(-1, *shape)
        values, stepped = (linear(draws).reshape(shape) for draws in both)
        return Control(values, stepped, loadings.mean[:, None], loadings.sd[:, None], nodes, shares)

    def read(self, reading: Reading) -> list[list[Array]]:
        """What `add` takes. Threads may do this at once."""
        batch, found = reading.batch, []
        if self.stein:
            found.append(self.stein.read(self._control(reading), reading.weights))
        if self._histograms:
            x, weights = self._function(batch.draws), reading.weights.reshape(-1, 1)
            shared = weights * batch.shares[..., self._function.labels] if len(x) > 1 else weights
            found.append(self._histograms.read(x, shared))
        return found

    def add(self, replicate: int, found: list[list[Array]]) -> None:
        if self.stein:
            self.stein.add(replicate, found[0])
        if self._histograms:
            self._histograms.add(replicate, found[-1])

    def table(self) -> SummaryTable:
        """To be asked once a stage."""
        if self._histograms:
            return self._histograms.table(self.stein, self._powers)
        assert self.stein
        return linear_table(self.stein, self._powers)
