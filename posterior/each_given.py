"""Functionals that condition each row on a time of its own."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import xarray as xr

from ..core.data.frames import read_numbers
from ..core.numerics.arrays import group_rows
from ..core.numerics.progress import tracked
from .evaluate import refuse_if_too_large
from .query import Query


def for_each_given[**P](functional: Callable[P, xr.DataArray]) -> Callable[P, xr.DataArray]:
    """Let `given` have a value for each row. Each curve is the one that its row gets alone.

    The default prior depends on the time that is conditioned on, so each has a path of its own.
    """
    signature = inspect.signature(functional)

    @wraps(functional)
    def wrapper(*args: P.args, **options: P.kwargs) -> xr.DataArray:
        given: Any = options.get("given")
        if not np.ndim(given):
            return functional(*args, **options)
        arguments = signature.bind(*args, **options).arguments
        starts = read_numbers("given", given)
        query = Query(arguments["fit"], arguments.get("newdata"), float(starts.min()), True)
        selection = query.selection
        if len(selection.labels) == 1 < len(starts) and selection.curve is None:
            selection = selection.part(np.zeros(len(starts), int))
            selection.labels[:] = [f"{row}: {name}" for row, name in enumerate(selection.labels)]
        if selection.curve is not None or len(starts) != len(selection.labels):
            raise ValueError(
                f"given has {len(starts):,} values. It takes one number, or one for each row of a "
                "frame in newdata."
            )
        clock = next((name for name in ("times", "tau") if name in signature.parameters), None)
        asked: Any = arguments.get(clock or "")
        if clock and asked is None:
            asked = query.times(clock, None)
        elif clock:
            query.checked(clock, read_numbers(clock, asked, endless=True).clip(query.start))
        refuse_if_too_large(query.fit, len(starts), np.size(asked))
        distinct, index = np.unique(starts, return_inverse=True)
        groups, parts = group_rows(index, len(distinct)), []
        for start, rows in tracked(zip(distinct, groups, strict=True), len(groups), "Conditioning"):
            part = selection.unchecked().part(rows) if clock else selection.part(rows)
            own = {"fit": query.fit, "newdata": part, "given": start}
            # Up to its own time, a row is known to be alive.
            own |= {clock: np.maximum(np.asarray(asked, float), start)} if clock else {}
            found = functional(**arguments | own)  # type: ignore[call-arg]
            dim = "time" if clock == "times" else clock
            parts.append(found.assign_coords({dim: np.asarray(asked, float)}) if dim else found)
        whole = xr.concat(parts, "curve").isel(curve=np.argsort(np.concatenate(groups)))
        return whole.assign_coords(given=("curve", starts))

    return wrapper
