"""The samplers that go round PyMC's graph, and so do not wait for it to compile."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from ..core.law import PATH_SEED, GibbsLaw, Law
from ..core.numerics.arrays import LARGEST_RESULT, Array, Draws, batches, select_draws
from ..core.numerics.compiling import cores_for, in_threads
from ..core.numerics.progress import tracked
from ..core.numerics.streams import new_stream
from . import hamiltonian, independence
from .log_density import LogDensity
from .shrunk_target import ShrunkTarget
from .spec import CompiledPrior, ModelSpec, ShrunkPrior

_BATCH_ROWS = 400_000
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


class _Target:
    """The posterior of a law's few parameters, on the free vectors of their priors in turn."""

    def __init__(self, law: Law, priors: list[CompiledPrior], run: Run) -> None:
        self.law, self.priors, self.run = law, priors, run
        self._ends = np.cumsum([len(prior.start) for prior in priors])[:-1]
        self._density = LogDensity(law.log_likelihood, law.gradient, law.learned)

    def _split(self, points: Array) -> Iterator[tuple[CompiledPrior, Array]]:
        return zip(self.priors, np.split(points, self._ends, axis=-1), strict=True)

    def values(self, points: Array) -> Draws:
        return {k: v for prior, z in self._split(points) for k, v in prior.values(z).items()}

    def _log_prior(self, points: Array) -> Array:
        return np.sum([prior.log_density(z) for prior, z in self._split(points)], axis=0)

    def log_density(self, points: Array) -> Array:
        values = self.values(points)

        def evaluate(part: slice) -> Array:
            with np.errstate(all="ignore"):
                return self.law.log_likelihood(select_draws(values, part))

        # A few draws at a time share each pass over the design matrix, and the scratch memory.
        parts = batches(len(points), max(_BATCH_ROWS // len(self.law.data.in_periods), 3))
        results = in_threads(evaluate, parts, self.run.cores)
        total = np.concatenate(list(tracked(results, len(parts), "Sampling", self.run.progressbar)))
        return np.nan_to_num(total + self._log_prior(points), nan=-np.inf, neginf=-np.inf)

    def with_gradient(self, point: Array) -> Array:
        with np.errstate(all="ignore"):
            both = self._density(self.values(point))
            pairs = zip(self._split(point), np.split(both[1:], self._ends), strict=True)
            slopes = [prior.gradient(z, slope) for (prior, z), slope in pairs]
        return np.hstack([both[0] + self._log_prior(point), *slopes])

    def proposals(self) -> Iterator[independence.Proposal | None]:
        """The curvature at the mode would mislead for a standardised prior, so it comes second."""
        start = np.hstack([prior.start for prior in self.priors])
        free = np.hstack([[not own.is_standardised] * len(own.start) for own in self.priors])
        if not free.all():
            lift = np.eye(len(start))[free]

            def in_the_rest(z: Array) -> Array:
                return self.with_gradient(start * ~free + z @ lift)[np.append(True, free)]

            centre, root = start.copy(), np.eye(len(start))
            if free.any() and (found := independence.laplace(in_the_rest, start[free])):
                centre[free], root[np.ix_(free, free)] = found.centre, found.root
            yield independence.Proposal.near_normal(centre, root)
        yield independence.laplace(self.with_gradient, start)


def sample_directly(spec: ModelSpec, run: Run) -> Sampled | None:
    """None where a prior needs PyMC's samplers, or no point of positive density was found."""
    if isinstance(spec.law, GibbsLaw):
        return _sample_gibbs(spec, spec.law, run)
    priors = [prior for prior in spec.priors if isinstance(prior, CompiledPrior)]
    shrunk = [prior for prior in spec.priors if isinstance(prior, ShrunkPrior)]
    if len(priors) + len(shrunk) < len(spec.priors):
        return None
    seeds = {PATH_SEED: run.rng.standard_normal((run.chains, run.draws))}
    if shrunk:
        return _sample_hamiltonian(spec.law, priors, shrunk, seeds, run)
    if not priors:
        return Sampled("exact", seeds)
    target = _Target(spec.law, priors, run)
    tries = (
        independence.sample(target.log_density, own, run.chains, run.draws, run.rng)
        for own in target.proposals()
        if own
    )
    chains = next(filter(None, tries), None)
    if not chains:
        return _sample_hamiltonian(spec.law, priors, [], seeds, run)
    stats = {"lp": chains.log_density, "log_weight": chains.log_weight, "accepted": chains.accepted}
    return Sampled("independence", target.values(chains.points) | seeds, stats)


def _sample_hamiltonian(
    law: Law, others: list[CompiledPrior], shrunk: list[ShrunkPrior], seeds: Draws, run: Run
) -> Sampled | None:
    cores, tune = cores_for(run.cores), hamiltonian.TUNE if run.tune is None else run.tune
    with ThreadPoolExecutor(cores) as pool:
        target = ShrunkTarget(law, others, shrunk, pool, cores)
        _refuse_large_result(3 * run.chains * run.draws * target.size, "fewer clusters or strata")
        if not target.prepare():
            return None
        found = hamiltonian.sample(target, run.chains, run.draws, tune, run.rng, run.progressbar)
    if not found:
        return None
    values = target.values(found.points.reshape(-1, target.size))
    posterior = {k: v.reshape(run.chains, run.draws, *v.shape[1:]) for k, v in values.items()}
    stats = {
        "lp": found.log_density,
        "acceptance_rate": found.acceptance,
        "diverging": found.diverging,
    }
    return Sampled("hamiltonian", posterior | seeds, stats)


def _refuse_large_result(size: int, remedy: str) -> None:
    if size > LARGEST_RESULT:
        raise ValueError(
            f"The draws would take {size * 8e-9:.1f} GB; the limit is {LARGEST_RESULT * 8e-9:.0f} "
            f"GB. Ask for fewer draws, or use {remedy}."
        )


def _sample_gibbs(spec: ModelSpec, law: GibbsLaw, run: Run) -> Sampled:
    """Each chain has its own stream, so the draws do not depend on the threads."""
    tune = 0 if law.independent else law.tune if run.tune is None else run.tune
    streams = [new_stream(run.rng) for _ in range(run.chains)]
    states, hyperpriors = [law.start(spec.centres, own) for own in streams], spec.log_hyperpriors
    size = run.chains * run.draws * sum(np.size(value) for value in states[0].values())
    _refuse_large_result(size, "a smaller depth or truncation")
    kept = {k: np.empty((run.chains, run.draws, *np.shape(v))) for k, v in states[0].items()}

    def advance(task: tuple[int, slice]) -> None:
        chain, steps = task
        for step in range(steps.start - tune, steps.stop - tune):
            states[chain] = law.sweep(states[chain], streams[chain], hyperpriors)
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
