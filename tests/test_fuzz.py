"""No text runs as code, and what is damaged or too large is refused in words. See `fuzz.py`."""

import json
import subprocess
import sys
from pathlib import Path

import formulaic.materializers.base
import formulaic.parser.parser
import fuzz
import pytest
from helpers import intake

import bnpsurv as bs

HERE = Path(__file__).parent


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.parametrize(("kind", "count"), [("formulas", 3000), ("fits", 500)])
def test_every_case_is_answered_or_refused_within_the_caps(kind, count):
    command = [sys.executable, HERE / "fuzz.py", kind, str(count), "0"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    tally = json.loads(ran.stdout)
    assert tally["failed"] == 0, ran.stderr
    assert min(tally["answered"], tally["refused"]) > count / 20


def test_the_fuzzer_sees_text_that_formulaic_evaluates():
    script = (
        "import sys, formulaic, fuzz, pandas; sys.addaudithook(fuzz.watch); "
        "formulaic.model_matrix(f'I(x == {fuzz.MARK!r})', pandas.DataFrame({'x': [1.0]}))"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=HERE)
    assert "TextWasCompiled" in ran.stderr


def test_formulaic_evaluates_nothing_and_parses_only_the_intercept(veteran, monkeypatch):
    parser, parsed = formulaic.parser.parser.DefaultFormulaParser, set()
    original = parser.get_tokens_from_formula

    def noting(self, formula, **options):
        parsed.add(formula)
        return original(self, formula, **options)

    monkeypatch.setattr(parser, "get_tokens_from_formula", noting)
    monkeypatch.delattr(formulaic.materializers.base, "stateful_eval")
    terms = "bs(age, df=4) + C(celltype, Treatment('large')) * log(karno) + diagtime:strata(trt)"
    assert len(intake(f"Surv(time, status) ~ {terms}", veteran).design.coefficients) == 13
    assert parsed == {"1"}


def test_text_that_looks_like_code_is_a_level_like_any_other(veteran, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    levels = ["\\", "`", '\'`\', __import__("os").mkdir("zq7mark"), \'', "{other}"]
    frame = veteran.assign(celltype=[levels[row % 4] for row in range(len(veteran))])
    found = bs.diagnostics.cox(f"Surv(time, status) ~ {fuzz.ESCAPE}", frame)
    expected = bs.diagnostics.cox("Surv(time, status) ~ I(celltype != '{other}')", frame)
    assert found.coef == expected.coef
    assert not list(tmp_path.iterdir())
