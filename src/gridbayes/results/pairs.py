"""Pairs of parameters that the data tie together."""

from dataclasses import dataclass

from gridbayes.analysis.quantities import joint
from gridbayes.belief import Array
from gridbayes.results.groups import FEW
from gridbayes.results.posterior import Posterior
from gridbayes.results.refusals import answering

SEARCHED = 40  # parameters among which the closest pairs are sought
BINS = 56
WEAK = 0.2  # a correlation


@dataclass(frozen=True)
class Pair:
    a: str
    b: str
    correlation: float
    posterior: Posterior

    @property
    def tied(self) -> bool:
        return abs(self.correlation) >= WEAK

    @property
    def sentence(self) -> str:
        r = self.correlation
        trend = f"A higher {self.a} goes with a {'higher' if r > 0 else 'lower'} {self.b}"
        told = trend if self.tied else "They show little or no trend together"
        return f"{told} (correlation {round(r, 2) + 0.0:.2f})."

    @answering
    def histogram(self) -> tuple[list[Array], Array]:
        """The edges along each, and the probability of each cell up to a factor."""
        edges = [self.posterior[name].histogram(BINS, 0.9995)[0] for name in (self.a, self.b)]
        return edges, joint.histogram(self.posterior.fitted, (self.a, self.b), edges)


@answering
def pairs(posterior: Posterior) -> list[Pair]:
    """The most closely tied first. A large group is represented by its first two members."""
    groups = sorted(
        (g for g in posterior.groups if g.is_plain and g[0].drawable), key=lambda g: len(g) > FEW
    )
    shared = [name for group in groups if len(group) <= FEW for name in group.members]
    names = shared if len(shared) > 1 else [name for group in groups for name in group.members[:2]]
    found = joint.correlations(posterior.fitted, names[:SEARCHED])
    return sorted(
        (Pair(a, b, r, posterior) for r, a, b in found), key=lambda p: -abs(p.correlation)
    )
