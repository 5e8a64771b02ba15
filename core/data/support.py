"""What each model and estimator supports. Errors that name another one are derived from this."""

from collections.abc import Collection
from typing import NamedTuple

DATA_FEATURES = {
    "states": "Transition",
    "intervals": "interval-censored rows",
    "entry": "delayed entry",
    "intervals after entry": "interval-censored rows with delayed entry",
    "steps": "tv() with cuts",
    "smooth effects": "tv() without cuts",
    "causes": "CompetingRisks",
    "offset": "offset()",
    "frailty": "frailty()",
    "regression": "covariates",
    "fractions": "counts that are fractions",
    "weights": "weights=",
    "cluster": "cluster()",
}
"""A method may also support answers: a "density", the "censoring" time's law, "covariate paths",
the jumps and conditions of a "Lévy" process, an "own predictor", or "extrapolation"."""
RANKED_FEATURES = DATA_FEATURES.keys() - {"intervals", "intervals after entry", "smooth effects"}
"""Those that a model built on risk sets can take."""

_NOT_COUNTS = (
    " Sampling weights, propensity weights and clusters need a robust spread, which a likelihood "
    "does not give. If a row stands for several identical subjects, or is to be discounted, pass "
    "counts= instead: a count of 10 is ten times the evidence, and a weight of 10 is not."
)
_ADVICE = {
    "smooth effects": " In a Cox model with jumps, write steps, as in tv(x, cuts=[90, 180]).",
    "weights": _NOT_COUNTS,
    "cluster": f"{_NOT_COUNTS} For the effect within a cluster, write frailty() in a Cox model.",
}


class Method(NamedTuple):
    """A function that users call with data, under the name that errors give it."""

    name: str
    supports: Collection[str]


_DECLARED: list[Method] = []


def declare(name: str, supports: Collection[str]) -> Method:
    """A method that errors may recommend."""
    _DECLARED.append(Method(name, supports))
    return _DECLARED[-1]


def refuse_unsupported(method: Method, features: Collection[str]) -> None:
    for feature, name in DATA_FEATURES.items():
        if feature in features and feature not in method.supports:
            raise ValueError(
                f"{method.name} does not support {name}. These do: {supporting(feature)}."
                f"{_ADVICE.get(feature, '')}"
            )


def supporting(*features: str) -> str:
    """The names of the methods that have all these features, models first."""
    names = [name for name, supports in _DECLARED if set(features) <= set(supports)]
    return ", ".join(sorted(names, key=lambda name: ("." in name, name)))
