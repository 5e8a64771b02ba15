"""Counter-based random numbers of fixed definition.

A saved fit regenerates its paths from these, so they are part of the file format. Number i of
the stream with key k is SplitMix64's output function applied to k + i · γ.
"""

import math

import numpy as np

from .arrays import Array
from .compiling import allocation_free, compiled, inlined
from .vector_maths import positive_log

type Key = np.uint64

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FEW_SUCCESSES = 16
MANY_TRIALS = 3
"""From this many trials a class, `add_multinomial` is quicker than a draw for each."""


@inlined
def branch(key: Key, index: int) -> Key:
    """The key of a substream, which is also number `index` of this stream."""
    z = key + np.uint64(index + 1) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inlined
def uniform_at(key: Key, index: int) -> float:
    """Number `index` of a stream, strictly inside (0, 1)."""
    return (np.int64(branch(key, index) >> np.uint64(12)) + 0.5) * 2.0**-52


@compiled
def branches(keys: Array, index: int) -> Array:
    result = np.empty_like(keys)
    for i in range(len(keys)):
        result[i] = branch(keys[i], index)
    return result


def path_keys(seeds: Array, *indices: int) -> Array:
    """One key for each draw, from the bits of its `path_seed` and the indices of a substream."""
    keys = np.array(seeds, dtype=np.float64).view(np.uint64)
    for index in (0, *indices):
        keys = branches(keys, index)
    return keys


@compiled
def uniforms(keys: Array, indices: Array) -> Array:
    """The given numbers of each key's stream, as (key, index)."""
    result = np.empty((len(keys), len(indices)))
    for i in range(len(keys)):
        for j in range(len(indices)):
            result[i, j] = uniform_at(keys[i], indices[j])
    return result


def new_stream(rng: np.random.Generator) -> Array:
    """A stream is an array that holds a key, and moves it on with each number."""
    return rng.integers(2**64, size=1, dtype=np.uint64)


@inlined
def next_key(stream: Array) -> Key:
    """That of a new stream, whose numbers a vector loop can take by `uniform_at`."""
    key = stream[0]
    stream[0] = key + _GOLDEN
    return branch(key, 0)


@inlined
def uniform(stream: Array) -> float:
    key = stream[0]
    stream[0] = key + _GOLDEN
    return uniform_at(key, 0)


@compiled
def take_uniforms(stream: Array, count: int) -> Array:
    result = np.empty(count)
    for i in range(count):
        result[i] = uniform(stream)
    return result


@inlined
def exponential(stream: Array) -> float:
    return -positive_log(uniform(stream))


@allocation_free
def normal(stream: Array) -> float:
    """Marsaglia's polar method."""
    while True:
        u, v = 2.0 * uniform(stream) - 1.0, 2.0 * uniform(stream) - 1.0
        radius = u * u + v * v
        if radius < 1.0:
            return u * math.sqrt(-2.0 * positive_log(radius) / radius)


@allocation_free
def gamma(stream: Array, shape: float) -> float:
    """Marsaglia and Tsang's method. For a tiny shape it underflows; `log_gamma` does not."""
    if shape == 1.0:
        return exponential(stream)
    d = shape - 1 / 3 if shape > 1.0 else shape + 2 / 3
    c = 1.0 / math.sqrt(9.0 * d)
    while True:
        x = normal(stream)
        v = (1.0 + c * x) ** 3
        if v > 0.0:
            u = uniform(stream)
            if u < 1.0 - 0.0331 * x**4 or math.log(u) < 0.5 * x * x + d * (1.0 - v + math.log(v)):
                return d * v if shape > 1.0 else d * v * math.exp(-exponential(stream) / shape)


@allocation_free
def log_gamma(stream: Array, shape: float) -> float:
    """The log of a gamma variable of any shape. The variable itself underflows for small shapes."""
    if shape >= 1.0:
        return positive_log(gamma(stream, shape))
    return positive_log(gamma(stream, shape + 1.0)) - exponential(stream) / shape


@allocation_free
def binomial(stream: Array, trials: int, chance: float) -> int:
    """The uniform of rank trials · chance has a beta law, and a draw of it settles most trials."""
    found = 0
    while trials * min(chance, 1.0 - chance) > _FEW_SUCCESSES:
        rank = int(trials * chance)
        below = gamma(stream, float(rank))
        value = below / (below + gamma(stream, trials + 1.0 - rank))
        if value < chance:
            found, trials, chance = found + rank, trials - rank, (chance - value) / (1.0 - value)
        else:
            trials, chance = rank - 1, chance / value
    if not 0.0 < chance < 1.0:
        return found + trials * (chance >= 1.0)
    rare, count, left = min(chance, 1.0 - chance), 0, uniform(stream)
    mass, odds = math.exp(trials * math.log1p(-rare)), rare / (1.0 - rare)
    while left > mass > 0.0 and count < trials:
        left, count = left - mass, count + 1
        mass *= odds * (trials + 1 - count) / count
    return found + (count if chance <= 0.5 else trials - count)


@allocation_free
def add_multinomial(stream: Array, trials: int, running: Array, tally: Array) -> None:
    """Add the trials to `tally`, where class k has the chance running[k + 1] − running[k]."""
    for k in range(len(tally) - 1, -1, -1):
        share = (running[k + 1] - running[k]) / (running[k + 1] - running[0]) if k else 1.0
        taken = binomial(stream, trials, share)
        tally[k], trials = tally[k] + taken, trials - taken
