"""The factory of the smooth hazard."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from ...core.data.frames import FrameLike
from ...core.data.intake import Missing, read
from ...core.data.support import declare
from ...core.numerics.arrays import Array, Draws
from ...samplers.spec import CompiledPrior, ModelSpec, Prior
from ..cautions import warn_of_histories, warn_of_separation, warn_without_events
from ..graph.assembly import build_model
from ..graph.priors import GammaPrior, NotCentred, PositivePrior, normal_log_density
from ..predictor.coefficients import Coefficients
from ..predictor.custom import CustomTerm, inputs_of
from ..predictor.given_prior import CoefPrior
from ..predictor.linear import PriorChoices
from ..predictor.regression import ReferenceRow, regression_for
from .law import SmoothLaw
from .life_table import LifeTable, TableReader
from .refusals import refuse_impossible_survivors, refuse_unsuited
from .settings import HALF_AN_EVENT, level_rate, settings_for

_SMOOTH = declare("smooth_hazard", SmoothLaw.supports)
_ROUGHNESS = {"steps": (3.0, 0.75), "departures": (2.0, 0.5)}


def smooth_hazard(
    formula: str,
    data: FrameLike,
    *,
    cure: bool = False,
    background: LifeTable | FrameLike | None = None,
    roughness: TensorVariable | None = None,
    tv_sd: TensorVariable | None = None,
    coef_sd: float | Mapping[str, float] | None = None,
    coef_prior: CoefPrior | None = None,
    reference: ReferenceRow | None = None,
    frailty_sd: TensorVariable | None = None,
    terms: Sequence[CustomTerm] = (),
    counts: str | None = None,
    weights: str | None = None,
    subject: str | None = None,
    missing: Missing = "raise",
) -> pm.Model:
    """A Cox model with a Gaussian-process prior on the log baseline hazard.

    It takes any censoring, lets effects change with time, and goes on past follow-up with growing
    uncertainty.

    Parameters
    ----------
    formula
        As in `neutral_to_the_right`. The outcome may also be `Interval(left, right)` or
        `Interval(entry, left, right)`, and `tv(x)` gives x a smooth effect β(t).
    cure
        Whether some subjects never have the event. It changes the curves past follow-up alone.
    background
        A `bs.LifeTable`, or its frame. The model is then for the hazard in excess of it.
    roughness
        A `.dist()` for the sd of the log hazard's departure from a Weibull's over follow-up, and
        for that of a stratum's from the shape that all share. The defaults are Gamma(3, 3/4) and
        Gamma(2, 1/2).
    tv_sd
        A `.dist()` for the sd of each β(t)'s change over follow-up, for one sd of its covariate.
        The default is Exponential(1).
    coef_sd, coef_prior, reference, frailty_sd, terms, counts, weights, subject, missing
        As in `neutral_to_the_right`. The coefficient of `tv(x)` is β(t)'s mean over the events.
    """
    if not isinstance(cure, bool | np.bool_):
        raise TypeError(f"cure must be True or False, not {cure!r}.")
    reader = None if background is None else TableReader(background, data)
    matched = reader.matched if reader else ()
    found = read(
        formula, data, _SMOOTH, missing, subject, inputs_of(terms), counts, weights, matched
    )
    refuse_unsuited(found, cure or bool(reader), tv_sd is not None)
    # The ranks' likelihood says less of the coefficients than it seems to in these cases.
    is_rough = found.outcome.has_intervals or bool(reader or terms or found.design.clusters)
    choices = PriorChoices(
        coef_sd, frailty_sd, coef_prior, tv_sd, within_strata=True, has_other_terms=is_rough
    )
    choices.require_terms(found)
    regression, table = (
        regression_for(found, reference, terms, external=False),
        reader.table_for(found) if reader else None,
    )
    slopes = Coefficients(found).prior(choices) if found.design.coefficients else None
    estimate = np.reshape(slopes.mode if slopes else [], (found.outcome.cause_count, -1))
    refuse_impossible_survivors(found, estimate)
    law = SmoothLaw(found, settings_for(found, regression, estimate, bool(cure), table))
    warn_without_events(found)
    warn_of_histories(found)
    found.warn_of_gaps()
    if slopes:
        warn_of_separation(found.in_periods)
    level = Level(law, HALF_AN_EVENT, level_rate(found))
    others = [term.prior(choices) for term in law.predictor.terms[bool(slopes) :]]
    return smooth_model(law, level, roughness, [*([slopes] if slopes else ()), *others])


def smooth_model(
    law: SmoothLaw, level: "Level", roughness: Any, terms: Sequence[Prior]
) -> pm.Model:
    priors: list[Prior] = [*terms, level]
    for name, sd_name in (("steps", "roughness"), ("departures", "strata_sd")):
        if variable := law.shapes.variables.get(name):
            sd = (
                GammaPrior(sd_name, *_ROUGHNESS[name])
                if roughness is None
                else PositivePrior(sd_name, roughness)
            )
            causes, *pieces, width = variable.shape
            priors.append(
                NotCentred(
                    name,
                    sd,
                    (causes, math.prod(pieces), width),
                    tuple(variable.coords),
                    by_group=True,
                )
            )
    return build_model(ModelSpec(law, terms=priors))


@dataclass
class Level(CompiledPrior):
    """Each baseline's expected events are gamma, and each cause's trend is standard normal.

    z has the logs of the first, and then the second.
    """

    law: SmoothLaw
    shape: float
    rate: float

    def __post_init__(self) -> None:
        data, variable = self.law.data, self.law.shapes.variables["expected_events"]
        self._dims, self._shape, self._size = (
            tuple(variable.coords),
            variable.shape,
            math.prod(variable.shape),
        )
        place = data.outcome.status * len(data.strata) + data.rows.stratum
        events = np.bincount(place, data.outcome.counts, self._size + len(data.strata))[
            len(data.strata) :
        ]
        self.start = np.append(
            np.log((events + self.shape) / (1 + self.rate)), np.zeros(self.law.causes)
        )

    def describe(self) -> dict[str, str]:
        return {
            "expected_events": f"Gamma({self.shape:.4g}, {self.rate:.4g})",
            "trend": "Normal(0, 1)",
        }

    def values(self, z: Array) -> Draws:
        events = np.exp(z[..., : self._size]).reshape(*z.shape[:-1], *self._shape)
        return {"expected_events": events, "trend": z[..., self._size :]}

    def log_density(self, z: Array) -> Array:
        logs, trend = z[..., : self._size], z[..., self._size :]
        return (self.shape * logs - self.rate * np.exp(logs)).sum(axis=-1) + normal_log_density(
            trend, 1.0
        )

    def gradient(self, z: Array, slope: Array) -> Array:
        result, size = slope - z, self._size
        result[..., :size] = self.shape + (slope[..., :size] - self.rate) * np.exp(z[..., :size])
        return result

    def gradients(self, z: Array, slopes: Array) -> Array:
        return self.gradient(z, slopes)

    def add_to_model(self) -> dict[str, Any]:
        return {
            "expected_events": pm.Gamma("expected_events", self.shape, self.rate, dims=self._dims),
            "trend": pm.Normal("trend", dims=self._dims[0]),
        }
