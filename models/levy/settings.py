"""What a saved fit holds of a Lévy prior."""

from typing import Annotated, Any, Literal, TypedDict

import msgspec
import numpy as np
from msgspec import Meta

from ...core import schema
from ...core.bases.distributions import base_from_record
from ...core.likelihoods.jump_density import LOG_SIZES
from ...core.numerics.arrays import Array
from ...core.parameters import Piecewise
from ...core.subclasses import fields_of, rebuilt, saved_class
from ..predictor.regression import Estimate, Regression
from .custom import TabulatedProcess
from .processes import BetaProcess, BetaStacyProcess, CompoundPoisson, GammaProcess, LevyProcess

_BY_PIECE = Meta(max_length=264)
_BY_SIZE = Meta(min_length=len(LOG_SIZES), max_length=len(LOG_SIZES))


class _Concentrated(schema.Part, frozen=True, tag_field="name"):
    concentration: schema.Parameter | Piecewise
    base: schema.Base


class _Beta(_Concentrated, frozen=True, tag="beta"): ...


class _Gamma(_Concentrated, frozen=True, tag="gamma"): ...


class _BetaStacy(_Concentrated, frozen=True, tag="beta-Stacy"): ...


class _Compound(schema.Part, frozen=True, tag_field="name", tag="compound Poisson"):
    rate: schema.Parameter | None
    a: Annotated[float, Meta(gt=0, le=50)]
    b: schema.Parameter
    base: schema.Base

    def __post_init__(self) -> None:
        if self.rate is not None and not isinstance(self.base, schema.FamilyBase):
            raise ValueError("a rate needs an exponential base")


class _TableErrors(TypedDict):
    g: float
    phi: float


class _Tabulated(schema.Part, frozen=True, tag_field="name", tag="custom"):
    order: Annotated[float, Meta(ge=0, le=1)]
    tilt: Annotated[float, Meta(ge=1e-3, le=1)]
    piece_breaks: list[schema.Positive]
    scale: Annotated[list[schema.Positive], _BY_PIECE]
    log_factor: Annotated[
        list[Annotated[list[Annotated[float, Meta(ge=-200, le=0)]], _BY_SIZE]], _BY_PIECE
    ]
    error: _TableErrors
    base: schema.StepBase

    def __post_init__(self) -> None:
        schema.require_steps(self.piece_breaks, self.scale)
        schema.require_steps(self.piece_breaks, self.log_factor)


class _Own(schema.Part, frozen=True, tag_field="name", tag="own"):
    subclass: schema.OwnClass
    parameters: dict[str, schema.Parameter | Piecewise | None]
    base: schema.Base | None


class HazardSettings(Regression, frozen=True):
    process: _Beta | _Gamma | _BetaStacy | _Compound | _Tabulated | _Own


class FamilySettings(HazardSettings, frozen=True):
    rule: schema.Rule
    estimate: Estimate


class ReferenceSettings(Regression, frozen=True):
    process: Literal["beta", "gamma", "beta-Stacy", "compound Poisson"] | _Own
    rule: schema.Rule
    ranks: bool
    estimate: Estimate


_RECORDS: dict[type[LevyProcess], type[schema.Part]] = {
    BetaProcess: _Beta,
    GammaProcess: _Gamma,
    BetaStacyProcess: _BetaStacy,
    CompoundPoisson: _Compound,
    TabulatedProcess: _Tabulated,
}


def _behaviour(process: LevyProcess) -> Array:
    grid = np.geomspace(0.01, 1e4, 7)
    values = {name: grid * (k + 1.1) for k, name in enumerate(process.learnable)}
    with np.errstate(all="ignore"):
        return np.append(process.density[:4], process.at(values))


def saved_process(process: LevyProcess) -> Any:
    """The record of a process whose defaults are filled in. The reference prior's has no base."""
    values = fields_of(process)
    base = values.pop("base") and process.base.to_record()
    if type(process) in _RECORDS:
        return _RECORDS[type(process)](**values | {"base": base}) if base else process.name
    parameters = {name: values.pop(name) for name in process.learnable}
    return _Own(saved_class(process, values, _behaviour), parameters, base)


def process_from(saved: Any) -> LevyProcess:
    if isinstance(saved, str):
        return next(kind for kind in _RECORDS if kind.name == saved)()
    base = saved.base and base_from_record(saved.base)
    if isinstance(saved, _Own):
        return rebuilt(LevyProcess, saved.subclass, _behaviour, **saved.parameters, base=base)  # type: ignore[type-abstract]
    kind = next(kind for kind, record in _RECORDS.items() if record is type(saved))
    return kind(**msgspec.structs.asdict(saved) | {"base": base})
