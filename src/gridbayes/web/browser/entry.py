"""What the engine's worker calls, in place of the local server."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from traceback import walk_stack
from types import FrameType
from typing import Any

from gridbayes.web.browser.readers import ReaderFinder
from gridbayes.web.workbench.replies import lines


def prepare(install: Callable[[str], bool]) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # so the engine does not ask for threadpoolctl
    gc.set_threshold(2000)  # Python's own again, since garbage may now hold large arrays
    sys.meta_path.append(ReaderFinder(install))
    signal.signal(signal.SIGINT, _interrupt)


def run(head: str, content: Any, send: Callable[[str], None]) -> None:
    """Sends each line of JSON as it is ready, until the page no longer wants them."""
    with suppress(KeyboardInterrupt):
        for line in lines(head.encode() + b"\n" + content.to_bytes()):
            send(line)


def _interrupt(_: int, frame: FrameType | None) -> None:
    """Only within a job, and not in an import, which would stay half done. The signal repeats."""
    stack = [each.f_code for each, _ in walk_stack(frame)]
    if lines.__code__ in stack and not any("importlib" in code.co_filename for code in stack):
        raise KeyboardInterrupt
