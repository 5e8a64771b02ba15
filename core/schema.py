"""The record of a saved fit: its keys, with their types and their limits.

The field names and tags of every `Part`, here and in each law's settings, are the file format.
Changing one takes a new format version and a migration. Tightening a limit would shut out fits
that were saved within it.
"""

import sys
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from .parameters import Learned

FORMAT_VERSION = 8
RECORD, OUTCOME, COLUMNS = "bnpsurv_record", "bnpsurv_outcome", "bnpsurv_columns"
RECORD_TEXT = "bnpsurv_record_json"
OUTCOME_FIELDS = ("entry", "time", "upper", "status", "subject", "position")
"""The rows of every table of outcomes. `Record.more_fields` follow them."""

_LARGEST = sys.float_info.max
Finite = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]
NotNegative = Annotated[float, Meta(ge=0, le=_LARGEST)]
Positive = Annotated[float, Meta(gt=0, le=_LARGEST)]
Parameter = Positive | Learned
_BY_COEFFICIENT = Meta(max_length=2_000)
ByCoefficient = Annotated[list[Finite], _BY_COEFFICIENT]


class Part(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class FamilyBase(Part, frozen=True, tag_field="kind", tag="family"):
    name: Literal["exponential", "weibull", "lognormal"]
    scale: Positive
    shape: Positive
    learn: bool
    prefix: Literal["base", "censoring_base"]


class SciPyBase(Part, frozen=True, tag_field="kind", tag="scipy"):
    name: str
    parameters: dict[str, float]


class StepBase(Part, frozen=True, tag_field="kind", tag="steps"):
    starts: Annotated[list[NotNegative], Meta(min_length=1, max_length=4_096)]
    rates: list[Positive]

    def __post_init__(self) -> None:
        require_steps(self.starts[1:], self.rates)
        if self.starts[0]:
            raise ValueError("the first step must start at 0")


Base = FamilyBase | SciPyBase | StepBase


class Rule(Part, frozen=True):
    """The reference prior's pseudo-events; see `pseudo_events`."""

    at_start: Annotated[float, Meta(ge=0.01, le=10)]
    per_fall: Annotated[float, Meta(ge=0, le=10)]
    most_for_falls: Annotated[float, Meta(ge=0, le=10)]
    least_at_risk: Annotated[int, Meta(ge=1, le=1_000)]
    cause_power: Annotated[float, Meta(ge=0, le=1)]


_Plain = str | bool | int | float | None
Fields = dict[str, _Plain | list[_Plain]]


class OwnClass(Part, frozen=True):
    """An instance of a user's subclass. `check` sums up what it computed when it was fitted."""

    name: str
    fields: Fields
    check: tuple[float, float, float]


class Paths(Part, frozen=True):
    algorithm: int
    check: Annotated[list[float], Meta(max_length=100)]


class Curve(Part, frozen=True):
    points: Annotated[list[Finite], Meta(min_length=2, max_length=2_000)]
    density: list[NotNegative]

    def __post_init__(self) -> None:
        if len(self.points) != len(self.density):
            raise ValueError("a prior's density needs a value at each point")


Marginal = Positive | Curve
"""A coefficient's prior, for plots: the sd of a normal with mean 0, or any other's density."""
Levels = list[str | bool | int | float]
_Field = Literal["count", "weight", "cluster", "state"]


class Record(Part, frozen=True):
    """`levels` has an entry for each row of the table of columns: None for plain numbers.

    `integers` names the columns whose levels are numbers that floats cannot hold, and `inputs`
    those that the user's own terms read, and `matched` a life table. `prior` holds the settings of
    the law that `law` names. `counts`, `weights` and `subject` are the names that those columns
    had. A Transition has `states`, and each cause's source and target among them in `moves`.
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
    inputs: Annotated[list[str], _BY_COEFFICIENT] = []
    matched: Annotated[list[str], Meta(max_length=20)] = []
    more_fields: Annotated[list[_Field], Meta(max_length=4)] = []
    counts: str | None = None
    weights: str | None = None
    marginals: Annotated[list[Marginal], Meta(max_length=40_000)] = []
    subject: str | None = None
    states: Annotated[list[str], Meta(max_length=44)] = []
    moves: Annotated[list[tuple[int, int]], Meta(max_length=20)] = []


def fits_limits(text: str) -> bool:
    """Whether JSON text is small enough to parse. Its items and brackets are what take memory."""
    items, brackets = text.count(","), text.count("[") + text.count("{")
    return len(text) <= 64_000_000 and items <= 3_000_000 and brackets <= 500_000


def require_steps(breaks: list[float], values: list[Any]) -> None:
    if len(values) != len(breaks) + 1 or sorted(set(breaks)) != breaks:
        raise ValueError("steps need increasing breaks, and one value more than breaks")
