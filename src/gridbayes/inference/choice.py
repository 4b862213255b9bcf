"""Choosing the method for a block, from its structure alone.

Few parameters are sampled directly. Otherwise what can be integrated out is, exactly if possible,
and a few that remain are sampled. If many remain, a Laplace approximation proposes them all.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod

from gridbayes.errors import FitError, ImproperError
from gridbayes.inference.approximation import Approximation, OverBudget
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

Kind = Callable[[Block, list[Parameter]], Integral]

MAX_SCALES = 24  # parameters of a Gaussian copula; finding their mode costs their square
LISTABLE = 2**12  # combinations of a plate's discrete members that are quicker to list than to sum


def approximate(block: Block) -> Approximation:
    if not _is_small(block.nodes):
        return _large(block)
    # A funnel is hard to sample and easy to integrate out, and so are coefficients that move with
    # each value of a discrete parameter. Either method backs up the other.
    is_hierarchy = any(node.plate and node.prior.names for node in block.nodes)
    integrate = is_hierarchy or (block.discrete and gaussian_linear(block))
    first, second = (_large, solve_block) if integrate else (solve_block, _large)
    try:
        return first(block)
    except (ImproperError, Impossible):
        raise
    except FitError as error:
        try:
            return second(block)
        except FitError:
            raise error from None


def _large(block: Block) -> Approximation:
    """By the first method that suits, or else the next."""
    first: FitError | None = None
    for method in _methods(block):
        try:
            return method()
        except (ImproperError, Impossible):
            raise
        except FitError as error:
            first = first or error
            if not isinstance(error, OverBudget):
                break
    raise first or _no_method(block)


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
        f"beside {block.dimensions:,} continuous parameters. Give each discrete parameter one "
        "label's rows alone, as `z[row]` has, or make it continuous. Otherwise a sampler such as "
        "PyMC suits this model.",
        lines[0].place.line if lines else None,
    )


def _methods(block: Block) -> Iterator[Callable[[], Approximation]]:
    """The most accurate first. Only the sampler of a few parameters searches a ragged region."""
    ragged = {name for fact in block.ragged_facts for name in fact.distribution.names}
    exact: list[Callable[[], Approximation]] = []
    last_resort = []
    integrals: list[tuple[Callable[[Block], list[Parameter]], Kind]]
    integrals = [(gaussian_linear, LinearIntegral), (local_effects, QuadratureIntegral)]
    if any(node.plate and node.discrete for node in block.nodes):  # summed label by label
        integrals.reverse()
    for find, kind in integrals:
        inner = find(block)
        outer = _without(block, inner)
        if inner and _is_small(outer.nodes) and all(ragged.isdisjoint(n.members) for n in inner):
            exact = []
            # Where the budget ends first, the next method would aim no higher than these targets.
            loosest = 1.0 if _is_small(block.nodes) else WIDE_TOLERANCE
            yield partial(_nested, block, kind, inner, partial(solve_block, loosest=loosest))
            break
        if inner and not outer.discrete and outer.dimensions <= MAX_SCALES:
            method = partial(_nested, block, kind, inner, _copula)
            if kind is QuadratureIntegral:
                last_resort.append(method)
            elif outer.dimensions <= block.dimensions / 2:  # cheap, and far less to approximate
                exact.append(method)
    if ragged:
        return
    yield from exact
    latent = [] if block.discrete else latent_nodes(block)
    if not block.discrete and not _is_small(block.nodes):
        yield partial(_laplace, block, latent)
    if block.discrete or _without(block, latent).dimensions > MAX_SCALES:
        yield from last_resort  # where Laplace applies and has failed, this would only fail slower
    if not _is_small(block.nodes) and block.dimensions <= MAX_SCALES and block.log_concave:
        yield lambda: LaplaceApproximation(block, *for_log_concave(block))


def _nested(
    block: Block, kind: Kind, inner: list[Parameter], outer: Callable[[Block], Approximation]
) -> Approximation:
    return solve_nested(block, kind(block, inner), outer)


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
