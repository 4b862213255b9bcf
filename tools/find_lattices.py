"""Search for the generating vectors in gridbayes/engine/lattice.py. Takes a few minutes.

The lattice of 2**m points uses the lowest m bits of each component, so a beam search adds one bit
at a time. It keeps the vectors that integrate both rough and smooth periodic functions best.
"""

import itertools

import numpy as np

BITS = 20


def kernel(n, smoothness):
    """At the points i/n, the function whose Fourier coefficients fall as k**(-2 * smoothness)."""
    fine = max(n, 2**16) * 4
    coefficients = (1 + (np.arange(fine // 2 + 1) / (1 + smoothness)) ** 2) ** -float(smoothness)
    return np.fft.irfft(coefficients, fine)[:: fine // n] * fine


def log_error(vector, kernels):
    """The worst-case squared errors of a lattice, as logarithms, added over the kernels."""
    n = len(kernels[0])
    index = np.arange(n)[None, :] * np.array(vector)[:, None] & (n - 1)
    errors = [k[index].prod(axis=0).mean() - 1 for k in kernels]
    return sum(np.log(max(error, 1e-11)) / weight for error, weight in zip(errors, (1, 3), strict=True))


def search(dimensions):
    beam = [(0.0, (1,) * dimensions)]
    for bits in range(2, BITS + 1):
        n = 2**bits
        kernels = [kernel(n, 1), kernel(n, 3)]
        children = {
            (1, *sorted(min(z + b * n // 2, n - z - b * n // 2) for z, b in zip(v[1:], new, strict=True))): past
            for past, v in reversed(beam)
            for new in itertools.product((0, 1), repeat=dimensions - 1)
        }
        scored = sorted((past + (bits > 4) * log_error(v, kernels), v) for v, past in children.items())
        beam = scored[: int(np.clip(2 ** (27 - dimensions) // n, 2, 400))]
    return beam[0][1]


if __name__ == "__main__":
    for dimensions in range(2, 7):
        print(search(dimensions), flush=True)
