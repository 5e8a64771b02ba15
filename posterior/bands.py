"""Credible bands, tidy frames and contrasts, from the draws of any functional."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from ..core.numerics.arrays import Array
from ..core.numerics.messages import SamplingWarning, listing, warn

_SAMPLE = ("chain", "draw")


def posterior_median(draws: xr.DataArray) -> xr.DataArray:
    """An order statistic, so that infinite draws do no harm."""
    return draws.quantile(0.5, _SAMPLE, method="lower", skipna=False).drop_vars("quantile")


def band(draws: xr.DataArray, prob: float = 0.95, simultaneous: bool = False) -> xr.DataArray:
    """An equal-tailed credible band, with `chain` and `draw` replaced by a last dimension `bound`.

    The bounds are order statistics, so infinite draws are fine. A simultaneous band holds `prob`
    of the whole paths over `time`, separately for each curve and cause.
    """
    if not isinstance(draws, xr.DataArray) or not set(_SAMPLE) <= set(draws.dims):
        raise TypeError("band takes the draws of a functional, such as bs.survival(fit).")
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie strictly between 0 and 1, not {prob}.")
    if simultaneous and "time" not in draws.dims:
        raise ValueError("A simultaneous band needs draws with a time dimension.")
    along = ["time"] if simultaneous else []
    bounds = xr.apply_ufunc(
        _simultaneous if simultaneous else _pointwise,
        draws,
        input_core_dims=[[*along, *_SAMPLE]],
        output_core_dims=[[*along, "bound"]],
        kwargs={"prob": prob},
    )
    bounds = bounds.transpose(*(dim for dim in draws.dims if dim not in _SAMPLE), "bound")
    kind = "simultaneous" if simultaneous else "pointwise"
    return bounds.assign_coords(bound=["lower", "upper"]).assign_attrs(prob=prob, kind=kind)


def estimates(draws: xr.DataArray, prob: float, simultaneous: bool = False) -> xr.Dataset:
    """The posterior median as `estimate`, with `lower` and `upper`."""
    bounds = band(draws, prob, simultaneous).to_dataset("bound")
    return xr.Dataset({"estimate": posterior_median(draws), **bounds.data_vars})


def tidy(draws: xr.DataArray, prob: float = 0.95, simultaneous: bool = False) -> pd.DataFrame:
    """Any draws as a frame with a row for each value: `bs.tidy(bs.survival(fit, [6, 12]))`.

    The columns are the labels, such as `curve` and `time`, then the posterior median `estimate`,
    the limits `lower` and `upper` as in `band`, and the curve's `follow_up`.
    """
    found = estimates(draws, prob, simultaneous)
    dims = [dim for dim in draws.dims if dim not in _SAMPLE]
    labels = [*dims, *(name for name in found.coords if name not in (*dims, "follow_up"))]
    table = found.to_dataframe(dims) if dims else found.expand_dims("row").to_dataframe()
    last = ["follow_up"] * ("follow_up" in found.coords)
    return table.reset_index()[[*labels, "estimate", "lower", "upper", *last]]


def _pointwise(values: Array, prob: float) -> Array:
    ordered = np.sort(values.reshape(*values.shape[:-2], -1), axis=-1)
    outside = int((1 - prob) / 2 * (ordered.shape[-1] - 1) + 1e-9)
    bounds = ordered[..., [outside, -1 - outside]]
    return np.where(np.isnan(ordered[..., -1:]), np.nan, bounds)


def _simultaneous(values: Array, prob: float) -> Array:
    """The envelope of the paths that are least extreme, by their most extreme rank at any time."""
    values = values.reshape(*values.shape[:-2], -1)
    count, bounds = values.shape[-1], np.empty((*values.shape[:-1], 2))
    for index in np.ndindex(values.shape[:-2]):
        paths = values[index]
        below, above = (stats.rankdata(side, "max", axis=1) for side in (paths, -paths))
        depth = np.sort(np.minimum(below, above).min(axis=0))
        # Each path helped to set the ranks that it is judged by. One rank further out, the band
        # holds as many new paths as it does of these.
        rank = int(np.nan_to_num(depth[int((1 - prob) * count)], nan=2)) - 1
        if rank < 1:
            warn(
                f"{count:,} draws are too few for a simultaneous {prob:.0%} band over these times. "
                "This is the envelope of all of them, and holds fewer new paths. Draw more.",
                SamplingWarning,
            )
        bounds[index] = np.sort(paths, axis=1)[:, [max(rank, 1) - 1, -max(rank, 1)]]
        bounds[index][np.isnan(paths).any(axis=1)] = np.nan
    return bounds


def position_of(curve: str | int, labels: list[str]) -> int:
    if curve not in (labels if isinstance(curve, str) else range(-len(labels), len(labels))):
        raise ValueError(
            f"There is no curve {curve!r}. The curves are {listing(map(repr, labels))}."
        )
    return labels.index(curve) if isinstance(curve, str) else curve % len(labels)


def contrast(draws: xr.DataArray, baseline: str | int = 0, *, ratio: bool = False) -> xr.DataArray:
    """Each other curve minus the `baseline` curve (a label or a position), or divided by it.

    Works draw by draw on any functional: `bs.contrast(bs.rmst(fit, 365), "arm=placebo")`.
    """
    labels = draws["curve"].values.tolist() if "curve" in draws.dims else []
    if len(labels) < 2:
        raise ValueError("A contrast needs draws of at least two curves.")
    index = position_of(baseline, labels)
    others, base = draws.drop_isel(curve=index), draws.isel(curve=index, drop=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        result = others / base if ratio else others - base
    names = [f"{name} {'/' if ratio else '−'} {labels[index]}" for name in others["curve"].values]
    if "follow_up" in draws.coords:
        ends = np.minimum(others["follow_up"].values, draws["follow_up"].values[index])
        result = result.assign_coords(follow_up=("curve", ends))
    kind = "ratio" if ratio else "difference"
    return result.assign_coords(curve=names).rename(f"{draws.name}_{kind}")
