"""What a family of distributions must say about itself."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.tree import Value

if TYPE_CHECKING:
    from gridbayes.families.distribution import Distribution


class Domain(NamedTuple):
    """The values that an argument or an outcome may take."""

    phrase: str
    low: float = -np.inf
    high: float = np.inf
    strict: bool = False  # the ends themselves are left out
    whole: bool = False

    def holds(self, x: Array) -> Array:
        inside = (x > self.low) & (x < self.high) if self.strict else self.reaches(x)
        return np.asarray(inside & np.isfinite(x))

    def reaches(self, x: Array) -> Array:
        """Whether x is inside or on an end. A lone boundary point merely has weight zero."""
        inside = (x >= self.low) & (x <= self.high)
        return np.asarray(inside & (x == np.rint(x)) if self.whole else inside)


REAL = Domain("a finite number")
POSITIVE = Domain("above 0", 0, strict=True)
NOT_NEGATIVE = Domain("0 or more", 0)
PROBABILITY = Domain("between 0 and 1", 0, 1)
COUNT = Domain("a whole number, 0 or more", 0, whole=True)
WHOLE = Domain("a whole number", whole=True)

Pair = tuple[Value, Value]
Size = tuple[int, ...]


class Requirement(NamedTuple):
    """What must hold of a family's arguments."""

    role: str  # such as "The `sigma` of Normal"
    value: Value
    domain: Domain
    position: int | None = None  # among the arguments, if it is one of them
    remedy: str = ""  # where the domain alone does not suggest one


class Family:
    """A family with its arguments filled in. They may be numbers, arrays or formulas."""

    domains: Mapping[str, Domain] = {}
    outcomes: Domain = REAL
    proper: bool = True
    heavy_tails: bool = False
    underflows: bool = False  # its tails come from a function that stops at 1e-308
    bounds_are_chosen: bool = False  # its ends are a modeller's choice, with full weight
    width_powers: tuple[int, ...] | None = None  # how each argument scales with the width
    gaussian: bool = False  # a Normal prior or its flat limit, which a Normal likelihood conjugates
    labels: Mapping[float, str] | None = None  # of its outcomes, if they have names

    def __init__(self, *args: Value) -> None:
        self.args = args

    def with_args(self, *args: Value) -> "Family":
        return type(self)(*args)

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def discrete(self) -> bool:
        return self.outcomes.whole

    @property
    def has_point_masses(self) -> bool:
        """Whether any single value has a probability of its own."""
        return self.discrete

    def requirements(self) -> Iterator[Requirement]:
        named = zip(self.domains.items(), self.args, strict=False)
        for i, ((name, domain), value) in enumerate(named):
            yield Requirement(f"The `{name}` of {self.name}", value, domain, i)

    def produces(self, x: Array) -> Array:
        """Whether data are of the kind that the family gives, for some arguments."""
        return self.outcomes.holds(x)

    def has_mass(self, x: Value) -> Value:
        """1 where `log_density` is a probability, and 0 where it is a density."""
        return float(self.discrete)

    def factors(self, x: Array) -> "Iterator[tuple[Array, Array, Distribution]]":
        """Simpler terms whose product is the likelihood of x, if it has any.

        Each is a mask of the rows that it concerns, their outcomes in it, and its distribution.
        """
        return iter(())

    def weighted_components(self) -> "list[tuple[Value, Distribution]]":
        """If it is a mixture, each component after its weight."""
        return []

    def atoms(self) -> list[Value]:
        """Single values that have probability of their own, amid a density."""
        return []

    def support(self) -> tuple[Value, Value]:
        return self.outcomes.low, self.outcomes.high

    def log_density(self, x: Value) -> Value:
        """Valid inside the support."""
        raise NotImplementedError

    def log_tails(self, x: Value) -> tuple[Value, Value]:
        """log P(X ≤ x) and log P(X > x), for x inside the support."""
        raise NotImplementedError

    def quantile(self, levels: Array) -> Value | None:
        """Where that has a closed form. Otherwise it is searched for."""
        return None

    def moments(self) -> tuple[Value, Value]:
        """The mean and the variance; infinite where they do not exist."""
        raise NotImplementedError

    def spread(self) -> tuple[Value, Value] | None:
        """A rough centre and scale, after the log or logit that frees X from its bounds."""
        return None

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Any:
        raise NotImplementedError

    def widened(self, factor: float, on_grid: bool) -> "Family | None":
        """About `factor` times as wide; None if its width cannot be changed alone."""
        if self.width_powers is None:
            return None
        powers = zip(self.args, self.width_powers, strict=True)
        return self.with_args(*(arg * factor**power for arg, power in powers))

    def to_normal(self, x: Value) -> Pair | None:
        """If a function of x is Normal with the first two arguments: its value and log slope."""
        return None

    def trials(self) -> Value | None:
        """For a count of successes, the number of trials."""
        return None

    def one_trial(self) -> "Family | None":
        """For a count of successes in independent trials, the outcome of one."""
        return None

    def sufficient(self, repeats: Array) -> "list[Family] | None":
        """The distributions of sufficient statistics, if known, of rows each drawn so often."""
        return None


def stretched(low: float, high: float, factor: float, start: float = 0.0) -> tuple[float, float]:
    """A wider range. One that begins at `start`, is positive or is a probability stays so."""
    anchor = low if low in (0, start) else (low + high) / 2
    first, last = (anchor + factor * (x - anchor) for x in (low, high))
    first = max(first, low / 2) if low > 0 else first
    return first, min(last, 1.0) if low >= 0 and high <= 1 else last
