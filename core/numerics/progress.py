"""A line of progress that appears only once the work has proved to be long."""

import sys
import time
from collections.abc import Iterable, Iterator

from .messages import SILENCED

_PATIENCE = 1.5  # seconds
_WIDTH = 30


def tracked[T](items: Iterable[T], total: int, label: str, show: bool = True) -> Iterator[T]:
    """Plain text, as terminals and notebooks both redraw a line after a carriage return."""
    started, shown, show = time.monotonic(), -1, show and not SILENCED.get()
    try:
        for done, item in enumerate(items, start=1):
            percent, elapsed = 100 * done // total, time.monotonic() - started
            if show and percent > shown and elapsed > _PATIENCE:
                bar, shown = "█" * (_WIDTH * done // total), percent
                line = f"{label} {bar:·<{_WIDTH}} {percent:3d}% in {elapsed:.0f} s"
                print(f"\r{line}", end="", file=sys.stderr, flush=True)
            yield item
    finally:
        if shown >= 0:
            print(file=sys.stderr)
