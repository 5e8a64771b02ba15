"""A quick, seeded subset of `python -m benchmarks.calibration`."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from every_model import FACTORIES
from helpers import SIGMAS, sample
from scipy import stats

from benchmarks.calibration import borrowing, coverage, histories, ranks
from benchmarks.calibration.design import Design
from benchmarks.calibration.designs import DESIGNS, HAZARD, SMOOTH
from bnpsurv.core.numerics.messages import silenced
from bnpsurv.posterior.fit import open_fit


@pytest.mark.parametrize(
    "name",
    [
        "beta",
        "two-mode coef_prior",
        "observable Dirichlet",
        "Pólya tree, intervals",
        "lognormal mixture",
        "smooth hazard, intervals and tv",
        "gamma, delayed entry and causes",
        "beta, illness and death",
    ],
)
def test_ranks_are_uniform(name):
    assert ranks.p_values(name, "bs.sample", 40)["p"].min() > 1e-4


@pytest.mark.parametrize("bug", ranks.PLANTED_BUGS)
def test_ranks_detect_a_planted_bug(bug):
    assert ranks.p_values("Pólya tree, intervals", bug, 40)["p"].min() < 1e-4


def test_cells_that_miss_a_target_are_marked():
    table = pd.DataFrame(
        {
            "covered": [0.85, 0.85, 0.93, 0.89, 0.95, 0.95],
            "at risk": [2, 50, 50, 50, 50, 50],
            "equal_arms": [False, False, True, True, False, False],
            "widening": [1, 1, 1, 1, 1.06, 1.2],
        }
    ).assign(quantity="S", fits=400, events=30, error=0.01, **{"other covered": 0.95})
    table = coverage.judged(table)
    assert table["low"].tolist() == [False, True, False, False, False, False]
    assert table["called different"].tolist() == [False, False, False, True, False, False]
    assert table["wider"].tolist() == [False] * 5 + [True]


@pytest.mark.parametrize("kind", DESIGNS)
def test_each_design_runs_and_its_truth_is_near_a_large_fit(kind):
    for design in DESIGNS[kind]:
        if design.size < 1000 and design.observation in ("exact", "rounded"):
            large = replace(design, size=1800 // (design.set_size or 1) * (design.set_size or 1))
            if design.set_size and design.models == HAZARD:  # it takes few strata
                large = replace(large, set_size=300)
            model = next(name for name in (*design.models, "Dirichlet") if name not in SMOOTH)
            frame = large.simulate(np.random.default_rng(1))
            with silenced():
                built = FACTORIES[model](large.formula(), frame, **large.options)
                fit = open_fit(sample(built, 100, curves=False))
                found = large.questions(fit, frame)
            for name, (draws, truth, time) in found.items():
                # On few events the posterior is skewed, and its sd is no measure of the error.
                if large.counts(frame, time)[0] >= 20 and time <= 1:
                    off = np.abs(draws.mean(axis=0) - truth)
                    assert (off <= SIGMAS * draws.std(axis=0) + 1e-9).all(), name


def test_default_intervals_cover_on_rare_events_and_those_of_a_following_base_do_not(monkeypatch):
    design = Design((), 200, hazard=0.01)
    assert not coverage.judged(coverage.cells("Dirichlet", design, 150))["low"].any()
    following = partial(FACTORIES["Dirichlet"], concentration=1)
    monkeypatch.setitem(coverage.FACTORIES, "Dirichlet", following)
    assert coverage.judged(coverage.cells("Dirichlet", design, 50))["low"].any()


def test_dynamic_borrowing_lets_go_of_controls_that_pooling_mistakes_for_an_effect():
    found = borrowing.successes("false positives, drift 3", 12).sum()
    # At a rate of 3%, four or more of twelve have a chance of 0.0003.
    assert (found["pooled"], found["dynamic"] < 4) == (12, True)


@pytest.mark.parametrize("name", ["rare illness", "100 subjects"])
def test_intervals_for_histories_cover(name):
    hits = histories.covered("bootstrap", name, 60).sum()
    assert stats.binom.cdf(hits.min(), 60, coverage.LEAST_COVERAGE) > 1e-4
