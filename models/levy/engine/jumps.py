"""Exact paths of a neutral-to-the-right process, as lists of jumps in y = −log(1 − x).

Given the weights, the posterior is a jump at each death time, whose density is the integrand of
`tie_integral`, plus the prior's jumps, each kept with probability exp(−y R(t)).
A change to any random number used here changes the version in `path_check`.
"""

import math
from typing import NamedTuple

import numpy as np

from ....core.curves.jumps import LARGEST_JUMP
from ....core.data.risk_sets import Layout
from ....core.likelihoods.jump_density import (
    GAMMA,
    TABLE,
    JumpDensity,
    log_factor,
    log_q,
    mean_digamma,
)
from ....core.likelihoods.tie_integral import draw_jump, workspace
from ....core.numerics.arrays import Array
from ....core.numerics.compiling import allocation_free, inlined
from ....core.numerics.streams import branch, exponential, gamma, log_gamma, uniform, uniform_at
from ....core.numerics.vector_maths import (
    clamped_exp,
    count_up_to,
    dot,
    exponentials,
    one_minus_exp,
    positive_log,
    softplus,
    total_of,
)
from .marginal import LONGEST_DECAY

LISTS_EVERY_JUMP_FROM = 0.02
"""From this order on a process has few enough jumps to draw them all. Below it, jumps too small to
change a sum of jumps in double precision are left out."""
_MOST_ROOM = 1_000_000  # jumps, before their number is known


@allocation_free
def _small_jump(
    density: JumpDensity, rate: float, weights: Array, copies: Array, stream: Array
) -> float:
    """Rejection from the gamma density that the jump's tends to in a large risk set."""
    power, half_total = density.power, 0.5 * dot(copies, weights)
    lift = 0.5 * min(power, 0.0)  # q(y)^power is at most exp(−lift · y)
    while True:
        y = gamma(stream, total_of(copies) + density.order) / (rate + lift)
        u = uniform(stream)
        if u < 1.0 - y * (half_total + 0.5 * max(power, 0.0) + y / 24):
            return y
        log_ratio = power * log_q(y) + lift * y
        for j in range(len(weights)):
            log_ratio += copies[j] * log_q(weights[j] * y)
        if math.log(u) < log_ratio:
            return y


@allocation_free
def death_jump(
    density: JumpDensity,
    piece: int,
    rate: float,
    weights: Array,
    copies: Array,
    stream: Array,
    work: Array,
) -> float:
    """The jump at a death time; `rate` is the tilt plus the weight of those who survive it."""
    shape = total_of(copies) + density.order
    if density.kind != TABLE:
        unweighted = density.kind != GAMMA
        for weight in weights:
            unweighted &= weight == 1.0
        if unweighted:
            return softplus(log_gamma(stream, shape) - log_gamma(stream, rate))
        load = dot(copies, weights) + max(density.power, 0.0)
        if rate > 1.0 and max(shape, 1.0) * load < 4.0 * (rate - 0.5):
            return _small_jump(density, rate, weights, copies, stream)
    return draw_jump(density, piece, rate, weights, copies, stream, work)


@allocation_free
def _untied_jumps(
    order: float,
    power: float,
    dead: Array,
    is_untied: Array,
    keys: Array,
    weights: Array,
    rates: Array,
    sizes: Array,
) -> None:
    """One cheap try at every lone death at once. `sizes` is 0 for the others.

    The proposal is exponential, and is accepted at once if the uniform is under a lower bound.
    Otherwise its size is negative, for `_settle` to decide.
    """
    lift = 0.5 * min(power, 0.0)
    for draw in range(len(keys)):
        key, out, rate = branch(keys[draw], 0), sizes[draw], rates[draw]
        for k in range(len(out)):
            out[k] = weights[draw, np.uint64(dead[k])]
        for k in range(len(out)):
            e = -positive_log(uniform_at(key, 2 * k))
            y = e * (1.0 + order) / (rate[k] + lift)
            bound = (
                1.0
                - y * (0.5 * out[k] + y * (1 / 24))
                - (order * (e + 1.0 / e - 2.0) if order else 0.0)
            )
            y = y if uniform_at(key, 2 * k + 1) < bound else -y
            out[k] = y if is_untied[k] & (rate[k] > 1.0) else 0.0


@allocation_free
def _settle(density: JumpDensity, key: np.uint64, k: int, weight: float, y: float) -> bool:
    """Decide a try of `_untied_jumps` by its exact acceptance probability."""
    e, lift = -positive_log(uniform_at(key, 2 * k)), 0.5 * min(density.power, 0.0)
    log_ratio = log_q(weight * y) + density.power * log_q(y) + lift * y
    return math.log(uniform_at(key, 2 * k + 1)) < log_ratio + density.order * (math.log(e) + 1 - e)


@allocation_free
def _remaining_jumps(
    density: JumpDensity,
    layout: Layout,
    piece: Array,
    keys: Array,
    weights: Array,
    rates: Array,
    stream: Array,
    work: Array,
    sizes: Array,
) -> None:
    for draw in range(len(keys)):
        for k in range(len(piece)):
            if sizes[draw, k] > 0.0:
                continue
            dead = slice(layout.first_dead[k], layout.first_survivor[k])
            size, tied = -sizes[draw, k], weights[draw][dead]
            if not (size and _settle(density, branch(keys[draw], 0), k, tied[0], size)):
                stream[0] = branch(branch(keys[draw], 1), k)
                size = death_jump(
                    density, piece[k], rates[draw, k], tied, layout.copies[dead], stream, work
                )
            sizes[draw, k] = min(size, LARGEST_JUMP)


def draw_death_jumps(
    density: JumpDensity,
    layout: Layout,
    is_untied: Array,
    keys: Array,
    predictor: Array,
    piece: Array,
    tilt: Array,
) -> tuple[Array, Array]:
    """The jumps at one stratum's death times, and the weight at risk in its cells, by draw."""
    weights = exponentials(predictor)[0]
    risk, rates = layout.sums(weights)
    rates += tilt
    sizes, stream = np.empty(rates.shape), np.empty(1, np.uint64)
    is_cheap = is_untied & (density.kind != TABLE and density.order <= 1.0)
    _untied_jumps(
        density.order, density.power, layout.first_dead, is_cheap, keys, weights, rates, sizes
    )
    work = workspace(layout)
    _remaining_jumps(density, layout, piece, keys, weights, rates, stream, work, sizes)
    return sizes, risk


@allocation_free
def _envelope(
    density: JumpDensity, scale: float, tilt: float, floor: float
) -> tuple[float, float, float]:
    """A split point, and the intensity of proposals below it (a power law) and above it."""
    order, split = density.order, min(1.0, 1.0 / tilt)
    if order > 1.0:
        whole = math.lgamma(order) - order * mean_digamma(tilt, order)
        return split, 0.0, scale * math.exp(whole)
    height = scale * math.exp(density.power * log_q(split)) * split**order
    width = 1.0 / order if order >= LISTS_EVERY_JUMP_FROM else math.log(split / floor)
    return split, height * width, height * math.exp(-tilt * split) / (tilt * split)


@inlined
def _propose(
    density: JumpDensity, tilt: float, below: tuple[float, float, float], small: bool, stream: Array
) -> tuple[float, float]:
    """A size from the envelope, and the log of the density's ratio to the envelope there.

    `below` has the split, log q there, and how far under it the sizes reach in log y.
    """
    order, (split, at_split, span) = density.order, below
    if order > 1.0:
        return softplus(log_gamma(stream, order) - log_gamma(stream, tilt)), 0.0
    if not small:
        y = split + exponential(stream) / tilt
        ratio = (order - 1.0) * math.log(y / split)
    elif order >= LISTS_EVERY_JUMP_FROM:
        y = split * clamped_exp(-exponential(stream) / order)
        ratio = -tilt * y
    else:
        depth = uniform(stream) * span
        y = split * clamped_exp(-depth)
        ratio = -tilt * y - order * depth
    return y, ratio + density.power * ((log_q(y) if y > 1e-8 else -0.5 * y) - at_split)


class Stretch(NamedTuple):
    """What is asked of some paths. Arrays start with the draws, or have one row for all.

    Times are on the base's clock. A `window` is a start and a horizon, and a `depth` a total size
    after the start that is enough. Past the horizon, `overtime` more proposals are tried.
    """

    scale: Array
    tilt: Array
    piece_ends: Array
    cell_ends: Array
    risk: Array
    window: Array
    depth: Array
    overtime: int


def draw_other_jumps(
    density: JumpDensity, keys: Array, stretch: Stretch, expected: int
) -> tuple[Array, Array, Array, Array]:
    """The jumps away from the death times: offsets by draw, clock values, sizes, and where each
    draw's list was cut short (infinity if it was not).

    Each unit of the clock has its own stream, so jumps do not depend on how far one looks.
    """
    offsets, cut_short = np.zeros(len(keys) + 1, np.int64), np.full(len(keys), math.inf)
    heaviest, stream = stretch.risk.max(axis=1, initial=1.0), np.empty(1, np.uint64)
    for room in (min(2 * expected * len(keys), _MOST_ROOM), None):
        found = np.empty((2, offsets[-1] if room is None else room))
        _other_jumps(density, keys, stretch, heaviest, stream, offsets, found, cut_short)
        if offsets[-1] <= found.shape[1]:
            break
    return offsets, found[0, : offsets[-1]].copy(), found[1, : offsets[-1]].copy(), cut_short


@allocation_free
def _other_jumps(
    density: JumpDensity,
    keys: Array,
    stretch: Stretch,
    heaviest: Array,
    stream: Array,
    offsets: Array,
    found: Array,
    cut_short: Array,
) -> None:
    """Jumps for which `found` has no room are only counted."""
    scale, tilt, piece_ends, cell_ends, risk, window, depth, overtime = stretch
    count = 0
    for draw in range(len(keys)):
        own, ends = draw % len(scale), cell_ends[draw % len(cell_ends)]
        start, horizon, enough = window[draw, 0], window[draw, 1], depth[draw]
        piece, block, low, total, spare, cell = 0, 0, 0.0, 0.0, overtime, 0
        while total < enough:
            if low >= horizon and spare <= 0:
                cut_short[draw] = low
                break
            high = min(low + 1.0, piece_ends[own, piece])
            top, least = scale[own, piece], tilt[own, piece]
            if density.decays:
                top *= math.exp(-min(low, LONGEST_DECAY))
                least *= math.exp(-min(high, LONGEST_DECAY))
            floor = 2.0**-53 / (heaviest[draw] + least)
            split, below, above = _envelope(density, top, least, floor)
            lower = split, log_q(split), math.log(split / floor)
            stream[0] = branch(branch(branch(keys[draw], 2), piece), block)
            clock = low + exponential(stream) / (below + above)
            spare -= low >= horizon
            while clock < high:
                small = uniform(stream) * (below + above) < below
                y, log_ratio = _propose(density, least, lower, small, stream)
                if cell < len(ends) and ends[cell] < clock:
                    cell += count_up_to(ends[cell:], clock)
                if cell < len(ends):
                    log_ratio -= y * risk[draw, cell]
                if density.decays and clock < LONGEST_DECAY:
                    left = min(high, LONGEST_DECAY) - clock
                    log_ratio -= clock - low - y * least * one_minus_exp(-left)
                if density.kind == TABLE:
                    log_ratio += log_factor(density, piece, math.log(y))
                if uniform(stream) < clamped_exp(log_ratio):
                    y = min(y, LARGEST_JUMP)
                    if count < found.shape[1]:
                        found[0, count], found[1, count] = clock, y
                    count, total = count + 1, total + y * (clock > start)
                clock += exponential(stream) / (below + above)
                spare -= low >= horizon
            low, block = high, block + 1
            if low >= piece_ends[own, piece]:
                piece, block = piece + 1, 0
        offsets[draw + 1] = count


def proposals_per_unit(density: JumpDensity, scale: Array, tilt: Array) -> float:
    """Roughly how many jumps `draw_other_jumps` tries per unit of the clock, at most."""
    pairs = zip(scale.max(axis=0), tilt.max(axis=0), strict=True)
    return 1.0 + max(sum(_envelope(density, s, t, 1e-20 / (1 + t))[1:]) for s, t in pairs)
