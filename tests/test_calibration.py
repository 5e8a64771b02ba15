"""A quick, seeded subset of `python -m benchmarks.calibration`."""

import pytest

from benchmarks.calibration import coverage, ranks


@pytest.mark.parametrize(
    "name", ["beta", "observable Dirichlet", "Pólya tree", "lognormal mixture"]
)
def test_ranks_are_uniform(name):
    assert min(ranks.p_values(name, "bs.sample", 40).values()) > 1e-4


def test_ranks_detect_a_planted_bug():
    assert min(ranks.p_values("Pólya tree", "planted bug", 40).values()) < 1e-4


@pytest.mark.parametrize("model", ["beta", "Pólya tree"])
def test_default_intervals_cover(model):
    table = coverage.judged(coverage.cells(model, coverage.scenarios(model)[1], 200, 40), 0.93)
    assert table["fits"].min() == 40
    assert not table["low"].any()
