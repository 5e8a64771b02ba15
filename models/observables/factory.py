"""The factory of the Dirichlet process on the observables."""

import pymc as pm

from ...core.bases.choice import BaseChoice, choose_base
from ...core.bases.pseudo_events import RULE
from ...core.data.frames import FrameLike
from ...core.data.intake import Missing, read
from ...core.data.support import declare
from ...core.parameters import Learnable
from ...samplers.spec import ModelSpec
from ..cautions import refuse_learning_from_fractions, warn_without_events
from ..graph.assembly import build_model
from ..graph.priors import LearnedPriors
from .law import ObservableLaw, ReferenceObservableLaw, ReferenceSettings, Settings

_OBSERVABLE = declare("observable_dirichlet", ObservableLaw.supports)


def observable_dirichlet(
    formula: str,
    data: FrameLike,
    *,
    concentration: Learnable | None = None,
    base: BaseChoice | None = None,
    censoring_base: BaseChoice | None = None,
    counts: str | None = None,
    weights: str | None = None,
    missing: Missing = "raise",
) -> pm.Model:
    """A Dirichlet process on what is observed, (Z, Δ), mapped back to the lifetime.

    It gives `bs.survival` and `bs.censoring_survival`, and with `CompetingRisks` also
    `bs.cumulative_incidence`. `concentration` and `base` are as in `dirichlet_process`;
    `censoring_base` is the same for the censoring time. `counts` is as in `neutral_to_the_right`.
    """
    found = read(formula, data, _OBSERVABLE, missing, counts=counts, weights=weights)
    learned, bases = LearnedPriors(), []
    warn_without_events(found)
    if all(value is None for value in (concentration, base, censoring_base)):
        settings = ReferenceSettings(RULE)
        return build_model(ModelSpec(ReferenceObservableLaw(found, settings)))
    for given, name, seen in (
        (base, "base", found.outcome),
        (censoring_base, "censoring_base", found.outcome.swapped()),
    ):
        chosen = choose_base(given, seen.crude_rate(), name)
        chosen.check(seen, found.positions)
        learned.add_base(chosen)
        bases.append(chosen.to_record())
    weight = learned.number_or_prior("concentration", concentration, 1.0)
    law = ObservableLaw(found, Settings(weight, *bases))
    refuse_learning_from_fractions(found, law.learned)
    return build_model(ModelSpec(law, dict(learned)))
