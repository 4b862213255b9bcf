"""Normal scores for a sampler of inner parameters, turned to suit the formulas that are asked for.

A lattice is at its best in one or two dimensions, and a sum of fifty effects varies in about that
many directions of their scores. Those directions, the active subspace, are the leading singular
vectors of the formulas' gradients. They get the lattice, and the others independent draws. Any
rotation of standard normal scores is standard normal, so a poor choice costs efficiency only.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.operations import OPERATIONS
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Formula, Value, parts
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.integral import Sampler
from gridbayes.inference.product import nested_scores

ACTIVE = 2  # directions; a lattice in more has too few draws for each value of θ
INACTIVE = 0.02  # the most of the gradients' squared length that may lie in the others
PROBED = 2**20  # numbers that are drawn to find the gradients, at one value of θ or at several


def active_subspace(draw: Sampler, point: Point, formulas: Sequence[Value]) -> Array | None:
    """[coordinate, direction]; None if there are too many."""
    dimensions = draw.dimensions
    if dimensions <= ACTIVE or dimensions**2 > 32 * PROBED:
        return None
    moving = np.arange(dimensions)
    size, rng = len(next(iter(point.values()), [0])), np.random.default_rng(0)
    picks = rng.permutation(size)[: 1 + PROBED // dimensions**2]
    normal = np.repeat(rng.standard_normal((dimensions, len(picks), 1)), dimensions + 1, axis=2)
    normal[moving, :, moving + 1] -= np.sign(normal[..., 0])
    point = {name: x[picks] for name, x in point.items()}
    values = {name: x[:, None] for name, x in point.items()} | draw(point, normal)
    slopes = []
    for part in dict.fromkeys(part for f in formulas for part in _smooth_parts(f, values)):
        x = np.broadcast_to(evaluate(part, values), normal.shape[1:])
        slope = np.nan_to_num((x[:, :1] - x[:, 1:]) * np.sign(normal[..., 0]).T, False, 0, 0, 0)
        slopes.append(slope / (np.linalg.norm(slope) or 1))
    if not np.any(slopes):
        return None
    _, sizes, directions = np.linalg.svd(np.vstack(slopes), full_matrices=False)
    serves = np.square(sizes[ACTIVE:]).sum() <= INACTIVE * np.square(sizes).sum()
    return directions[:ACTIVE].T if serves else None


def _smooth_parts(value: Value, known: Point) -> Iterator[Formula]:
    """The largest that have no jump or kink, and only these variables."""
    if isinstance(value, Formula) and not value.by_row:
        if value.names <= known.keys() and all(map(_is_smooth, parts(value))):
            yield value
        else:
            for arg in value.args:
                yield from _smooth_parts(arg, known)


def _is_smooth(part: Formula) -> bool:
    return not part.args or (part.op in OPERATIONS and not OPERATIONS[part.op].rests)


def scores(points: int, draws: int, dimensions: int, active: Array | None) -> tuple[Array, Array]:
    """Scores [dimension, replicate, point, draw], and their weights."""
    if active is None:
        return nested_scores(points, draws, dimensions, seed=2)
    leading, weights = nested_scores(points, draws, active.shape[1], seed=2)
    normal = np.random.default_rng(weights.size).standard_normal((dimensions, weights.size))
    normal += active @ (leading.reshape(-1, weights.size) - active.T @ normal)
    return normal.reshape(-1, *weights.shape), weights
