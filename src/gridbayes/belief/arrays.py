"""The array type, and the read-only arrays that results hold."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]


def frozen(values: ArrayLike) -> Array:
    """A read-only copy, so that neither its maker nor its reader can change a result."""
    array = np.array(values, dtype=float)
    array.flags.writeable = False
    return array
