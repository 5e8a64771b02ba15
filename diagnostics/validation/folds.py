"""Cross-validation."""

import numbers
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pymc as pm

from ...core.data.columns import as_factor
from ...core.data.frames import Frame, FrameLike, as_pandas
from ...core.data.intake import Missing, Observations
from ...core.data.weighting import first_of_each
from ...core.numerics.arrays import Array, Seed
from ...core.numerics.messages import SamplingWarning, listing, silenced, warn
from ...core.numerics.progress import tracked
from ...posterior.description import law_of
from ...posterior.fit import open_fit
from ...posterior.sampling import sample
from .held_out import HeldOut, Predictions, clusters_of, coded, predict, read_like
from .report import Validation

_MOST_FOLDS = 100


@dataclass(frozen=True)
class _Fold:
    factory: Callable[..., pm.Model]
    formula: str
    frame: pd.DataFrame
    options: dict[str, str]
    edges: Array
    draws: int

    def __call__(self, left: Array, rows: HeldOut, seed: int) -> tuple[Predictions, str]:
        """`left` has the count of each row of the frame that is left to fit."""
        count = self.options.get("counts")
        train = (self.frame.assign(**{count: left}) if count else self.frame)[left > 0]
        try:
            with silenced():
                model = self.factory(self.formula, train, **self.options)
                fit = open_fit(sample(model, self.draws, random_seed=seed, curves=False))
                found = predict(fit, rows, coded(fit, rows), self.edges)
        except ValueError as error:
            raise ValueError(f"With one fold left out: {error}") from error
        return found, fit.group.attrs["convergence"]


def cross_validate(
    factory: Callable[..., pm.Model],
    formula: str,
    data: FrameLike,
    tau: float,
    *,
    folds: int = 10,
    groups: str | None = None,
    cause: str | int | None = None,
    given: float | None = None,
    subject: str | None = None,
    counts: str | None = None,
    weights: str | None = None,
    missing: Missing = "raise",
    draws: int = 500,
    executor: Executor | None = None,
    random_seed: Seed = None,
) -> Validation:
    """Predict each fold from a fit to the others, and score all the predictions together.

    The folds have like numbers of events, and pairs are compared within them. A subject's rows stay
    together, and so do those of a `cluster()` or a `frailty()`. The subjects of a row with a count
    are dealt among the folds.

    Parameters
    ----------
    factory
        Such as `bs.models.beta_process`; use `functools.partial` to set its prior.
    groups
        A column whose rows are to stay together instead, such as a centre.
    cause, given, subject, counts, weights, missing
        As in `validate`. The last four go to the factory too.
    draws
        For each of a fit's four chains.
    executor
        Any `concurrent.futures` executor. The result does not depend on it.

    Returns
    -------
    Validation
        As from `validate`.
    """
    if not isinstance(folds, numbers.Integral) or not 2 <= folds <= _MOST_FOLDS:
        raise ValueError(f"folds must be a whole number from 2 to {_MOST_FOLDS}, not {folds!r}.")
    named = {"subject": subject, "counts": counts, "weights": weights}
    options = {key: name for key, name in named.items() if name}
    law = law_of(factory(formula, data, **options, missing=missing))
    if counts := law.data.weighting.count_column:
        options["counts"] = counts
    with silenced():
        seen = read_like(law.data, data, missing, subject, counts, weights)
    whole, frame = HeldOut.of(law.data, seen, tau, given, cause), as_pandas(data)
    if (tau > law.data.follow_up).any():
        raise ValueError(f"tau={tau:g} is past a curve's follow-up, {law.data.follow_up.min():g}.")
    rng = np.random.default_rng(random_seed)
    held = np.zeros((folds, len(frame)), seen.outcome.counts.dtype)
    held[:, seen.positions] = _dealt(seen, _together(seen, frame, groups), folds, rng)
    if (filled := held[:, whole.positions].any(axis=1)).sum() < 2:
        raise ValueError("Cross-validation needs at least two groups of rows to leave out in turn.")
    tests = [_part(whole, own[whole.positions]) for own in held[filled]]
    run = _Fold(factory, formula, frame, options, whole.edges(law.data.outcome), draws)
    jobs = held.sum(axis=0) - held[filled], tests, rng.integers(2**63, size=len(tests)).tolist()
    done = executor.map(run, *jobs) if executor else map(run, *jobs)
    parts, verdicts = zip(*tracked(done, len(tests), "Folds"), strict=True)
    if problems := [verdict for verdict in verdicts if verdict != "passed"]:
        warn(
            f"The chains of {len(problems)} of {len(tests)} folds have not converged: "
            f"{listing(problems, 1)}. Raise draws.",
            SamplingWarning,
        )
    fold, row = np.nonzero(held[filled][:, whole.positions])
    pooled = whole[row]
    pooled = replace(
        pooled,
        outcome=replace(
            pooled.outcome, counts=np.concatenate([own.outcome.counts for own in tests])
        ),
        subject=pd.factorize(pooled.subject * folds + fold)[0],
    )
    found = Predictions(*map(np.concatenate, zip(*parts, strict=True)))._replace(fold=fold)
    return Validation.of(pooled, found, data, law.data.time_name)


def _part(whole: HeldOut, counts: Array) -> HeldOut:
    rows = whole[np.flatnonzero(counts)]
    return replace(rows, outcome=replace(rows.outcome, counts=counts[counts > 0]))


def _together(seen: Observations, frame: pd.DataFrame, groups: str | None) -> Array | None:
    """Codes of the groups that are larger than a subject, if there are any."""
    if groups is not None:
        codes = as_factor(Frame(frame).read([groups])[groups][seen.positions]).codes.astype(
            np.int64
        )
        if (codes < 0).any() or (codes != first_of_each(seen.subject, codes)[seen.subject]).any():
            raise ValueError(f"{groups!r} must have one value for each subject, and none missing.")
        return codes
    return clusters_of(seen)


def _dealt(seen: Observations, groups: Array | None, folds: int, rng: np.random.Generator) -> Array:
    """The count of each row in each fold.

    Units are dealt in the order of their events. That of their times would keep close pairs apart,
    and so raise the concordance within a fold.
    """
    outcome, unit = seen.outcome, seen.subject if groups is None else groups
    events = np.bincount(unit, outcome.status)
    order = np.lexsort((rng.random(len(events)), events))
    rounds = rng.permuted(np.tile(np.arange(folds), (-(-len(order) // folds), 1)), axis=1)
    fold = rounds.ravel()[np.argsort(order)][unit]
    turn = (np.arange(folds)[:, None] - fold) % folds
    counts = outcome.counts
    # A discounted row is one subject, and goes whole.
    is_dealt = (counts % 1 == 0) & (groups is None)
    shuffled = np.argsort(rng.random((folds, unit.max() + 1)), axis=0)[:, unit]
    spare = np.where(counts > 1, shuffled, turn) < counts % folds
    return np.where(is_dealt, counts // folds + spare, counts * (turn == 0))
