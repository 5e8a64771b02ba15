"""The record of a saved fit: every key, with its type and its limits.

The field names and tags here are the file format, and nothing else is. Changing one takes a new
format version and a migration. Tightening a limit would shut out fits that were saved within it.
"""

import sys
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

FORMAT_VERSION = 4
RECORD, OUTCOME, COLUMNS = "bnpsurv_record", "bnpsurv_outcome", "bnpsurv_columns"
RECORD_TEXT = "bnpsurv_record_json"
OUTCOME_FIELDS = ("entry", "time", "upper", "status", "subject", "position")

_LARGEST = sys.float_info.max
Finite = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]
NotNegative = Annotated[float, Meta(ge=0, le=_LARGEST)]
Positive = Annotated[float, Meta(gt=0, le=_LARGEST)]
Parameter = Positive | Literal["learned"]
Truncation = Annotated[int, Meta(ge=2, le=30_000)]
_BY_COEFFICIENT = Meta(max_length=2_000)
_BY_PIECE = Meta(max_length=264)


class _Part(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class FamilyBase(_Part, frozen=True, tag_field="kind", tag="family"):
    name: Literal["exponential", "weibull", "lognormal"]
    scale: Positive
    shape: Positive
    learn: bool
    prefix: Literal["base", "censoring_base"]


class SciPyBase(_Part, frozen=True, tag_field="kind", tag="scipy"):
    name: str
    parameters: dict[str, float]


class StepBase(_Part, frozen=True, tag_field="kind", tag="steps"):
    starts: Annotated[list[NotNegative], Meta(min_length=1, max_length=4_096)]
    rates: list[Positive]

    def __post_init__(self) -> None:
        _require_steps(self.starts[1:], self.rates)
        if self.starts[0]:
            raise ValueError("the first step must start at 0")


Base = FamilyBase | SciPyBase | StepBase


class Piecewise(_Part, frozen=True):
    breaks: Annotated[list[Positive], Meta(max_length=100_000)]
    values: list[Positive]

    def __post_init__(self) -> None:
        _require_steps(self.breaks, self.values)


class _Concentrated(_Part, frozen=True, tag_field="name"):
    concentration: Parameter | Piecewise
    base: Base


class BetaProcess(_Concentrated, frozen=True, tag="beta"):
    pass


class GammaProcess(_Concentrated, frozen=True, tag="gamma"):
    pass


class BetaStacyProcess(_Concentrated, frozen=True, tag="beta-Stacy"):
    pass


class CompoundPoisson(_Part, frozen=True, tag_field="name", tag="compound Poisson"):
    rate: Parameter | None
    a: Annotated[float, Meta(gt=0, le=50)]
    b: Parameter
    base: Base

    def __post_init__(self) -> None:
        if self.rate is not None and not isinstance(self.base, FamilyBase):
            raise ValueError("a rate needs an exponential base")


class TableErrors(_Part, frozen=True):
    g: float
    phi: float


class TabulatedProcess(_Part, frozen=True, tag_field="name", tag="custom"):
    order: Annotated[float, Meta(ge=0, le=1)]
    tilt: Annotated[float, Meta(ge=1e-3, le=1)]
    piece_breaks: list[Positive]
    scale: Annotated[list[Positive], _BY_PIECE]
    log_factor: Annotated[
        list[
            Annotated[
                list[Annotated[float, Meta(ge=-200, le=0)]], Meta(min_length=4921, max_length=4921)
            ]
        ],
        _BY_PIECE,
    ]
    error: TableErrors
    base: StepBase

    def __post_init__(self) -> None:
        _require_steps(self.piece_breaks, self.scale)
        _require_steps(self.piece_breaks, self.log_factor)


Process = BetaProcess | GammaProcess | BetaStacyProcess | CompoundPoisson | TabulatedProcess


class Rule(_Part, frozen=True):
    """The reference prior's pseudo-events; see `pseudo_events`."""

    at_start: Annotated[float, Meta(ge=0.01, le=10)]
    per_fall: Annotated[float, Meta(ge=0, le=10)]
    most_for_falls: Annotated[float, Meta(ge=0, le=10)]
    least_at_risk: Annotated[int, Meta(ge=1, le=1_000)]
    cause_power: Annotated[float, Meta(ge=0, le=1)]


class HazardPrior(_Part, frozen=True):
    process: Process
    reference: Annotated[list[Finite], _BY_COEFFICIENT]
    reference_offset: Finite
    external: bool


class ReferencePrior(_Part, frozen=True):
    process: Literal["beta", "gamma", "beta-Stacy", "compound Poisson"]
    rule: Rule
    reference: Annotated[list[Finite], _BY_COEFFICIENT]
    reference_offset: Finite
    external: bool
    ranks: bool
    estimate: Annotated[list[Finite], Meta(max_length=40_000)]


class FamilyPrior(HazardPrior, frozen=True):
    rule: Rule
    estimate: Annotated[list[Finite], Meta(max_length=40_000)]


class ObservableReferencePrior(_Part, frozen=True):
    rule: Rule


class ObservablePrior(_Part, frozen=True):
    concentration: Parameter
    first: Base
    second: Base


class TreePrior(_Part, frozen=True):
    depth: Annotated[int, Meta(ge=1, le=14)] | None
    cuts: Annotated[list[Positive], Meta(min_length=1, max_length=16_383)] | None
    precision: Parameter
    base: Base


class TreeReferencePrior(_Part, frozen=True):
    depth: Annotated[int, Meta(ge=1, le=14)]
    precision: Positive
    base: FamilyBase
    rule: Rule


class AtomPrior(_Part, frozen=True):
    concentration: Parameter
    truncation: Truncation
    base: Base


class AtomReferencePrior(_Part, frozen=True):
    rule: Rule
    truncation: Truncation
    base: FamilyBase | None


class MixturePrior(_Part, frozen=True):
    concentration: Parameter
    truncation: Truncation
    base: FamilyBase
    kernel: Literal["lognormal", "weibull"]
    spread: Positive
    spread_shape: Positive
    spread_scale: Positive
    centre: Annotated[list[Finite], _BY_COEFFICIENT] | None = None
    correlation: Annotated[float, Meta(ge=0, lt=1)] = 0.0


class ExponentialPrior(_Part, frozen=True):
    shape: Positive
    rate: Positive


class Paths(_Part, frozen=True):
    algorithm: int
    check: Annotated[list[float], Meta(max_length=100)]


Levels = list[str | bool | int | float]


class Record(_Part, frozen=True, omit_defaults=True):
    """`levels` has an entry for each row of the table of columns: None for plain numbers.

    `integers` names the columns whose levels are numbers that floats cannot hold.
    """

    format: int
    formula: str
    names: Annotated[list[str], Meta(max_length=50_000)]
    regression: bool
    levels: dict[str, Levels | None]
    integers: list[str]
    causes: Annotated[list[str], Meta(max_length=20)]
    coefficients: Annotated[list[str], _BY_COEFFICIENT]
    design_spread: Annotated[list[Positive], _BY_COEFFICIENT]
    checksum: tuple[int, int]
    notes: dict[str, str]
    law: str
    prior: dict[str, Any]
    paths: Paths | None = None


PRIORS: dict[str, type] = {
    "neutral to the right": HazardPrior,
    "neutral to the right, reference": ReferencePrior,
    "neutral to the right, family": FamilyPrior,
    "Dirichlet on the observables": ObservablePrior,
    "Dirichlet on the observables, reference": ObservableReferencePrior,
    "Pólya tree": TreePrior,
    "Pólya tree, reference": TreeReferencePrior,
    "stick-breaking": AtomPrior,
    "stick-breaking, reference": AtomReferencePrior,
    "stick-breaking mixture": MixturePrior,
    "exponential": ExponentialPrior,
}
"""What `prior` holds, by `law`."""


def fits_limits(text: str) -> bool:
    """Whether JSON text is small enough to parse. Its items and brackets are what take memory."""
    return (
        len(text) <= 64_000_000
        and text.count(",") <= 3_000_000
        and text.count("[") + text.count("{") <= 500_000
    )


def _require_steps(breaks: list[float], values: list[Any]) -> None:
    if len(values) != len(breaks) + 1 or sorted(set(breaks)) != breaks:
        raise ValueError("steps need increasing breaks, and one value more than breaks")
