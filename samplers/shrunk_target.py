"""A law's posterior as Hamiltonian Monte Carlo sees it, where priors may shrink effects."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np

from ..core.law import Law
from ..core.numerics.arrays import Array, Draws, batches, select_draws
from .log_density import LogDensity
from .shrinkage import LOG_SDS, Group, Map, backward, fit_map, forward
from .spec import CompiledPrior, ShrunkPrior

_WORTH_A_THREAD = 4e-4  # seconds
_BATCH_ROWS = 400_000


class ShrunkTarget:
    """Call `prepare` before sampling. `pool` has threads beside the caller's, `cores` in all."""

    map: Map

    def __init__(
        self,
        law: Law,
        others: Sequence[CompiledPrior],
        shrunk: Sequence[ShrunkPrior],
        pool: Executor,
        cores: int,
    ) -> None:
        self.law, self.others, self.shrunk, self.pool, self.cores = law, others, shrunk, pool, cores
        sizes = [*(len(own.start) for own in others), *(math.prod(own.layout) for own in shrunk)]
        sizes += [own.layout[0] for own in shrunk]
        ends = np.cumsum(sizes).tolist()
        places = [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
        self._others = [(own, list(own.values(own.start)), places.pop(0)) for own in others]
        self._effects = {own.name: places.pop(0) for own in shrunk}
        self._sds = list(zip(shrunk, places, strict=True))
        self.size, self._seconds = ends[-1], np.inf
        self.is_rough = any(own.is_standardised for own in others)
        self._shapes = {name: (-1, *variable.shape) for name, variable in law.stored.items()}
        self._one_by_one = LogDensity(law.log_likelihood, law.gradient, law.learned)

    @np.errstate(all="ignore")
    def prepare(self) -> bool:
        groups = [
            Group(*own.layout[1:], own.sd.log_density(LOG_SDS[:, None]))
            for own in self.shrunk
            for _ in range(own.layout[0])
        ]
        start = np.concatenate([np.zeros(0), *(own.start for own in self.others)])
        fixed = np.array([own.is_standardised for own in self.others for _ in own.start], bool)

        def density(points: Array) -> tuple[Array, Array]:
            parts = batches(len(points), max(_BATCH_ROWS // len(self.law.data), 4))
            values, slopes = map(
                np.concatenate, zip(*(self._at(points[p]) for p in parts), strict=True)
            )
            return values + self._log_prior(points), slopes

        if found := fit_map(density, start, fixed, groups):
            self.map = found
        return found is not None

    def _draws(self, points: Array) -> Draws:
        draws = {
            name: points[:, at].reshape(self._shapes[name]) for name, at in self._effects.items()
        }
        for own, _, at in self._others:
            draws |= own.values(points[:, at])
        return draws

    def _log_prior(self, points: Array) -> Array | int:
        return sum(own.log_density(points[:, at]) for own, _, at in self._others)

    def _likelihood(self, draws: Draws) -> tuple[Array, Draws]:
        if found := self.law.gradients(draws):
            return found
        states = (dict(zip(draws, own, strict=True)) for own in zip(*draws.values(), strict=True))
        both = np.array([self._one_by_one(state) for state in states])
        ends = np.cumsum([values[0].size for values in draws.values()])
        return both[:, 0], dict(zip(draws, np.split(both[:, 1:], ends, axis=1), strict=False))

    @np.errstate(all="ignore")
    def _timed(self, draws: Draws, part: slice) -> tuple[Array, Draws]:
        started, found = time.perf_counter(), self._likelihood(select_draws(draws, part))
        self._seconds = min(self._seconds, (time.perf_counter() - started) / len(found[0]))
        return found

    def _at(self, points: Array) -> tuple[Array, Array]:
        """The log likelihood, and the slopes of that and the other parameters' priors."""
        draws, count = self._draws(points), len(points)
        share = -(-count // self.cores)
        if share < count and _WORTH_A_THREAD < self._seconds * share < np.inf:
            first, *rest = batches(count, share)
            later = [self.pool.submit(self._timed, draws, part) for part in rest]
            parts = [self._timed(draws, first), *(own.result() for own in later)]
            value = np.concatenate([own[0] for own in parts])
            by_name = {name: np.concatenate([own[1][name] for own in parts]) for name in draws}
        else:
            value, by_name = self._timed(draws, slice(None))
        slopes = [
            own.gradients(points[:, at], np.concatenate([by_name[name] for name in names], axis=1))
            for own, names, at in self._others
        ]
        return value, np.concatenate([*slopes, *map(by_name.__getitem__, self._effects)], axis=1)

    def gradient(self, points: Array) -> Array:
        return backward(self.map, points, self._at(forward(self.map, points)[0])[1])

    def with_value(self, points: Array) -> tuple[Array, Array]:
        mapped, logs = forward(self.map, points)
        value, slopes = self._at(mapped)
        logs += np.where(value > -np.inf, value, np.nan) + self._log_prior(mapped)
        for own, at in self._sds:
            logs += own.sd.log_density(mapped[:, at, None]).sum(axis=1)
        return logs, backward(self.map, points, slopes)

    def values(self, points: Array) -> Draws:
        """All the law's variables, for points as (draw, size)."""
        mapped = forward(self.map, points)[0]
        draws = self._draws(mapped)
        for own, at in self._sds:
            ((name, sd),) = own.sd.values(mapped[:, at, None]).items()
            scaled = draws[own.name].reshape(*sd.shape, -1) / sd[..., None]
            draws[name] = sd.reshape(self._shapes[name])
            draws[f"{own.name}_z"] = scaled.reshape(draws[own.name].shape)
        return draws
