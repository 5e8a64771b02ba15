"""The samplers that go round PyMC's graph, and so do not wait for it to compile."""

from dataclasses import dataclass, field

import numpy as np

from ..core.law import GibbsLaw
from ..core.numerics.arrays import Array, Draws, batches
from ..core.numerics.compiling import in_threads
from ..core.numerics.progress import tracked
from ..core.numerics.streams import new_stream
from ..models.graph.callback import LogDensity
from ..posterior.evaluate import MOST_VALUES
from . import independence
from .spec import CoefficientPrior, ModelSpec

_BATCH_ROWS = 200_000
_SWEEPS_PER_TASK = 10


@dataclass(frozen=True)
class Run:
    chains: int
    draws: int
    tune: int | None
    rng: np.random.Generator
    cores: int | None
    progressbar: bool


@dataclass(frozen=True)
class Sampled:
    """Arrays that start with (chain, draw)."""

    route: str
    posterior: Draws
    stats: Draws = field(default_factory=dict)


class Target:
    """The posterior of a spec's few parameters: whitened coefficients, then logs of the others."""

    def __init__(self, spec: ModelSpec, run: Run) -> None:
        self.law, self.hyperpriors, self.run = spec.law, spec.hyperpriors, run
        prior = spec.coefficients or CoefficientPrior(np.zeros((0, 0)), np.zeros(0), np.zeros(0))
        self.basis, self.sd = prior.basis, prior.sd
        centres = [prior.centre for prior in self.hyperpriors.values()]
        self.start = np.append(prior.start, np.log(centres))
        self._density = LogDensity(
            self.law.log_likelihood, self.law.gradient, list(self.hyperpriors)
        )

    def values(self, points: Array) -> Draws:
        size = len(self.sd)
        beta = {"beta": np.einsum("...j,kj->...k", points[..., :size], self.basis)} if size else {}
        logs = np.moveaxis(np.clip(points[..., size:], -100, 100), -1, 0)
        return beta | dict(zip(self.hyperpriors, np.exp(logs), strict=True))

    def _log_prior(self, points: Array) -> Array:
        total = -0.5 * ((points[:, : len(self.sd)] / self.sd) ** 2).sum(axis=1)
        for prior, logs in zip(self.hyperpriors.values(), points.T[len(self.sd) :], strict=True):
            total = total + prior(logs)
        return total

    def log_density(self, points: Array) -> Array:
        values = self.values(points)

        def evaluate(part: slice) -> Array:
            with np.errstate(all="ignore"):
                return self.law.log_likelihood({name: v[part] for name, v in values.items()})

        # A few draws at a time share each pass over the design matrix, and the scratch memory.
        parts = batches(len(points), max(_BATCH_ROWS // len(self.law.data), 8))
        results = in_threads(evaluate, parts, self.run.cores)
        total = np.concatenate(list(tracked(results, len(parts), "Sampling", self.run.progressbar)))
        return np.nan_to_num(total + self._log_prior(points), nan=-np.inf, neginf=-np.inf)

    def with_gradient(self, point: Array) -> Array:
        size, state = len(self.sd), self.values(point)
        with np.errstate(all="ignore"):
            result = self._density(state)
        result[0] += self._log_prior(point[None])[0]
        result[1 : size + 1] = result[1 : size + 1] @ self.basis - point[:size] / self.sd**2
        for index, (name, prior) in enumerate(self.hyperpriors.items(), start=size):
            with np.errstate(invalid="ignore"):
                rise = np.diff(prior(point[index] + np.array([-1e-5, 1e-5])))[0] / 2e-5
            result[index + 1] = result[index + 1] * state[name] + np.nan_to_num(
                rise, posinf=0, neginf=0
            )
        return result


def sample_marginal(spec: ModelSpec, run: Run) -> Sampled | None:
    """Draws for a law whose curve is integrated out; None where NUTS is needed."""
    if spec.law.data.design.clusters:
        return None
    seeds = {"path_seed": run.rng.standard_normal((run.chains, run.draws))}
    target = Target(spec, run)
    if not len(target.start):
        return Sampled("exact", seeds)
    proposal = independence.laplace(target.with_gradient, target.start)
    chains = proposal and independence.sample(
        target.log_density, proposal, run.chains, run.draws, run.rng
    )
    if not chains:
        return None
    stats = {"lp": chains.log_density, "log_weight": chains.log_weight, "accepted": chains.accepted}
    return Sampled("independence", target.values(chains.points) | seeds, stats)


def sample_gibbs(spec: ModelSpec, law: GibbsLaw, run: Run) -> Sampled:
    """Each chain has its own stream, so the draws do not depend on the threads."""
    tune = 0 if law.independent else law.tune if run.tune is None else run.tune
    streams = [new_stream(run.rng) for _ in range(run.chains)]
    centres = {name: np.array(prior.centre) for name, prior in spec.hyperpriors.items()}
    states = [law.start(centres, stream) for stream in streams]
    size = run.chains * run.draws * sum(np.size(value) for value in states[0].values())
    if size > MOST_VALUES:
        raise ValueError(
            f"The draws would take {size * 8e-9:.1f} GB; the limit is {MOST_VALUES * 8e-9:.0f} GB. "
            "Ask for fewer draws, or use a smaller depth or truncation."
        )
    kept = {k: np.empty((run.chains, run.draws, *np.shape(v))) for k, v in states[0].items()}

    def advance(task: tuple[int, slice]) -> None:
        chain, steps = task
        for step in range(steps.start - tune, steps.stop - tune):
            states[chain] = law.sweep(states[chain], streams[chain], spec.hyperpriors)
            for name, value in states[chain].items() if step >= 0 else ():
                kept[name][chain, step] = value

    rounds = batches(tune + run.draws, _SWEEPS_PER_TASK)
    for steps in tracked(rounds, len(rounds), "Sampling", run.progressbar):
        list(in_threads(advance, [(chain, steps) for chain in range(run.chains)], run.cores))
    together = {name: values.reshape(-1, *values.shape[2:]) for name, values in kept.items()}
    for name in law.derived:
        values = law.derive(name, together)
        kept[name] = values.reshape(run.chains, run.draws, *values.shape[1:])
    return Sampled("exact" if law.independent else "gibbs", kept)
