"""The prior of a model or of a fit, in words."""

import json
from typing import Any

import msgspec
import pandas as pd
import pymc as pm
from pytensor.graph.traversal import ancestors

from ..core import schema
from ..core.law import Law
from ..core.numerics.messages import listing, shortened
from ..models.graph.distributions import describe_distribution
from ..models.storage.reader import decode, read_record, read_tables, reading
from ..samplers.spec import LIKELIHOOD
from .fit import FitLike, open_fit

CHANGES = "bnpsurv_changes"
"""The attribute in which `sample` keeps what the user changed in the model."""


def open_model(model: Any) -> tuple[Law, dict[str, str]]:
    """The law, and the descriptions of its parameters' priors, from the model's record."""
    if schema.RECORD not in model.named_vars:
        raise TypeError("This is not a model from bs.models.")
    record = read_record(model.coords[schema.RECORD_TEXT][0])
    names = (schema.OUTCOME, schema.COLUMNS)
    stored = (model[name].get_value(borrow=True) if name in model else None for name in names)
    return decode(record, *read_tables(record, *stored)), record.notes


def law_of(model_or_fit: pm.Model | FitLike) -> Law:
    is_model = isinstance(model_or_fit, pm.Model)
    return open_model(model_or_fit)[0] if is_model else open_fit(model_or_fit).law


def changes_to(model: Any, law: Law) -> dict[str, str]:
    """The terms that the user has added, and the variables that the user has fixed."""
    own, changes = {*law.stored, LIKELIHOOD}, {}
    for term in (*model.basic_RVs, *model.potentials):
        if term.name in own:
            continue
        if term in model.free_RVs:
            changes[term.name] = describe_distribution(term)
            continue
        above = set(ancestors([term]))
        parents = [free.name for free in model.free_RVs if free in above]
        is_potential = term in model.potentials
        kind = "a Potential" if is_potential else f"observed, {describe_distribution(term)}"
        changes[term.name] = f"{kind}; it depends on {listing(parents) or 'no variable'}"
    for name in own & set(model.named_vars) - {LIKELIHOOD}:
        if model[name] not in (*model.free_RVs, *model.deterministics):
            value = model.rvs_to_values.get(model[name], model[name]).eval()
            changes[law.stored[name].title or name] = f"fixed at {shortened(str(value))}"
    return changes


def describe_prior(fit: FitLike | pm.Model) -> pd.Series:
    """The prior that a fit or a model was built with: defaults filled in, and your own terms."""
    if isinstance(fit, pm.Model):
        law, notes = open_model(fit)
        changes, is_whole = changes_to(fit, law), True
    else:
        opened = open_fit(fit)
        law, notes, attrs = opened.law, opened.notes, opened.group.attrs
        with reading():
            changes = msgspec.convert(json.loads(str(attrs.get(CHANGES, "{}"))), dict[str, str])
        is_whole = CHANGES in attrs or str(attrs.get("route", "pymc")) != "pymc"
    parts = {"formula": law.data.formula} | law.describe() | notes
    for name, text in changes.items():
        parts[f"{name} (yours)" if name in parts and not text.startswith("fixed") else name] = text
    description = _Description(parts, name="prior")
    description.attrs["is_whole"] = is_whole
    return description


class _Description(pd.Series):  # type: ignore[misc]
    """A series that prints its long entries whole."""

    def __repr__(self) -> str:
        width = max(map(len, self.index))
        lines = [f"{name:<{width}}  {text}" for name, text in self.items()]
        unknown = "PyMC's results do not record terms added to a model. Describe the model itself."
        return "\n".join(lines if self.attrs.get("is_whole", True) else [*lines, unknown])
