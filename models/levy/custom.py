"""A user's own Lévy measure, tabulated once so that the fit holds numbers and no code."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ...core.bases.distributions import StepHazard
from ...core.data.outcomes import Outcome
from ...core.likelihoods.jump_density import LOG_RISKS, LOG_SIZES, SIZE_STEP, TABLE, JumpDensity
from ...core.numerics.arrays import Array, Draws
from .processes import LevyProcess

_HORIZON = 100.0  # in lengths of follow-up; g and φ keep their last values from there on
_FLOOR = -200.0  # of log m, where g is zero
_CHECKED_RISKS = np.arange(0, 15, 2)  # in log r


@dataclass(frozen=True)
class CustomProcess:
    """The Lévy measure g_t(x) φ(t) / x dx dt of Timková's poster, for jumps x of Λ in (0, 1).

    `g(t, x)` takes one time and an array of sizes; `phi(t)` takes an array of times, or is a
    number. Both are tabulated when the model is built. A g that changes with time is held
    constant on `pieces` stretches of follow-up. The fit records the error that this makes.
    """

    g: Callable[[float, Array], ArrayLike]
    phi: Callable[[Array], ArrayLike] | float
    pieces: int = 64

    def for_data(self, outcome: Outcome) -> "TabulatedProcess":
        if not 1 <= self.pieces <= 256:
            raise ValueError(f"pieces must be from 1 to 256, not {self.pieces}.")
        end = float(outcome.last_seen.max()) or 1.0
        edges = _grid(end, self.pieces, 8)
        middles = (edges[1:] + edges[:-1]) / 2
        sizes = -np.log1p(np.expm1(-np.exp(LOG_SIZES[-1:])))  # as rounded in x
        sizes = np.append(np.exp(LOG_SIZES[:-1]), sizes)
        log_g = np.array([self._log_g(time, sizes) for time in middles])
        changes = np.append(True, (log_g[1:] != log_g[:-1]).any(axis=1))
        order, tilt = _powers_at_the_ends(log_g, sizes)
        log_m = log_g[changes] - order * np.log(-np.expm1(-sizes)) + (tilt - 1) * sizes
        peak = log_m.max(axis=1, keepdims=True)
        base, phi_error = self._base(end)
        table = np.maximum(log_m - peak, _FLOOR).round(9)
        breaks = edges[:-1][changes][1:]
        process = TabulatedProcess(order, tilt, breaks, np.exp(peak[:, 0]), table, {}, base)
        errors = {"g": self._error(process, edges[: self.pieces + 1]), "phi": phi_error}
        return process.changed(error=errors)

    def _log_g(self, time: float, sizes: Array) -> Array:
        x = -np.expm1(-sizes)
        values = np.broadcast_to(np.asarray(self.g(float(time), x), dtype=float), x.shape)
        if not (np.isfinite(values) & (values >= 0)).all() or not values.any():
            raise ValueError(
                f"g({time:.4g}, x) must be finite, not negative and not all zero on 0 < x < 1."
            )
        return np.log(np.maximum(values, 1e-300))

    def _phi(self, times: Array) -> Array:
        values = self.phi(times) if callable(self.phi) else self.phi
        values = np.broadcast_to(np.asarray(values, dtype=float), times.shape)
        if (wrong := ~(np.isfinite(values) & (values >= 0))).any():
            raise ValueError(f"phi({times[wrong][0]:.4g}) must be finite and not negative.")
        return np.maximum(values, 1e-300)

    def _base(self, end: float) -> tuple[StepHazard, float]:
        """φ as a step function, and the largest error in its integral, relative to the whole."""
        edges = _grid(end, 2048, 512)
        widths = np.diff(edges)
        nodes, weights = special.roots_legendre(3)
        values = self._phi((edges[:-1] + widths * (nodes[:, None] + 1) / 2).ravel()).reshape(3, -1)
        rates = weights @ values / 2
        error = np.abs(values[2] - values[0]) * widths / 4
        changes = np.append(True, rates[1:] != rates[:-1])
        base = StepHazard(edges[:-1][changes], rates[changes])
        return base, float(error[:2048].max() / (rates * widths)[:2048].sum())

    def _error(self, process: "TabulatedProcess", edges: Array) -> float:
        """The largest relative error of ψ_t(r), at times and sizes that the table does not hold."""
        sizes = np.exp(LOG_SIZES[:-1] + SIZE_STEP / 2)
        checked = np.searchsorted(LOG_RISKS, _CHECKED_RISKS - 1e-9)
        log_risks = LOG_RISKS[checked]
        weight = -np.expm1(-np.outer(sizes, np.exp(log_risks)))
        weight *= (SIZE_STEP * sizes / np.expm1(sizes))[:, None]
        worst = 0.0
        for time in (edges[:-1] + np.outer([0.01, 0.99], np.diff(edges))).ravel():
            piece = np.searchsorted(process.breaks, time)
            held = process.scale[piece] * np.exp(process.density.log_exponent[piece, 0, checked])
            exact = np.exp(self._log_g(time, sizes)) @ weight + process.tail(piece, log_risks)
            worst = max(worst, float(np.abs(held / exact - 1).max()))
        return worst


def _grid(end: float, inside: int, beyond: int) -> Array:
    later = np.geomspace(end, _HORIZON * end, beyond + 1)[1:]
    return np.append(np.linspace(0, end, inside + 1), later)


def _powers_at_the_ends(log_g: Array, sizes: Array) -> tuple[float, float]:
    """The a and b with g(x) like x^a near 0 and (1 − x)^(b − 1) near 1, each capped at 1."""
    vanishes = log_g[:, [0, -1]] < -690
    order = np.where(vanishes[:, 0], 1, log_g[:, round(1 / SIZE_STEP)] - log_g[:, 0]).min()
    slopes = (log_g[:, -1] - log_g[:, -50]) / (sizes[-1] - sizes[-50])
    tilt = np.where(vanishes[:, 1], 1, 1 - slopes).min()
    if order < -1e-3 or tilt < 1e-3:
        raise ValueError(
            f"g(t, x) behaves like x^{order:.3g} near 0 and (1 − x)^{tilt - 1:.3g} near 1. It must "
            "be bounded near 0, and grow more slowly than 1 / (1 − x) near 1 (condition (a))."
        )
    return float(np.clip(round(order, 6), 0, 1)), float(min(round(tilt, 4), 1))


@dataclass(frozen=True)
class TabulatedProcess(LevyProcess):
    """What a `CustomProcess` becomes. `error` has the measured relative errors of the tables."""

    name = "custom"
    order: float
    tilt: float
    piece_breaks: Any
    scale: Any
    log_factor: Any
    error: dict[str, float]
    base: Any

    @property
    def breaks(self) -> Array:
        return np.asarray(self.piece_breaks, dtype=float)

    def scale_and_tilt(self, values: Draws) -> tuple[ArrayLike, ArrayLike]:
        return self.scale, self.tilt

    def describe(self) -> dict[str, str]:
        errors = f"{self.error['g']:.1g} in the exponent, {self.error['phi']:.1g} in ∫φ"
        return super().describe() | {"relative error of the tables": errors}

    @cached_property
    def table(self) -> Array:
        return np.asarray(self.log_factor)

    def tail(self, piece: Any, log_risks: Array) -> Array:
        """The part of ψ from jumps above the table, where f is exponential."""
        top, risks = np.exp(LOG_SIZES[-1]), np.exp(log_risks)
        height = np.asarray(self.scale)[piece] * np.exp(self.table[piece, -1])
        lost = (self.tilt * -np.expm1(-risks * top) + risks) / (self.tilt + risks)
        return np.multiply.outer(height * np.exp(-self.tilt * top) / self.tilt, lost)

    @cached_property
    def density(self) -> JumpDensity:
        table, sizes, risks = self.table, np.exp(LOG_SIZES), np.exp(LOG_RISKS)
        shape = sizes * (-np.expm1(-sizes)) ** (self.order - 1) * np.exp(-self.tilt * sizes)
        mass = SIZE_STEP * np.exp(table) * shape
        mass[:, [0, -1]] /= 2
        tail = self.tail(slice(None), LOG_RISKS) / np.asarray(self.scale)[:, None]
        log_exponent = np.log(mass @ -np.expm1(-np.outer(sizes, risks)) + tail)
        padded = np.pad(log_exponent, ((0, 0), (2, 2)), "reflect", reflect_type="odd")
        rises = 8 * (padded[:, 3:-1] - padded[:, 1:-3]) - padded[:, 4:] + padded[:, :-4]
        exponent = np.stack([log_exponent, rises / (12 * np.diff(LOG_RISKS).mean())], axis=1)
        return JumpDensity(TABLE, self.order, self.order - 1, False, table, exponent)
