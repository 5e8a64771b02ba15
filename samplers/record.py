"""The file format: a law as two numeric tables and one JSON text, all in `constant_data`.

`docs/file-format.md` describes it. Reading builds only the classes listed here, and formulas pass
the allow-list of `core.syntax` before they are evaluated.
"""

import json
import zlib
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.base import Family
from ..core.curves import Reach
from ..core.data import SurvivalData
from ..core.design import Design
from ..core.outcomes import NO_ENTRY, Outcome
from ..core.processes import BetaProcess, BetaStacyProcess, CompoundPoisson, GammaProcess
from ..core.risk_sets import RiskSets
from ..core.syntax import Syntax
from ..core.terms import Terms
from .laws.exponential import ExponentialLaw
from .laws.hazard import HazardLaw
from .laws.law import Law
from .laws.mixture import MixtureLaw
from .laws.observable import ObservableLaw
from .laws.sticks import AtomLaw
from .laws.tree import TreeLaw
from .paths import draw_path
from .streams import path_keys

FORMAT_VERSION = 2
PATH_ALGORITHM = 1
RECORD, OUTCOME, COLUMNS = "bnpsurv_record", "bnpsurv_outcome", "bnpsurv_columns"
OUTCOME_FIELDS = ("entry", "time", "upper", "status", "subject", "position")

_LAWS: dict[str, type[Law]] = {
    law.name: law
    for law in (HazardLaw, ObservableLaw, TreeLaw, AtomLaw, MixtureLaw, ExponentialLaw)
}


def encode(law: Law, notes: dict[str, str]) -> tuple[str, Array, Array]:
    """The JSON text, the outcome table and the table of columns. `notes` describe other priors."""
    data, outcome = law.data, law.data.outcome
    fields = (outcome.entry, outcome.time, outcome.upper, outcome.status)
    outcomes = np.array([*fields, data.subject, data.positions], dtype=float)
    columns = np.empty((len(data.columns), len(data)))
    levels: dict[str, Any] = {}
    for row, (name, column) in zip(columns, data.columns.items(), strict=True):
        is_factor = isinstance(column, pd.Categorical)
        row[:] = column.codes if is_factor else column
        levels[name] = column.categories.tolist() if is_factor else None
    record = {
        "format": FORMAT_VERSION,
        "law": law.name,
        "prior": law.to_record(),
        "notes": notes,
        "formula": data.formula,
        "names": data.syntax.columns,
        "regression": bool(data.design.terms.covariates),
        "levels": levels,
        "causes": outcome.causes,
        "coefficients": data.design.coefficients,
        "design_spread": np.sqrt(np.diag(data.design.covariance)).tolist(),
        "checksum": _checksum(outcomes, columns),
    }
    if "path_seed" in law.variables:
        record["paths"] = {"algorithm": PATH_ALGORITHM, "check": path_check_values()}
    return json.dumps(record), outcomes, columns


def read_record(text: str) -> dict[str, Any]:
    try:
        record = json.loads(text)
        version = int(record["format"])
    except (ValueError, TypeError, KeyError):
        raise ValueError("The fit's record of its model is damaged.") from None
    if version > FORMAT_VERSION:
        raise ValueError(
            f"The fit has format version {version}, and this release of bnpsurv reads up to "
            f"version {FORMAT_VERSION}. Upgrade bnpsurv."
        )
    if version == 1 and record["law"] == MixtureLaw.name:  # version 1 had this one prior
        record["prior"] |= {"spread_shape": 2.0, "spread_scale": record["prior"]["spread"] ** 2 / 4}
    return record


def check_tables(record: dict[str, Any], outcomes: Array, columns: Array) -> None:
    if _checksum(outcomes, columns) != record["checksum"]:
        raise ValueError(
            "The data in the fit is not the data that its model was built from. pm.set_data does "
            "not work on these models, and constant_data must stay whole; build a new model."
        )


def decode(record: dict[str, Any], outcomes: Array, columns: Array) -> Law:
    syntax = Syntax.parse(record["formula"], record["names"])
    held = {
        name: row if levels is None else pd.Categorical.from_codes(row.astype(int), levels)
        for row, (name, levels) in zip(columns, record["levels"].items(), strict=True)
    }
    status, subject, positions = outcomes[3:].astype(np.int64)
    outcome = Outcome(outcomes[0], outcomes[1], outcomes[2], status, tuple(record["causes"]))
    design = Design(Terms(syntax, record["regression"]), held, positions)
    spread = np.sqrt(np.diag(design.covariance))
    if design.coefficients != record["coefficients"] or not np.allclose(
        spread, record["design_spread"], rtol=1e-6, atol=0
    ):
        raise ValueError("The formula no longer gives the covariates that the fit was made with.")
    data = SurvivalData(record["formula"], syntax, outcome, held, design, subject, positions)
    return _LAWS[record["law"]].from_record(data, record["prior"])


def _checksum(*tables: Array) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(table, dtype="<f8").ravel().data) for table in tables]


@cache
def path_check_values() -> list[float]:
    """Sums over a few paths on fixed data, which take every branch of the path algorithm."""
    time = np.array([1.0, 2, 2, 3, 4, 5, 6, 6])
    outcome = Outcome(np.full(8, NO_ENTRY), time, time, np.array([1, 1, 1, 0, 1, 0, 1, 1]))
    sets, base = RiskSets(outcome, np.zeros(8, np.int64), 1), Family("exponential", 4.0)
    keys = path_keys(np.arange(8.0), 0, 0)
    eta = np.outer(np.arange(8.0), np.linspace(-0.2, 0.2, 8))
    processes = [kind(2.0, base) for kind in (BetaProcess, GammaProcess, BetaStacyProcess)]
    values = []
    for process in (*processes, *(CompoundPoisson(None, a, 1.0, base) for a in (0.01, 0.5, 2.0))):
        jumps = draw_path(process, {}, keys, sets, 0, eta, Reach(0, 8), np.ones(8))[0]
        values.append(float(np.log1p(jumps.size) @ jumps.time))
    return values


def paths_reproduce(record: dict[str, Any]) -> bool:
    """Whether this release draws the same paths as the one that made the record."""
    paths = record.get("paths")
    return paths is None or (
        paths["algorithm"] == PATH_ALGORITHM
        and np.allclose(paths["check"], path_check_values(), rtol=1e-9, atol=0)
    )
