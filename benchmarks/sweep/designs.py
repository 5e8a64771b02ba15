"""The sweep's models, on R's rotterdam and cgd data, resampled to any size."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm

import bnpsurv as bs
from tests.every_model import FACTORIES

TERMS = "arm + age + log(1 + nodes) + grade"
DEATH = "Surv(time, event)"
VISITS = "Interval(left, right)"


def patients(folder, rows):
    """Copies of a patient differ a little in age and in their times, as real ones would."""
    rng = np.random.default_rng(rows)
    own = pd.read_csv(folder / "rotterdam.csv").sample(rows, replace=True, random_state=rng)
    stretch = rng.lognormal(0, 0.02, rows) / 365.25
    frame = own.assign(
        id=range(rows),
        arm=own["chemo"],
        age=own["age"] + rng.random(rows),
        time=own["dtime"] * stretch,
        event=own["death"],
        first=np.where(own["recur"], own["rtime"].clip(upper=own["dtime"] - 0.5), own["dtime"])
        * stretch,
        cause=np.select([own["recur"] == 1, own["death"] == 1], [1, 2], 0),
        centre=own["year"] * rows + rng.integers(max(rows // 150, 1), size=rows),
        weight=rng.lognormal(0, 0.5, rows),
    ).reset_index(drop=True)
    gap = rng.uniform(0.5, 1.5, rows)
    left = frame["time"] // gap * gap
    return frame.assign(
        entry=frame["time"] * rng.random(rows) * (rng.random(rows) < 0.5),
        years=np.ceil(frame["time"]),
        left=left.where(frame["event"] == 1, frame["time"]),
        right=(left + gap).where(frame["event"] == 1, np.inf),
        pair=frame["age"].rank(method="first").astype(int).sub(1) // 2,
    )


def illness_and_death(folder, rows):
    frame = patients(folder, 2 * rows // 3)
    ends = np.array(["well", "ill", "dead"])[frame["cause"]]
    well = frame.assign(start=0.0, stop=frame["first"], state="well", next=ends)
    ill = frame.assign(start=frame["first"], stop=frame["time"], state="ill")
    ill["next"] = np.where(frame["event"], "dead", "ill")
    return pd.concat([well, ill[frame["cause"] == 1]], ignore_index=True)


def infections(folder, rows):
    rng, cgd = np.random.default_rng(rows), pd.read_csv(folder / "cgd.csv")
    chosen = rng.choice(cgd["id"].unique(), rows * cgd["id"].nunique() // len(cgd))
    copies = pd.DataFrame({"id": chosen, "stretch": rng.lognormal(0, 0.02, len(chosen)) / 40})
    frame = copies.reset_index().merge(cgd)
    return frame.assign(
        id=frame["index"],
        arm=1 * (frame["treat"] != "placebo"),
        age=frame["age"] + frame["stretch"] * 40,
        start=frame["tstart"] * frame["stretch"],
        stop=frame["tstop"] * frame["stretch"],
    )


@dataclass(frozen=True)
class Design:
    factory: Callable
    formula: str
    source: Callable = patients
    options: dict = field(default_factory=dict)

    def model(self, frame):
        return self.factory(self.formula, frame, **self.options)


def _own_predictor(formula, frame):
    with pm.Model() as model:
        eta = pm.Normal("slope") * ((frame["age"] - 55) / 10).to_numpy()
        bs.models.proportional_hazards(formula, frame, eta)
    return model


_BETA, _SMOOTH, _BOOTSTRAP = (FACTORIES[name] for name in ("beta", "smooth hazard", "bootstrap"))
_COX, _CAUSES = f"{DEATH} ~ {TERMS}", f"CompetingRisks(first, cause) ~ {TERMS}"
_STATES = "Transition(start, stop, state, next) ~ arm + age"
_COUNTS = "Surv(start, stop, status) ~ arm + age"
_AGES = np.arange(20, 111)
_LIFE_TABLE = pd.DataFrame({"age": _AGES, "hazard": 1e-5 * np.exp(0.1 * _AGES)})
_of_subjects = partial(Design, options={"subject": "id"})

DESIGNS = {
    **{
        name: Design(FACTORIES[name], _COX)
        for name in (
            "beta",
            "gamma",
            "compound Poisson",
            "beta-Stacy",
            "smooth hazard",
            "lognormal mixture",
        )
    },
    **{
        name: Design(FACTORIES[name], f"{DEATH} ~ arm")
        for name in ("Dirichlet", "observable Dirichlet", "sticks", "Pólya tree", "exponential")
    },
    **{
        f"{name}, visits": Design(FACTORIES[name], f"{VISITS} ~ arm")
        for name in ("Dirichlet", "Pólya tree", "Weibull mixture")
    },
    "bootstrap, weights": Design(_BOOTSTRAP, _COX, options={"weights": "weight"}),
    "bootstrap, repeated": _of_subjects(_BOOTSTRAP, _COUNTS, infections),
    "beta, whole years": Design(_BETA, f"Surv(years, event) ~ {TERMS}"),
    "beta, late entry": Design(_BETA, f"Surv(entry, time, event) ~ {TERMS}"),
    "beta, causes": Design(_BETA, _CAUSES),
    "beta, states": _of_subjects(_BETA, _STATES, illness_and_death),
    "beta, steps": Design(_BETA, f"{DEATH} ~ tv(arm, cuts=[2, 5]) + age"),
    "beta, centres": Design(_BETA, f"{_COX} + strata(year)"),
    "beta, pairs": Design(_BETA, f"{DEATH} ~ arm + grade + strata(pair)"),
    "beta, frailty": Design(_BETA, f"{_COX} + frailty(centre)"),
    "beta, repeated": _of_subjects(_BETA, f"{_COUNTS} + frailty(id)", infections),
    "beta, named family": Design(_BETA, _COX, options={"base": "weibull"}),
    "beta, own prior": Design(
        _BETA, _COX, options={"coef_prior": {"arm": pm.Laplace.dist(0, 0.2)}}
    ),
    "own predictor": Design(_own_predictor, f"{DEATH} ~ 1"),
    "smooth hazard, visits": Design(_SMOOTH, f"{VISITS} ~ {TERMS}"),
    "smooth hazard, causes": Design(_SMOOTH, _CAUSES),
    "smooth hazard, states": _of_subjects(_SMOOTH, _STATES, illness_and_death),
    "smooth hazard, tv": Design(_SMOOTH, f"{DEATH} ~ tv(arm) + age"),
    "smooth hazard, cure": Design(_SMOOTH, _COX, options={"cure": True, "background": _LIFE_TABLE}),
}
