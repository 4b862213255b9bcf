"""Running a formula over arrays."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from operator import itemgetter

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.tree import Formula, Members, Operation, Value, Variable

WORTH_REUSING = 4096  # numbers in an array; a smaller one is quicker to allocate than to check

Fetch = Callable[[list[Value]], Sequence[Value]]  # picks a step's arguments from the slots


class Program:
    """A formula as a list of steps. Shared parts run once, and temporary arrays are reused."""

    def __init__(self, value: Value) -> None:
        self._slots: list[Value] = []
        self._inputs: list[tuple[int, str]] = []
        self._columns: list[int] = []
        self._picks: list[tuple[int, Members]] = []
        self._steps: list[tuple[int, Operation, Fetch, list[int]]] = []
        slots, steps = self._slots, self._steps
        last_use: dict[int, list[int]] = {}  # the temporaries that each slot's last reader frees
        # By identity; and steps that do the same to the same slots, or equal numbers, by value.
        seen: dict[object, int] = {}

        def visit(part: Value) -> int:
            if (slot := seen.get(key := id(part))) is not None:
                return slot
            if not isinstance(part, Formula):
                is_number = isinstance(part, float)
                slot = seen.setdefault(part.hex() if is_number else key, len(slots))
                if slot == len(slots):
                    slots.append(part)
                    if not is_number and np.ndim(part):
                        self._columns.append(slot)
                return slot
            args = list(map(visit, part.args))  # noqa: F821, as it is only deleted afterwards
            slot = seen[key] = seen.setdefault((id(part.op), *args) if args else key, len(slots))
            if slot == len(slots):
                slots.append(None)
                if isinstance(part, Variable):
                    self._inputs.append((slot, part.name))
                elif isinstance(part, Members):
                    self._picks.append((slot, part))
                else:
                    fetch = itemgetter(*args if len(args) > 1 else [slice(args[0], args[0] + 1)])
                    steps.append((slot, part.op, fetch, spent := list[int]()))
                    for arg in args:
                        last_use[arg] = spent
            return slot

        visit(value)
        del visit  # which refers to itself, and would keep all this until a garbage collection
        for slot, _, _, _ in steps[:-1]:
            last_use[slot].append(slot)

    def __call__(self, values: Mapping[str, Value]) -> Value:
        """The result. Where it varies by row, rows are an extra first axis."""
        slots = self._slots.copy()
        for slot, name in self._inputs:
            slots[slot] = values[name]
        if self._columns or self._picks:
            axes = max((np.ndim(value) for value in values.values()), default=0)
            for slot in self._columns:
                slots[slot] = slots[slot].reshape(-1, *[1] * axes)
            for slot, members in self._picks:
                x = members.gathered(values)
                slots[slot] = x.reshape(len(x), *[1] * (axes + 1 - x.ndim), *x.shape[1:])
        large = False  # until an array is, the time goes on Python, and none is worth saving
        for slot, op, fetch, spent in self._steps:
            args = fetch(slots)
            if (
                large
                and spent
                and type(op) is np.ufunc
                and getattr(spare := slots[spent[0]], "size", 0) > WORTH_REUSING
                and (spread := np.broadcast(*args)).size == spare.size
            ):
                slots[slot] = result = op(*args, out=spare.reshape(spread.shape))
            else:
                slots[slot] = result = op(*args)
            if large := large or getattr(result, "size", 0) > WORTH_REUSING:
                for arg in spent:
                    slots[arg] = None
                # An argument that is handed back may still be needed, and must not be written over.
                if type(op) is not np.ufunc and any(result is x for x in fetch(slots)):
                    slots[slot] = copy(result)
        return slots[-1]


def evaluate(value: Value, values: Mapping[str, Value]) -> Array:
    result = values[value.name] if isinstance(value, Variable) else Program(value)(values)
    return np.asarray(result, dtype=float)
