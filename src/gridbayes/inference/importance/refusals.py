"""Why a block has no answer. Each refusal names a parameter, and carries the line of its prior."""

from collections.abc import Sequence

from gridbayes.errors import FitError, ImproperError
from gridbayes.inference.approximation import OverBudget
from gridbayes.language.syntax import listing
from gridbayes.model.block import Block
from gridbayes.model.parameter import Parameter


def unpinned(loose: Sequence[Parameter]) -> ImproperError:
    return ImproperError(
        f"The posterior is improper: the data do not pin down {_names(loose)}, so its total "
        f"probability is infinite. Give {'it' if len(loose) == 1 else 'them'} a proper prior, "
        "such as Normal(0, 10), or LogNormal(0, 2) for a scale.",
        _line(loose[0]),
    )


def exact_fit(scale: Parameter) -> ImproperError:
    return ImproperError(
        f"The posterior is improper: the model can fit the data exactly, so the likelihood grows "
        f"without limit as `{scale.name}` nears the end of its range. Give it a prior that keeps "
        "away from there, such as Uniform(0.01, 10) for a scale, or add data that vary.",
        _line(scale),
    )


def piled_up(parameter: Parameter, limit: float, improper: bool) -> FitError:
    fault = "is improper" if improper else "is too narrow for floating point"
    return (ImproperError if improper else FitError)(
        f"The posterior {fault}: `{parameter.name}` piles up at {limit:g}, the limit that the data "
        "set. A shifted Weibull or Gamma does that if its shape may be below 1, above all when the "
        "lowest values are tied. Keep the shape at 1 or more, give rounded values as intervals "
        f"with `upto`, or end the prior of `{parameter.name}` short of {limit:g}.",
        _line(parameter),
    )


def beyond_floating_point(parameters: Sequence[Parameter]) -> FitError:
    flat = not all(parameter.prior.proper for parameter in parameters)
    return FitError(
        f"The posterior of {_names(parameters)} could not be computed: it is too narrow or too far "
        f"out for floating point. {'It may be improper, so try a proper prior. ' * flat}"
        "If the model can fit the data exactly, give its scale a prior "
        "that keeps away from 0. If not, bound the priors with `truncated`, subtract a round "
        "number from the data, or rescale them.",
        _line(parameters[0]),
    )


def too_many_modes(block: Block, coordinate: int) -> FitError:
    parameter = block.continuous[coordinate]
    return FitError(
        f"The posterior of `{parameter.name}` could not be computed: it has more peaks than can be "
        "searched, and none found stands out. Narrow its prior to the values that are plausible.",
        _line(parameter),
    )


def beyond_budget(block: Block, name: str, error: float, swapping: Sequence[Parameter]) -> FitError:
    """`swapping` are two parameters that can trade places, or none."""
    reached = f"got no nearer than {error:.2g} sd" if error < 1 else "could not settle"
    culprit = swapping[1] if swapping else next(p for p in block.parameters if p.name == name)
    remedy = (
        f"{_names(swapping)} can swap places. If they are mere labels, order them: add the line "
        f"`observe {swapping[0].name} < {culprit.name}`. "
        if swapping
        else "Its posterior is too rough, too curved or too heavy in the tails. Give it a more "
        "informative prior, or write the model in parameters that the data can tell apart. "
    )
    fewer = f"Allow {_names(block.discrete)} fewer values. " if block.discrete else ""
    return OverBudget(
        f"`{name}` cannot be had to the target accuracy within the budget: the sample {reached}. "
        f"{remedy}{fewer}Otherwise a sampler such as PyMC suits this model.",
        _line(culprit),
    )


def _names(parameters: Sequence[Parameter]) -> str:
    return listing(parameter.name for parameter in parameters)


def _line(parameter: Parameter) -> int | None:
    return parameter.statement.place.line
