"""The one loop under all functionals: draws in batches, strata in turn, rows in chunks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..core.curves.clusters import NODE_CODES, AverageCurves
from ..core.curves.interface import CurveRequest, Curves
from ..core.curves.interpolation import FEWEST_ROWS
from ..core.data.design import Rows
from ..core.numerics.arrays import LARGEST_RESULT, Array, batches, group_rows, select_draws
from ..core.numerics.compiling import in_threads
from ..core.numerics.progress import tracked
from .fit import Fit
from .pooling import Piece, pieces
from .selection import Selection

_BATCH_VALUES = 1_200_000
_LARGEST_BATCH, _MOST_STRATA = 256, 16  # draws for each stratum, so that every thread has work
_NODES_PER_AXIS = 25  # of a typical grid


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
    kinds: Array | None = None,
) -> Array:
    """`compute` for all draws and curves, as (draw, curve, width). A population is averaged.

    `kinds` says that the values are smooth in η and not negative, so that many rows may be
    interpolated. `compute` must then treat rows of one kind alike.
    """
    refuse_if_too_large(fit, len(selection.labels), width)
    rows, curve, law = selection.rows, selection.curve, fit.law
    if curve is not None and selection.start is not None:
        groups, kinds = group_rows(curve, len(selection.labels)), None
    else:
        groups = [part for part in group_rows(rows.stratum, len(law.data.strata)) if len(part)]
    tasks, weights = [], selection.weights
    sizes = np.zeros(0) if curve is None else np.bincount(curve, weights)
    for members in groups:
        own = replace(request, from_prior=fit.is_prior)
        if curve is not None and weights is not None:
            shares = np.bincount(curve[members], weights[members], len(sizes)) / sizes
            own = replace(own, share=float(shares.max().clip(1e-12)))
        work, held = law.work(fit.draws, int(rows.stratum[members[0]]), own), len(members)
        is_pooled = kinds is not None and len(members) >= FEWEST_ROWS
        if is_pooled and selection.averages:
            held = min(
                held, _NODES_PER_AXIS ** min(law.data.outcome.cause_count + len(law.data.cuts), 3)
            )
        for_rows = (held * width + len(members) * law.work_per_row) * _copies(selection)
        # However long the paths, a few at a time share the scratch memory and the design matrix.
        size = max(_BATCH_VALUES // (work + for_rows), 4 * (for_rows < 4 * work))
        size = min(size, _LARGEST_BATCH * min(len(groups), _MOST_STRATA))
        job = _Job(fit, selection, members, own, width, compute, kinds if is_pooled else None)
        tasks += [(job, part) for part in batches(fit.count, size)]
    result = np.zeros((fit.count, len(selection.labels), width + selection.averages))
    outputs = zip(in_threads(lambda task: task[0].run(task[1]), tasks, cores), tasks, strict=True)
    for results, (_, draws) in tracked(outputs, len(tasks), "Drawing curves", progressbar):
        for targets, columns, values in results:
            result[draws, _as_slice(targets), columns] += values
    return result[..., :-1] / result[..., -1:] if selection.averages else result


@dataclass(frozen=True)
class _Job:
    """The rows of one stratum, or of one path."""

    fit: Fit
    selection: Selection
    members: Array
    request: CurveRequest
    width: int
    compute: Callable[[Curves, Batch], Array]
    kinds: Array | None

    def run(self, draws: slice) -> list[tuple[Array, slice, Array]]:
        """The result's curves and columns, and what to add there. An average ends in its weight."""
        selection, members, columns = self.selection, self.members, slice(self.width)
        targets = members if selection.curve is None else selection.curve[members]
        if selection.weights is None:
            # A path's rows make one curve.
            kept = targets if selection.start is None else targets[:1]
            return [(kept, columns, self._values(draws, len(kept)))]
        factors = np.tile(selection.weights[members], (draws.stop - draws.start, 1))
        if selection.resampled:
            factors *= selection.resampled(select_draws(self.fit.draws, draws), members)
        starts = _runs(targets)
        totals = [factors[:, run].sum(axis=1) for run in map(slice, starts, [*starts[1:], None])]
        results = [(targets[starts], slice(-1, None), np.stack(totals, axis=1)[..., None])]
        for piece in self._pieces(draws):
            starts = _runs(own := targets[piece.chosen])
            results.append(
                (own[starts], columns, piece.sums(factors.take(piece.chosen, 1), starts))
            )
        return results

    def _values(self, draws: slice, curves: int) -> Array:
        total = np.zeros((draws.stop - draws.start, curves, self.width))
        for piece in self._pieces(draws):
            total[:, _as_slice(piece.chosen)] += piece.values()
        return total

    def _pieces(self, draws: slice) -> Iterator[Piece]:
        members, count, copies = self.members, draws.stop - draws.start, _copies(self.selection)

        def compute(rows: Array, curves: Curves, chosen: Array) -> Array:
            values = self.compute(curves, Batch(draws, rows[chosen]))
            return values.reshape(count, -1, self.width)

        # Each chunk draws the path again, so it is kept at least as large as the data.
        size = max(4 * _BATCH_VALUES, len(self.fit.law.data)) // copies
        size //= self.width if self.kinds is None else 1
        for chunk in batches(len(members), size if self.selection.start is None else len(members)):
            curves, ask = self._curves(draws, members[chunk]), partial(compute, members[chunk])
            if self.kinds is None:
                everyone = np.arange(chunk.stop - chunk.start)
                found: Iterable[Piece] = [Piece(everyone, ask(curves, everyone))]
            else:
                most = 2 * _BATCH_VALUES // (self.width * count * copies)
                found = pieces(
                    curves, self.kinds[members[chunk]], self.request, ask, self.width, most
                )
            yield from (own._replace(chosen=own.chosen + chunk.start) for own in found)

    def _curves(self, chosen: slice, members: Array) -> Curves:
        law, selection, draws = self.fit.law, self.selection, select_draws(self.fit.draws, chosen)
        rows = selection.rows if len(members) == len(selection.rows) else selection.rows[members]
        if selection.start is not None:
            starts = selection.start[members]
            codes = NODE_CODES.tolist() if selection.over_clusters else [-1]
            each = [
                law.curve_along(draws, _at_node(rows, code), starts, self.request) for code in codes
            ]
            return AverageCurves(each) if selection.over_clusters else each[0]
        if selection.predictor is not None:
            rows = replace(rows, offset=rows.offset + selection.predictor[chosen, members])
        if not selection.over_clusters:
            return law.curves(draws, rows, self.request)
        repeated = _at_node(
            rows[np.tile(np.arange(len(rows)), len(NODE_CODES))], np.repeat(NODE_CODES, len(rows))
        )
        return AverageCurves.of(law.curves(draws, repeated, self.request), rows.cluster >= 0)


def _as_slice(ordered: Array) -> slice | Array:
    """If the positions make one, as that is many times quicker."""
    is_run = ordered[-1] - ordered[0] == len(ordered) - 1
    return slice(ordered[0], ordered[-1] + 1) if is_run else ordered


def _runs(targets: Array) -> Array:
    return np.flatnonzero(np.append(True, np.diff(targets)))


def _copies(selection: Selection) -> int:
    return len(NODE_CODES) if selection.over_clusters else 1


def _at_node(rows: Rows, code: Array | int) -> Rows:
    return replace(rows, cluster=np.where(rows.cluster < 0, code, rows.cluster))
