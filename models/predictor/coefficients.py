"""The term of regression coefficients."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ...core.data.design import Rows
from ...core.data.survival_data import SurvivalData
from ...core.law import Variable
from ...core.likelihoods.ranks import RankLikelihood
from ...core.numerics.arrays import Array, Draws
from ...core.numerics.messages import listing
from ...core.numerics.vector_maths import add_product, dots
from ...samplers.log_density import LogDensity
from .informative import InformativePrior
from .linear import LinearPredictor, PriorChoices, Term, stratum_means
from .normal_prior import CoefficientPrior, zero_mean_prior


class Coefficients(Term):
    """βᵀx, with a β for each cause."""

    is_cox = True

    def __init__(self, data: SurvivalData) -> None:
        self.data, names = data.in_periods, data.design.coefficients
        self.names = [f"{n} ({c})" for c in data.outcome.cause_names for n in names] or names
        self.variables = {"beta": Variable({"coef": self.names}, title="coefficients")}

    def coefficients(self, draws: Draws) -> Array:
        return draws["beta"]

    def _of(self, cause: int) -> slice:
        size = len(self.data.design.coefficients)
        return slice(cause * size, (cause + 1) * size)

    def add_to(self, eta: Array, draws: Draws, rows: Rows, cause: int) -> None:
        add_product(eta, np.array(draws["beta"][:, self._of(cause)], float, order="C"), rows.design)

    def gradients(self, draws: Draws, rows: Rows, cause: int, by_row: Array) -> Draws:
        slopes = np.zeros((len(by_row), len(self.names)))
        slopes[:, self._of(cause)] = dots(by_row, rows.design)
        return {"beta": slopes}

    def prior(self, choices: PriorChoices) -> CoefficientPrior:
        """It starts at the mode that the ranks give."""
        data = self.data
        alone = LinearPredictor(data, [self], [stratum_means(data)] * len(data.risk_sets))
        ranks = [RankLikelihood(sets) for sets in data.risk_sets]
        likelihood = LogDensity(
            partial(alone.log_likelihood, by_cause=ranks), partial(alone.gradient, by_cause=ranks)
        )
        return self.prior_beside(likelihood, choices)

    def prior_beside(
        self, likelihood: LogDensity, choices: PriorChoices, peak: Array | None = None
    ) -> CoefficientPrior:
        """The prior, in the form that suits a posterior with this likelihood, from any `peak`."""
        given = self._by_coefficient("coef_prior", choices.coef_prior)
        sds = self._by_coefficient("coef_sd", choices.coef_sd)
        if isinstance(choices.coef_sd, Mapping) and (both := sorted(given.keys() & sds.keys())):
            raise ValueError(
                f"{self.names[both[0]]!r} is in both coef_sd and coef_prior. Keep one."
            )
        normal = zero_mean_prior(
            self.data, None if choices.coef_sd is None else sds, choices.within_strata, given
        )
        normal = (normal if peak is None else normal.from_point(peak)).near_the_mode(likelihood)
        if not given:
            return normal
        return InformativePrior(normal, given, self.names, likelihood, choices.has_other_terms)

    def _by_coefficient(self, argument: str, given: Any) -> dict[int, Any]:
        """A coefficient's own key comes before that of its term."""
        design, causes = self.data.design, self.data.outcome.cause_count
        if not isinstance(given, Mapping):
            return {} if given is None else dict.fromkeys(range(len(self.names)), given)
        keys = list(
            zip(self.names, design.coefficients * causes, design.term_of * causes, strict=True)
        )
        if unknown := set(given).difference(*keys):
            raise ValueError(
                f"{argument} names {listing(map(repr, unknown))}, but the terms are "
                f"{list(dict.fromkeys(design.term_of))} and the coefficients {self.names}."
            )
        return {k: given[key] for k, own in enumerate(keys) for key in own[::-1] if key in given}
