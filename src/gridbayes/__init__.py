"""From uncertainty to a decision with Bayes' theorem."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gridbayes.errors import AccuracyWarning, DataError, Error, FitError, ImproperError, ModelError

if TYPE_CHECKING:
    from gridbayes.belief import lopsided, table
    from gridbayes.examples import example
    from gridbayes.posterior.comparison import compare
    from gridbayes.posterior.custom import fit_likelihood
    from gridbayes.posterior.fitting import fit, prior
    from gridbayes.posterior.posterior import Posterior
    from gridbayes.posterior.quantity import Quantity
    from gridbayes.posterior.segments import fit_by

__version__ = "0.1.0"
__all__ = [
    "AccuracyWarning",
    "DataError",
    "Error",
    "FitError",
    "ImproperError",
    "ModelError",
    "Posterior",
    "Quantity",
    "compare",
    "example",
    "fit",
    "fit_by",
    "fit_likelihood",
    "lopsided",
    "prior",
    "table",
]

# These load on first use: `--help` needs none, and the course runs in browsers, which lack SciPy.
_HOMES = {
    "Posterior": "posterior.posterior",
    "Quantity": "posterior.quantity",
    "compare": "posterior.comparison",
    "example": "examples",
    "fit": "posterior.fitting",
    "fit_by": "posterior.segments",
    "fit_likelihood": "posterior.custom",
    "lopsided": "belief",
    "prior": "posterior.fitting",
    "table": "belief",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gridbayes' has no attribute {name!r}")
    return getattr(import_module(f"gridbayes.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
