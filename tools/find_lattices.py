"""Search for the generating vectors in gridbayes/numerics/lattice.py. Takes a few minutes.

The lattice of 2**m points uses the lowest m bits of each component, so a beam search adds one bit
at a time. It keeps the vectors whose worst-case errors in two Korobov spaces are least.
"""

import itertools

import numpy as np

BITS = 20
# For the smooth kind, squared Fourier coefficients fall as this power of the frequency, from this
# share of the points along an axis. On 84 posteriors, these did best of the pairs that were tried.
DECAY, CORNER = 3, 0.2
EDGES = 0.3  # the weight of the other kind: rough in a few dimensions, as an event's indicator is
BEAM, WORK = (8, 1500), 2**29  # the fewest and the most vectors that are kept, and for each bit


def kernel(n, decay, corner, weight=1.0):
    """`weight` is that of each further dimension."""
    fine = 2 * max(n, 2**14)
    coefficients = weight * (1 + (np.arange(fine // 2 + 1) / corner) ** 2) ** (-decay / 2)
    coefficients[0] = 1
    return np.fft.irfft(coefficients, fine)[:: fine // n] * fine


def log_error(vector, values):
    """The log of a lattice's squared worst-case error. Points i and n − i add the same to it."""
    n = len(values)
    index = np.arange(n // 2 + 1)
    terms = np.prod([values[z * index & (n - 1)] for z in vector], axis=0)
    return np.log(max((2 * terms.sum() - terms[0] - terms[-1]) / n - 1, 1e-13))


def importance(bits, dimensions):
    """Of a size: less for those that are only laid for a coarse look, and least below those."""
    return 1 if bits > dimensions + 5 else 0.4 if bits > dimensions + 3 else 0.1


def children(vector, n):
    """The ways to add a bit to each component. Order and sign make no difference to a lattice."""
    for bits in itertools.product((0, n // 2), repeat=len(vector) - 1):
        grown = [z + bit for z, bit in zip(vector[1:], bits, strict=True)]
        yield (1, *sorted(min(z, n - z) for z in grown))


def search(dimensions):
    beam = [(0.0, (1,) * dimensions)]
    for bits in range(2, BITS + 1):
        n = 2**bits
        smooth, rough = kernel(n, DECAY, CORNER * n ** (1 / dimensions)), kernel(n, 2, 0.5, 0.1)
        pasts = {child: past for past, v in reversed(beam) for child in children(v, n)}
        errors = {v: log_error(v, smooth) + EDGES * log_error(v, rough) for v in pasts}
        scored = sorted((pasts[v] + importance(bits, dimensions) * errors[v], v) for v in pasts)
        beam = scored[: int(np.clip(WORK // 2**dimensions // n, *BEAM))]
    return beam[0][1]


if __name__ == "__main__":
    for dimensions in range(2, 7):
        print(search(dimensions), flush=True)
