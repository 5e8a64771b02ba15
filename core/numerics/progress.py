"""A progress bar that appears once the work has proved to be long, and never in a log."""

import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import track

from .messages import SILENCED, switched_on

_PATIENCE = 1.5  # seconds
_HIDDEN = ContextVar("hidden", default=False)


def hide_progress() -> AbstractContextManager[None]:
    """Show no progress bar for the queries and the sampling inside a `with` block."""
    return switched_on(_HIDDEN)


def tracked[T](items: Iterable[T], total: int, label: str, show: bool = True) -> Iterator[T]:
    started, rest = time.monotonic(), iter(items)
    show = show and not (SILENCED.get() or _HIDDEN.get())
    for done, item in enumerate(rest, start=1):
        yield item
        if show and time.monotonic() - started > _PATIENCE:
            console = Console(stderr=True)
            yield from track(rest, label, total - done, console=console, transient=True)
