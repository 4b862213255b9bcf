"""Choosing the method for a block, from its structure alone.

Few parameters are sampled directly. Otherwise what can be integrated out is, exactly if possible,
and a few that remain are sampled. If many remain, a Laplace approximation proposes them all.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from gridbayes.errors import FitError, ImproperError
from gridbayes.inference.approximation import Approximation, OverBudget
from gridbayes.inference.importance.refusals import beyond_floating_point
from gridbayes.inference.importance.solve import solve_block
from gridbayes.inference.laplace.approximation import LaplaceApproximation
from gridbayes.inference.laplace.model import LatentModel, latent_nodes
from gridbayes.inference.laplace.tuning import for_latent_model, for_log_concave, for_scales_alone
from gridbayes.inference.nested.effects import QuadratureIntegral
from gridbayes.inference.nested.integral import Integral
from gridbayes.inference.nested.linear import LinearIntegral, gaussian_linear
from gridbayes.inference.nested.quadrature import local_effects
from gridbayes.inference.nested.solve import solve_nested
from gridbayes.inference.sample import WIDE_TOLERANCE
from gridbayes.language.syntax import listing
from gridbayes.model.block import Block, Impossible
from gridbayes.model.parameter import Parameter
from gridbayes.numerics.lattice import MAX_DIMENSIONS

Method = Callable[[], Approximation]

MAX_SCALES = 24  # parameters of a Gaussian copula; finding their mode costs their square
LISTABLE = 2**12  # combinations of a plate's discrete members that are quicker to list than to sum


class Nesting(NamedTuple):
    """One way to divide a block: the parameters that are integrated out, and the others."""

    kind: Callable[[Block, list[Parameter]], Integral]
    block: Block
    inner: list[Parameter]

    @property
    def outer(self) -> Block:
        return _without(self.block, self.inner)

    def around(self, solve_outer: Callable[[Block], Approximation]) -> Method:
        return lambda: solve_nested(self.block, self.kind(self.block, self.inner), solve_outer)


def approximate(block: Block) -> Approximation:
    """By the first method that answers. If none does, the first one's reason is given."""
    small, failures = _is_small(block.nodes), list[FitError]()
    for method in _for_few(block) if small else _for_many(block):
        try:
            return method()
        except (ImproperError, Impossible):
            raise
        except np.linalg.LinAlgError:
            failures.append(beyond_floating_point(block.nodes))
        except FitError as error:
            failures.append(error)
            if not (small or isinstance(error, OverBudget)):
                break
    raise failures[0] if failures else _no_method(block)


def _for_few(block: Block) -> Iterator[Method]:
    """Sampling and nested integration back each other up.

    A funnel is hard to sample and easy to integrate out, and so are coefficients that move with
    each value of a discrete parameter.
    """
    is_hierarchy = any(node.plate and node.prior.names for node in block.nodes)
    sample_first = not (is_hierarchy or (block.discrete and gaussian_linear(block)))
    if sample_first:
        yield partial(solve_block, block)
    if nesting := next(_nestings(block), None):
        yield nesting.around(solve_block)
    if not sample_first:
        yield partial(solve_block, block)


def _for_many(block: Block) -> Iterator[Method]:
    """The most accurate first."""
    wide: list[Nesting] = []  # those that leave too many parameters for a lattice
    for nesting in _nestings(block):
        outer = nesting.outer
        if _is_small(outer.nodes):
            # Where the budget ends first, the next method would aim no higher than these targets.
            yield nesting.around(partial(solve_block, loosest=WIDE_TOLERANCE))
            wide.clear()
            break
        if not outer.discrete and outer.dimensions <= MAX_SCALES:
            wide.append(nesting)
    if block.ragged_facts:
        return
    for nesting in wide:
        if nesting.kind is LinearIntegral and nesting.outer.dimensions <= block.dimensions / 2:
            yield nesting.around(_copula)  # cheap, and leaves far less to approximate
    latent = [] if block.discrete else latent_nodes(block)
    if not block.discrete:
        yield partial(_laplace, block, latent)
    if block.discrete or _without(block, latent).dimensions > MAX_SCALES:
        # Where Laplace applies and has failed, these would only fail more slowly.
        yield from (each.around(_copula) for each in wide if each.kind is QuadratureIntegral)
    if block.dimensions <= MAX_SCALES and block.log_concave:
        yield lambda: LaplaceApproximation(block, *for_log_concave(block))


def _nestings(block: Block) -> Iterator[Nesting]:
    """The exact integral first, unless the other leaves fewer discrete parameters to enumerate.

    What a ragged fact bounds stays outside, since only a lattice's search can find its regions.
    """
    ragged = {name for fact in block.ragged_facts for name in fact.distribution.names}
    kinds = (LinearIntegral, gaussian_linear), (QuadratureIntegral, local_effects)
    found: Iterable[Nesting] = (Nesting(kind, block, find(block)) for kind, find in kinds)
    if block.discrete:
        found = sorted(found, key=lambda nesting: len(nesting.outer.discrete))
    for nesting in found:
        if nesting.inner and all(ragged.isdisjoint(node.members) for node in nesting.inner):
            yield nesting


def _copula(block: Block) -> Approximation:
    return LaplaceApproximation(block, *for_scales_alone(block))


def _without(block: Block, nodes: Sequence[Parameter]) -> Block:
    return Block(tuple(node for node in block.nodes if node not in nodes), ())


def _laplace(block: Block, latent: list[Parameter]) -> Approximation:
    if (scales := _without(block, latent)).dimensions > MAX_SCALES:
        raise OverBudget(
            f"{listing(node.name for node in scales.nodes)} set the widths or shapes of other "
            f"priors. That is {scales.dimensions:,} such parameters, and the limit is "
            f"{MAX_SCALES}. Let several priors share one scale. Otherwise a sampler such as "
            "PyMC suits this model."
        )
    if not latent:
        return _copula(block)
    return LaplaceApproximation(block, *for_latent_model(block, LatentModel(block, latent)))


def _is_small(nodes: Sequence[Parameter]) -> bool:
    continuous = sum(len(node.members) for node in nodes if not node.discrete)
    plates = (node for node in nodes if node.plate and node.prior.family.discrete)
    sizes = (
        min(node.range[1] - node.range[0] + 1, 64) ** min(len(node.members), 64) for node in plates
    )
    return continuous <= MAX_DIMENSIONS and prod(sizes) <= LISTABLE


def _no_method(block: Block) -> FitError:
    if block.ragged_facts:
        return FitError(
            "This fact may hold on separate regions, which cannot be searched among "
            f"{block.dimensions:,} continuous parameters. State it as plain bounds joined by "
            "`and`, such as `a > 0 and a < 2 * b`, and fit each case by itself. Or drop the line, "
            "and ask with `given`.",
            block.ragged_facts[0].statement.place.line,
        )
    lines = [node.statement for node in block.nodes if node.discrete]
    if mixtures := [line for line in lines if line.family == "Mixture"]:
        return FitError(
            f"The Mixture priors of {listing(line.target.name for line in mixtures)} each add a "
            f"choice of component, which cannot be summed out beside {block.dimensions:,} "
            f"continuous parameters. Keep to {MAX_DIMENSIONS} continuous ones, or shrink with a "
            "continuous prior, such as Normal(0, tau) with one `tau` for all. Otherwise a sampler "
            "such as PyMC suits this model.",
            mixtures[0].place.line,
        )
    return FitError(
        f"{listing(node.name for node in block.nodes if node.discrete)} cannot be summed out "
        f"beside {block.dimensions:,} continuous parameters. Write the outcome as a `Mixture` "
        "over its values, or make it continuous. Otherwise a sampler such as PyMC suits this "
        "model.",
        lines[0].place.line if lines else None,
    )
