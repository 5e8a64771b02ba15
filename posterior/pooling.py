"""Many rows at once, where a question is smooth in their weights: most are interpolated."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..core.curves.interface import CurveRequest, Curves
from ..core.curves.interpolation import FEWEST_ROWS, TOLERANCE, Grid, grid_for
from ..core.numerics.arrays import Array, batches, codes_of

_LARGEST_GRID = 10  # times the curves that are asked at a time

type OfSome = Callable[[Curves, Array], Array]
"""Values from curves that stand at some positions, or that are all like the one at one position."""


class Piece(NamedTuple):
    """What some curves add to a result: `share` times their values, or those of a grid."""

    chosen: Array
    found: Array | Grid
    share: Array | float = 1.0

    def _shared(self, values: Array) -> Array:
        return values * np.reshape(self.share, (-1, 1, 1)) if np.ndim(self.share) else values

    def values(self) -> Array:
        """As (draw, curve, column)."""
        return self._shared(self.found.at_rows() if isinstance(self.found, Grid) else self.found)

    def sums(self, factors: Array, starts: Array) -> Array:
        """Over the runs of its curves that begin at `starts`, as (draw, run, column)."""
        if not isinstance(self.found, Grid):
            return self._shared(np.add.reduceat(self.found * factors[..., None], starts, axis=1))
        runs = map(slice, starts, [*starts[1:], None])
        return self._shared(np.stack([self.found.total(factors, run) for run in runs], axis=1))


def pieces(
    curves: Curves,
    kinds: Array,
    request: CurveRequest,
    compute: OfSome,
    width: int,
    most: int,
    tolerance: float = TOLERANCE,
) -> Iterator[Piece]:
    """The question is the same for curves of equal `kinds`. Up to `most` are asked at a time."""
    kinds = codes_of([kinds] if curves.kinds is None else [kinds, curves.kinds])
    is_common = np.bincount(kinds) >= FEWEST_ROWS
    is_left = np.full(len(kinds), True)
    for kind in np.flatnonzero(is_common):
        chosen = np.flatnonzero(kinds == kind)

        def ask(own: Curves, like: Array = chosen[:1]) -> Array:
            return compute(own, like)

        for family in (curves if len(is_common) == 1 else curves.part(chosen)).families(request):
            is_left[chosen] = False
            if grid := grid_for(family, ask, width, _LARGEST_GRID * most, tolerance, request.unit):
                yield Piece(chosen, grid, family.share)
                continue
            for part in batches(len(chosen), most):
                yield Piece(chosen[part], ask(family.at(family.places[:, part])), family.share)
    left = np.flatnonzero(is_left)
    for part in batches(len(left), most):
        yield Piece(left[part], compute(curves.part(left[part]), left[part]))
