"""Running a formula over arrays."""

from collections.abc import Mapping

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.tree import Formula, Members, Operation, Value, Variable

WORTH_REUSING = 4096  # numbers in an array; a smaller one is quicker to allocate than to check


class Program:
    """A formula as a list of steps. Shared parts run once, and temporary arrays are reused."""

    def __init__(self, value: Value) -> None:
        self._slots: list[Value] = []
        self._inputs: list[tuple[int, str]] = []
        self._columns: list[int] = []
        self._picks: list[tuple[int, Members]] = []
        self._steps: list[tuple[int, Operation, list[int], list[int]]] = []
        slots, steps = self._slots, self._steps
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
            args = list(map(visit, part.args))
            slot = seen[key] = seen.setdefault((id(part.op), *args) if args else key, len(slots))
            if slot == len(slots):
                slots.append(None)
                if isinstance(part, Variable):
                    self._inputs.append((slot, part.name))
                elif isinstance(part, Members):
                    self._picks.append((slot, part))
                else:
                    steps.append((slot, part.op, args, []))
            return slot

        visit(value)
        # Each step ends with the list of temporaries that it is the last to use.
        last_use = {arg: spent for _, _, args, spent in steps for arg in args}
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
        read = slots.__getitem__
        for slot, op, args, spent in self._steps:
            if type(op) is not np.ufunc:
                slots[slot] = result = op(*map(read, args))
                # An argument that is handed back may still be needed, and must not be written over.
                for arg in args:
                    if result is slots[arg] and arg not in spent and isinstance(result, np.ndarray):
                        slots[slot] = result.copy()
            elif (
                spent
                and getattr(spare := slots[spent[0]], "size", 0) > WORTH_REUSING
                and (spread := np.broadcast(*map(read, args))).size == spare.size
            ):
                slots[slot] = op(*map(read, args), out=spare.reshape(spread.shape))
            else:
                slots[slot] = op(*map(read, args))
            for arg in spent:
                slots[arg] = None
        return slots[-1]


def evaluate(value: Value, values: Mapping[str, Value]) -> Array:
    result = values[value.name] if isinstance(value, Variable) else Program(value)(values)
    return np.asarray(result, dtype=float)
