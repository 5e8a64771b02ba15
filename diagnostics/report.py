"""The verdict of a Bernstein–von Mises check, from effect sizes against fixed thresholds."""

import html
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from ..core.numerics.arrays import Array
from .bvm.curve_limit import CurveLimit

THRESHOLDS = {
    "shift": (0.4, 0.8, "is {:.2g} standard errors from the classical estimate"),
    "scale": (1.2, 1.4, "has {:.2g} times the classical standard error"),
    "tv": (0.2, 0.35, "is {:.2g} from its normal limit in total variation"),
    "ks": (0.17, 0.32, "is {:.2g} from its normal limit in Kolmogorov distance"),
    "mahalanobis": (0.15, 0.3, "are {:.2g} from their joint limit in Kolmogorov distance"),
    "drift": (0.4, 0.8, "drifts {:.2g} standard errors from the classical curve"),
    "clock": (0.3, 0.55, "has a variance that is off by {:.0%} of the limit's"),
    "increments": (0.2, 0.4, "has increments with a correlation of {:.2g}"),
    "coupling": (0.25, 0.45, "keeps a correlation of {:.2g} with a coefficient"),
    "supremum": (1.2, 1.45, "has a simultaneous band {:.2g} times as wide as the limit's"),
}
"""For each effect size: where it is doubtful, where it fails, and what it means.

A shift of 0.4 standard errors takes a 95% interval's coverage to 93%, and one of 0.8 to 87%.
"""
_RATIOS = ("scale", "supremum")
_SHOWN = {"float_format": "{:.3g}".format, "max_rows": 30}


@dataclass(frozen=True, repr=False)
class Report:
    """Whether credible intervals can be read as confidence intervals.

    `verdict` is "holds", "doubtful" or "fails". `obstacles` lists why the theorem cannot be
    applied, in which case the verdict is never "holds". `coefficients`, `joint` and `curve` hold
    the effect sizes that decide it; `functionals` is for reading, as a median moves in steps.
    For `smooth_hazard`, each curve is judged by its RMST.
    """

    coefficients: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=["shift", "scale", "tv", "ks"])
    )
    joint: dict[str, float] = field(default_factory=dict)
    curve: pd.DataFrame = field(default_factory=pd.DataFrame)
    functionals: pd.DataFrame = field(default_factory=pd.DataFrame)
    obstacles: list[str] = field(default_factory=list)
    reference: str = ""
    advice: dict[str, str] = field(default_factory=dict)
    draws: dict[str, Array] = field(default_factory=dict)
    limits: dict[str, CurveLimit] = field(default_factory=dict)
    time_name: str = "time"
    is_smoothed: bool = False

    @property
    def _areas(self) -> list[tuple[str, str, Any]]:
        """What stands for curves that a prior smooths, and that cannot follow the steps."""
        rows = self.functionals.iterrows() if self.is_smoothed else ()
        return [
            ("curve", f"The {what} of {name!r}", row)
            for (name, what), row in rows
            if what.startswith("RMST")
        ]

    @cached_property
    def _findings(self) -> list[tuple[int, str, str]]:
        """The grade (1 doubtful, 2 fails), the part, and the words for each large effect."""
        rows = self.coefficients.iterrows()
        subjects = [("coefficients", f"The posterior of {name}", row) for name, row in rows]
        subjects += [("coefficients", "The coefficients", self.joint)] * (len(subjects) > 1)
        if self.is_smoothed and (subjects or self._areas):
            subjects += self._areas
        else:
            subjects += [
                ("curve", f"The curve {name!r}", row) for name, row in self.curve.iterrows()
            ]
        findings = []
        for part, subject, values in subjects:
            for name, (doubtful, fails, words) in THRESHOLDS.items():
                if name in values:
                    value = values[name]
                    size = max(value, 1 / max(value, 1e-300)) if name in _RATIOS else abs(value)
                    if not size <= doubtful:
                        finding = f"{subject} {words.format(value)}."
                        findings.append((1 + (size > fails), part, finding))
        return sorted(findings, key=lambda finding: -finding[0])

    @property
    def parts_at_fault(self) -> list[str]:
        return list(dict.fromkeys(part for _, part, _ in self._findings))

    @property
    def applies(self) -> bool:
        return not self.obstacles

    @property
    def verdict(self) -> str:
        worst = max([int(not self.applies), *(grade for grade, _, _ in self._findings)])
        return ("holds", "doubtful", "fails")[worst]

    @property
    def reasons(self) -> list[str]:
        """In plain words: what stands in the way, what was found, and what to try."""
        if self.verdict == "holds":
            return [
                "The posterior agrees with the classical limit: "
                "credible intervals can be read as confidence intervals.",
                *["That is for coefficients and RMST. S(t) is smoothed, and has no such limit."]
                * self.is_smoothed,
            ]
        found = [words for _, _, words in self._findings]
        more = [f"{len(found) - 8} more effects are too large; see the tables."] * (len(found) > 8)
        advice = [self.advice[part] for part in self.parts_at_fault if part in self.advice]
        return [*self.obstacles, *found[:8], *more, *advice]

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {
            name.title(): getattr(self, name) for name in ("coefficients", "curve", "functionals")
        }
        hidden = ["shift_floor", "scale_floor", "ks_floor"]
        return {k: t.drop(columns=hidden, errors="ignore") for k, t in tables.items() if len(t)}

    def _heading(self) -> str:
        against = f" (against {self.reference})" if self.reference else ""
        return f"Bernstein–von Mises: {self.verdict}{against}"

    def __repr__(self) -> str:
        tables = [f"\n{name}\n{t.to_string(**_SHOWN)}" for name, t in self._tables().items()]
        return "\n".join([self._heading(), *(f"- {reason}" for reason in self.reasons), *tables])

    def _repr_html_(self) -> str:
        reasons = "".join(f"<li>{html.escape(reason)}</li>" for reason in self.reasons)
        tables = "".join(
            f"<h5>{name}</h5>{t.to_html(**_SHOWN)}" for name, t in self._tables().items()
        )
        return f"<div><h4>{html.escape(self._heading())}</h4><ul>{reasons}</ul>{tables}</div>"
