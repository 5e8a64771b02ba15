"""Coverage of occupancies, times in states and mean counts."""

import zlib
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd

import bnpsurv as bs
from bnpsurv.core.numerics.messages import silenced
from tests.every_model import FACTORIES

from .coverage import IN_STEP, OPTIONS

TIMES = np.array([0.1, 0.5, 1.0])
ALL = ("beta", "bootstrap", "smooth hazard")
_ROWS_FOR_THE_TRUTH = 4_000_000


@dataclass(frozen=True)
class Histories:
    """Subjects start in state 0 or 1, and are followed to time 1 unless they drop out.

    Each move is a source, a target, a cumulative hazard at time 1, and a Weibull shape. A move from
    0 to 0 is a repeated event. With `reset`, the clock starts again at each move. A gamma frailty
    of this `variance` multiplies the first `frail` moves. Every second subject has the `effect`.
    """

    models: tuple[str, ...]
    size: int
    moves: tuple[tuple[int, int, float, float], ...]
    dropout: float = 0.5
    reset: bool = False
    variance: float = 0.0
    frail: int = 1
    effect: float | None = None
    start: tuple[float, int] | None = None
    ill_at_first: float = 0.0

    @property
    def repeats(self):
        return self.moves[0][:2] == (0, 0)

    def simulate(self, rng, x=None):
        source, target, total, shape = map(np.array, zip(*self.moves, strict=True))
        who, parts = np.arange(self.size), []
        x = who % 2 if x is None else np.full(self.size, x)
        rates = np.tile(total.astype(float), (self.size, 1))
        rates[:, 0] *= np.exp((self.effect or 0.0) * x)
        if self.variance:
            rates[:, : self.frail] *= rng.gamma(1 / self.variance, self.variance, (self.size, 1))
        limit = (rng.standard_exponential(self.size) / (self.dropout + 1e-12)).clip(max=1)
        now, state = np.zeros(self.size), np.zeros(self.size, int)
        if self.ill_at_first:
            state += rng.random(self.size) < self.ill_at_first
        while len(who):
            origin = now[:, None] * self.reset
            falls = rng.standard_exponential((len(who), len(total))) / (rates[who] + 1e-100)
            ends = origin + ((now[:, None] - origin) ** shape + falls) ** (1 / shape)
            ends = np.where(source == state[:, None], ends.clip(now[:, None] * (1 + 1e-8)), np.inf)
            move, end = ends.argmin(axis=1), ends.min(axis=1)
            seen = end < limit[who]
            later = np.where(seen, target[move], state)
            row = {"id": who, "x": x[who], "start": now, "stop": np.minimum(end, limit[who])}
            parts.append(
                pd.DataFrame(row).assign(state=state, later=later, event=(move + 1) * seen)
            )
            goes_on = seen & np.isin(later, source)
            who, now, state = who[goes_on], end[goes_on], later[goes_on]
        return pd.concat(parts, ignore_index=True)

    def formula(self, model):
        outcome = "Transition(start, stop, state, later)"
        if self.repeats:
            outcome = f"{'Surv' if len(self.moves) == 1 else 'CompetingRisks'}(start, stop, event)"
        frailty = " + frailty(id)" * (self.repeats and model != "bootstrap")
        return f"{outcome} ~ {'1' if self.effect is None else 'x'}{frailty}"

    def observed(self, frame):
        """The quantities of `asked`, where nobody drops out."""
        if self.repeats:
            events = frame["stop"][frame["event"] == 1].to_numpy()
            return (events[:, None] <= TIMES).sum(axis=0) / self.size
        since, first = self.start or (0.0, 0)
        is_there = (frame["start"] <= since) & (since < frame["stop"]) & (frame["state"] == first)
        is_there = is_there if self.start else frame["start"] == 0
        frame = frame[frame["id"].isin(frame["id"][is_there])]
        start, stop = (frame[name][frame["state"] == 1].to_numpy() for name in ("start", "stop"))
        deaths = frame["stop"][frame["later"] == 2].to_numpy()
        ill = ((start[:, None] < self.times) & (self.times <= stop[:, None])).sum(axis=0)
        dead = (deaths[:, None] <= self.times).sum(axis=0)
        return np.hstack([ill, dead, (stop.clip(since) - start.clip(since)).sum()]) / is_there.sum()

    @property
    def times(self):
        since = (self.start or (0.0, 0))[0]
        return since + (1 - since) * TIMES

    def asked(self, fit):
        """As (draw, arm, quantity). A state that nobody reached has no share."""
        rows = None if self.effect is None else {"x": [0, 1]}
        if self.repeats:
            return (
                bs.mean_events(fit, TIMES, rows)
                .stack(all=("chain", "draw"))
                .transpose("all", ...)
                .values
            )
        start = dict(zip(("given", "state"), self.start or (), strict=False))
        found = [
            own.reindex(state=["1", "2"], fill_value=0.0).values.reshape(200, -1, *shape).mT
            for own, shape in (
                (bs.state_occupancy(fit, self.times, rows, **start), (3, 2)),
                (bs.time_in_state(fit, 1.0, rows, **start), (1, 2)),
            )
        ]
        return np.concatenate([found[0][:, :, 0], found[0][:, :, 1], found[1][:, :, 0]], axis=2)

    @property
    def names(self):
        if self.repeats:
            return ["early", "middle", "end"]
        return [f"{s}, {t}" for s in ("ill", "dead") for t in ("early", "middle", "end")] + [
            "time ill"
        ]


_RARE = ((0, 1, 0.05, 1.0), (0, 2, 0.5, 1.5), (1, 2, 2.0, 1.0))
_COMMON = ((0, 1, 1.0, 0.7), (0, 2, 0.03, 1.0), (1, 2, 1.0, 2.0))
_EVENTS, _DEATH = (0, 0, 2.0, 1.3), (0, 2, 0.7, 1.0)
STATES = {
    "rare illness": Histories(ALL, 200, _RARE),
    "rare illness, two arms": Histories(ALL, 400, _RARE, effect=0.5),
    "rare direct death": Histories(ALL, 200, _COMMON),
    "from illness at 0.3": Histories(ALL, 200, _COMMON, start=(0.3, 1)),
    "some start ill": Histories(
        ALL, 100, ((0, 1, 0.5, 1.0), (0, 2, 0.1, 1.0), (1, 2, 0.3, 1.0)), ill_at_first=0.3
    ),
    "not Markov": Histories(("bootstrap",), 200, (*_COMMON[:2], (1, 2, 1.5, 0.4)), reset=True),
    "brief spells": Histories(ALL, 40, ((0, 1, 5.0, 1.0), (0, 2, 0.7, 1.0), (1, 0, 100.0, 1.0))),
}
COUNTS = {
    "100 subjects": Histories(ALL, 100, (_EVENTS,), variance=1.0),
    "two arms": Histories(ALL, 200, (_EVENTS,), variance=0.5, effect=-0.4),
    "with death": Histories(ALL[:2], 100, (_EVENTS, _DEATH), variance=0.5, frail=2),
    "with unrelated death": Histories(ALL[1:], 100, (_EVENTS, _DEATH), variance=1.0),
    "rare events": Histories(ALL, 100, ((0, 0, 0.08, 1.0),), variance=2.0),
    "12 machines": Histories(ALL, 12, ((0, 0, 25.0, 1.0),), dropout=0.2, variance=0.1),
}


@cache
def truth(design):
    """As (arm, quantity), from so many subjects that its own error is negligible."""
    rng = np.random.default_rng(0)
    size = int(_ROWS_FOR_THE_TRUTH / (2 + 2 * design.moves[0][2]))
    large = replace(design, size=size, dropout=0.0)
    return np.array(
        [large.observed(large.simulate(rng, x)) for x in range(1 if design.effect is None else 2)]
    )


def replicate(model, name, index):
    design, rng = (STATES | COUNTS)[name], np.random.default_rng([zlib.crc32(name.encode()), index])
    is_hamiltonian = model == "smooth hazard" or "frailty" in design.formula(model)
    with silenced():
        built = FACTORIES[model](design.formula(model), design.simulate(rng), subject="id")
        fit = bs.sample(
            built, random_seed=rng, curves=False, **IN_STEP if is_hamiltonian else OPTIONS
        )
        draws, true = (
            design.asked(fit.isel(draw=slice(None, None, 1 + is_hamiltonian))),
            truth(design),
        )
    found = {}
    for prefix, own, value in [("", draws[:, 0], true[0])] + [
        ("difference, ", draws[:, -1] - draws[:, 0], true[-1] - true[0])
    ] * (len(true) - 1):
        lower, upper = np.sort(own, axis=0)[[4, -5]]
        found[prefix] = dict(zip(design.names, (lower <= value) & (value <= upper), strict=True))
    return found


def covered(model, name, replicates, mapper=map):
    """A row for each replicate, and a column for each quantity."""
    found = mapper(partial(replicate, model, name), range(replicates))
    return pd.DataFrame(
        [
            {prefix + key: hit for prefix, own in each.items() for key, hit in own.items()}
            for each in found
        ]
    )
