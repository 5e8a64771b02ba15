"""The warnings that the library gives, and the wording that its messages share."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import Array


class DataWarning(UserWarning):
    """Rows were dropped, or the data may not mean what was intended."""


class PriorWarning(UserWarning):
    """The prior, and not the data, decides some part of the answer."""


class SamplingWarning(UserWarning):
    """The draws may not represent the posterior."""


SILENCED = ContextVar("silenced", default=False)
_OUR_FOLDERS = tuple(
    f"{Path(__file__).parents[2] / name}{os.sep}"
    for name in ("core", "samplers", "models", "posterior", "diagnostics")
)


@contextmanager
def switched_on(flag: ContextVar[bool]) -> Iterator[None]:
    token = flag.set(True)
    try:
        yield
    finally:
        flag.reset(token)


def silenced() -> AbstractContextManager[None]:
    """Drop the library's warnings and progress in this thread; filters would affect all."""
    return switched_on(SILENCED)


def warn(message: str, category: type[Warning]) -> None:
    """Warn, pointing at the user's line however deep the call is."""
    if not SILENCED.get():
        warnings.warn(message, category, skip_file_prefixes=_OUR_FOLDERS)


def listing(values: Iterable[object], most: int = 6) -> str:
    """The first few values as text."""
    shown = [str(value) for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def amount(count: float) -> str:
    """A number of subjects or events, which is a fraction where rows are discounted."""
    return f"{count:,.0f}" if count == round(count) else f"{count:,.{1 if count > 1 else 3}f}"


def shortened(text: str, most: int = 200) -> str:
    return text if len(text) <= most else text[:most] + "…"


def rows_at(offending: Array, positions: Array | None = None) -> str:
    """Name the rows of a mask by their position in the user's frame, counted from 0."""
    found = np.flatnonzero(offending) if positions is None else positions[offending]
    if len(found) == 1:
        return f"1 row (position {found[0]})"
    return f"{len(found):,} rows (positions {listing(found[:5])}{', …' if len(found) > 5 else ''})"


class ShownAsTable:
    """A result that shows as its `table`, in a terminal and in a notebook."""

    def __repr__(self: Any) -> str:
        return repr(self.table)

    def _repr_html_(self: Any) -> str:
        return self.table._repr_html_()
