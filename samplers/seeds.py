"""Random numbers that differ between data sets, so that one seed can serve several fits."""

import zlib

import numpy as np

from ..core.data.outcomes import Outcome
from ..core.numerics.arrays import Seed


def fingerprint(outcome: Outcome) -> int:
    """The unit of time, the order of the rows and splits of follow-up do not change it."""
    unit, event = outcome.last_seen.max() or 1.0, outcome.status > 0
    entry, time = outcome.entry.clip(0) / unit, outcome.time / unit
    ends = outcome.status[event] * np.exp(outcome.upper[event] / unit)
    # Through exp, so that short decimals do not land where rounding could go either way.
    totals = (
        ((np.exp(time) - np.exp(entry)) * outcome.counts).sum(),
        (ends * outcome.counts[event]).sum(),
    )
    return zlib.crc32(" ".join(f"{total:.7e}" for total in totals).encode())


def generator_for(outcome: Outcome, random_seed: Seed) -> np.random.Generator:
    seeds = np.random.default_rng(random_seed).integers(2**63, size=2)
    return np.random.default_rng([*seeds.tolist(), fingerprint(outcome)])
