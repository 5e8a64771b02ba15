"""Which terms a regression has, and the reference row at which its baseline is described."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from ...core import schema
from ...core.data.design import Rows
from ...core.data.frames import Frame, FrameLike
from ...core.data.survival_data import SurvivalData
from ...core.numerics.arrays import WIDEST_PREDICTOR, Array, counted_quantile
from ...core.numerics.messages import listing
from .coefficients import Coefficients
from .custom import Custom, CustomTerm, SavedTerm, saved_term
from .frailty import Frailty, TerminalFrailty
from .linear import Term
from .supplied import Supplied

type ReferenceRow = FrameLike | Sequence[float] | Array
Estimate = Annotated[list[schema.Finite], Meta(max_length=40_000)]


class Regression(schema.Part, frozen=True, kw_only=True):
    """The predictor's part of a law's settings. With `external`, the user's model supplies η."""

    reference: schema.ByCoefficient
    reference_offset: schema.Finite
    external: bool
    reference_inputs: schema.ByCoefficient = msgspec.field(default_factory=list)
    terms: Annotated[tuple[SavedTerm, ...], Meta(max_length=100)] = ()

    def reference_rows(self, data: SurvivalData) -> Rows:
        """One for each stratum."""
        covariates = np.array(self.reference)
        return data.design.rows_at(covariates, self.reference_offset, self.reference_inputs)

    def reference_in_words(self, data: SurvivalData) -> str:
        if data.design.by_stratum:
            return "each stratum's mean row"
        names = [*data.design.coefficients, *data.design.terms.columns("input")]
        pairs = zip(names, [*self.reference, *self.reference_inputs], strict=True)
        return ", ".join(f"{name} = {value:.4g}" for name, value in pairs)


def terms_of(data: SurvivalData, settings: Regression) -> list[Term]:
    sizes = len(settings.reference), len(settings.reference_inputs)
    if sizes != (len(data.rows.design), len(data.rows.inputs)):
        raise ValueError("its reference row does not match its coefficients")
    frailty = [Frailty(data)] if data.design.clusters else []
    has_terminal = frailty and 0 < len(data.repeated) < data.outcome.cause_count
    return [
        *([Coefficients(data)] if data.design.coefficients else ()),
        *frailty,
        *([TerminalFrailty(data, frailty[0])] if has_terminal else ()),
        *([Supplied(data)] if settings.external else ()),
        *(Custom(data, saved, settings.reference_inputs) for saved in settings.terms),
    ]


def regression_for(
    data: SurvivalData, reference: ReferenceRow | None, own: Sequence[CustomTerm], external: bool
) -> Regression:
    if (spread := np.ptp(data.rows.offset)) > 2 * WIDEST_PREDICTOR:
        raise ValueError(
            f"The offset varies by {spread:.3g}, and is added to the log hazard. If it is a rate "
            "or an exposure, write offset(log(…))."
        )
    covariates, offset, inputs = _reference_row(data, reference)
    return Regression(
        reference=covariates.tolist(),
        reference_offset=offset,
        external=external,
        reference_inputs=inputs.tolist(),
        terms=tuple(saved_term(term, data) for term in own),
    )


def _reference_row(
    data: SurvivalData, reference: ReferenceRow | None
) -> tuple[Array, float, Array]:
    """The covariates, the offset, and the inputs of the user's terms at which η is 0."""
    design, offset = data.design, data.design.mean_offset
    inputs = np.array([counted_quantile(x, design.counts, 0.5) for x in data.rows.inputs])
    if reference is None:
        return design.centre, offset, inputs
    if design.by_stratum:
        raise ValueError(
            "With an effect that differs by stratum, each baseline is at its stratum's mean row. "
            "Leave reference unset, and pass new data to get the curve at other covariates."
        )
    if len(design.cuts):
        raise ValueError(
            "With an effect in steps, the baseline is at the mean row. Leave reference unset, and "
            "pass new data to get the curve at other covariates."
        )
    if isinstance(reference, list | tuple | np.ndarray):
        row = np.array(reference, dtype=float)
        if row.shape != design.mean.shape or not np.isfinite(row).all():
            raise ValueError(f"reference needs a finite number for each of {design.coefficients}.")
        return row, offset, inputs
    frame = Frame(reference)
    if unknown := set(frame.names) - data.columns.keys():
        raise ValueError(f"reference names {listing(map(repr, unknown))}, which the formula lacks.")
    given = frame.read(frame.names)
    if any(len(column) != 1 for column in given.values()):
        raise ValueError("reference must be one row.")
    # Strata and offsets need not be named: any stratum will do, and the offset keeps its mean.
    needed = design.terms.columns("covariates", "input")
    optional = set(design.terms.columns("strata", "offset")) - set(needed)
    rows = design.code({name: data.columns[name][:1] for name in optional} | given, 1)
    named = given.keys() >= set(design.terms.columns("offset"))
    return rows.design[:, 0], float(rows.offset[0]) if named else offset, rows.inputs[:, 0]
