"""Results for other libraries."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

from gridbayes.belief import Array
from gridbayes.errors import Error

BACKENDS = ("pandas", "polars", "pyarrow")


class Draws(dict[str, Array]):
    """Independent draws, by name."""

    def to_frame(self, backend: str = "pandas") -> Any:
        """A row for each draw, in "pandas", "polars" or "pyarrow"."""
        return _frame(self, backend)

    def to_arviz(self) -> Any:
        """ArviZ's tree of data. Independent draws need no chains, so there is one."""
        arviz = optional("arviz_base", "arviz")
        return arviz.from_dict({"posterior": {name: x[None] for name, x in self.items()}})


def frame(records: Sequence[Mapping[str, Any]], backend: str) -> Any:
    names = dict.fromkeys(name for record in records for name in record)
    return _frame({name: [record.get(name) for record in records] for name in names}, backend)


def _frame(columns: Mapping[str, Any], backend: str) -> Any:
    import narwhals

    if backend not in BACKENDS:
        raise Error(f"There is no backend {backend!r}. Choose from {', '.join(BACKENDS)}.")
    return narwhals.from_dict(dict(columns), backend=optional(backend, backend)).to_native()


def optional(module: str, package: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise Error(f"This needs {package}. Install it with `pip install {package}`.") from None
