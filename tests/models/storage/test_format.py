import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from helpers import quick, sample, with_record
from saved_fits.make import CASES, MISREAD_IN_VERSION_2, answers

import bnpsurv as bs
from bnpsurv.core.record import encode
from bnpsurv.core.schema import FORMAT_VERSION
from bnpsurv.posterior.fit import open_fit

SAVED = Path(__file__).parents[2] / "saved_fits"
FILES = sorted(SAVED.glob("*/*.nc"))


@pytest.mark.filterwarnings("ignore:Nobody is at risk")
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_saved_fits_give_the_answers_they_gave(path):
    fit = xr.load_datatree(path)
    np.testing.assert_allclose(answers(path.stem, fit), fit["answers"]["values"], rtol=1e-8)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.quick
def test_a_record_is_written_with_the_keys_and_values_that_were_saved(name):
    fit = xr.load_datatree(SAVED / f"format_{FORMAT_VERSION}" / f"{name}.nc")
    opened, saved = open_fit(fit), json.loads(fit["constant_data"]["bnpsurv_record_json"].item())
    written = json.loads(encode(opened.law, opened.notes, opened.marginals)[0])
    for record in (
        written,
        saved,
    ):  # these two are computed, and are checked to rounding on opening
        record.update(
            design_spread=len(record["design_spread"]), paths=list(record.get("paths", ()))
        )
    assert written == saved


@pytest.mark.parametrize("name", ["square", "unidentified"])
def test_a_fit_opens_though_its_input_would_now_be_refused(name, veteran):
    with pytest.raises(ValueError, match=r"would not do what it seems|No risk set"):
        bs.models.beta_process(MISREAD_IN_VERSION_2[name], veteran)
    fit = xr.load_datatree(SAVED / "format_2" / f"{name}.nc")
    assert bs.describe_prior(fit)["formula"] == MISREAD_IN_VERSION_2[name]


def test_a_formula_that_was_misread_is_shown_as_it_was_fitted():
    fit = xr.load_datatree(SAVED / "format_2" / "nested.nc")
    assert bs.describe_prior(fit)["formula"] == "Surv(time, status) ~ celltype / karno"


def test_every_case_has_a_saved_fit():
    assert {path.stem for path in SAVED.glob(f"format_{FORMAT_VERSION}/*.nc")} >= set(CASES)
    assert {path.stem for path in SAVED.glob("format_2/*.nc")} >= set(MISREAD_IN_VERSION_2)


@pytest.mark.parametrize(("version", "shape", "share"), [(1, 2, 1 / 4), (2, 1, 1 / 50)])
def test_a_saved_mixture_keeps_the_prior_it_was_fitted_with(version, shape, share):
    fit = xr.load_datatree(SAVED / f"format_{version}" / "mixture.nc")
    spread = json.loads(fit["constant_data"]["bnpsurv_record_json"].item())["prior"]["spread"]
    expected = f"InverseGamma({shape}, {share * spread**2:.4g})"
    assert bs.describe_prior(fit)["atom_spread²"] == expected


def test_a_new_process_gives_identical_answers(veteran, tmp_path):
    formula = "Surv(time, status) ~ bs(age, df=3) + poly(karno, 2) + C(prior) + strata(trt)"
    process = bs.processes.CustomProcess(lambda t, x: np.exp(-x), 0.01)
    fit = quick(bs.models.neutral_to_the_right(formula, veteran, process=process))
    fit.to_netcdf(tmp_path / "fit.nc")
    query = "bs.rmst(fit, 300, bs.datasets.load('veteran').iloc[::40]).values.tolist()"
    script = "import sys, xarray as xr, bnpsurv as bs\n"
    script += f"fit = xr.load_datatree(sys.argv[1]); print({query})"
    printed = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "fit.nc"],
        capture_output=True,
        check=True,
        cwd=tmp_path,
    )
    assert json.loads(printed.stdout) == bs.rmst(fit, 300, veteran.iloc[::40]).values.tolist()


def test_newer_and_foreign_files_are_refused(veteran_fit):
    with pytest.raises(ValueError, match="not a fit of a bnpsurv model"):
        bs.survival(xr.DataTree.from_dict({"posterior": veteran_fit["posterior"].to_dataset()}))
    with pytest.raises(TypeError, match="whole result"):
        bs.survival(veteran_fit["posterior"].to_dataset())
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        bs.survival(with_record(veteran_fit, format=99))


def test_a_formula_in_a_file_cannot_run_code(veteran_fit, tmp_path):
    formula = f"Surv(time, status) ~ karno + age + trt + I(open('{tmp_path}/ran', 'w'))"
    with pytest.raises(ValueError, match="not allowed"):
        bs.survival(with_record(veteran_fit, formula=formula))
    assert not (tmp_path / "ran").exists()


def test_paths_of_another_algorithm_are_redrawn_with_a_notice(veteran_fit):
    with pytest.warns(bs.SamplingWarning, match="redrawn from the same posterior"):
        bs.survival(with_record(veteran_fit, paths={"algorithm": 1, "check": [1.0] * 6}), 10)


def test_changed_data_or_cut_parameters_are_refused(leukemia, veteran_fit):
    with pytest.raises(ValueError, match="cut or reordered along 'coef'"):
        bs.survival(veteran_fit.sel(coef=["age", "karno", "trt"]))
    with bs.models.beta_process("Surv(weeks, relapse)", leukemia) as model:
        pm.set_data({"bnpsurv_outcome": model["bnpsurv_outcome"].get_value() * 2})
    with pytest.raises(ValueError, match="set_data"):
        sample(model)


def test_the_file_holds_no_unused_column_or_subject_name_and_does_not_grow_with_draws_times_rows(
    tmp_path,
):
    frame = bs.diagnostics.Scenario(coefficients=(0.5,)).simulate(2000, 1)
    frame = frame.assign(name=[f"patient {row}" for row in range(2000)], note="secret")
    sample(bs.models.beta_process("Surv(time, event) ~ x1", frame, subject="name")).to_netcdf(
        tmp_path / "fit.nc"
    )
    content = (tmp_path / "fit.nc").read_bytes()
    assert b"patient" not in content
    assert b"secret" not in content
    assert len(content) < 2000 * 2000 * 8 / 50
