"""The exact Dirichlet posterior of a few intervals (Ghosh, Ramamoorthi and Srikanth, section 4)."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from ..core.bases.choice import BaseChoice, fixed_base
from ..core.bases.distributions import log_mass
from ..core.data.frames import FrameLike, read_numbers
from ..core.data.intake import Missing, read
from ..core.data.rounding import snap
from ..core.data.support import Method
from ..core.likelihoods.interval_cells import IntervalCells
from ..core.numerics.arrays import Array
from ..core.parameters import positive

MOST_TERMS = 300_000
"""The most vectors of counts by cell that a mixture may have."""
_MOST_ROWS = 300


@dataclass(frozen=True)
class DirichletMixture:
    """A posterior Σ weight · Dirichlet(c α + counts) on the cells that the intervals' ends make.

    `cells` has each cell's ends, its `base` mass α and its posterior mean `mass`; a cell with
    equal ends is an exact time. `counts` has a row for each component, which stands for `ways`
    imputations.
    """

    cells: pd.DataFrame
    counts: Array
    ways: list[int]
    weights: Sequence[Any]

    def survival(self, times: ArrayLike) -> Array:
        """The posterior mean of S, at ends of cells."""
        times, ends = read_numbers("times", times), np.unique(self.cells[["left", "right"]])
        if not np.isin(times := snap(times, ends[:-1]), ends).all():
            raise ValueError(
                f"The mixture gives S at the cells' ends, which are {ends[:-1].tolist()}."
            )
        return np.array([self.cells["mass"][self.cells["right"] > time].sum() for time in times])

    def __repr__(self) -> str:
        return f"A mixture of {len(self.ways):,} Dirichlet distributions\n{self.cells!r}"


class Imputations:
    """One sample's cells, without the points at which nothing was seen."""

    def __init__(
        self,
        caller: str,
        formula: str,
        data: FrameLike,
        base: Any,
        missing: Missing,
        counts: str | None = None,
    ) -> None:
        found = read(formula, data, Method(caller, {"intervals"}), missing, counts=counts)
        if len(found.strata) > 1:
            raise ValueError(f"{caller} takes one sample. Pass each group's rows in turn.")
        self.rows = found.outcome.total
        self.data, whole = found, IntervalCells(found.outcome)
        kept = np.union1d(np.arange(1, whole.size, 2), whole.low[whole.low == whole.high])
        self.low = np.searchsorted(kept, whole.low)
        self.high = np.searchsorted(kept, whole.high, "right") - 1
        self.count, self.order = whole.count, len(whole.minimal_cells())
        self.left, self.right = whole.bounds(kept)
        self.alpha: list[Any] = [Fraction(int(cell % 2), len(whole.ends)) for cell in kept]
        if base is not None:
            base = fixed_base(base)
            base.check(found.outcome, found.positions)
            clocks = (base.cumulative_hazard(end)[0] for end in (self.left, self.right))
            self.alpha = np.exp(log_mass(*clocks)).tolist()

    def _refuse(self, terms: int) -> None:
        if terms > MOST_TERMS or self.rows > _MOST_ROWS:
            size = f"{terms:,}" if terms < 10**12 else f"10^{math.log10(terms):.0f}"
            raise ValueError(
                f"{self.rows:,} rows on {len(self.alpha):,} cells give up to {size} terms; "
                f"the limits are {MOST_TERMS:,} terms and {_MOST_ROWS} rows. Sample with "
                "bs.models.dirichlet_process instead."
            )

    def _bound(self, cells: Array) -> int:
        """An upper bound on the number of vectors of counts on these cells."""
        widths = np.searchsorted(cells, self.high, "right") - np.searchsorted(cells, self.low)
        free = int(self.count[widths > 1].sum())
        pairs = zip(widths.tolist(), self.count.tolist(), strict=True)
        by_range = math.prod(math.comb(width + count - 1, count) for width, count in pairs)
        return min(by_range, math.comb(len(cells) + free - 1, free))

    def _expand(self, cells: Array) -> Counter[int]:
        """The polynomial Π_rows Σ_cells x_cell, with each exponent vector packed in one integer."""
        radix, terms = self.rows + 1, Counter({0: 1})
        for low, high, count in zip(self.low, self.high, self.count, strict=True):
            steps = [radix ** int(cell) for cell in cells if low <= cell <= high]
            for _ in range(count):
                previous, terms = terms, Counter()
                for key, ways in previous.items():
                    for step in steps:
                        terms[key + step] += ways
        return terms

    def _unpack(self, terms: Counter[int]) -> tuple[Array, list[int]]:
        radix = self.rows + 1
        places = [radix**cell for cell in range(len(self.alpha))]
        counts = [[key // place % radix for place in places] for key in terms]
        return np.array(counts), list(terms.values())

    def all(self) -> tuple[Array, list[int]]:
        cells = np.arange(len(self.alpha))
        self._refuse(self._bound(cells))
        return self._unpack(self._expand(cells))

    def _allocations(self) -> Iterator[list[int]]:
        """Each smallest set of cells that meets every range."""
        size = len(self.alpha)
        # After a cell, the next must come by the end of the first range that starts later.
        deadline = [int(self.high[self.low > cell].min(initial=size)) for cell in range(-1, size)]
        needed, ways = [0] * (size + 1), [1] * (size + 1)
        following: list[list[int]] = [[] for _ in needed]
        for at in range(size, -1, -1):
            if deadline[at] < size:
                needed[at] = 1 + needed[deadline[at] + 1]
                reachable = range(at, deadline[at] + 1)
                following[at] = [cell for cell in reachable if needed[cell + 1] < needed[at]]
                ways[at] = sum(ways[cell + 1] for cell in following[at])
        self._refuse(ways[0])
        pending: list[list[int]] = [[]]
        while pending:
            chosen = pending.pop()
            options = following[chosen[-1] + 1 if chosen else 0]
            pending += [[*chosen, cell] for cell in options]
            if not options:
                yield chosen

    def minimal(self) -> tuple[Array, list[int]]:
        if self.rows > _MOST_ROWS:
            self._refuse(self._bound(np.arange(len(self.alpha))))
        allocations, total = [], 0
        for cells in map(np.array, self._allocations()):
            allocations.append(cells)
            self._refuse(total := total + self._bound(cells))
        terms: Counter[int] = Counter()
        for cells in allocations:
            terms.update(self._expand(cells))
        return self._unpack(terms)

    def table(self, mass: Any) -> pd.DataFrame:
        ends = {"left": self.left, "right": self.right}
        return pd.DataFrame(ends).assign(base=self.alpha, mass=mass)

    def mixture(self, counts: Array, ways: list[int], concentration: float) -> DirichletMixture:
        alpha = positive("concentration", concentration) * np.array(self.alpha, dtype=float)
        # A point is occupied in every imputation, so its vanishing α is a common factor.
        rising = special.gammaln(alpha + np.maximum(counts, 1)) - special.gammaln(alpha + 1)
        with np.errstate(divide="ignore"):
            first = np.where(self.left < self.right, np.log(alpha), 0.0)
        logs = np.where(counts > 0, rising + first, 0).sum(axis=1) + [math.log(way) for way in ways]
        weights = special.softmax(logs)
        mass = (alpha + weights @ counts) / (concentration + self.rows)
        return DirichletMixture(self.table(mass), counts, ways, weights)

    def limit(self) -> DirichletMixture:
        counts, ways = self.minimal()
        is_open = self.left < self.right
        factor = [Fraction(a) if own else 1 for a, own in zip(self.alpha, is_open, strict=True)]
        weights = [
            way * math.prod(factor[cell] * math.factorial(n - 1) for cell, n in enumerate(row) if n)
            for row, way in zip(counts.tolist(), ways, strict=True)
        ]
        total = Fraction(sum(weights))
        sums = counts.astype(object).T @ np.array(weights, dtype=object)
        kind: Any = Fraction if isinstance(self.alpha[0], Fraction) else float
        mass = [kind(part / total / self.rows) for part in sums]
        return DirichletMixture(self.table(mass), counts, ways, [kind(w / total) for w in weights])


def dirichlet_mixture(
    formula: str,
    data: FrameLike,
    *,
    concentration: float,
    base: BaseChoice | None = None,
    counts: str | None = None,
    missing: Missing = "raise",
) -> DirichletMixture:
    """The exact posterior of a Dirichlet process for one small, interval-censored sample.

    `base` is a frozen `scipy.stats` distribution; without it every cell has the same mass.
    """
    imputations = Imputations("dirichlet_mixture", formula, data, base, missing, counts)
    return imputations.mixture(*imputations.all(), concentration)


def small_concentration_limit(
    formula: str,
    data: FrameLike,
    *,
    base: BaseChoice | None = None,
    counts: str | None = None,
    missing: Missing = "raise",
) -> DirichletMixture:
    """The limit of `dirichlet_mixture` as the concentration goes to 0 (Proposition 2).

    Only minimal imputations remain, with weights Π α_j (n_j − 1)! over the occupied cells.
    Without a base, the masses are exact fractions.
    """
    return Imputations("small_concentration_limit", formula, data, base, missing, counts).limit()


def minimal_order(
    formula: str, data: FrameLike, *, counts: str | None = None, missing: Missing = "raise"
) -> int:
    """The fewest cells that can hold all the observations. It takes samples of any size."""
    return Imputations("minimal_order", formula, data, None, missing, counts).order


def minimal_imputations(
    formula: str, data: FrameLike, *, counts: str | None = None, missing: Missing = "raise"
) -> pd.DataFrame:
    """The minimal imputations as counts by cell, with the number of `ways` to get each."""
    found = Imputations("minimal_imputations", formula, data, None, missing, counts)
    by_cell, ways = found.minimal()
    cells = zip(found.left, found.right, strict=True)
    names = [f"({a:g}, {b:g}]" if a < b else f"{a:g}" for a, b in cells]
    return pd.DataFrame(by_cell, columns=names).assign(ways=ways)
