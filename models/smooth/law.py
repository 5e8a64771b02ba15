"""A Cox model whose log baseline hazard is a Gaussian process."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.curves.interface import CurveRequest, Curves
from ...core.data.design import Rows
from ...core.data.support import DATA_FEATURES
from ...core.data.survival_data import SurvivalData
from ...core.law import Law, Variable
from ...core.numerics.arrays import WIDEST_PREDICTOR, Array, Draws, count_of, select_draws
from ...core.numerics.messages import listing
from ..predictor.linear import LinearPredictor, Origin, add_gradients, sum_of
from ..predictor.regression import terms_of
from . import tail
from .background import Background
from .baselines import Baselines
from .curves import PiecewiseCurves
from .grid import Grid
from .hazards import Hazards
from .likelihood import Observed, Profiles, lay_out, log_likelihood
from .settings import SmoothSettings
from .shapes import Shapes
from .varying import Wandering


class _Fitted(NamedTuple):
    rows: Rows
    profiles: Profiles
    observed: Observed


class SmoothLaw(Law):
    """Each cause has a baseline in each stratum. All have the same knots."""

    name = "smooth hazard"
    saved_as = name, SmoothSettings
    supports = frozenset(
        {*DATA_FEATURES, "density", "covariate paths", "extrapolation"} - {"weights", "cluster"}
    )
    is_judged_on_curves = has_funnel = smooths_the_hazard = True
    predictor: LinearPredictor

    def __init__(self, data: SurvivalData, settings: SmoothSettings) -> None:
        super().__init__(data, settings)
        settings.require_sound(data)
        design, shape = data.design, (data.outcome.cause_count, len(data.strata), -1)
        self.grid, self.causes = Grid(np.array(settings.knots), settings.shift), shape[0]
        self.exposure, shares = np.reshape(settings.exposure, shape), np.array(settings.shares)
        self.early = np.reshape(settings.early, shape)
        self.background = Background(settings.table, data) if settings.table else None
        self.has_background, self.has_cure = bool(settings.table), settings.cure
        self._stepped = np.flatnonzero(design.is_stepped)
        self._varying = np.append(self._stepped, np.flatnonzero(design.is_smooth))
        terms, self.wandering = terms_of(data, settings), None
        if design.is_smooth.any():
            self.wandering = Wandering(data, self.grid, shares, np.array(settings.scales))
            terms.append(self.wandering)
        origins = [Origin(own.T[:-1], own.T[-1]) for own in np.reshape(settings.origins, shape)]
        self.predictor = LinearPredictor(data.in_periods, terms, origins)
        kinds, steps = list(data.outcome.causes) or ["event"], len(self.grid.widths)
        self.shapes = Shapes(kinds, data.strata, steps, np.reshape(settings.sizes, shape[:2]))
        self.baselines = Baselines(
            data, self.grid, self.shapes, self.exposure, shares, settings.cure
        )
        self.predictor.refuse_taken_names(self.shapes.variables)
        self.work_per_row = self.causes * (1 + len(self._varying))

    @property
    def latents(self) -> dict[str, Variable]:
        return super().latents | self.shapes.variables

    def describe(self) -> dict[str, str]:
        knots, later = (
            self.grid.knots,
            "a Brownian motion in log time, and level from four times its end",
        )
        parts = {
            "prior": self.name,
            "log hazard": f"a Weibull trend and a walk, on {len(knots)} knots to {knots[-1]:.4g}",
            "pseudo-events": f"{self.early.sum():.2g} early in follow-up, on the shape alone",
            "past follow-up": f"some are cured; for the rest, {later}" if self.has_cure else later,
        }
        if self.background:
            columns = listing(self.background.names, 20) or "time"
            parts["background"] = f"a life table by {columns}; the model is for the excess hazard"
        reference = self.settings.reference_in_words(self.data)
        return parts | ({"default curves at": reference} if reference else {})

    def default_rows(self) -> tuple[Rows, list[str]]:
        return self.settings.reference_rows(self.data), self.data.strata

    def _apart(self, rows: Rows, cause: int) -> tuple[Rows, Array]:
        """The centred rows for the constant part of η, and the covariates of the rest."""
        own = self.predictor.centred(rows, cause)
        constant = own.design * ~self.data.design.is_stepped[:, None]
        return replace(own, design=constant), own.design[self._varying]

    def _stepped_lines(self, draws: Draws, cause: int, acts: Array) -> Array:
        if not len(self._stepped):
            return np.zeros((count_of(draws), 0, 2, acts.shape[1]))
        beta = draws["beta"].reshape(count_of(draws), self.causes, -1)[:, cause, self._stepped]
        return beta[..., None, None] * np.stack([acts, np.zeros(acts.shape)], axis=1)

    def _acts(self, grid: Grid) -> Array:
        return self.data.design.acts_after(self.data.period_starts(grid.knots))[self._stepped]

    @cached_property
    def _own_acts(self) -> Array:
        return self._acts(self.grid)

    @cached_property
    def _fitted(self) -> list[_Fitted]:
        data, outcome, background = self.data, self.data.outcome, np.zeros(len(self.data))
        if self.background:
            (rate, before), after = map(self.background.fitted, (outcome.time, outcome.last_seen))
            background = np.where(outcome.exact, rate, after[1] - before)
        found = []
        for cause in range(self.causes):
            chosen, own = data.at_risk_of(cause + 1)
            varying, stratum = data.rows.design[self._varying][:, chosen], data.rows.stratum[chosen]
            # In this order the compiled loops read their memory in turn.
            order = np.lexsort((own.time, *varying[::-1], stratum))
            places = chosen[order]
            rows, covariates = self._apart(data.rows[places], cause)
            parts = lay_out(
                self.grid, own[order], cause, rows.stratum, covariates, background[places]
            )
            found.append(_Fitted(rows, *parts))
        return found

    def gradients(self, draws: Draws) -> tuple[Array, Draws]:
        count, stepped, terms = count_of(draws), len(self._stepped), self.predictor.terms
        total, slopes, by_cause = np.zeros(count), dict[str, Array](), []
        for cause, (rows, profiles, observed) in enumerate(self._fitted):
            lines = self._stepped_lines(draws, cause, self._own_acts)
            if self.wandering:
                lines = np.concatenate([lines, self.wandering.lines(draws, cause)], axis=1)
            shapes, eta = (
                self.shapes.of(draws, cause),
                sum_of(terms, draws, rows, cause, rows.offset),
            )
            value, *by_shape, by_lines, by_eta = log_likelihood(
                self.grid.clock,
                self.exposure[cause],
                self.early[cause],
                profiles,
                observed,
                *shapes,
                lines,
                eta,
            )
            total, own = total + value, self.shapes.slopes(cause, *by_shape)
            add_gradients(slopes, terms, draws, rows, cause, by_eta)
            if stepped:
                places = cause * len(rows.design) + self._stepped
                slopes["beta"][:, places] += (by_lines[:, :stepped, 0] * self._own_acts).sum(axis=2)
            if self.wandering:
                own["tv_steps"] = self.wandering.steps_gradient(by_lines[:, stepped:].copy(), cause)
            by_cause.append(own)
        for name in by_cause[0]:
            slopes[name] = np.concatenate([own[name] for own in by_cause], axis=1).reshape(
                count, -1
            )
        return total, slopes

    def log_likelihood(self, draws: Draws) -> Array:
        return self.gradients(draws)[0]

    def gradient(self, draws: Draws) -> tuple[float, Draws]:
        value, slopes = self.gradients(draws)
        return float(value[0]), select_draws(slopes, 0)

    def _hazards(
        self, draws: Draws, rows: Rows, request: CurveRequest, starts: Array
    ) -> tuple[Grid, Hazards]:
        stratum = int(rows.stratum[0])
        followed = (self.baselines.followed(cause, stratum) for cause in range(self.causes))
        knots = [
            *(tail.extended(own, self.has_cure).knots for own in followed),
            self.data.cuts,
            starts,
        ]
        knots += [tail.extended(self.grid).knots] if self.wandering else []
        grid, parts = Grid(np.unique(np.concatenate(knots)), self.grid.shift), []
        for cause in range(self.causes):
            effects = self._stepped_lines(draws, cause, self._acts(grid))
            if self.wandering:
                effects = np.concatenate(
                    [effects, self.wandering.lines_on(grid, draws, cause)], axis=1
                )
            own, covariates = self._apart(rows, cause)
            eta = sum_of(self.predictor.terms, draws, own, cause, own.offset)
            weights = np.exp(eta.clip(-WIDEST_PREDICTOR, WIDEST_PREDICTOR))
            baseline = self.baselines.lines_on(grid, draws, cause, stratum, request)
            parts.append((baseline, effects, covariates.T, weights))
        pairs = zip(zip(*parts, strict=True), (1, 1, 1, 2), strict=True)
        arrays = (np.ascontiguousarray(np.stack(own, axis)) for own, axis in pairs)
        return grid, Hazards(grid.knots, grid.shift, *arrays)

    def curves(self, draws: Draws, rows: Rows, request: CurveRequest) -> Curves:
        hazards = self._hazards(draws, rows, request, np.zeros(1))[1]
        return PiecewiseCurves(hazards, self.background.of(rows) if self.background else None)

    def curve_along(self, draws: Draws, rows: Rows, starts: Array, request: CurveRequest) -> Curves:
        """Each segment takes the row in force into its baseline. The background is the first's."""
        grid, each = self._hazards(draws, rows, request, starts)
        row = np.searchsorted(starts, grid.knots, "right") - 1
        lines = each.baseline + (
            each.effects * each.covariates[row].transpose(1, 2, 0)[:, :, None]
        ).sum(axis=2)
        lines[:, :, 0] += np.log(each.weights[:, row]).mT
        parts = (
            lines,
            each.effects[:, :, :0],
            each.covariates[:1, :, :0],
            np.ones_like(each.weights[:, :1]),
        )
        one = Hazards(grid.knots, grid.shift, *map(np.ascontiguousarray, parts))
        return PiecewiseCurves(one, self.background.of(rows[:1]) if self.background else None)

    def work(self, draws: Draws, stratum: int, request: CurveRequest) -> int:
        return 20 * len(self.grid.knots) * self.work_per_row + 1000 * self.has_cure

    def doubt_past_follow_up(self, draws: Draws) -> str:
        return self.baselines.doubt_of_cure(draws) if self.has_cure else ""
