"""The parts that every factory puts into its `pm.Model`."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.logprob.transforms import LogTransform
from pytensor.tensor import TensorVariable

from ...core import schema
from ...core.bases.distributions import Base
from ...core.law import GibbsLaw
from ...core.numerics.arrays import Array, Draws
from ...core.numerics.streams import path_keys
from ...core.parameters import LEARNED, positive
from ...core.record import encode
from ...samplers.seeds import fingerprint
from ...samplers.spec import LIKELIHOOD, LogNormalPrior, ModelSpec, UserPrior
from ...samplers.steps import StepAssignment
from .callback import LogDensity, call, call_handle, handle_of


class Learned(dict[str, LogNormalPrior | UserPrior]):
    """Collects the priors of the parameters that a factory's arguments ask to learn."""

    def number_or_prior(self, name: str, value: Any) -> Any:
        if not isinstance(value, TensorVariable):
            return positive(name, value)
        self[name] = UserPrior(name, value)
        return LEARNED

    def add_base(self, base: Base) -> None:
        self.update({name: LogNormalPrior(*prior) for name, prior in base.learned.items()})


def require_double_precision() -> None:
    if pytensor.config.floatX != "float64":
        raise ValueError(
            f"PyTensor's floatX is {pytensor.config.floatX}, and these models need float64. Set "
            'pytensor.config.floatX = "float64" before you build the model.'
        )


def new_model(coords: dict[str, Any] | None = None) -> Any:
    """A model of its own, even inside the context of another."""
    require_double_precision()
    return pm.Model(coords=coords, model=None)


def add_record(spec: ModelSpec, notes: dict[str, str] | None = None) -> None:
    """Put the data and the prior where every sampler copies them into its result."""
    priors = {name: str(prior) for name, prior in spec.hyperpriors.items()}
    text, outcomes, columns = encode(spec.law, priors | (notes or {}))
    model = pm.modelcontext(None)
    model.add_coord(schema.RECORD_TEXT, [text])
    model.add_coord("bnpsurv_field", schema.OUTCOME_FIELDS)
    pm.Data(schema.RECORD, np.array([schema.FORMAT_VERSION]), dims=schema.RECORD_TEXT)
    pm.Data(schema.OUTCOME, outcomes, dims=("bnpsurv_field", "bnpsurv_row"), borrow=True)
    if len(columns):
        pm.Data(schema.COLUMNS, columns, dims=("bnpsurv_column", "bnpsurv_row"), borrow=True)


def add_hyperparameters(spec: ModelSpec) -> dict[str, Any]:
    model = pm.modelcontext(None)
    return {name: model.register_rv(prior.dist(), name) for name, prior in spec.hyperpriors.items()}


def add_marginal(spec: ModelSpec, predictors: dict[str, Any] | None = None) -> None:
    """The variables and the likelihood of a law whose curve is integrated out."""
    law, inputs = spec.law, (predictors or {}) | add_hyperparameters(spec)
    # Each draw's path is regenerated from this number. Beside other variables, NUTS moves it.
    seed, model = pm.Normal("path_seed"), pm.modelcontext(None)
    if not inputs:
        StepAssignment("path_seed", fingerprint(law.data.outcome)).mark([seed])
        return
    dims = {name: model.named_vars_to_dims[name] for name in predictors or ()}
    shapes = {name: (len(law.coords[dim]),) for name, (dim,) in dims.items()}
    add_likelihood(LogDensity(law.log_likelihood, law.gradient, law.learned), inputs, shapes)


def add_likelihood(
    density: LogDensity,
    inputs: dict[str, Any],
    shapes: dict[str, Any],
    opaque: Collection[str] = (),
) -> None:
    # A potential and not an observed variable: the likelihood is joint, and PyMC would hand it
    # to az.loo as one observation.
    pm.Potential(LIKELIHOOD, call(density, inputs, shapes, opaque)[0])


def shape_of(coords: dict[str, Any]) -> tuple[int, ...]:
    return tuple(len(values) for values in coords.values())


@dataclass(frozen=True)
class _Latent:
    """One variable of a Gibbs law, in the forms that `pm.CustomDist` asks for."""

    law: GibbsLaw
    name: str
    parents: tuple[str, ...]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {self.name: shape_of(self.law.latents[self.name])}

    def _draw(self, state: Draws) -> Array:
        return self.law.draw_prior(self.name, state, path_keys(state["seed"][None]))

    def _log_prior(self, draws: Draws) -> Array:
        states = [{k: v[i] for k, v in draws.items()} for i in range(len(draws[self.name]))]
        return np.array([self.law.log_prior(self.name, state) for state in states])

    def _with_gradient(self, draws: Draws) -> tuple[float, Draws]:
        state = {name: values[0] for name, values in draws.items()}
        return self.law.log_prior(self.name, state), self.law.prior_gradient(self.name, state)

    def handle(self) -> Any:
        return handle_of(self._draw, dict.fromkeys((*self.parents, "seed"), ()))

    def dist(self, handle: Any, *parents_and_size: Any) -> Any:
        flat = call_handle(handle, *parents_and_size[:-1], pm.Normal.dist())
        return flat.reshape(self.shapes[self.name])

    def logp(self, value: Any, handle: Any, *parents: Any) -> Any:
        inputs = {self.name: value, **dict(zip(self.parents, parents, strict=True))}
        numeric = [name for name in self.parents if not _swept(self.law, name)]
        density = LogDensity(self._log_prior, self._with_gradient, numeric)
        return call(density, inputs, self.shapes, _opaque(self.law, inputs))[0]


class _LogOfVector(LogTransform):  # type: ignore[misc]
    ndim_supp = 1

    def log_jac_det(self, value: Any, *_: Any) -> Any:
        return value.sum(axis=-1)


def _swept(law: GibbsLaw, name: str) -> bool:
    """The base's parameters move the cells of the prior, so the posterior is not smooth in them."""
    return name in law.latents or name.startswith("base_")


def _opaque(law: GibbsLaw, names: Iterable[str]) -> list[str]:
    return [name for name in names if _swept(law, name) and not law.has_gradient]


def _derive(law: GibbsLaw, name: str, state: Draws) -> Array:
    return law.derive(name, {key: value[None] for key, value in state.items()})


def gibbs_model(law: GibbsLaw, learned: Learned) -> Any:
    """The model of a law that has a sweep of its own."""
    spec = ModelSpec(law, dict(learned))
    coords = {dim: v for dims in (law.latents | law.derived).values() for dim, v in dims.items()}
    shapes = {name: shape_of(dims) for name, dims in law.latents.items()}
    centres = {name: np.array(prior.centre) for name, prior in learned.items()}
    start = law.start(centres, path_keys(np.zeros(1)))
    with new_model(coords) as model:
        add_record(spec)
        parents = add_hyperparameters(spec)
        variables = dict(parents)
        for name, dims in law.latents.items():
            latent = _Latent(law, name, tuple(parents))
            core = f"({','.join(f'd{axis}' for axis in range(len(dims)))})"
            variables[name] = pm.CustomDist(
                name,
                latent.handle(),
                *parents.values(),
                dist=latent.dist,
                logp=latent.logp,
                support_point=partial(_constant, start[name]),
                signature=f"(){',()' * len(parents)}->{core}",
                class_name="".join(map(str.title, name.split("_"))),
                dims=tuple(dims),
                default_transform=_LogOfVector()
                if law.has_gradient and name in law.positive
                else None,
            )
        opaque = _opaque(law, variables)
        for name, dims in law.derived.items():
            value = call(partial(_derive, law, name), variables, shapes, opaque).reshape(
                shape_of(dims)
            )
            pm.Deterministic(name, value, dims=tuple(dims))
        add_likelihood(LogDensity(law.log_likelihood, law.gradient), variables, shapes, opaque)
    claimed = [variable for name, variable in variables.items() if _swept(law, name)]
    StepAssignment(law.step_name, fingerprint(law.data.outcome), law, spec.hyperpriors).mark(
        claimed
    )
    spec.attach(model)
    return model


def _constant(value: Array, *_: Any) -> Any:
    return pm.math.as_tensor(value)
