"""Results for other libraries."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from gridbayes.analysis.simulation import by_line, pointwise_log_likelihood
from gridbayes.belief import Array
from gridbayes.errors import Error
from gridbayes.model.problem import Observation
from gridbayes.results.refusals import answering
from gridbayes.results.result import warn

BACKENDS = ("pandas", "polars", "pyarrow")
MAX_POINTWISE = 5 * 10**7  # rows times draws: 400 MB


class Draws(dict[str, Array]):
    """Independent draws, by name. `groups` has each group's members by label."""

    def __init__(
        self,
        draws: Mapping[str, Array],
        groups: Mapping[str, Mapping[str, str]],
        observations: Sequence[Observation] = (),
    ) -> None:
        super().__init__(draws)
        self._groups, self._observations = groups, observations

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy leaves the data behind."""
        return Draws, (dict(self), self._groups)

    def to_frame(self, backend: str = "pandas") -> Any:
        """A row for each draw, in "pandas", "polars" or "pyarrow"."""
        return _frame(self, backend)

    def to_arviz(self) -> Any:
        """The installed ArviZ's own container, with one chain, since the draws are independent.

        A group such as `p[A]`, `p[B]` becomes one variable `p`, with a dimension `p_label`. Each
        outcome has its rows' log likelihood, for `az.loo`.
        """
        arviz = optional("arviz", "arviz")
        groups = {
            _free(name): members for name, members in self._groups.items() if name not in self
        }
        grouped = {member for members in groups.values() for member in members.values()}
        values = {_free(name): x[None] for name, x in self.items() if name not in grouped}
        for name, members in groups.items():
            values[name] = np.column_stack([self[member] for member in members.values()])[None]
        parts = {"posterior": values} | self._pointwise()
        axes = {
            "dims": {name: [f"{name}_label"] for name in groups},
            "coords": {f"{name}_label": list(members) for name, members in groups.items()},
        }
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(**parts, **axes)
        return arviz.from_dict(parts, **axes)

    @answering
    def _pointwise(self) -> dict[str, dict[str, Array]]:
        size = sum(len(rows.x) for rows in self._observations) * len(next(iter(self.values()), ()))
        if size > MAX_POINTWISE:
            warn(
                f"The pointwise log likelihood is left out: its {size:,} numbers pass the limit of "
                f"{MAX_POINTWISE:,}. Take fewer draws."
            )
        if not 0 < size <= MAX_POINTWISE:
            return {}
        lines = {_free(line[0].statement.target.name): line for line in by_line(self._observations)}
        found = {name: pointwise_log_likelihood(line, self) for name, line in lines.items()}
        return {
            "log_likelihood": {name: logs.T[None] for name, (_, logs) in found.items()},
            "observed_data": {name: x for name, (x, _) in found.items()},
        }


def _free(name: str) -> str:
    """ArviZ keeps two names for its own dimensions."""
    return f"{name}_" if name in ("chain", "draw") else name


def frame(records: Sequence[Mapping[str, Any]], backend: str) -> Any:
    names = dict.fromkeys(name for record in records for name in record)
    return _frame({name: [record.get(name) for record in records] for name in names}, backend)


def _frame(columns: Mapping[str, Any], backend: str) -> Any:
    import narwhals

    if backend not in BACKENDS:
        raise Error(f"There is no backend {backend!r}. Choose from {', '.join(BACKENDS)}.")
    made = narwhals.from_dict(dict(columns), backend=optional(backend, backend))
    # A figure that exists for no row still gets a column of numbers.
    empty = [name for name, column in columns.items() if all(x is None for x in column)]
    if empty:
        made = made.with_columns(narwhals.col(*empty).cast(narwhals.Float64))
    return made.to_native()


def optional(module: str, package: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        if not isinstance(error, ModuleNotFoundError) or error.name != module:
            raise Error(f"{package} is installed, but fails to load: {error}") from error
        raise Error(f"This needs {package}. Install it with `pip install {package}`.") from None
