"""Cox models whose baseline cumulative hazard is a Lévy process."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from ...core.data.frames import Frame
from ...core.data.survival_data import SurvivalData, read
from ...samplers.spec import UserPrior
from ..graph.assembly import add_marginal, add_record, new_model, require_double_precision
from ..predictor.coefficients import add_coefficients
from .custom import CustomProcess
from .defaults import hazard_spec
from .law import HazardLaw
from .processes import BetaProcess, CompoundPoisson, GammaProcess, LevyProcess


def neutral_to_the_right(
    formula: str,
    data: Any,
    *,
    process: LevyProcess | CustomProcess,
    coef_sd: Any = None,
    reference: Any = None,
    frailty_sd: Any = None,
    subject: str | None = None,
    missing: str = "raise",
) -> Any:
    """A Cox model S_i(t) = S(t)^exp(η_i), with any Lévy process as the prior of the baseline.

    The baseline is integrated out, so the model has no time bins and is exact under ties.

    Parameters
    ----------
    formula
        Such as "Surv(time, event) ~ age + arm + strata(site)". The outcome may have entry times
        or be `CompetingRisks`, and the terms may include `offset(x)` and `frailty(cluster)`.
    data
        A pandas or polars frame, or a dict of arrays.
    process
        One of `bs.processes`.
    coef_sd
        The sd of a zero-mean normal prior on each coefficient, in its covariate's own units: a
        number, or a mapping by term. The default is weak, and free of units and of coding.
    reference
        The covariates of the default curve, at which a prior of yours describes the baseline,
        such as `{"age": 60}`. The default is the mean row, without outliers.
    frailty_sd
        A `.dist()` for the sd of the normal log frailties. The default is HalfNormal(1).
    subject
        The column that ties a subject's start-stop rows together.
    missing
        "raise", or "drop" to leave out rows with missing values.

    Returns
    -------
    pymc.Model
    """
    found = read(
        formula,
        data,
        model="This model",
        supports=HazardLaw.supports,
        missing=missing,
        subject=subject,
    )
    if frailty_sd is not None and not found.design.clusters:
        raise ValueError("frailty_sd needs a frailty(cluster) term in the formula.")
    return hazard_model(found, process, coef_sd, reference, frailty_sd)


def beta_process(
    formula: str,
    data: Any,
    *,
    concentration: Any = None,
    base: Any = None,
    **options: Any,
) -> Any:
    """A Cox model with Hjort's beta process on the baseline cumulative hazard.

    Parameters
    ----------
    concentration
        The weight of the base, as a number of subjects at risk: a number, a `.dist()` to learn
        it, or a `bs.processes.Piecewise` function of time. Set neither this nor `base` to get
        the reference prior; beside a base of yours, the default is 1/2.
    base
        The prior mean of the baseline: a frozen `scipy.stats` distribution, or "exponential",
        "weibull" or "lognormal" to learn its parameters. Beside a concentration of yours, the
        default is a hazard with up to five steps that follows the data.
    **options
        `coef_sd`, `reference`, `frailty_sd`, `subject` and `missing`; see `neutral_to_the_right`.
    """
    return neutral_to_the_right(formula, data, process=BetaProcess(concentration, base), **options)


def gamma_process(
    formula: str,
    data: Any,
    *,
    concentration: Any = None,
    base: Any = None,
    **options: Any,
) -> Any:
    """A Cox model with Kalbfleisch's gamma process on −log S. See `beta_process`."""
    return neutral_to_the_right(formula, data, process=GammaProcess(concentration, base), **options)


def compound_poisson(
    formula: str,
    data: Any,
    *,
    rate: Any = None,
    jump: tuple[Any, Any] | None = None,
    base: Any = None,
    **options: Any,
) -> Any:
    """A Cox model whose baseline cumulative hazard is a compound Poisson process.

    Parameters
    ----------
    rate
        Jumps per unit of time, or a `.dist()`. Without it they arrive so that the prior mean is
        `base`.
    jump
        The shapes (a, b) of the jumps' beta distribution; b may be a `.dist()`. The posterior
        tends to (1 + a) times the truth, so the default is a = 1 / rows and b = 1/2.
    base, **options
        As in `beta_process`.
    """
    if jump is not None and (not isinstance(jump, tuple | list) or len(jump) != 2):
        raise ValueError(f"jump must be the two shapes of a beta distribution, not {jump!r}.")
    a, b = jump or (None, None)
    return neutral_to_the_right(formula, data, process=CompoundPoisson(rate, a, b, base), **options)


def proportional_hazards(
    formula: str,
    data: Any,
    predictor: Any,
    *,
    process: LevyProcess | CustomProcess | None = None,
    subject: str | None = None,
    missing: str = "raise",
) -> None:
    """Add the marginal likelihood of a Cox model to the current `pm.Model`.

    Parameters
    ----------
    formula
        The outcome and any strata, such as "Surv(time, event) ~ strata(site)".
    predictor
        Any PyTensor vector η, with an entry for each row of `data`. A process with your own
        settings describes the baseline at η = 0, so centre it then. Its draws are stored as
        "predictor"; pass draws for new rows to the functionals as `newdata=bs.Predictor(draws)`.
    process
        The default is `bs.processes.BetaProcess()`.
    """
    require_double_precision()
    model = pm.modelcontext(None)
    if model.prefix or "path_seed" in model.named_vars:
        raise ValueError("proportional_hazards goes once into a model that has no name.")
    supports = {"regression", "entry"}
    found = read(
        formula,
        data,
        model="proportional_hazards",
        supports=supports,
        missing=missing,
        subject=subject,
    )
    if found.design.coefficients:
        raise ValueError("Put the covariates in the predictor; this formula takes only strata().")
    rows = len(Frame(data).read(found.syntax.columns[:1])[found.syntax.columns[0]])
    predictor = pt.as_tensor(predictor)
    if predictor.ndim != 1 or predictor.type.shape[0] not in (None, rows):
        raise ValueError(
            f"The predictor needs one entry for each of the {rows:,} rows, but has the shape "
            f"{predictor.type.shape}."
        )
    spec = hazard_spec(found, process or BetaProcess(), external=True)[0]
    model.add_coord("row", found.positions)
    kept = pt.specify_shape(predictor, rows)[found.positions]
    add_record(spec)
    add_marginal(spec, {"predictor": pm.Deterministic("predictor", kept, dims="row")})


def hazard_model(
    data: SurvivalData,
    process: Any,
    coef_sd: Any = None,
    reference: Any = None,
    frailty_sd: Any = None,
) -> Any:
    spec, notes = hazard_spec(data, process, coef_sd, reference)
    inputs = {}
    with new_model() as model:
        if spec.coefficients:
            inputs["beta"] = add_coefficients(spec.coefficients, spec.law.coords["coef"])
        if data.design.clusters:
            given = pm.HalfNormal.dist(1.0) if frailty_sd is None else frailty_sd
            prior = UserPrior("frailty_sd", pt.as_tensor(given))
            notes["frailty_sd"] = str(prior)
            model.add_coord("cluster", spec.law.coords["cluster"])
            sd = model.register_rv(prior.dist(), "frailty_sd")
            effects = sd * pm.Normal("frailty_z", dims="cluster")
            inputs["frailty"] = pm.Deterministic("frailty", effects, dims="cluster")
        add_marginal(spec, inputs)
        add_record(spec, notes)
    spec.attach(model)
    return model
