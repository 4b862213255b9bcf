"""A status line for a fit that takes a while."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gridbayes.posterior.text import printable

PATIENCE = 0.7  # seconds before anything is shown


class Latest(logging.Handler):
    message = "Fitting"

    def emit(self, record: logging.LogRecord) -> None:
        self.message = record.getMessage()


@contextmanager
def progress() -> Iterator[None]:
    """Show the engine's latest log message beside a spinner, if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    latest, done, log = Latest(), threading.Event(), logging.getLogger("gridbayes")
    log.setLevel(logging.INFO)
    log.addHandler(latest)

    def show() -> None:
        if done.wait(PATIENCE):
            return
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("") as status:
            while True:
                status.update(Text(f"{printable(latest.message)} (Ctrl-C stops)"))
                if done.wait(0.2):
                    return

    (thread := threading.Thread(target=show, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        log.removeHandler(latest)
