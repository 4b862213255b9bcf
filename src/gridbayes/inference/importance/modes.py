"""Finding a posterior's modes, by Newton's method from many starts.

The first starts are the most promising of many guesses. From the modes that they reach, more
follow: the peaks of a scan of each parameter across its prior, with the others held; mirror images,
in which parameters trade places or signs; and the peak of the likelihood alone.
Points are `u[point, dimension]`.
"""

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.tree import defined
from gridbayes.inference.density import Density
from gridbayes.inference.importance import refusals
from gridbayes.inference.importance.guesses import guesses, made_possible, most_promising
from gridbayes.inference.importance.mirrors import symmetries
from gridbayes.inference.importance.proposal import Component, triangular
from gridbayes.inference.importance.regions import points_inside
from gridbayes.numerics.newton import Maxima, climb, inverse, rises_to
from gridbayes.numerics.scan import scan
from gridbayes.numerics.special import logit

NEGLIGIBLE = 18.0  # in log units: a part this far below the whole changes no estimate
APART = 3.0  # sds, within which two maxima are one
GUESSES, STARTS = 1024, 24  # where a point costs next to nothing
CHEAP = 100  # row evaluations a point; costlier densities get fewer guesses in proportion,
FEWEST_GUESSES = 64  # down to these,
STARTS_POWER = 0.4  # and fewer starts by this power of that, since starts are what find modes
UNIMODAL_SHARE = 1 / 8  # of the guesses, where they only shorten the one climb
SPARING_SHARE = 1 / 4  # of the guesses, where they start only two climbs
GOOD_SHARE = 1 / 8  # of the guesses; the rest may lie so low that a climb only crawls
MORE_STARTS = 7  # further rounds of twice as many, where there are several modes
MAX_SCANS, MAX_MODES = 32, 64  # past which peaks are those of noise, such as a periodogram's
PEAKS = 8  # of a scan are climbed however low, since the held parameters may not suit them
SCAN_POINTS, SCAN_WORK = 2**16, 3e8  # limits on one scan; all together get four times the work
ACROSS_PRIOR = logit((np.arange(24) + 0.5) / 24)  # a scan's first points, in prior scales
NEAR_MODE = np.array([0, *2.0 ** np.arange(1, 13), *-(2.0 ** np.arange(1, 13))])  # and in sds
DOMINANT = 0.4  # a mode's sd over its prior's, from which the data hardly narrow it
WELL_KNOWN = 0.15  # the sd of a log scale that some 20 rows give; fewer leave power-law tails
UNSURPRISING = 5.0  # a fall in the log prior, from its centre, that shows no conflict with the data
TETHER, UNAIDED_STEPS = 1e-3, 10  # the prior's power in a climb on the likelihood, and its steps
LARGEST_LOG, LARGEST = 300, 1e40  # of a coordinate; the square of exp(355) overflows
ROUNDINGS = 64  # an sd of fewer steps between floats leaves a density too grainy to integrate


def find_modes(density: Density, sparing: bool = False) -> Maxima | None:
    """Separate local maxima, highest first; None if the data are possible at no point found.

    A `sparing` search climbs from two starts and looks no further than their mirror images.
    """
    if density.block.maxima and not density.centring:
        return density.block.maxima
    effort = min(max(CHEAP / density.cost, FEWEST_GUESSES / GUESSES), 1)
    if density.unimodal or density.block.has_one_peak:
        u, bases, heights = _possible_guesses(density, effort, UNIMODAL_SHARE)
        best = np.argsort(-heights)[:1]
        maxima = separate(density, climb(density, u[best], bases[best], height=heights[best]))
        if len(best) and (density.unimodal or _data_decide(density, maxima.take(0))):
            return maxima
    share = max(SPARING_SHARE, FEWEST_GUESSES / GUESSES / effort) if sparing else 1
    u, bases, heights = _possible_guesses(density, effort, share)
    if not len(u):
        return None
    if sparing:  # of so few starts, none can be wasted on a hopeless guess
        good = np.argsort(-heights)[: max(int(GOOD_SHARE * len(u)), 2)]
        u, bases, heights = u[good], bases[good], heights[good]
    count = 2 if sparing else int(STARTS * effort**STARTS_POWER)
    first, rest = np.split(most_promising(u, heights), [count])
    maxima = separate(
        density, climb(density, u[first], bases[first], merge=True, height=heights[first])
    )
    if sparing:
        starts, frames = _mirrored(density, maxima.take(0), maxima)
        return separate(density, maxima, climb(density, starts, frames)) if len(starts) else maxima
    scanned, work, rest = np.empty((0, density.dimensions)), 0.0, rest[: 2 * count * MORE_STARTS]
    while len(scanned) < MAX_SCANS and work < 4 * SCAN_WORK:
        matters = _matters(maxima)
        fresh = matters & ~_near(maxima, scanned).any(axis=1) if len(scanned) else matters
        if not fresh.any():
            break
        mode = maxima.take(fresh.argmax())
        leads, spent = _scanned(density, mode, maxima)
        found = [leads, _mirrored(density, mode, maxima)]
        if not len(scanned) and (unaided := _unaided(density, mode)):
            found.append((unaided.u, unaided.basis))
        if matters.sum() > 1:  # where there are several modes there may be more
            more, rest = np.split(rest, [2 * count])
            found.append((u[more], bases[more]))
        starts, frames = map(np.concatenate, zip(*found, strict=True))
        if len(starts):
            maxima = separate(density, maxima, climb(density, starts, frames, merge=True))
        elif len(maxima.u) == 1:
            break
        scanned, work = np.vstack([scanned, mode.u]), work + spent
    return maxima


def _possible_guesses(density: Density, effort: float, share: float) -> tuple[Array, Array, Array]:
    """Those at which the data are possible, with their first bases and their heights."""
    u, steps = guesses(density, int(GUESSES * effort * share))
    if not np.isfinite(heights := density(u)).any():
        u, steps = guesses(density, int(GUESSES * effort**STARTS_POWER))
        heights = density(u := made_possible(density, u))
    if not np.isfinite(heights).any() and len(inside := points_inside(density)):
        u, steps, heights = inside, steps[: len(inside)], density(inside)
    possible = np.isfinite(heights)
    return u[possible], steps[possible, :, None] * np.eye(density.dimensions), heights[possible]


def _data_decide(density: Density, mode: Maxima) -> bool:
    """Whether a mode is near the top of the likelihood's one hill, and of the prior's too.

    No other place can then be high on either. The first holds where the data set the curvature.
    """
    (centres, scales), block = np.array(density.typical).T, density.block
    widest = np.where([p.prior.proper for p in block.continuous], DOMINANT * scales, np.inf)
    widest = np.minimum(widest, np.where(density.sides, WELL_KNOWN, np.inf))
    if not (mode.converged and (_sds(mode.basis) < widest).all()):
        return False
    x = density.values(np.array([mode.u, centres]))
    priors = sum((p.prior.family.log_density(x[p.name]) for p in block.continuous), np.zeros(2))
    return bool(priors[0] > priors[1] - UNSURPRISING)


def distinct(maxima: Maxima) -> list[Component]:
    """A Laplace approximation to each mode that could affect a mean or an sd."""
    modes = maxima.take(_matters(maxima))
    masses = log_masses(modes)
    shares = np.exp((masses - masses.max()) / 2)
    return [Component(*fields) for fields in zip(modes.u, modes.basis, shares, strict=True)]


def log_masses(maxima: Maxima) -> Array:
    """By Laplace's approximation, up to a constant. The bases must be triangular."""
    return np.asarray(maxima.height + np.log(maxima.basis.diagonal(0, -2, -1)).sum(axis=-1))


def out_of_range(density: Density, u: Array, basis: Array) -> Array:
    """Which coordinates are at the limits of floating point: too far out, wide or narrow."""
    limit = np.where(density.sides, LARGEST_LOG, LARGEST)
    return np.asarray(~(abs(u) < limit) | (_sds(basis) > 1e3 * limit) | too_narrow(u, basis))


def too_narrow(u: Array, basis: Array) -> Array:
    """Which coordinates have an sd, with the others held, that rounding would swamp."""
    held = abs(np.linalg.slogdet(basis)[0])[..., None] / _sds(inverse(basis).mT)
    return np.asarray(~(held > ROUNDINGS * np.spacing(abs(u) + 10 * _sds(basis))))


def _sds(basis: Array) -> Array:
    return np.asarray(np.sqrt(np.vecdot(basis, basis)))


def _scanned(density: Density, mode: Maxima, known: Maxima) -> tuple[tuple[Array, Array], float]:
    """New starts and their bases, from the peaks of a scan through one mode; and the work spent."""
    d, (centres, scales) = density.dimensions, np.array(density.typical).T[..., None]
    sds = _sds(mode.basis)
    places = [centres + scales * ACROSS_PRIOR, mode.u[:, None] + sds[:, None] * NEAR_MODE]
    lines = np.sort(np.concatenate(places, axis=1))[..., None]
    lines = np.where(np.eye(d, dtype=bool)[:, None], lines, mode.u)
    peaks = scan(density, lines, int(min(SCAN_POINTS, SCAN_WORK / density.cost)))
    new = ~_near(known, peaks.u).any(axis=0)
    rivals = int((peaks.height[new] > known.height[0] - NEGLIGIBLE).sum())
    if rivals > MAX_MODES and not peaks.resolved and not density.block.jumps:
        raise refusals.too_many_modes(density.block, int(np.std(peaks.u / sds, axis=0).argmax()))
    starts = peaks.u[new][: min(rivals, MAX_MODES) + PEAKS]
    return (starts, mode.basis[None].repeat(len(starts), axis=0)), peaks.points * density.cost


def _unaided(density: Density, mode: Maxima) -> Maxima | None:
    """Where the data alone lead from a mode, if a prior may be holding it back.

    A wide noise scale then absorbs the misfit, and a deep valley hides the mode that fits the rows.
    """
    sds, scales = _sds(mode.basis), np.array(density.typical)[:, 1]
    if len(sds) < 2 or not density.block.observations or (sds < DOMINANT * scales).all():
        return None

    def f(u: Array) -> Array:
        return np.asarray(defined(density.log_likelihood(u) + TETHER * density(u)))

    return climb(f, mode.u[None], mode.basis[None], UNAIDED_STEPS, tolerance=0.1)


def _mirrored(density: Density, mode: Maxima, known: Maxima) -> tuple[Array, Array]:
    """The mode's mirror images that are off its hill and could move an sd, and their bases."""
    order, signs = symmetries(density.ranges)
    images = mode.u[order] * signs
    distances = _squared_distances(known, images).min(axis=0)
    if (new := distances >= APART**2).any():
        heights = density(images[new])
        high = heights + np.log1p(distances[new]) > mode.height - NEGLIGIBLE
        new[new] = high
        if high.any():
            new[new] = ~rises_to(density, images[new], heights[high], mode.u, mode.height)
    return images[new], (mode.basis[order] * signs[..., None])[new]


def separate(density: Density, *found: Maxima) -> Maxima:
    """Highest first, each only once, and with triangular bases.

    Tied data give a Student t a spike at scale 0, an artefact of their rounding. Beside a true
    mode it is dropped, and counts only if a tail's profile reaches it.
    """
    u, height, basis, converged = map(np.concatenate, zip(*found, strict=True))
    order = (-height).argsort()[: np.count_nonzero(np.isfinite(height))]
    maxima = Maxima(u[order], height[order], triangular(basis[order]), converged[order])
    if len(maxima.u) <= 1:
        return maxima
    sound = ~out_of_range(density, maxima.u, maxima.basis).any(axis=1)
    if (sound & maxima.converged).any():
        maxima = maxima.take(sound)
    near, kept = _near(maxima, maxima.u), [0]
    for i in np.flatnonzero(np.isfinite(log_masses(maxima))[1:]) + 1:
        if not near[kept, i].any():
            kept.append(int(i))
    return maxima.take(kept)


def _matters(maxima: Maxima) -> Array:
    """Which hold enough mass, or lie far enough away, to move a mean or an sd."""
    if len(maxima.u) == 1:
        return np.ones(1, bool)
    masses, distances = log_masses(maxima), _squared_distances(maxima, maxima.u)[0]
    leverage = np.where(maxima.converged, np.log1p(distances), 0)
    believed = maxima.converged | (maxima.height >= maxima.height[0] - NEGLIGIBLE)
    matters = believed & (masses + leverage > masses[believed].max() - NEGLIGIBLE)
    return np.asarray(matters & (matters.cumsum() <= 4 * MAX_MODES) | (distances == 0))


def _near(maxima: Maxima, u: Array) -> Array:
    return np.asarray(_squared_distances(maxima, u) < APART**2)


def _squared_distances(maxima: Maxima, u: Array) -> Array:
    """[maximum, point], in each maximum's own sds."""
    return np.asarray(np.square(inverse(maxima.basis) @ (u - maxima.u[:, None]).mT).sum(axis=1))
