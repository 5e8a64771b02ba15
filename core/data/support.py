"""What each model and estimator supports. Errors that name another one are derived from this."""

from collections.abc import Collection
from typing import NamedTuple

DATA_FEATURES = {
    "intervals": "interval-censored rows",
    "entry": "delayed entry",
    "causes": "CompetingRisks",
    "offset": "offset()",
    "frailty": "frailty()",
    "regression": "covariates",
}
"""A method may also support answers: a "density", the "censoring" time's law, "covariate paths",
the jumps and conditions of a "Lévy" process, or an "own predictor"."""


class Method(NamedTuple):
    """A function that users call with data, under the name that errors give it."""

    name: str
    supports: Collection[str]


_DECLARED: list[Method] = []


def declare(name: str, supports: Collection[str]) -> Method:
    """A method that errors may recommend."""
    _DECLARED.append(Method(name, supports))
    return _DECLARED[-1]


def supporting(*features: str) -> str:
    """The names of the methods that have all these features, models first."""
    names = [name for name, supports in _DECLARED if set(features) <= set(supports)]
    return ", ".join(sorted(names, key=lambda name: ("." in name, name)))
