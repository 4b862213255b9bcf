"""The posterior after each row."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, overload

if TYPE_CHECKING:
    from gridbayes.posterior.posterior import Posterior


class History(Sequence["Posterior"]):
    """Entry i is the posterior after i + 1 rows. Each is fitted when it is read."""

    def __init__(self, after: Callable[[int], "Posterior"], counts: range) -> None:
        self._after, self._counts = after, counts

    def __len__(self) -> int:
        return len(self._counts)

    @overload
    def __getitem__(self, index: int) -> "Posterior": ...
    @overload
    def __getitem__(self, index: slice) -> "History": ...
    def __getitem__(self, index: int | slice) -> "Posterior | History":
        if isinstance(index, slice):
            return History(self._after, self._counts[index])
        return self._after(self._counts[index])

    def __repr__(self) -> str:
        return f"<History of {len(self):,} posteriors>"
