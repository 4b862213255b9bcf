"""Settings of the proposal that a few trial draws at one value of φ decide."""

from dataclasses import replace

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.derivative import Jumps
from gridbayes.inference.laplace.cornish_fisher import REACH, CornishFisher
from gridbayes.inference.laplace.proposal import Proposal
from gridbayes.numerics.differences import stencil
from gridbayes.numerics.lattice import wide_lattice
from gridbayes.numerics.special import ndtri

LONG_WAY, LONG_TAIL = 3.5, 5.0  # a label has a long tail if so far out its weight grows so much
OTHER_NOISE = 0.04  # the usual variance that no number of nodes removes
SLIGHT = 0.1  # a variance of the log weights to which heavier tails would only add
RADIAL, MOST_RADIAL = 0.5, 0.2  # their strength, for each unit of variance beyond that
RADIAL_REACH = 16  # among many more coefficients than this, no one tail shows in the radius
SKEW_DRAWS, FOR_EACH_SCALE = 512, 12  # draws in all, and values of φ for each of its coordinates
WIDER = 1.3  # than their marginals those are spread, since the tails set the worst errors
TRIALS = 32  # pairs of draws by which a number of nodes is judged
NODES = {1: (1, 4, 6, 10), 2: (1, 16, 32, 64), 3: (1, 64, 128)}  # by effects a label


def log_weights_at(proposal: Proposal, u: Array, z: Array, within: Array | float = 0.0) -> Array:
    """Up to a constant, at one φ: of z[draw, P], with the effects from normals [q, draw, G]."""
    (_, _, q, labels), pieces = proposal.shape, []
    within = np.broadcast_to(within, (q, len(z), labels))
    for part in (slice(i, i + 64) for i in range(0, len(z), 64)):
        found = proposal.at(u[None], z[None, part], *proposal.standard_nodes(within[:, part]))
        pieces.append(found.log_weights + np.square(z[part]).sum(axis=1) / 2)
    return np.concatenate(pieces)


def with_quickest_arithmetic(proposal: Proposal) -> Proposal:
    """Single precision is several times quicker, and is used if it changes no weight by 1%."""
    single, levels = replace(proposal, dtype=np.float32), np.full((2, proposal.shape[0]), 0.5)
    levels[1] = 0.999
    first, second = (p(levels, 4, np.random.default_rng(0)).log_weights for p in (single, proposal))
    changes = (first - second)[second > second.max() - 20]
    if not (len(changes) and abs(changes).max() < 0.01):
        return proposal
    return replace(single, rounding=float(changes[:4].std()))


def with_skewness(proposal: Proposal) -> Proposal:
    """With a Cornish-Fisher map for each coordinate, from the gradients at some draws."""
    assert proposal.stand_in
    d, dense, q, labels = proposal.shape
    n = 2 ** int(np.ceil(np.log2(max(FOR_EACH_SCALE * d, 1))))
    scores = ndtri(wide_lattice(np.arange(n), n, d, [0])).T if d else np.empty((1, 0))
    scores, draws = (WIDER * scores).clip(-REACH, REACH), max(4, SKEW_DRAWS // n)
    z, within = proposal.variates(n, draws, np.random.default_rng(0))
    batch = proposal.at(proposal.copula.placed(scores), z, *proposal.standard_nodes(within))
    try:
        of_dense, of_effects = proposal.standardised_gradient(batch)
    except Jumps:
        return proposal
    within = within.swapaxes(0, 1).reshape(n, draws, q * labels)
    return replace(
        proposal,
        dense_skew=CornishFisher.of(scores, z, of_dense + z) if dense else None,
        effect_skew=CornishFisher.of(scores, within, of_effects + within) if q else None,
    )


def with_nodes(proposal: Proposal, u: Array, wide: Array, needed: bool) -> Proposal:
    """With the number of nodes that makes an effective draw cheapest. `wide` is a large φ."""
    _, dense, q, labels = proposal.shape
    if q not in NODES:
        return proposal
    # A label whose likelihood levels off has a long tail, which single draws would seldom reach.
    far = np.tile(LONG_WAY * stencil(q)[:, : 1 + 2 * q, None, None], (1, 1, 1, labels))
    shares = proposal.at(
        wide[None], np.zeros((1, 1, dense)), far, np.square(far).sum(axis=0) / 2
    ).shares
    fewest = int(needed or (shares[1:] > LONG_TAIL * shares[0]).any())
    rng, options = np.random.default_rng(0), []
    for nodes in NODES[q][fewest:]:
        option = replace(proposal, nodes=nodes)
        # Away from the mode the stand-in fits less well, so this variance is doubled.
        z, within = option.variates(1, 2 * TRIALS, rng)
        logs = log_weights_at(option, u, z[0], within)
        even, odd = (np.var(logs[:TRIALS] + side * logs[TRIALS:]) / 2 for side in (1, -1))
        noise = OTHER_NOISE + np.exp(min(even, 50)) * np.cosh(min(odd, 50)) - 1
        cost = option.costs[1] + option.costs[0] / 8
        options.append((noise * cost, nodes))
        if not min(options)[0] > 1.25 * OTHER_NOISE * cost:  # more nodes would not pay
            break
    return replace(proposal, nodes=min(options)[1])


def with_heavier_tails(proposal: Proposal) -> Proposal:
    """The less the dense coefficients are Gaussian, the likelier they all stray at once."""
    if not (dense := proposal.shape[1]):
        return proposal
    z, within = proposal.variates(1, 2 * TRIALS, np.random.default_rng(0))
    places = proposal.copula.diagonal([-1.5, 1.5] if proposal.shape[0] else [0])
    variance = np.mean([log_weights_at(proposal, u, z[0], within).var() for u in places])
    misfit = np.fmax(np.fmin(RADIAL * (variance - SLIGHT), MOST_RADIAL), 0)
    return replace(proposal, radial=float(misfit * min(1, RADIAL_REACH / dense)))
