"""The one loop under all functionals: draws in batches, strata in turn, rows in chunks."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.curves.clusters import NODE_CODES, AverageCurves
from ..core.curves.interface import CurveRequest, Curves
from ..core.data.design import Rows
from ..core.numerics.arrays import LARGEST_RESULT, Array, batches, group_rows, select_draws
from ..core.numerics.compiling import in_threads
from ..core.numerics.progress import tracked
from .fit import Fit
from .selection import Selection

_BATCH_VALUES = 600_000
_LARGEST_BATCH = 256


class Batch(NamedTuple):
    """Where some curves belong: a slice of the draws, and rows of the selection."""

    draws: slice
    rows: Array


def refuse_if_too_large(fit: Fit, curves: int, width: int) -> None:
    if (size := fit.count * curves * width) > LARGEST_RESULT:
        raise ValueError(
            f"{fit.count:,} draws × {curves:,} curves × {width:,} values would take "
            f"{size * 8e-9:,.1f} GB; the limit is {LARGEST_RESULT * 8e-9:.0f} GB. Ask for fewer, "
            "thin the fit with fit.sel(draw=slice(None, None, 10)), summarise in chunks with "
            "bs.survival_table, or average with newdata=bs.Population(…)."
        )


def evaluate(
    fit: Fit,
    selection: Selection,
    request: CurveRequest,
    width: int,
    compute: Callable[[Curves, Batch], Array],
    progressbar: bool = True,
    cores: int | None = None,
) -> Array:
    """`compute` for all draws and curves, as (draw, curve, width). A population is averaged."""
    refuse_if_too_large(fit, len(selection.labels), width)
    rows, curve, law = selection.rows, selection.curve, fit.law
    if curve is not None and selection.start is not None:
        groups = group_rows(curve, len(selection.labels))
    else:
        groups = [part for part in group_rows(rows.stratum, len(law.data.strata)) if len(part)]
    tasks, weights = [], selection.weights
    sizes = np.zeros(0) if curve is None else np.bincount(curve, weights)
    for members in groups:
        own = replace(request, from_prior=fit.is_prior)
        if curve is not None and weights is not None:
            shares = np.bincount(curve[members], weights[members], len(sizes)) / sizes
            own = replace(own, share=float(shares.max().clip(1e-12)))
        work = law.work(fit.draws, int(rows.stratum[members[0]]), own)
        for_rows = len(members) * (width + law.work_per_row) * _copies(selection)
        # However long the paths, a few at a time share the scratch memory and the design matrix.
        size = min(max(_BATCH_VALUES // (work + for_rows), 4 * (for_rows < work)), _LARGEST_BATCH)
        tasks += [(Batch(part, members), own) for part in batches(fit.count, size)]

    def run(job: tuple[Batch, CurveRequest]) -> list[tuple[Array, Array]]:
        results, (task, request) = [], job
        for batch, curves in _chunks(fit, selection, request, width, task):
            values = compute(curves, batch).reshape(task.draws.stop - task.draws.start, -1, width)
            targets = batch.rows if curve is None else curve[batch.rows]
            if weights is not None:
                factors = np.broadcast_to(weights[batch.rows], values.shape[:2])
                if selection.resampled:
                    factors = factors * selection.resampled(
                        select_draws(fit.draws, task.draws), batch.rows
                    )
                starts = np.flatnonzero(np.append(True, np.diff(targets)))
                parts = values * factors[..., None], factors
                sums = [np.add.reduceat(part, starts, axis=1) for part in parts]
                targets, values = targets[starts], np.dstack(sums)
            results.append((targets[: values.shape[1]], values))
        return results

    result = np.zeros((fit.count, len(selection.labels), width + selection.averages))
    outputs = zip(in_threads(run, tasks, cores), tasks, strict=True)
    for results, (task, _) in tracked(outputs, len(tasks), "Drawing curves", progressbar):
        for targets, values in results:
            is_run = targets[-1] - targets[0] == len(targets) - 1  # a slice is many times quicker
            result[task.draws, slice(targets[0], targets[-1] + 1) if is_run else targets] += values
    return result[..., :-1] / result[..., -1:] if selection.averages else result


def _chunks(
    fit: Fit, selection: Selection, request: CurveRequest, width: int, task: Batch
) -> Iterator[tuple[Batch, Curves]]:
    law, draws = fit.law, select_draws(fit.draws, task.draws)
    if selection.start is not None:
        rows, starts = selection.rows[task.rows], selection.start[task.rows]
        codes = NODE_CODES.tolist() if selection.over_clusters else [-1]
        each = [law.curve_along(draws, _at_node(rows, code), starts, request) for code in codes]
        yield task, AverageCurves(each) if selection.over_clusters else each[0]
        return
    # Each chunk draws the path again, so it is kept at least as large as the data.
    size = max(8 * _BATCH_VALUES, len(law.data)) // (width * _copies(selection))
    for chunk in batches(len(task.rows), size):
        members = task.rows[chunk]
        rows = selection.rows[members]
        if selection.predictor is not None:
            rows = replace(rows, offset=rows.offset + selection.predictor[task.draws, members])
        if selection.over_clusters:
            repeated = rows[np.tile(np.arange(len(rows)), len(NODE_CODES))]
            rows = _at_node(repeated, np.repeat(NODE_CODES, len(rows)))
        curves = law.curves(draws, rows, request)
        yield (
            Batch(task.draws, members),
            AverageCurves([curves]) if selection.over_clusters else curves,
        )


def _copies(selection: Selection) -> int:
    return len(NODE_CODES) if selection.over_clusters else 1


def _at_node(rows: Rows, code: Array | int) -> Rows:
    return replace(rows, cluster=np.where(rows.cluster < 0, code, rows.cluster))
