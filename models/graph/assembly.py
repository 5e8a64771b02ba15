"""The parts that every factory puts into its `pm.Model`."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.logprob.transforms import LogTransform

from ...core import schema
from ...core.law import PATH_SEED, GibbsLaw
from ...core.numerics.arrays import Array, Draws
from ...core.numerics.streams import path_keys
from ...core.record import encode, more_fields
from ...samplers.log_density import LogDensity
from ...samplers.spec import LIKELIHOOD, ModelSpec
from ...samplers.steps import StepAssignment
from .callback import call, call_handle, handle_of


def _require_double_precision() -> None:
    if pytensor.config.floatX != "float64":
        raise ValueError(
            f"PyTensor's floatX is {pytensor.config.floatX}, and these models need float64. Set "
            'pytensor.config.floatX = "float64" before you build the model.'
        )


def _add_record(spec: ModelSpec) -> None:
    """Put the data and the prior where every sampler copies them into its result."""
    priors = (*spec.priors, *spec.in_the_law)
    notes = {name: text for prior in priors for name, text in prior.describe().items()}
    text, outcomes, columns = encode(
        spec.law, notes, [m for own in priors for m in own.marginals()]
    )
    model = pm.modelcontext(None)
    model.add_coord(schema.RECORD_TEXT, [text])
    model.add_coord("bnpsurv_field", [*schema.OUTCOME_FIELDS, *more_fields(spec.law.data)])
    pm.Data(schema.RECORD, np.array([schema.FORMAT_VERSION]), dims=schema.RECORD_TEXT)
    pm.Data(schema.OUTCOME, outcomes, dims=("bnpsurv_field", "bnpsurv_row"), borrow=True)
    if len(columns):
        pm.Data(schema.COLUMNS, columns, dims=("bnpsurv_column", "bnpsurv_row"), borrow=True)


def build_model(spec: ModelSpec) -> pm.Model:
    """A model of its own, even inside the context of another."""
    with pm.Model(model=None) as model:
        add_law(spec)
    spec.attach(model)
    return model


def add_law(spec: ModelSpec) -> None:
    """Add a law's record, variables and likelihood to the current model."""
    _require_double_precision()
    law, model = spec.law, pm.modelcontext(None)
    model.add_coords({dim: v for own in law.stored.values() for dim, v in own.coords.items()})
    _add_record(spec)
    inputs = {name: v for prior in spec.priors for name, v in prior.add_to_model().items()}
    shapes = {name: variable.shape for name, variable in law.stored.items()}
    if isinstance(law, GibbsLaw):
        inputs |= _add_latents(spec, law, inputs)
        opaque, numeric = _opaque(law, inputs), []
        for name, variable in law.derived.items():
            value = call(partial(_derive, law, name), inputs, shapes, opaque)
            pm.Deterministic(name, value.reshape(variable.shape), dims=tuple(variable.coords))
        StepAssignment(law.step_name, law, spec.log_hyperpriors).mark(map(inputs.get, law.swept))
    else:
        # Each draw's path is regenerated from this number. Beside other variables, NUTS moves it.
        seed, opaque, numeric = pm.Normal(PATH_SEED), [], law.learned
        if not inputs:
            StepAssignment(PATH_SEED, law, {}).mark([seed])
            return
    # A potential and not an observed variable: the likelihood is joint, and PyMC would hand it
    # to az.loo as one observation.
    density = LogDensity(law.log_likelihood, law.gradient, numeric)
    pm.Potential(LIKELIHOOD, call(density, inputs, shapes, opaque)[0])


@dataclass(frozen=True)
class _Latent:
    """One variable of a Gibbs law, in the forms that `pm.CustomDist` asks for."""

    law: GibbsLaw
    name: str
    parents: tuple[str, ...]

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
        return flat.reshape(self.law.latents[self.name].shape)

    def logp(self, value: Any, handle: Any, *parents: Any) -> Any:
        inputs = {self.name: value, **dict(zip(self.parents, parents, strict=True))}
        numeric = [name for name in self.parents if name not in self.law.swept]
        shapes = {name: self.law.stored[name].shape for name in inputs}
        density = LogDensity(self._log_prior, self._with_gradient, numeric)
        return call(density, inputs, shapes, _opaque(self.law, inputs))[0]


class _LogOfVector(LogTransform):  # type: ignore[misc]
    ndim_supp = 1

    def log_jac_det(self, value: Any, *_: Any) -> Any:
        return value.sum(axis=-1)


def _opaque(law: GibbsLaw, names: Iterable[str]) -> list[str]:
    return [name for name in names if name in law.swept and not law.has_gradient]


def _derive(law: GibbsLaw, name: str, state: Draws) -> Array:
    return law.derive(name, {key: value[None] for key, value in state.items()})


def _add_latents(spec: ModelSpec, law: GibbsLaw, parents: dict[str, Any]) -> dict[str, Any]:
    start, added = law.start(spec.centres, path_keys(np.zeros(1))), {}
    for name, variable in law.latents.items():
        latent = _Latent(law, name, tuple(parents))
        core = ",".join(f"d{axis}" for axis in range(len(variable.coords)))
        added[name] = pm.CustomDist(
            name,
            latent.handle(),
            *parents.values(),
            dist=latent.dist,
            logp=latent.logp,
            support_point=lambda *_, at=start[name]: pm.math.as_tensor(at),
            signature=f"(){',()' * len(parents)}->({core})",
            class_name="".join(map(str.title, name.split("_"))),
            dims=tuple(variable.coords),
            default_transform=_LogOfVector() if law.has_gradient and variable.positive else None,
        )
    return added
