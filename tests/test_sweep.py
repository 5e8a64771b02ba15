"""The speed sweep must leave out no public function or model."""

import inspect

import pytest

import bnpsurv as bs
from benchmarks.sweep.designs import DESIGNS
from benchmarks.sweep.jobs import ONCE, QUERIES

pytestmark = pytest.mark.quick


def test_every_function_has_a_job():
    public = {
        name
        for module in (bs, bs.diagnostics)
        for name in module.__all__
        if inspect.isfunction(getattr(module, name))
    }
    assert public - {key.split(",")[0] for key in QUERIES | ONCE} == {"sample", "hide_progress"}


def test_every_factory_has_a_design():
    used = {getattr(own.factory, "func", own.factory).__name__ for own in DESIGNS.values()}
    assert set(bs.models.__all__) - used == {"proportional_hazards"}  # which `_own_predictor` calls
