"""Dirichlet processes: on the lifetime, and on the observables."""

from typing import Any

from ...core.bases.choice import choose_base
from ...core.bases.distributions import Minimum
from ...core.bases.pseudo_events import RULE
from ...core.data.survival_data import SurvivalData, read
from ...samplers.spec import ModelSpec
from .. import cautions
from ..graph.assembly import Learned, add_marginal, add_record, new_model
from ..levy.factory import hazard_model
from ..levy.processes import BetaStacyProcess
from ..sticks.factory import atom_model
from .law import ObservableLaw, ReferenceObservableLaw


def dirichlet_process(
    formula: str, data: Any, *, concentration: Any = None, base: Any = None, missing: str = "raise"
) -> Any:
    """A Dirichlet process on the lifetime's distribution, for each group.

    Under right censoring and delayed entry the draws are exact and independent. With intervals
    they come from a Gibbs sampler, and are stored as sticks: so many that the chance of any
    observation lying beyond them is under 1e-6.

    Parameters
    ----------
    formula
        Such as "Surv(time, event) ~ arm" or "Interval(left, right) ~ 1".
    concentration
        The weight of the base in subjects: a number, or a `.dist()` to learn it. With
        intervals, a value below 1 is not neutral. Set neither this nor `base` to get the
        reference prior; beside a base of yours, the default is 1.
    base
        The prior mean: a frozen `scipy.stats` distribution, or a family's name to learn it. Beside
        a concentration of yours, the default is a hazard with up to five steps; with intervals,
        the best-fitting Weibull.
    """
    found = read(
        formula, data, model="dirichlet_process", supports={"entry", "intervals"}, missing=missing
    )
    if not found.outcome.has_intervals:
        if isinstance(concentration, tuple) or hasattr(concentration, "breaks"):
            raise ValueError("For a concentration that changes with time, use BetaStacyProcess.")
        concentration = 1.0 if concentration is None and base is not None else concentration
        return hazard_model(found, BetaStacyProcess(concentration, base))
    return atom_model(found, concentration, base, None)


def observable_dirichlet(
    formula: str,
    data: Any,
    *,
    concentration: Any = None,
    base: Any = None,
    censoring_base: Any = None,
    missing: str = "raise",
) -> Any:
    """A Dirichlet process on what is observed, (Z, Δ), mapped back to the lifetime.

    It gives `bs.survival` and `bs.censoring_survival`, and with `CompetingRisks` also
    `bs.cumulative_incidence`. `concentration` and `base` are as in `dirichlet_process`;
    `censoring_base` is the same for the censoring time.
    """
    found = read(
        formula,
        data,
        model="observable_dirichlet",
        supports=ObservableLaw.supports,
        missing=missing,
    )
    if all(value is None for value in (concentration, base, censoring_base)):
        spec = ModelSpec(ReferenceObservableLaw(found, RULE))
    else:
        spec = _observable_spec(found, concentration, base, censoring_base)
    cautions.warn_without_events(found)
    with new_model() as model:
        add_marginal(spec)
        add_record(spec)
    spec.attach(model)
    return model


def _observable_spec(
    data: SurvivalData, concentration: Any, base: Any, censoring_base: Any
) -> ModelSpec:
    learned, parts = Learned(), []
    for given, name, seen in (
        (base, "base", data.outcome),
        (censoring_base, "censoring_base", data.outcome.swapped()),
    ):
        parts.append(choose_base(given, seen.crude_rate(), name))
        parts[-1].check(seen, data.positions)
        learned.add_base(parts[-1])
    weight = learned.number_or_prior(
        "concentration", 1.0 if concentration is None else concentration
    )
    return ModelSpec(ObservableLaw(data, weight, Minimum(*parts)), dict(learned))
