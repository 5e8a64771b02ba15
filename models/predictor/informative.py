"""The coefficients' prior where the user gives some of them a distribution.

Samplers work on a z whose posterior is near the standard normal. Each such coefficient is a
quantile of its prior times its likelihood, and the others are normal given those.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from scipy import linalg
from scipy.interpolate import PchipInterpolator

from ...core import schema
from ...core.numerics.arrays import Array, Draws
from ...samplers.independence import laplace
from ...samplers.log_density import LogDensity
from ...samplers.transport import Histogram
from ..graph.mapped import add_mapped_variable
from ..graph.priors import normal_log_density
from .given_prior import GivenPrior
from .normal_prior import CoefficientPrior, NormalPrior

_REACH = np.array([0.5, 1, 1.6, 2.3, 3.2, 4.5, 6.5, 10, 20, 60, 300])
_NODES = np.concatenate([-_REACH[::-1], [0.0], _REACH])  # of a likelihood, in standard errors
_EDGES = np.sinh(np.linspace(-9, 9, 601))
_QUANTILES = np.array([-1.5, 0.0, 1.5])  # on the normal scale
_ROUNDS = 8
_FOLLOWED = 6.0  # standard errors; further out, the other coefficients no longer move with one
_WITH_OTHER_TERMS = 0.25  # a frailty widens the likelihood that the coefficients have alone
_STEEPEST = 3.0  # times the posterior's spread


class _Sites(NamedTuple):
    """Normal stand-ins for the given priors, by their log density's slope at `centre`."""

    centre: Array
    precision: Array
    slope: Array

    def log_density(self, values: Array) -> Array:
        return (values - self.centre) * (self.slope - 0.5 * self.precision * (values - self.centre))


class InformativePrior(CoefficientPrior):
    """The coefficients in `given` are independent. The rest keep their marginal law in `normal`."""

    is_standardised = True

    def __init__(
        self,
        normal: NormalPrior,
        given: Mapping[int, Any],
        names: Sequence[str],
        likelihood: LogDensity,
        has_other_terms: bool,
    ) -> None:
        self.normal, self.start = normal, np.zeros(len(names))
        self.chosen = np.array(sorted(given))
        self.rest = np.setdiff1d(np.arange(len(names)), self.chosen)
        self.names = [names[k] for k in self.chosen]
        self._errors = np.sqrt(np.diag(normal.covariance))
        shared: dict[int, GivenPrior] = {}
        for k in self.chosen:
            shared[id(given[k])] = shared.get(id(given[k])) or GivenPrior(
                names[k], given[k], float(self._errors[k])
            )
        self.priors = [shared[id(given[k])] for k in self.chosen]
        self._sharing = [(own, [p is own for p in self.priors]) for own in shared.values()]
        self._rest_root = _lower_root((normal.basis * normal.sd)[self.rest])
        self._rest_inverse = np.linalg.inv(self._rest_root)
        self._fit(likelihood, _WITH_OTHER_TERMS if has_other_terms else 1.0)

    def _fit(self, likelihood: LogDensity, power: float) -> None:
        """Alternate between the mode under the stand-ins, and each coefficient's own marginal."""
        chosen, errors = self.chosen, self._errors[self.chosen]
        centre, root = self.normal.mode, self.normal.basis @ self.normal.root
        weak = np.array(self.normal.marginals())[chosen] ** -2
        sites = _Sites(np.zeros(len(chosen)), weak, np.zeros(len(chosen)))
        for _ in range(_ROUNDS):
            lines = [self._along(j, likelihood, sites, centre, root) for j in range(len(chosen))]
            parts = zip(self.priors, lines, centre[chosen], errors, strict=True)
            self.tables = [
                _product(own, line, power, at + se * _EDGES) for own, line, at, se in parts
            ]
            low, middle, high = np.array([own.from_normal(_QUANTILES)[0] for own in self.tables]).T
            self._spread, sd = (
                (high - low) / np.ptp(_QUANTILES),
                np.linalg.norm(root[chosen], axis=1),
            )
            # One coefficient's line does not depend on its own stand-in.
            if len(chosen) == 1 and abs(middle - centre[chosen]) < 2 * errors:
                break
            if (
                (np.abs(middle - centre[chosen]) < 0.3 * self._spread).all()
                and (sd < 1.3 * self._spread).all()
                and (sd > 0.7 * np.minimum(self._spread, errors)).all()
            ):
                break
            from_data = (sd**-2 - sites.precision).clip(0)
            precision = np.maximum(self._spread**-2 - from_data, 0.05 * self._spread**-2)
            slopes = [line.slope(at) for line, at in zip(lines, middle, strict=True)]
            sites = _Sites(middle, precision, -np.array(slopes))
            centre, root = self._mode_with(sites, likelihood, centre, root)
        self._refuse_improper()
        lower, count = _lower_root(root[[*chosen, *self.rest]]), len(chosen)
        self._centre, self._root = centre, lower[count:, count:]
        self._mixing = lower[:count, :count] / np.linalg.norm(lower[:count], axis=1)[:, None]
        self._shear = linalg.solve_triangular(lower[:count, :count].T, lower[count:, :count].T).T
        self._of_the_rest_in_z = np.zeros(root.shape)
        self._of_the_rest_in_z[np.ix_(self.rest, self.rest)] = self._root
        self._followed = middle + _FOLLOWED * np.outer([-1, 1], errors)

    def _along(
        self, j: int, likelihood: LogDensity, sites: _Sites, centre: Array, root: Array
    ) -> "_Line":
        """The log posterior less one given prior, as the other coefficients follow that one."""
        k, error = self.chosen[j], self._errors[self.chosen[j]]
        points = centre + np.outer(
            error * _NODES.clip(-_FOLLOWED, _FOLLOWED), root @ root[k] / (root[k] @ root[k])
        )
        points[:, k] = centre[k] + error * _NODES
        with np.errstate(all="ignore"):
            logs = np.concatenate(
                [likelihood.value({"beta": part}) for part in np.array_split(points, 4)]
            )
        logs += np.delete(sites.log_density(points[:, self.chosen]), j, axis=1).sum(axis=1)
        return _Line(points[:, k], logs + self._of_the_rest(points))

    def _mode_with(
        self, sites: _Sites, likelihood: LogDensity, centre: Array, root: Array
    ) -> tuple[Array, Array]:
        chosen = self.chosen
        # A step of 1 must suit the new stand-ins, which may be far tighter than the last.
        root = root.copy()
        root[chosen] *= np.minimum(self._spread / np.linalg.norm(root[chosen], axis=1), 1)[:, None]
        start = centre.copy()
        start[chosen] = sites.centre

        def with_gradient(z: Array) -> Array:
            beta = start + root @ z
            value, slopes = likelihood.exact({"beta": beta[None]})
            value += sites.log_density(beta[chosen]).sum() + self._of_the_rest(beta)
            by_site = sites.slope - sites.precision * (beta[chosen] - sites.centre)
            return np.append(value, (slopes["beta"] + self._slope_with(by_site, beta)) @ root)

        found = laplace(with_gradient, np.zeros(len(centre)))
        return (start + root @ found.centre, root @ found.root) if found else (start, root)

    def _refuse_improper(self) -> None:
        for name, table in zip(self.names, self.tables, strict=True):
            if np.abs(table.from_normal(_QUANTILES)[0]).max() > 1e-2 * np.abs(table.edges).max():
                raise ValueError(
                    f"The data do not bound {name!r}, as when a group has no events, and nor does "
                    "its coef_prior. Give it a proper prior."
                )

    def _of_the_rest(self, beta: Array) -> Array:
        return normal_log_density(beta[..., self.rest] @ self._rest_inverse.T, 1.0)

    def _slope_with(self, of_chosen: Array, beta: Array) -> Array:
        slope = np.empty(len(beta))
        slope[self.chosen] = of_chosen
        slope[self.rest] = -(self._rest_inverse @ beta[self.rest]) @ self._rest_inverse
        return slope

    def log_prior_in_graph(self, beta: Any) -> Any:
        total = normal_log_density((self._rest_inverse * beta[self.rest]).sum(axis=-1), 1.0)
        return total + sum(
            pm.logp(own.given, beta[self.chosen[at]]).sum() for own, at in self._sharing
        )

    def log_prior(self, beta: Array) -> Array:
        values = beta[..., self.chosen]
        return self._of_the_rest(beta) + sum(
            own.log_density(values[..., at]).sum(axis=-1) for own, at in self._sharing
        )

    def _followers(self, values: Array) -> Array:
        """The mean of the other coefficients, given the chosen ones."""
        moved = values.clip(*self._followed) - self._centre[self.chosen]
        return self._centre[self.rest] + np.einsum("...j,kj->...k", moved, self._shear)

    def _mapped(self, z: Array) -> tuple[Array, Array, Array]:
        """beta; and for the chosen coefficients their normal scores, and their slopes in those."""
        scores = np.einsum("...j,kj->...k", z[..., self.chosen], self._mixing)
        beta, values, slopes = np.empty(z.shape), np.empty(scores.shape), np.empty(scores.shape)
        for j, table in enumerate(self.tables):
            values[..., j], slopes[..., j] = table.from_normal(scores[..., j])
        beta[..., self.chosen] = values
        beta[..., self.rest] = self._followers(values) + np.einsum(
            "...j,kj->...k", z[..., self.rest], self._root
        )
        return beta, scores, slopes

    def to_free(self, beta: Array) -> Array:
        values, z = beta[self.chosen], np.empty(len(beta))
        scores = [table.to_normal(value) for table, value in zip(self.tables, values, strict=True)]
        z[self.chosen] = np.linalg.solve(self._mixing, scores)
        z[self.rest] = np.linalg.solve(self._root, beta[self.rest] - self._followers(values))
        return z

    def linearised(self, z: Array) -> tuple[Array, Array, float, Array]:
        """beta and its derivative in z; the log Jacobian and its gradient.

        Between two modes the map is too steep for a leapfrog step, so both derivatives take a
        capped slope. Hamiltonian samplers are exact under any gradient that depends on z alone.
        """
        beta, scores, slopes = self._mapped(z)
        values, capped = (
            beta[self.chosen],
            np.minimum(slopes, _STEEPEST * self._spread + np.abs(beta - self.mode)[self.chosen]),
        )
        own, rise = capped[:, None] * self._mixing, np.zeros(len(z))
        derivative = self._of_the_rest_in_z.copy()
        derivative[self.chosen[:, None], self.chosen] = own
        follows = (self._followed[0] <= values) & (values <= self._followed[1])
        derivative[self.rest[:, None], self.chosen] = self._shear * follows @ own
        tabulated = np.array([t.log_slope(x) for t, x in zip(self.tables, values, strict=True)])
        rise[self.chosen] = -scores @ self._mixing - tabulated @ own
        return beta, derivative, float(np.log(slopes).sum()), rise

    def values(self, z: Array) -> Draws:
        return {"beta": self._mapped(z)[0]}

    def log_density(self, z: Array) -> Array:
        beta, _, slopes = self._mapped(z)
        return self.log_prior(beta) + np.log(slopes).sum(axis=-1)

    def gradient(self, z: Array, slope: Array) -> Array:
        beta, derivative, _, rise = self.linearised(z)
        pairs = zip(self.priors, beta[self.chosen], strict=True)
        of_chosen = np.array([own.table.log_slope(value) for own, value in pairs])
        return (slope + self._slope_with(of_chosen, beta)) @ derivative + rise

    def draw(self, normal: Array) -> Array:
        beta = np.empty(len(normal))
        beta[self.chosen] = [
            own.draw(normal[k]) for own, k in zip(self.priors, self.chosen, strict=True)
        ]
        beta[self.rest] = self._rest_root @ normal[self.rest]
        return beta

    @cached_property
    def mode(self) -> Array:
        return self._mapped(self.start)[0]

    @property
    def covariance(self) -> Array:
        steps = self._mapped(np.eye(len(self.start)))[0] - self.mode
        return steps.T @ steps

    def describe(self) -> dict[str, str]:
        given = {
            f"coefficient {name}": own.text
            for name, own in zip(self.names, self.priors, strict=True)
        }
        return given | ({"other coefficients": self.normal.text} if len(self.rest) else {})

    def marginals(self) -> list[schema.Marginal]:
        marginals = self.normal.marginals()
        for k, own, table in zip(self.chosen, self.priors, self.tables, strict=True):
            marginals[k] = own.curve(table)
        return marginals

    def add_to_model(self) -> dict[str, Any]:
        return {"beta": add_mapped_variable("beta", self, self.mode, "coef")}


class _Line:
    """A log likelihood from a few points. Past them it goes on falling, or is flat."""

    def __init__(self, points: Array, logs: Array) -> None:
        logs = np.fmax(logs - np.nanmax(logs), -1e12)
        self._ends, self._curve = points[[0, -1]], PchipInterpolator(points, logs)
        self._falls = (np.diff(logs) / np.diff(points))[[0, -1]].clip([0, -np.inf], [np.inf, 0])

    def __call__(self, x: Array) -> Array:
        inside = x.clip(*self._ends)
        return self._curve(inside) + (x - inside) * self._falls[(x > inside) * 1]

    def slope(self, x: float) -> float:
        inside = np.clip(x, *self._ends)
        return float(self._curve(x, 1) if x == inside else self._falls[int(x > inside)])


def _product(prior: GivenPrior, line: _Line, power: float, near: Array) -> Histogram:
    edges = np.union1d(prior.table.edges, near)
    return Histogram.of(lambda x: prior.log_density(x) + power * line(x), edges)


def _lower_root(root: Array) -> Array:
    """The Cholesky factor of root @ root.T, without squaring its condition."""
    lower = np.linalg.qr(root.T, mode="r").T
    return lower * np.sign(np.diag(lower))
