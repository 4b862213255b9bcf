"""Formulas in the parameters, built by ordinary arithmetic.

A value is a number, an array with one entry a row, or a `Formula`. Arithmetic on numbers and
arrays happens at once, so whatever depends on the data alone is computed a single time.
Arithmetic on a formula is recorded, to be simplified and then run over a grid.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, TypeAlias

import numpy as np

from gridbayes.belief import Array
from gridbayes.belief.arrays import tied
from gridbayes.errors import ModelError
from gridbayes.numerics.special import expit, log_ndtr, ndtr

Value: TypeAlias = Any  # float | Array | Formula; NumPy's functions accept all three
Operation: TypeAlias = Callable[..., Any]

MAX_DEPTH = 250  # which recursion can follow within Python's stack
MAX_SIZE = 200_000  # so that names that each use the last twice cannot run without end
NO_NAMES = frozenset[str]()
OVERFLOW = 80  # of exp, in single precision


class Formula:
    """An operation on values."""

    __slots__ = ("args", "by_row", "depth", "names", "op", "size")

    def __init__(self, op: Operation, args: tuple[Value, ...]) -> None:
        used, varies, depth, size = NO_NAMES, False, 0, 1
        for arg in args:
            if isinstance(arg, Formula):
                used = _union(used, arg.names) if used else arg.names
                varies, size = varies or arg.by_row, size + arg.size
                depth = arg.depth if arg.depth > depth else depth
            elif getattr(arg, "ndim", 0):
                varies = True
        self.op, self.args = op, args
        self.names: frozenset[str] = used
        self.by_row: bool = varies
        self.depth: int = depth + 1
        self.size: int = size
        if depth >= MAX_DEPTH or size > MAX_SIZE:
            raise ModelError(
                f"Written out in full, a formula passes the limit of {MAX_DEPTH} levels or "
                f"{MAX_SIZE:,} operations. Simplify it."
            )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value) -> Value:
        return apply(ufunc, *args)

    def __add__(self, other: Value) -> Value:
        return apply(np.add, self, other)

    def __sub__(self, other: Value) -> Value:
        return apply(np.subtract, self, other)

    def __rsub__(self, other: Value) -> Value:
        return apply(np.subtract, other, self)

    def __mul__(self, other: Value) -> Value:
        return apply(np.multiply, other, self)

    def __truediv__(self, other: Value) -> Value:
        return apply(np.divide, self, other)

    def __rtruediv__(self, other: Value) -> Value:
        return apply(np.divide, other, self)

    def __neg__(self) -> Value:
        return apply(np.negative, self)

    __radd__, __rmul__ = __add__, __mul__


class Variable(Formula):
    """A name whose values are supplied later."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        super().__init__(np.positive, ())
        self.name, self.names = name, frozenset([name])


@dataclass(frozen=True, eq=False)
class Plate:
    """A group of variables, such as `a[county]`. Its members have names like `a[north]`."""

    name: str
    members: tuple[str, ...]

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(self.members)


class Members(Formula):
    """On each row, one member of a plate. This is one node however many members there are."""

    __slots__ = ("codes", "plate")

    def __init__(self, plate: Plate, codes: Array) -> None:
        super().__init__(np.positive, ())
        self.plate, self.codes, self.by_row = plate, codes, True
        used = np.unique(codes).tolist()
        whole = len(used) == len(plate.members)
        self.names = plate.names if whole else frozenset(map(plate.members.__getitem__, used))

    def gathered(self, values: Mapping[str, Value]) -> Array:
        """[row, ...]: given the values of its members."""
        used, codes = np.unique(self.codes, return_inverse=True)
        return np.stack(np.broadcast_arrays(*(values[self.plate.members[i]] for i in used)))[codes]


def _union(a: frozenset[str], b: frozenset[str]) -> frozenset[str]:
    """Shares a set where it can, since a plate's may be large."""
    return a if a is b or b <= a else b if a <= b else a | b


def by_row(value: Value) -> bool:
    return value.by_row if isinstance(value, Formula) else getattr(value, "ndim", 0) > 0


def names(*values: Value) -> frozenset[str]:
    """The variables that these values depend on."""
    used = NO_NAMES
    for value in values:
        if isinstance(value, Formula):
            used = _union(used, value.names)
    return used


def parts(value: Value) -> Iterator[Formula]:
    """Every formula inside a value, itself included."""
    pending = [value]
    while pending:
        if isinstance(part := pending.pop(), Formula):
            yield part
            pending += part.args


def arrays(*values: Value) -> list[Array]:
    """The arrays of data in these values, with the codes that pick members of plates."""
    inner = (
        arg
        for value in values
        for part in parts(value)
        for arg in ((part.codes,) if isinstance(part, Members) else part.args)
    )
    return [x for x in (*values, *inner) if isinstance(x, np.ndarray) and x.ndim]


def alike(a: Value, b: Value, matched: Callable[[str, str], bool] = str.__eq__) -> bool:
    """Whether two values are written the same way, with `matched` names in the same places."""
    if not (isinstance(a, Formula) and isinstance(b, Formula)):
        return not names(a, b) and np.array_equal(a, b)
    if isinstance(a, Variable) and isinstance(b, Variable):
        return matched(a.name, b.name)
    if isinstance(a, Members) and isinstance(b, Members):
        plates = a.plate is b.plate or matched(a.plate.name, b.plate.name)
        return plates and np.array_equal(a.codes, b.codes)
    same_step = type(a) is type(b) and a.op is b.op and len(a.args) == len(b.args)
    return same_step and all(alike(x, y, matched) for x, y in zip(a.args, b.args, strict=True))


def summands(value: Value) -> list[Value]:
    """Values that add up to this one, with constant factors multiplied through."""
    if not isinstance(value, Formula):
        return [value]
    op, first, last = value.op, value.args[:1], value.args[-1:]
    if op is np.add:
        return summands(*first) + summands(*last)
    if op is np.subtract:
        return summands(*first) + [-term for term in summands(*last)]
    if op is np.negative:
        return [-term for term in summands(*first)]
    if op is np.multiply and isinstance(first[0], int | float):
        return [value.args[0] * term for term in summands(*last)]
    if op is np.divide and isinstance(last[0], int | float):
        return [term / value.args[1] for term in summands(*first)]
    return [value]


def add(values: Sequence[Value]) -> Value:
    """The sum, as a balanced tree so that it stays shallow however long it is."""
    half = len(values) // 2
    return add(values[:half]) + add(values[half:]) if half else values[0] if values else 0.0


def apply(op: Operation, *args: Value) -> Value:
    """`op(*args)`: computed now if it can be, or else recorded in its most exact form."""
    for arg in args:
        if isinstance(arg, Formula):
            break
    else:
        return op(*args)
    first, last = args[0], args[-1]
    if op is np.multiply:
        if not isinstance(last, Formula):
            args = first, last = last, first
        if _is(first, 1):
            return last
        if first is last:
            return Formula(np.square, (first,))
    elif op is np.add or op is np.subtract:
        if _is(last, 0):
            return first
        if op is np.add and _is(first, 0):
            return last
        # This and the logs keep a probability of 1 − 1e-20, or of 1e-400, from rounding to 1 or 0.
        if op is np.subtract and _is(first, 1) and last.op in (expit, ndtr):
            return last.op(-last.args[0])
    elif op is np.log:
        if first.op is ndtr:
            return log_ndtr(first.args[0])
        if first.op is np.exp:
            return first.args[0]
        if first.op is expit:
            return -softplus(-first.args[0])
        if first.op is np.multiply and _positive(first.args[0]):
            return np.log(first.args[0]) + np.log(first.args[1])
        if first.op is np.divide and getattr(first.args[1], "op", None) is np.exp:
            return np.log(first.args[0]) - first.args[1].args[0]
    elif op is np.negative and first.op is np.negative:
        return first.args[0]
    elif op is np.power and _is(last, 2):
        return Formula(np.square, (first,))
    return Formula(op, args)


def _is(value: Value, number: float) -> bool:
    return isinstance(value, (int, float)) and value == number


def _positive(value: Value) -> bool:
    return not isinstance(value, Formula) and bool(np.all(value > 0))


def recorded(function: Operation) -> Operation:
    """Let a function of arrays take formulas too."""

    @wraps(function)
    def call(*args: Value) -> Value:
        return Formula(call, args) if names(*args) else function(*args)

    return call


def substitute(value: Value, replacements: Mapping[str, Value]) -> Value:
    """The value with variables replaced, and simplified afresh."""
    if not isinstance(value, Formula) or value.names.isdisjoint(replacements):
        return value
    if isinstance(value, Variable):
        return replacements[value.name]
    if isinstance(value, Members):
        used, codes = np.unique(value.codes, return_inverse=True)
        members = (value.plate.members[i] for i in used)
        return choose(codes, [replacements.get(name, Variable(name)) for name in members])
    return apply(value.op, *[substitute(arg, replacements) for arg in value.args])


def take_rows(value: Value, rows: Array | slice | int) -> Value:
    """The value on some of its rows. A member that all of them pick becomes a plain variable."""
    if not by_row(value):
        return value
    if isinstance(value, Members):
        return pick(value.plate, value.codes[rows])
    if isinstance(value, Formula):
        return apply(value.op, *[take_rows(arg, rows) for arg in value.args])
    return value[rows]


def pick(plate: Plate, codes: Array) -> Value:
    if isinstance(codes, np.integer):
        return Variable(plate.members[codes])
    if np.size(codes) and not np.ptp(codes):
        return Variable(plate.members[np.ravel(codes)[0]])
    return Members(plate, codes)


def choose(codes: Value, options: Sequence[Value]) -> Value:
    """The option that each code picks, counting from 0. The codes may be a formula."""
    if not (half := len(options) // 2):
        return options[0]
    first, second = choose(codes, options[:half]), choose(codes - half, options[half:])
    return where(np.heaviside(half - codes, 0.0), first, second)


@recorded
def softplus(x: Array) -> Value:
    """log(1 + exp(x)), without overflow."""
    if np.size(x) > 1 and np.max(x) < OVERFLOW:  # twice as quick
        return np.log1p(y := np.exp(x), out=y)
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@recorded
def where(condition: Array, if_true: Array, if_false: Array) -> Value:
    chosen = np.where(condition, if_true, if_false)
    undefined = np.isnan(condition)
    return (np.where(undefined, np.nan, chosen) if undefined.any() else chosen)[()]


@recorded
def times(count: Array, logarithm: Array) -> Value:
    """A product in which 0 × −∞ is 0: what happened no times need not be possible."""
    product = count * logarithm
    if (not by_row(count) and count != 0) or not np.count_nonzero(np.isnan(product)):
        return product
    return np.where(count == 0, 0.0, product)[()]


@recorded
def gap(a: Array, b: Array) -> Value:
    """a − b, or 0 where they differ by rounding alone, so that 0.1 + 0.2 equals 0.3."""
    difference = np.subtract(a, b)
    return np.where(tied(difference, a), 0.0, difference)[()]


@recorded
def log_indicator(slack: Array) -> Value:
    """The log probability of a condition that holds when the slack is not negative."""
    return np.where(slack >= 0, 0.0, -np.inf)[()]


def defined(log_weight: Value) -> Value:
    """0/0 at a lone boundary point, or overflow far out in a tail, has weight zero."""
    return np.fmax(log_weight, -np.inf)
