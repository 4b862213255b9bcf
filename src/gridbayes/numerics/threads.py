"""Spreading array work over the processor's cores."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import current_thread
from typing import TypeVar

import numpy as np

POOL = "gridbayes"

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_order(
    work: Callable[[Item], Result], items: Sequence[Item], parallel: bool
) -> Iterator[Result]:
    """`map`, on all cores if asked and not in a browser. NumPy computes without the GIL."""
    nested = current_thread().name.startswith(POOL)  # it would wait for the pool that it is in
    if parallel and len(items) > 1 and not nested and sys.platform != "emscripten":
        return _threads(os.getpid()).map(work, items)
    return map(work, items)


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """A pool for each process, since threads do not survive a fork. They compute `quietly`."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ThreadPoolExecutor(min(cores or 1, 8), POOL, np.seterr, ("ignore",))
