"""A quick, seeded subset of `python -m benchmarks.calibration`."""

import pandas as pd
import pytest

from benchmarks.calibration import coverage, ranks


@pytest.mark.parametrize(
    "name", ["beta", "observable Dirichlet", "Pólya tree, intervals", "lognormal mixture"]
)
def test_ranks_are_uniform(name):
    assert ranks.p_values(name, "bs.sample", 40)["p"].min() > 1e-4


@pytest.mark.parametrize("bug", ranks.PLANTED_BUGS)
def test_ranks_detect_a_planted_bug(bug):
    assert ranks.p_values("Pólya tree, intervals", bug, 40)["p"].min() < 1e-4


def test_a_cell_that_covers_too_rarely_is_marked():
    table = pd.DataFrame(
        {"size": [50, 200, 200, 200], "covered": [340, 340, 372, 400], "fits": 400}
    )
    table = coverage.judged(table, 0.93)
    assert table["low"].tolist() == [False, True, False, False]
    assert table["high"].tolist() == [False, False, False, True]


@pytest.mark.parametrize("model", ["beta", "Pólya tree"])
def test_default_intervals_cover(model):
    table = coverage.judged(coverage.cells(model, coverage.scenarios(model)[1], 200, 40), 0.93)
    assert not table["low"].any()
