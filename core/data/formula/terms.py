"""The right side of a formula, expanded into terms and sorted by their job."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from ...numerics.arrays import MOST_COEFFICIENTS
from ...numerics.messages import shortened
from ..support import supporting
from .interpreter import check_functions
from .tree import Call, Chain, Literal, Name, Node, Rank, Unary, binding, columns_in, distinct
from .varying import Cuts, without_tv

type Term = tuple[Node, ...]
"""The factors of an interaction, or one alone."""
type _Terms = dict[frozenset[str], Term]

_TERM_OPERATORS = {"+", "-", "*", "/", ":", "%in%", "^", "**"}
_MOST_TERMS = 2 * MOST_COEFFICIENTS
_MOST_STEPS = 1_000_000
_NO_EFFECT = {
    "strata": ("shortlabel", "sep"),
    "frailty": ("sparse", "method"),
    "offset": (),
    "cluster": (),
}
"""Arguments of R's that change only its labels or its algorithm."""
_JOBS = {job: job for job in _NO_EFFECT} | {"frailty.gaussian": "frailty"}


@dataclass
class Terms:
    """`special` has the expressions of strata, offsets, frailty, cluster and own terms' inputs.

    Without regression every factor is a stratum, and `plain_groups` has those not marked as one.
    `idle` has what a minus sign takes away from terms that do not hold it. `varying` has the cuts
    of each term in tv(), which are none if it is smooth. "matched" columns are a life table's.
    """

    covariates: list[Term] = field(default_factory=list)
    special: dict[str, list[Node]] = field(default_factory=lambda: {job: [] for job in _NO_EFFECT})
    plain_groups: list[Node] = field(default_factory=list)
    idle: list[Node] = field(default_factory=list)
    varying: dict[frozenset[str], Cuts] = field(default_factory=dict)

    @classmethod
    def of(
        cls, side: Node, regression: bool, inputs: Sequence[str] = (), matched: Sequence[str] = ()
    ) -> "Terms":
        expansion = _Expansion()
        terms = cls(idle=expansion.idle)
        for term in expansion.terms(side).values():
            if columns_in(*term):
                terms._add(term, regression)
            elif not all(node.source in ("0", "1") for node in term):
                check_functions(*term)
                _refuse(term[0], "names no column. For arithmetic, write I(…)")
        terms.covariates.sort(key=lambda term: sum(not isinstance(n, Literal) for n in term))
        terms.special["strata"] = distinct(terms.special["strata"])
        check_functions(*terms.expressions)
        terms.special["input"] = distinct(map(Name, inputs))
        terms.special["matched"] = distinct(map(Name, matched))
        if len(terms.special["frailty"]) > 1:
            raise ValueError(
                "A formula takes one frailty(cluster). For more, write the linear predictor "
                f"yourself and pass it to bs.models.{supporting('own predictor')}."
            )
        if len(terms.special["cluster"]) > 1:
            raise ValueError(
                "A formula takes one cluster(), with one column. Name the largest unit that was "
                "sampled, or write cluster(interaction(a, b))."
            )
        return terms

    def _add(self, term: Term, regression: bool) -> None:
        factors: list[Node] = []
        term, cuts = without_tv(term)
        for node in term:
            if not isinstance(node, Call) or node.function not in _JOBS:
                factors.append(node)
                continue
            job = _JOBS[node.function]
            if cuts is not None and len(term) == 1:
                _refuse(node, "cannot be in tv(), which takes a covariate")
            if len(term) > 1 and job != "strata":
                _refuse(node, "must be a term of its own")
            self.special[job] += _arguments(node, job)
            if len(term) > 1 and regression:
                factors.append(Call("strata", node.args))
        if cuts is not None and self.varying.setdefault(_key(factors), cuts) != cuts:
            _refuse(term[0], "is in two tv() terms. Keep one")
        if not regression:
            self.plain_groups += [node for node in factors if factor_argument(node) is None]
            self.special["strata"] += [factor_argument(node) or node for node in factors]
        elif _key(factors) in self.varying and _key(factors) in map(_key, self.covariates):
            return  # x + tv(x) is tv(x), which holds the constant effect too
        elif not all(map(is_strata, factors)):
            self.covariates.append(tuple(factors))

    def cuts_of(self, term: Term) -> Cuts | None:
        """None if its effect is constant."""
        return self.varying.get(_key(term))

    @property
    def factors(self) -> list[Node]:
        """The distinct expressions that the covariates are made of."""
        return distinct(node for term in self.covariates for node in term)

    @property
    def expressions(self) -> list[Node]:
        """The factors, and the arguments of the special terms."""
        return [*self.factors, *(node for nodes in self.special.values() for node in nodes)]

    def columns(self, *jobs: str) -> list[str]:
        """The columns that the named jobs read; "covariates" or a special term's name."""
        parts = (self.factors if job == "covariates" else self.special[job] for job in jobs)
        return columns_in(*(node for nodes in parts for node in nodes))


def text_of(term: Term) -> str:
    return ":".join(node.text for node in term)


def _key(factors: Iterable[Node]) -> frozenset[str]:
    return frozenset(node.source for node in factors)


def kept_columns(side: Node, terms: Terms) -> list[str]:
    """The columns that a fit holds, and new data may have. Clusters are held as codes alone."""
    needed = terms.columns("covariates", "strata", "offset", "frailty", "input", "matched")
    left_out = set(terms.columns("cluster")) - set(needed)
    named = (*columns_in(side), *terms.columns("input", "matched"))
    return [name for name in named if name not in left_out]


def is_strata(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "strata"


def factor_argument(node: Node) -> Node | None:
    """The x of C(x, …) or of factor(x)."""
    match node:
        case Call("C", [inner, *_]) | Call("factor" | "as.factor", [inner], []):
            return inner
    return None


def joins_terms(node: Node) -> bool:
    """Whether the operators mean what they do between terms, and not what they do in I(…)."""
    match node:
        case Chain(
            ["%in%"], [_, Literal() | Call("c" | "[]" | "()") | Chain([":"], [Literal(), _])]
        ):
            return False
        case Chain(operators):
            return set(operators) <= _TERM_OPERATORS
    return isinstance(node, Unary) and node.operator in "+-"


def _arguments(node: Call, job: str) -> tuple[Node, ...]:
    for key, value in node.keywords:
        is_normal = isinstance(value, Literal) and value.value in ("gaussian", "gauss")
        if key in _NO_EFFECT[job] or (key in ("dist", "distribution") and is_normal):
            continue
        if job == "frailty":
            reason = "has options that we lack. The frailty is normal; frailty_sd= sets its prior"
            _refuse(node, reason)
        _refuse(node, "takes only columns")
    if not node.args or not all(map(columns_in, node.args)):
        _refuse(node, "needs columns as its arguments")
    return node.args


def _refuse(node: Node, reason: str) -> NoReturn:
    raise ValueError(f"Cannot read the formula: {shortened(node.text)!r} {reason}.")


class _Expansion:
    """Wilkinson and Rogers' algebra of terms, which stops as soon as it grows too large."""

    def __init__(self) -> None:
        self.steps = 0
        self.idle: list[Node] = []

    def terms(self, node: Node) -> _Terms:
        if not joins_terms(node):
            factor = _as_factor(node)
            return {frozenset([factor.source]): (factor,)}
        if isinstance(node, Unary):
            return self.terms(node.operand) if node.operator == "+" else {}
        assert isinstance(node, Chain)
        left = self.terms(node.operands[0])
        if binding(node) == Rank.POWER:
            return self._power(node, left)
        for operator, operand in zip(node.operators, node.operands[1:], strict=True):
            if operator == "+" and isinstance(operand, Unary) and operand.operator == "-":
                operator, operand = "-", operand.operand
            right = self.terms(operand)
            is_intercept = operand.source in ("0", "1")
            if operator == "-" and not is_intercept and left.keys().isdisjoint(right):
                self.idle.append(operand)
            left = self._apply(operator, left, right)
        return left

    def _apply(self, operator: str, left: _Terms, right: _Terms) -> _Terms:
        self._count(len(right), len(left))
        match operator:
            case "-":
                for key in right:
                    left.pop(key, None)
                return left
            case ":":
                return self._products(left, right)
            case "%in%":
                return self._products(left, _all_in_one(right))
            case "*":
                added = [right, self._products(left, right)]
            case "/":
                added = [self._products(_all_in_one(left), right)]
            case _:
                added = [right]
        for terms in added:
            for key, term in terms.items():
                left.setdefault(key, term)
        self._count(0, len(left))
        return left

    def _power(self, node: Chain, base: _Terms) -> _Terms:
        exponent = node.operands[1]
        if not (isinstance(exponent, Literal) and type(exponent.value) is int and exponent.value):
            remedy = f"For a power, write I({node.text})"
            _refuse(node, f"crosses terms, and needs a whole number. {remedy}")
        assert isinstance(exponent.value, int)
        result = base
        for _ in range(min(exponent.value, len(base)) - 1):
            result = self._products(result, base)
        return result

    def _products(self, left: _Terms, right: _Terms) -> _Terms:
        result: _Terms = {}
        for first_key, first in left.items():
            self._count(len(right) * (len(first) + 1) + sum(map(len, right)), len(result))
            for second_key, second in right.items():
                if (key := first_key | second_key) not in result:
                    result[key] = (*first, *(n for n in second if n.source not in first_key))
        return result

    def _count(self, steps: int, terms: int) -> None:
        self.steps += steps
        if terms > _MOST_TERMS or self.steps > _MOST_STEPS:
            raise ValueError(
                f"The formula has too many terms; the limit is {MOST_COEFFICIENTS:,} coefficients."
            )


def _all_in_one(terms: _Terms) -> _Terms:
    factors: Iterable[Node] = (node for term in terms.values() for node in term)
    return {frozenset().union(*terms): tuple(distinct(factors))}


def _as_factor(node: Node) -> Node:
    """A condition may stand as a term, as in R, where nothing in it could be taken for terms."""
    match node:
        case Chain(["|"], [Literal(1), cluster]) if isinstance(cluster, Name | Call):
            return Call("frailty", (cluster,))
        case Chain(operators, operands) if binding(node) == Rank.OR:
            if not all(map(_is_condition, operands)):
                _refuse(node, "is not (1 | cluster), the one random effect that a formula takes")
        case Chain(operators) if binding(node) not in (Rank.AND, Rank.COMPARE) and operators != (
            "%in%",
        ):
            _refuse(node, f"is arithmetic. Write I({shortened(node.text)})")
    if _is_condition(node):
        for child in node.children:
            if binding(child) == Rank.SUM:
                _refuse(node, "takes in a whole sum. Put the condition in I(…), as in I(x > 1) + z")
            if _is_condition(child):
                _as_factor(child)
    return node


def _is_condition(node: Node) -> bool:
    is_membership = isinstance(node, Chain) and node.operators == ("%in%",)
    return binding(node) in (Rank.OR, Rank.AND, Rank.NOT, Rank.COMPARE) or is_membership
