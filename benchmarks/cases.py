"""The data that the benchmarks run on. Frames have the columns time, event and covariates."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

_FROM_R = {
    "veteran": "with(veteran, data.frame(time, event=status, karno, age, trt))",
    "gbsg": "with(gbsg, data.frame(time=rfstime, event=status, hormon, age, size, nodes, meno))",
    "flchain": "with(flchain, data.frame(time=futime, event=death, age, "
    "sex=+(sex=='M'), kappa, free=lambda))",
}
REAL = tuple(_FROM_R)
_FROM_R |= {"rotterdam": "rotterdam", "cgd": "cgd"}


def synthetic(rows: int, covariates: int = 10, whole_days: bool = False) -> pd.DataFrame:
    """Weibull lifetimes under proportional hazards, about 30% censored."""
    rng = np.random.default_rng(rows)
    x = rng.standard_normal((rows, covariates))
    beta = np.linspace(-1, 1, covariates) / np.sqrt(max(covariates, 1))
    lifetime = 500 * (rng.standard_exponential(rows) / np.exp(x @ beta)) ** (1 / 1.3)
    limit = rng.exponential(1300, rows)
    time = np.minimum(lifetime, limit)
    frame = pd.DataFrame(x, columns=[f"x{index}" for index in range(covariates)], copy=False)
    return frame.assign(
        time=np.ceil(time) if whole_days else time, event=(lifetime <= limit).astype(int)
    )


def clustered(rows: int, clusters: int) -> pd.DataFrame:
    """Two covariates, and a normal log frailty with sd 1/2 for each `group`."""
    frame, group = synthetic(rows, 2), np.arange(rows) % clusters
    stretch = np.exp(np.random.default_rng(1).normal(0, 0.5, clusters) / 1.3)
    return frame.assign(time=frame["time"] * stretch[group], group=group)


def at_visits(frame: pd.DataFrame) -> pd.DataFrame:
    """The same subjects, seen every 100 to 200 days until they are censored."""
    gaps = np.random.default_rng(1).uniform(100, 200, (len(frame), 8))
    visits, time = np.pad(gaps.cumsum(axis=1), ((0, 0), (1, 0))), frame[["time"]].to_numpy()
    right = np.where((visits >= time) & frame[["event"]].to_numpy(bool), visits, np.inf).min(axis=1)
    seen = frame.assign(left=np.where(visits < time, visits, 0).max(axis=1), right=right)
    return seen[(seen["left"] > 0) | (right < np.inf)].drop(columns=["time", "event"])


def write(name: str, folder: Path) -> Path:
    """Write a case as CSV, so that every contender reads the same numbers."""
    path = folder / f"{name}.csv"
    if name in _FROM_R:
        script = (
            f"library(survival); write.csv({_FROM_R[name]}, commandArgs(TRUE), row.names=FALSE)"
        )
        subprocess.run(["Rscript", "-e", script, str(path)], check=True)
    else:
        synthetic(int(name.split("-")[0]), whole_days=name.endswith("tied")).to_csv(
            path, index=False
        )
    return path


def covariates_of(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if name not in ("time", "event", "left", "right")]


def formula_of(frame: pd.DataFrame) -> str:
    outcome = "Interval(left, right)" if "left" in frame else "Surv(time, event)"
    return f"{outcome} ~ {' + '.join(covariates_of(frame)) or 1}"
