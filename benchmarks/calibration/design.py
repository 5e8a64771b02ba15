"""One design of the coverage study: how its data arise, and what is asked of a fit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

import bnpsurv as bs
from bnpsurv.diagnostics import Scenario

_GRID = np.append(0.0, np.geomspace(1e-9, 1, 4000))


def _shape(values):
    return values / values[-1]


def _of_scenario(name):
    scenario = Scenario(name, censoring=0)
    return _shape(-np.log(scenario.survival(_GRID * scenario.horizon)))


TRUTHS = {
    "constant": _GRID,
    "bathtub": _of_scenario("bathtub"),
    "two waves": _of_scenario("two waves"),
    "cure": _shape(-np.expm1(-8 * _GRID)),
    "hump": _shape(-stats.lognorm(1.2, scale=0.3).logsf(_GRID)),
    "late rise": _shape(0.1 * _GRID + _GRID**3),
}
"""Cumulative hazards over a follow-up from 0 to 1, at whose end they are 1."""
HELD_OUT = ("hump", "late rise")
"""These took no part in choosing the defaults."""


@dataclass(frozen=True)
class Design:
    """Rows are followed to time 1, by when the cumulative hazard at x = 0 is `hazard`.

    `dropout` is the hazard of censoring, and `dropout_effect` that of x on its log. `x` is "arm"
    (groups with a curve each), "treated" (the same as a covariate), "normal" or "skewed". In strata
    of `set_size` rows, `confounding` is the sd of an effect on both the log hazard and x. `causes`
    has the hazards of further causes. `entry` is "rolling", or "thin" for few early rows.

    Rows fall into `clusters` of unequal size, in which the normal scores of their lifetimes have a
    `correlation`, so the truth is unchanged. x = 1 goes to the share `treated_clusters` of them, or
    else to half of each. With a `propensity`, its log odds rise with such a score, and rows are
    weighted.
    """

    models: tuple[str, ...]
    size: int
    truth: str = "constant"
    hazard: float = 1.5
    dropout: float = 0.0
    observation: str = "exact"
    x: str | None = None
    effect: float = 0.0
    dropout_effect: float = 0.0
    set_size: int | None = None
    confounding: float = 0.0
    causes: tuple[float, ...] = ()
    entry: str | None = None
    clusters: int | None = None
    correlation: float = 0.0
    treated_clusters: float | None = None
    propensity: float = 0.0
    given: float | None = None
    times: tuple[float, ...] = (1 / 12, 1 / 2, 1.0)

    @property
    def name(self):
        defaults = type(self)((), 0)
        shown = (
            f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}"
            for key, value in vars(self).items()
            if key not in ("models", "times") and value != getattr(defaults, key)
        )
        return ", ".join(shown)

    def _cumulative(self, times):
        """At x = 0. Rounding up to twelfths puts each step's hazard at its end."""
        if self.observation == "rounded":
            times = np.floor(np.multiply(times, 12) + 1e-9) / 12
        return self.hazard * np.interp(times, _GRID, TRUTHS[self.truth])

    def _time_at(self, clock):
        return np.interp(clock / self.hazard, TRUTHS[self.truth], _GRID, right=np.inf)

    def simulate(self, rng):
        size, rows = self.size, np.arange(self.size)
        group = rows // (self.set_size or size)
        shared = self.confounding * rng.standard_normal(group[-1] + 1)[group]
        x = {
            None: np.zeros(size),
            "normal": rng.standard_normal(size) + shared,
            "skewed": rng.lognormal(0, 1.5, size),
        }.get(self.x, rows % 2)
        sampling = self._sampling(x, rng) if self.clusters or self.propensity else {}
        x = sampling.pop("x", x)
        weight = np.exp(self.effect * x + shared)
        entry = {
            None: np.zeros(size),
            "rolling": rng.uniform(-0.3, 0.7, size).clip(0),
            "thin": np.where(rows < 8, 0.0, rng.uniform(0, 0.4, size)),
        }[self.entry]
        so_far = self.hazard * np.interp(entry, _GRID, TRUTHS[self.truth])
        falls = sampling.pop("falls") if sampling else rng.standard_exponential(size)
        lifetimes = [self._time_at(so_far + falls / weight)]
        lifetimes += [
            self._time_at(self.hazard * rng.standard_exponential(size) / h) for h in self.causes
        ]
        lifetime, cause = np.min(lifetimes, axis=0), np.argmin(lifetimes, axis=0) + 1
        leaving = max(self.dropout, 1e-9) * np.exp(self.dropout_effect * x)
        limit = np.minimum(entry + rng.standard_exponential(size) / leaving, 1.0)
        frame = pd.DataFrame({"x": x, "group": group, "weight": weight, "entry": entry})
        frame = frame.assign(**sampling, **self._observe(lifetime, cause, limit, entry, rng))
        if self.causes:  # a third arm shows the model each cause, which the first two may lack
            third = {"x": 2, "time": 1.0, "event": np.arange(len(self.causes) + 2)}
            frame = pd.concat([frame, pd.DataFrame(third)])
        return frame

    def _sampling(self, x, rng):
        site, shared = np.arange(self.size), rng.standard_normal(self.size)
        if self.clusters:
            sizes = rng.lognormal(0, 0.7, self.clusters)
            others = rng.choice(self.clusters, self.size - self.clusters, p=sizes / sizes.sum())
            site = np.append(np.arange(self.clusters), others)
        chance = special.expit(self.propensity * (shared - 0.5))
        if self.treated_clusters:
            x = 1 * (site < round(self.treated_clusters * self.clusters))
        if self.propensity:
            x = 1 * (rng.random(self.size) < chance)
        own = np.sqrt(1 - self.correlation) * rng.standard_normal(self.size)
        falls = -special.log_ndtr(np.sqrt(self.correlation) * shared[site] + own)
        return {"x": x, "site": site, "w": 1 / np.where(x, chance, 1 - chance), "falls": falls}

    @property
    def options(self):
        return {"weights": "w"} if self.propensity else {}

    def _observe(self, lifetime, cause, limit, entry, rng):
        if self.observation in ("rounded", "grouped"):
            lifetime, limit = np.ceil(lifetime * 12) / 12, np.round(limit * 12) / 12
        time, event = np.minimum(lifetime, limit), lifetime <= limit
        left, right = time - event / 12, np.where(event, time, np.inf)
        if self.observation in ("current status", "visits"):
            gaps = (0, 1.3, 1) if self.observation == "current status" else (0.1, 0.3, 6)
            waits = rng.uniform(*gaps[:2], (self.size, gaps[2])).cumsum(axis=1)
            visits = (entry[:, None] + waits).clip(max=1)
            left = np.where(visits < lifetime[:, None], visits, 0).max(axis=1)
            right = np.where(visits >= lifetime[:, None], visits, np.inf).min(axis=1)
            event = np.isfinite(right)
        return {"time": time, "event": event * cause, "left": left.clip(0), "right": right}

    def formula(self):
        outcome = "Surv(entry, time, event)" if self.entry else "Surv(time, event)"
        if self.observation not in ("exact", "rounded"):
            outcome = "Interval(entry, left, right)" if self.entry else "Interval(left, right)"
        if self.causes:
            outcome = "CompetingRisks(time, event)"
        terms = [{None: "1", "arm": "strata(x)"}.get(self.x, "x")]
        terms += ["cluster(site)"] * bool(self.clusters)
        return f"{outcome} ~ {' + '.join(terms + ['strata(group)'] * bool(self.set_size))}"

    def questions(self, fit, frame):
        """For each quantity: its draws, its truth, and the time that it looks up to."""
        found, times = {}, np.array(self.times)
        if "beta" in fit.draws:
            found["β"] = fit.draws["beta"][:, 0], self.effect, 1.0
        if self.set_size and self.set_size < 10:  # averages over such strata are out of reach
            return found
        weights, newdata, label = np.ones((1, 1)), None, "S"
        if self.set_size or self.x == "skewed" or self.effect > 3:
            weights, newdata, label = frame["weight"].to_numpy()[None], bs.Population(), "average S"
        elif self.x == "normal":
            newdata = {"x": [0.0]}
        elif self.x:
            weights, newdata = np.exp([[0.0], [self.effect]]), {"x": [0, 1]}
        start, share = self.given or 0.0, self.hazard / (self.hazard + sum(self.causes))

        def true(at):
            clock = (self._cumulative(at) - self._cumulative(start)) / share
            return np.exp(-weights[..., None] * clock).mean(axis=1)

        def ask(functional, at):
            values = functional(fit, at, newdata, given=self.given).values
            return values.reshape(fit.count, *values.shape[2:])

        curves, truth, end = ask(bs.survival, times), true(times), times[-1]
        for k, time in enumerate(times):
            found[f"{label}({time:.2g})"] = curves[:, 0, k], truth[0, k], time
        edges = np.linspace(start, end, 1201)
        areas, area = ask(bs.rmst, end), true((edges[1:] + edges[:-1]) / 2) @ np.diff(edges)
        found["RMST"] = areas[:, 0], area[0], end
        if len(weights) == 2:
            risks, risk = 1 - curves[..., -1], 1 - truth[:, -1]
            found["risk difference"] = risks[:, 1] - risks[:, 0], risk[1] - risk[0], end
            found["risk ratio"] = risks[:, 1] / risks[:, 0], risk[1] / risk[0], end
            found["RMST difference"] = areas[:, 1] - areas[:, 0], area[1] - area[0], end
        elif label == "S" and truth[0, -1] < 0.4:
            fine = np.linspace(start, end, 12_001)
            median = fine[np.argmax(true(fine)[0] <= 0.5)]
            found["median"] = ask(bs.quantile, 0.5)[:, 0], median, median
        if self.causes:
            rare = bs.cumulative_incidence(fit, times, newdata).sel(cause=["2"]).values
            part = (1 - truth[0]) * share * self.causes[0] / self.hazard
            for k, time in enumerate(times):
                found[f"incidence({time:.2g})"] = rare[..., 0, k, 0].ravel(), part[k], time
        return found

    def counts(self, frame, time):
        """The events by this time, and the number at risk at it, in the first curve's group."""
        rows = frame[frame["x"] == 0] if self.x == "arm" else frame
        events = (rows["event"] > 0) & rows["time"].between(self.given or 0.0, time + 1e-9)
        return events.sum(), ((rows["entry"] < time) & (rows["time"] >= time - 1e-9)).sum()
