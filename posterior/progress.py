"""A progress bar that appears only once the work has proved to be long."""

import time
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import Progress

_PATIENCE = 1.5  # seconds


def tracked[T](items: Iterable[T], total: int, label: str, show: bool = True) -> Iterator[T]:
    started, bar = time.monotonic(), None
    try:
        for done, item in enumerate(items, start=1):
            if bar is None and show and time.monotonic() - started > _PATIENCE:
                bar = Progress(console=Console(stderr=True), refresh_per_second=4)
                task = bar.add_task(label, total=total)
                bar.start()
            if bar is not None:
                bar.update(task, completed=done)
            yield item
    finally:
        if bar is not None:
            bar.stop()
