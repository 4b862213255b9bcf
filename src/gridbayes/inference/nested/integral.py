"""An integral over some of a block's parameters, given the others, θ."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import FitError
from gridbayes.formula.tree import Formula, Value, Variable
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.conditionals import Marginals
from gridbayes.model.block import Block
from gridbayes.model.parameter import Parameter
from gridbayes.model.problem import Observation
from gridbayes.numerics.threads import in_order

WORK_AT_ONCE = 2**19  # row evaluations in one batch of θ; in smaller ones Python's overhead leads


class Integral(Protocol):
    """A `Point` holds N values of θ."""

    method: str

    @property
    def nodes(self) -> Sequence[Parameter]:
        """Those that are integrated out."""

    @property
    def observations(self) -> Sequence[Observation]:
        """Those that involve them."""

    @property
    def cost(self) -> int:
        """Of one θ: the rows and nodes that it goes over."""

    @property
    def work(self) -> int:
        """The time that takes, in evaluations of a plain row's log likelihood."""

    @property
    def size(self) -> int:
        """The numbers that one θ holds at once, which sets the size of a batch."""

    @property
    def shared_cost(self) -> int:
        """The part of the cost that even one label's marginal takes."""

    def log_marginal(self, point: Point, n: int) -> Array:
        """[N]: the log probability of its observations given θ."""

    def rough(self) -> "Integral | None":
        """A far cheaper version, if it has one, on which to look for the modes of θ."""

    def refined(self, steps: int) -> "Integral | None":
        """With a rule so many steps finer. None past the finest, or if it is exact."""

    def coarsest(self) -> "Integral":
        """With the fewest nodes that show how far θ's tails reach."""

    def learn(self, point: Point) -> None:
        """Prepare for many values of θ that are like these."""

    def vet(self, point: Point) -> None:
        """Refuse the model if the integral would be wrong at one typical θ."""

    def why_undefined(self) -> FitError | None:
        """What to say if it has no value at any θ, unless the data are impossible."""

    def members(self) -> list[tuple[list[str], Value]]:
        """All the inner parameters, as the rows of formulas that have `marginals`."""

    def alike(self, formula: Value, rows: int) -> tuple[Array, Array]:
        """The first of each set of rows that must have one distribution, and each row's set."""

    def marginals(self, formula: Value, rows: int) -> Marginals | None:
        """None unless each row is a monotone function of a linear predictor within one label."""

    def sampler(self, names: Sequence[str], apart: Sequence[Value] = ()) -> "Sampler":
        """If given formulas `apart`, its draws need be right only for one row of them at a time."""


class Draws(Protocol):
    """Carries standard normal points onto the joint distribution of some inner quantities."""

    dimensions: int
    size: int  # the numbers that one θ holds at once, before its draws
    coordinates: Mapping[str, range]  # of each parameter: those that only its own label has

    def __call__(self, point: Point, normal: Array) -> dict[str, Array]:
        """Values [N, draw], from normal[dimension, N, draw]."""


class Sampler(Draws, Protocol):
    """Of inner parameters."""

    cost: int  # of one θ
    draw_cost: int

    def weighted(self, point: Point, normal: Array) -> tuple[dict[str, Array], Array]:
        """Values and log weights [N], from normal[dimension, N]: right however far out it lies."""


def batches(point: Point, n: int, cost: int) -> Iterator[tuple[Point, slice]]:
    step = max(1, WORK_AT_ONCE // cost)
    for part in (slice(i, min(i + step, n)) for i in range(0, n, step)):
        yield {name: x[part] for name, x in point.items()}, part


class OverPoints:
    """A function of a `Point` as an operation of formulas, whose arguments may have any shape."""

    def __init__(
        self,
        function: Callable[[Point, int], Array],
        names: Sequence[str],
        work: int,
        cost: int = 0,
    ) -> None:
        """`work` is that of one point. `cost` sets the size of a batch, if it is not the same."""
        self._function, self._names, self.rows = function, names, work
        self._cost_at_once = cost or work

    @property
    def formula(self) -> Value:
        if not self._names:
            return float(self._function({}, 1)[0])
        return Formula(self, tuple(map(Variable, self._names)))

    def __call__(self, *inputs: Array) -> Array:
        arrays = np.broadcast_arrays(*inputs)
        point = {name: x.ravel() for name, x in zip(self._names, arrays, strict=True)}

        def run(batch: tuple[Point, slice]) -> Array:
            return self._function(batch[0], batch[1].stop - batch[1].start)

        pieces = list(batches(point, arrays[0].size, self._cost_at_once))
        results = in_order(run, pieces, parallel=True)
        return np.concatenate([np.empty(0), *results]).reshape(arrays[0].shape)


@dataclass(frozen=True, eq=False)
class MarginalBlock(Block):
    """The outer parameters, with the inner ones integrated out of their likelihood."""

    plain: Block  # the same nodes, with the observations that involve no inner parameter
    log_marginal: Value
    whole: Block

    @classmethod
    def of(cls, block: Block, integral: Integral) -> "MarginalBlock":
        nodes = tuple(node for node in block.nodes if node not in integral.nodes)
        rest = tuple(seen for seen in block.observations if seen not in integral.observations)
        names = [member for node in nodes for member in node.members]
        log_marginal = OverPoints(
            integral.log_marginal, names, integral.work, integral.size
        ).formula
        return cls(nodes, block.observations, Block(nodes, rest), log_marginal, block)

    @cached_property
    def log_likelihood(self) -> Value:
        return self.plain.log_likelihood + self.log_marginal

    @cached_property
    def slack(self) -> list[Formula]:
        outer = {parameter.name for parameter in self.parameters}
        return [slack for slack in self.whole.slack if slack.names <= outer]

    @cached_property
    def jumps(self) -> frozenset[str]:
        return self.plain.jumps

    @cached_property
    def log_concave(self) -> bool:
        return False
