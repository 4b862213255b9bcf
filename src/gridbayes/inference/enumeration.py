"""The exact posterior of a block whose parameters are all discrete, by listing their combinations.

Arrays have one axis for each parameter's candidates, after the sample's single replicate.
"""

from collections.abc import Iterator, Set

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import FitError
from gridbayes.formula.tree import Value
from gridbayes.inference.density import Density
from gridbayes.inference.sample import Estimate, WeightedSample
from gridbayes.inference.summary import summarise_block
from gridbayes.language.syntax import listing
from gridbayes.model.block import Block, Impossible
from gridbayes.numerics.resampling import inverse_cdf


class Enumeration:
    method = "listing every combination of candidates"
    tolerance = 1.0
    error = 0.0

    def __init__(self, block: Block, axes: dict[str, Array]) -> None:
        if not all(map(len, axes.values())):
            raise Impossible(block)
        self.block, self._density = block, Density(block, axes, {})
        log_joint = self._density.joint(np.empty((1, 0)))
        if (peak := log_joint.max()) == -np.inf:
            raise Impossible(block)
        if peak == np.inf:
            raise FitError(
                f"The likelihood is infinite at some candidates of {listing(axes)}, where the data "
                "fit exactly. Move the grid's ends in, so that no scale or width can be 0.",
                block.parameters[0].statement.place.line,
            )
        p = np.require(log_joint, requirements="W")  # worked on in place, since it may be vast
        p -= peak
        p /= (total := np.exp(p, out=p).sum())
        self.sample = WeightedSample(self._density.values(np.empty((1, 1, 0))), p[None])
        self.log_evidence = Estimate(float(peak + np.log(total)), 0.0)
        self.work = float(self._density.cost)
        self.summaries = summarise_block(block, self.sample, {}, {})

    def refinements(self, names: Set[str], coarse: int = 1) -> Iterator[WeightedSample]:
        yield self.sample

    def draw(self, names: Set[str], n: int, rng: np.random.Generator) -> dict[str, Array]:
        picks, axes = inverse_cdf(self.sample.p, rng.random(n)), self._density.axes
        index = np.unravel_index(picks, self._density.shape)
        return {name: axis[i] for (name, axis), i in zip(axes.items(), index, strict=True)}

    def summarise_rows(self, formula: Value, rows: int) -> None:
        return None

    def highest_moment(self, formula: Value, proven: bool = False) -> int:
        return 2  # a finite sum shows no tail
