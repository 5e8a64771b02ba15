"""Cox models whose baseline cumulative hazard is a Lévy process."""

from collections.abc import Mapping, Sequence

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ...core.bases.choice import BaseChoice
from ...core.data.frames import Frame, FrameLike
from ...core.data.intake import Missing, read
from ...core.data.support import Method, declare
from ...core.data.survival_data import SurvivalData
from ...core.law import PATH_SEED
from ...core.parameters import Learnable, Piecewise
from ..graph.assembly import add_law, build_model
from ..predictor.custom import CustomTerm, inputs_of
from ..predictor.given_prior import CoefPrior
from ..predictor.linear import PriorChoices
from ..predictor.regression import ReferenceRow, regression_for
from .custom import CustomProcess
from .defaults import hazard_spec
from .law import HazardLaw
from .processes import BetaProcess, CompoundPoisson, GammaProcess, LevyProcess

_ANY, _BETA, _GAMMA, _COMPOUND = (
    declare(name, HazardLaw.supports)
    for name in ("neutral_to_the_right", "beta_process", "gamma_process", "compound_poisson")
)
_IN_A_MODEL = declare("proportional_hazards", {"regression", "entry", "fractions", "own predictor"})


def neutral_to_the_right(
    formula: str,
    data: FrameLike,
    *,
    process: LevyProcess | CustomProcess,
    coef_sd: float | Mapping[str, float] | None = None,
    coef_prior: CoefPrior | None = None,
    reference: ReferenceRow | None = None,
    frailty_sd: TensorVariable | None = None,
    terms: Sequence[CustomTerm] = (),
    counts: str | None = None,
    weights: str | None = None,
    subject: str | None = None,
    missing: Missing = "raise",
) -> pm.Model:
    """A Cox model S_i(t) = S(t)^exp(η_i), with any Lévy process as the prior of the baseline.

    The baseline is integrated out, so the model has no time bins and is exact under ties.

    Parameters
    ----------
    formula
        Such as "Surv(time, event) ~ age + arm + strata(site)". The outcome may have entry times
        or be `CompetingRisks` or `Transition`, and the terms may include `offset(x)`,
        `frailty(cluster)` and `tv(x, cuts=[…])`.
    data
        A pandas or polars frame, or a dict of arrays.
    process
        One of `bs.processes`, or an instance of your own subclass.
    coef_sd
        The sd of a zero-mean normal prior on each coefficient, in its covariate's own units: a
        number, or a mapping by term. The default is weak, and free of units and of coding.
    coef_prior
        Any continuous PyMC `.dist()` of one number for each of some terms or coefficients, as in
        `{"arm": pm.Normal.dist(-0.2, 0.1)}`, or one for all. The rest keep their own prior.
    reference
        The covariates of the default curve, at which a prior of yours describes the baseline,
        such as `{"age": 60}`. The default is the mean row, without outliers.
    frailty_sd
        A `.dist()` for the sd of the normal log frailties. The default is HalfNormal(1).
    terms
        Further terms of the log hazard, as instances of your subclasses of `bs.CustomTerm`.
    counts
        The column that says how many subjects each row stands for. A fraction raises the row's
        likelihood to that power, and 0 leaves the row out.
    weights
        An error: sampling and propensity weights are not counts, and need `bayesian_bootstrap`.
    subject
        The column that ties a subject's start-stop rows together. Repeated events need a
        `frailty()` of that column too.
    missing
        "raise", or "drop" to leave out rows with missing values.
    """
    found = _read(formula, data, _ANY, terms, counts, weights, subject, missing)
    return hazard_model(
        found, process, PriorChoices(coef_sd, frailty_sd, coef_prior), reference, terms
    )


def beta_process(
    formula: str,
    data: FrameLike,
    *,
    concentration: Learnable | Piecewise | None = None,
    base: BaseChoice | None = None,
    coef_sd: float | Mapping[str, float] | None = None,
    coef_prior: CoefPrior | None = None,
    reference: ReferenceRow | None = None,
    frailty_sd: TensorVariable | None = None,
    terms: Sequence[CustomTerm] = (),
    counts: str | None = None,
    weights: str | None = None,
    subject: str | None = None,
    missing: Missing = "raise",
) -> pm.Model:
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
    coef_sd, coef_prior, reference, frailty_sd, terms, counts, weights, subject, missing
        As in `neutral_to_the_right`.
    """
    process = BetaProcess(concentration, base)
    found = _read(formula, data, _BETA, terms, counts, weights, subject, missing)
    return hazard_model(
        found, process, PriorChoices(coef_sd, frailty_sd, coef_prior), reference, terms
    )


def gamma_process(
    formula: str,
    data: FrameLike,
    *,
    concentration: Learnable | Piecewise | None = None,
    base: BaseChoice | None = None,
    coef_sd: float | Mapping[str, float] | None = None,
    coef_prior: CoefPrior | None = None,
    reference: ReferenceRow | None = None,
    frailty_sd: TensorVariable | None = None,
    terms: Sequence[CustomTerm] = (),
    counts: str | None = None,
    weights: str | None = None,
    subject: str | None = None,
    missing: Missing = "raise",
) -> pm.Model:
    """A Cox model with Kalbfleisch's gamma process on −log S. See `beta_process`."""
    process = GammaProcess(concentration, base)
    found = _read(formula, data, _GAMMA, terms, counts, weights, subject, missing)
    return hazard_model(
        found, process, PriorChoices(coef_sd, frailty_sd, coef_prior), reference, terms
    )


def compound_poisson(
    formula: str,
    data: FrameLike,
    *,
    rate: Learnable | None = None,
    jump: tuple[float | None, Learnable | None] | None = None,
    base: BaseChoice | None = None,
    coef_sd: float | Mapping[str, float] | None = None,
    coef_prior: CoefPrior | None = None,
    reference: ReferenceRow | None = None,
    frailty_sd: TensorVariable | None = None,
    terms: Sequence[CustomTerm] = (),
    counts: str | None = None,
    weights: str | None = None,
    subject: str | None = None,
    missing: Missing = "raise",
) -> pm.Model:
    """A Cox model whose baseline cumulative hazard is a compound Poisson process.

    Parameters
    ----------
    rate
        Jumps per unit of time, or a `.dist()`. Without it they arrive so that the prior mean is
        `base`.
    jump
        The shapes (a, b) of the jumps' beta distribution; b may be a `.dist()`. The posterior
        tends to (1 + a) times the truth, so the default is a = 1 / rows and b = 1/2.
    base, coef_sd, coef_prior, reference, frailty_sd, terms, counts, weights, subject, missing
        As in `beta_process`.
    """
    if jump is not None and (not isinstance(jump, tuple | list) or len(jump) != 2):
        raise ValueError(f"jump must be the two shapes of a beta distribution, not {jump!r}.")
    process = CompoundPoisson(rate, *jump or (None, None), base)
    found = _read(formula, data, _COMPOUND, terms, counts, weights, subject, missing)
    return hazard_model(
        found, process, PriorChoices(coef_sd, frailty_sd, coef_prior), reference, terms
    )


def proportional_hazards(
    formula: str,
    data: FrameLike,
    predictor: TensorVariable,
    *,
    process: LevyProcess | CustomProcess | None = None,
    counts: str | None = None,
    weights: str | None = None,
    subject: str | None = None,
    missing: Missing = "raise",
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
    counts, weights, subject, missing
        As in `neutral_to_the_right`.
    """
    model = pm.modelcontext(None)
    if model.prefix or PATH_SEED in model.named_vars:
        raise ValueError("proportional_hazards goes once into a model that has no name.")
    found = read(formula, data, _IN_A_MODEL, missing, subject, counts=counts, weights=weights)
    if found.design.coefficients:
        raise ValueError("Put the covariates in the predictor; this formula takes only strata().")
    rows = len(Frame(data).read(found.syntax.columns[:1])[found.syntax.columns[0]])
    predictor = pt.as_tensor(predictor)
    if predictor.ndim != 1 or predictor.type.shape[0] not in (None, rows):
        raise ValueError(
            f"The predictor needs one entry for each of the {rows:,} rows, but has the shape "
            f"{predictor.type.shape}."
        )
    choices = PriorChoices(supplied=pt.specify_shape(predictor, rows)[found.positions])
    regression = regression_for(found, None, (), external=True)
    add_law(hazard_spec(found, process or BetaProcess(), regression, choices))


def _read(
    formula: str,
    data: FrameLike,
    method: Method,
    terms: Sequence[CustomTerm],
    counts: str | None,
    weights: str | None,
    subject: str | None,
    missing: Missing,
) -> SurvivalData:
    return read(formula, data, method, missing, subject, inputs_of(terms), counts, weights)


def hazard_model(
    data: SurvivalData,
    process: LevyProcess | CustomProcess,
    choices: PriorChoices,
    reference: ReferenceRow | None = None,
    terms: Sequence[CustomTerm] = (),
) -> pm.Model:
    choices.require_terms(data)
    regression = regression_for(data, reference, terms, external=False)
    return build_model(hazard_spec(data, process, regression, choices))
