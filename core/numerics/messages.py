"""The warnings that the library gives, and the wording that its messages share."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from .arrays import Array


class DataWarning(UserWarning):
    """Rows were dropped, or the data may not mean what was intended."""


class PriorWarning(UserWarning):
    """The prior, and not the data, decides some part of the answer."""


class SamplingWarning(UserWarning):
    """The draws may not represent the posterior."""


SILENCED = ContextVar("silenced", default=False)


@contextmanager
def silenced() -> Iterator[None]:
    """Drop the library's warnings and progress in this thread; filters would affect all."""
    token = SILENCED.set(True)
    try:
        yield
    finally:
        SILENCED.reset(token)


def warn(message: str, category: type[Warning]) -> None:
    """Warn, pointing at the user's line however deep the call is."""
    if SILENCED.get():
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("bnpsurv."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(values: Iterable[object], most: int = 6) -> str:
    """The first few values as text."""
    shown = [str(value) for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def shortened(text: str, most: int = 200) -> str:
    return text if len(text) <= most else text[:most] + "…"


def rows_at(offending: Array, positions: Array | None = None) -> str:
    """Name the rows of a mask by their position in the user's frame, counted from 0."""
    found = np.flatnonzero(offending) if positions is None else positions[offending]
    if len(found) == 1:
        return f"1 row (position {found[0]})"
    return f"{len(found):,} rows (positions {listing(found[:5])}{', …' if len(found) > 5 else ''})"
