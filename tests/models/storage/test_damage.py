"""A fit that is not whole is refused, with the reason."""

import json
from pathlib import Path

import arviz as az
import dask.array
import numpy as np
import pytest
import xarray as xr
from fuzz import rewritten

import bnpsurv as bs

pytestmark = pytest.mark.quick

SAVED = Path(__file__).parents[2] / "saved_fits"


def load(name):
    fit = xr.load_datatree(SAVED / "format_2" / f"{name}.nc")
    return fit, json.loads(fit["constant_data"]["bnpsurv_record_json"].item())


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("beta", lambda r: r.update(law="other"), "unknown model 'other'"),
        ("beta", lambda r: r.pop("causes"), "missing required field `causes`"),
        ("beta", lambda r: r["prior"].pop("reference"), "missing required field `reference`"),
        ("beta", lambda r: r["prior"].update(reference=[0.0]), "reference row"),
        ("beta", lambda r: r["prior"]["process"].update(name="other"), "process.name"),
        ("beta", lambda r: r["prior"]["process"].update(concentration=np.nan), "concentration"),
        ("beta", lambda r: r.update(formula="Surv(time, status) ~ age"), "does not give"),
        ("beta", lambda r: r.update(notes=[[]] * 600_000), "too large"),
        ("sticks", lambda r: r["prior"].update(truncation=3e8), "truncation"),
        ("sticks", lambda r: r["prior"].update(truncation=300_000_000), "<= 30000"),
        ("sticks", lambda r: r.update(law="exponential", prior={"shape": 1, "rate": 1}), "suit"),
        ("tree", lambda r: r["prior"].update(depth=40), "depth"),
        ("custom", lambda r: r["prior"]["process"]["log_factor"][0].pop(), "length >= 4921"),
        ("scipy_base", lambda r: r["prior"]["process"]["base"].update(name="test"), "not a cont"),
        (
            "scipy_base",
            lambda r: r["prior"]["process"]["base"].update(name="kstwo", parameters={"n": 1e9}),
            "at most 1,000",
        ),
    ],
)
def test_a_damaged_record(name, change, message):
    fit, record = load(name)
    change(record)
    with pytest.raises(ValueError, match=f"The fit is damaged.*{message}"):
        bs.survival(rewritten(fit, record), 5)


@pytest.mark.parametrize("text", ["", "{", "[]", "null", '{"format": "2"}', "[" * 100_000])
def test_a_record_that_is_not_one(text):
    fit, _ = load("beta")
    fit["constant_data"] = (
        fit["constant_data"].to_dataset().assign_coords(bnpsurv_record_json=[text])
    )
    with pytest.raises(ValueError, match="The fit is damaged"):
        bs.survival(fit, 5)


@pytest.mark.parametrize(
    ("table", "row", "value", "message"),
    [
        ("outcome", 0, 1e6, "entry times"),
        ("outcome", 1, np.nan, "times are impossible"),
        ("outcome", 3, 7, "event codes"),
        ("outcome", 4, 1e12, "subjects"),
        ("columns", 1, 99, "codes of levels"),
    ],
)
def test_tables_that_the_kernels_could_not_survive(table, row, value, message):
    fit, record = load("beta")
    fit["constant_data"][f"bnpsurv_{table}"].values[row, 0] = value
    with pytest.raises(ValueError, match=f"The fit is damaged.*{message}"):
        bs.survival(rewritten(fit, record | {"checksum": "mend"}), 5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"moves": [[0, 1], [0, 2], [1, 9]]}, "moves are wrong"),
        ({"moves": [[0, 1], [0, 2]]}, "moves do not match"),
        ({"moves": [[0, 1], [0, 2], [2, 1]]}, "wrong state"),
        ({"states": []}, "moves are wrong"),
    ],
)
def test_damaged_states(change, message):
    fit = xr.load_datatree(SAVED / "format_8" / "states.nc")
    record = json.loads(fit["constant_data"]["bnpsurv_record_json"].item())
    with pytest.raises(ValueError, match=f"The fit is damaged.*{message}"):
        bs.state_occupancy(rewritten(fit, record | change), 5)


def test_huge_tables_on_disk_are_not_loaded():
    fit, _ = load("gamma")
    tables = fit["constant_data"].to_dataset().drop_dims("bnpsurv_row")
    lazy = dask.array.zeros((6, 10**12), chunks=-1)
    fit["constant_data"] = tables.assign(bnpsurv_outcome=(("bnpsurv_field", "bnpsurv_row"), lazy))
    with pytest.raises(ValueError, match="tables are too large"):
        bs.survival(fit, 5)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "missing"), (1e300, "must be within")])
def test_impossible_draws(value, message):
    fit, _ = load("beta")
    fit["posterior"]["beta"].values[0, 0, 0] = value
    with pytest.raises(ValueError, match=message):
        bs.survival(fit, 5)


@pytest.mark.parametrize("dims", [("chain", "draw"), "chain", "draw"])
@pytest.mark.parametrize("keepdims", [False, True])
def test_a_mean_is_not_a_draw(veteran_fit, dims, keepdims):
    for fit in (veteran_fit, load("dirichlet")[0], load("tree")[0]):
        with pytest.raises(ValueError, match="These are not draws"):
            bs.survival(fit.mean(dims, keepdims=keepdims), 5)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_error_on_arviz_thinning_says_how_to_thin(veteran_fit):
    for part in (az.thin(veteran_fit, factor=5), az.extract(veteran_fit)):
        with pytest.raises(TypeError, match=r"fit\.sel\(draw=slice"):
            bs.survival(part, 5)
