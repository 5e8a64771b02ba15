"""PyMC step methods. They assign themselves to the variables of the library's models."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence, StepMethodState
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.graph.traversal import ancestors
from scipy.special import ndtri

from ..core.data.support import supporting
from ..core.law import PATH_SEED, GibbsLaw, Hyperpriors, Law
from ..core.numerics.arrays import Array
from ..core.numerics.messages import listing
from ..core.numerics.streams import new_stream, take_uniforms
from .seeds import fingerprint
from .spec import LIKELIHOOD

INTERPRETED = pytensor.compile.Mode(linker="py", optimizer=None)
"""For a few operations, far quicker than compiling them."""


@dataclass(frozen=True)
class StepAssignment:
    """Left in a variable's tag, to say which step method updates it, and with what."""

    step: str
    law: Law
    hyperpriors: Hyperpriors

    def mark(self, variables: Iterable[Any]) -> None:
        for variable in variables:
            variable.tag.bnpsurv_step = self


class _AssignedStep(BlockedStep):  # type: ignore[misc]
    name: str
    _state_class = StepMethodState

    def __init__(self, vars: Any, model: Any = None, rng: Any = None, **_: Any) -> None:
        model = pm.modelcontext(model)
        self.vars = get_value_vars_from_user_vars(vars, model)
        self.rng = get_random_generator(rng)
        for value in self.vars:
            if not self.competence(model.values_to_rvs[value], False):
                raise ValueError(f"{type(self).__name__} cannot update {value.name!r}.")
        self.assignment = model.values_to_rvs[self.vars[0]].tag.bnpsurv_step
        # So that fits of other data with one seed are independent.
        self._salt = np.uint64(fingerprint(self.assignment.law.data.outcome))
        self._prepare(model)

    def _prepare(self, model: Any) -> None:
        """Refuse a model in which the update would be wrong."""
        names = self.assignment.law.variables
        free = {variable.name: variable for variable in model.free_RVs}
        if fixed := [name for name in names if name not in free]:
            raise ValueError(
                f"{type(self).__name__} needs {listing(fixed)} to be a free variable. To fix a "
                "parameter, pass its value to the factory."
            )
        own = {free[name] for name in names}
        foreign = [
            term.name
            for term in (*model.basic_RVs, *model.potentials)
            if term not in own and term.name != LIKELIHOOD and own & set(ancestors([term]))
        ]
        if foreign:
            raise ValueError(
                f"{listing(map(repr, foreign))} depends on {listing(names)}, so their conditional "
                f"law is no longer the one that {type(self).__name__} draws from. Remove that "
                f"term, or use {supporting('own predictor')}, which works inside any model."
            )

    def _stream(self) -> Array:
        return new_stream(self.rng) ^ self._salt

    @classmethod
    def competence(cls, var: Any, has_grad: bool = False) -> Any:
        assignment = getattr(var.tag, "bnpsurv_step", None)
        is_ours = assignment and assignment.step == cls.name
        return Competence.IDEAL if is_ours else Competence.INCOMPATIBLE


class PathSeedStep(_AssignedStep):
    """Independent draws of `path_seed`, for a model that has nothing else to sample."""

    name = PATH_SEED
    default_tune_steps = 0

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        seed = ndtri(take_uniforms(self._stream(), 1)[0])
        return point | {v.name: np.array(seed) for v in self.vars}, [{}]


class _SweepStep(_AssignedStep):
    """Runs a law's sweep.

    The sweep also moves a learned concentration or precision with the curve integrated out.
    NUTS updates it too, but given the curve alone it would hardly move.
    """

    default_tune_steps = GibbsLaw.tune

    def _prepare(self, model: Any) -> None:
        super()._prepare(model)
        self._value_names, self._maps = {}, {}
        for name in self.assignment.law.variables:
            variable = model[name]
            self._value_names[name] = model.rvs_to_values[variable].name
            if (transform := model.rvs_to_transforms[variable]) is not None:
                value = variable.type()
                self._maps[name] = [
                    pytensor.function([value], way(value, *variable.owner.inputs), INTERPRETED)
                    for way in (transform.backward, transform.forward)
                ]

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        state = {name: point[value] for name, value in self._value_names.items()}
        state |= {name: ways[0](state[name]) for name, ways in self._maps.items()}
        state = self.assignment.law.sweep(state, self._stream(), self.assignment.hyperpriors)
        state |= {name: ways[1](state[name]) for name, ways in self._maps.items()}
        # The union keeps the order of the point's keys, which the trace relies on.
        return point | {value: np.asarray(state[k]) for k, value in self._value_names.items()}, [{}]


class PolyaTreeStep(_SweepStep):
    """The conjugate update of a Pólya tree, where each observation is exact or fills a node."""

    name = "polya_tree"


class CensoredPolyaTreeStep(_SweepStep):
    """The update of a Pólya tree under any censoring.

    It draws a leaf for each censored observation and then updates conjugately. Metropolis moves
    with those leaves integrated out keep heavy censoring from slowing the chain.
    """

    name = "censored_polya_tree"


class StickBreakingStep(_SweepStep):
    """Blocked Gibbs for stick-breaking, which also redraws the order of the sticks."""

    name = "stick_breaking"


class ExponentialGammaStep(_SweepStep):
    """Independent draws of an exponential rate from its gamma posterior."""

    name = "exponential_gamma"
    default_tune_steps = 0


class BootstrapStep(_SweepStep):
    """Independent draws of the Bayesian bootstrap: a seed of weights, and its coefficients."""

    name = "bayesian_bootstrap"
    default_tune_steps = 0


STEP_METHODS.extend([PathSeedStep, *_SweepStep.__subclasses__()])
