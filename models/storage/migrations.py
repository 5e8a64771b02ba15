"""From each format version to the next, on a record's plain JSON values."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from ...core.data.formula import tree
from ...core.data.formula.functions import ONE_INPUT
from ...core.data.formula.parser import DEEPEST_NESTING, Syntax, parse
from ...core.data.formula.terms import joins_terms
from ...core.data.formula.tree import Call, Chain, Literal, Name, Node, Rank, Unary, binding
from ...core.schema import Levels, Positive

type _Plain = dict[str, Any]
_PYTHON_BINDING = tree.BINDING | {
    "|": Rank.COMPARE + 1,
    "&": Rank.COMPARE + 2,
    "%in%": Rank.PRODUCT,
}
_INPUTS = dict.fromkeys((*ONE_INPUT, "log"), 1) | {"maximum": 2, "minimum": 2}


def _from_1(record: _Plain) -> _Plain:
    """Version 1 had one prior for a mixture's spreads, and did not record it."""
    if record.get("law") != "stick-breaking mixture":
        return record
    prior = msgspec.convert(record.get("prior"), dict)
    spread = msgspec.convert(prior.get("spread"), Positive)
    return record | {"prior": prior | {"spread_shape": 2.0, "spread_scale": spread * spread / 4}}


def _from_2(record: _Plain) -> _Plain:
    """Version 2 read formulas as Python and formulaic do. Say the same in today's grammar."""
    names = msgspec.convert(record.get("names"), list[str])
    levels = msgspec.convert(record.get("levels"), dict[str, Levels | None])
    flags = {name for name, own in levels.items() if own and isinstance(own[0], bool)}
    formula = " ".join(msgspec.convert(record.get("formula"), str).splitlines())
    old = parse(formula, names, _PYTHON_BINDING)
    regression = bool(record.get("regression"))
    new = Syntax(_expression(old.outcome, ()), _terms(old.terms, flags, regression)).source
    today = parse(formula, names) if set(formula) & set("&|") else old
    is_same = new == today.source
    return record | {"formula": record["formula"] if is_same else new, "integers": []}


def _terms(node: Node, flags: Collection[str], regression: bool) -> Node:
    if not joins_terms(node):
        # Covariates had True and False as numbers; strata and offsets had them as they are.
        is_special = isinstance(node, Call) and node.function in ("strata", "offset", "frailty")
        return _expression(node, flags if is_special or not regression else ())
    if isinstance(node, Unary):
        return replace(node, operand=_terms(node.operand, flags, regression))
    assert isinstance(node, Chain)
    first, *rest = (_terms(operand, flags, regression) for operand in node.operands)
    operators: list[str] = []
    operands = [first]
    for count, (operator, operand) in enumerate(zip(node.operators, rest, strict=True)):
        # a %in% b was b / a, with b's own term. Each such step makes the tree deeper.
        if operator == "%in%" and count < DEEPEST_NESTING:
            operands, operators = [operand, _joined(operators, operands)], ["/"]
        else:
            operators.append(operator)
            operands.append(operand)
    return _joined(operators, operands)


def _joined(operators: list[str], operands: list[Node]) -> Node:
    return Chain(tuple(operators), tuple(operands)) if operators else operands[0]


def _expression(node: Node, flags: Collection[str]) -> Node:
    match node:
        case Call(function, args, keywords):
            # NumPy took one argument too many as the place for the result.
            if count := _INPUTS.get(function.removeprefix("np.")):
                args, keywords = args[:count], ()
            args = tuple(_expression(argument, flags) for argument in args)
            keywords = tuple((key, _expression(value, flags)) for key, value in keywords)
            return replace(node, args=args, keywords=keywords)
        case Unary(operator, operand):
            operand = _expression(operand, flags)
            negates = operator == "-" and _is_condition(operand, flags)
            return Unary("~" if negates else operator, operand)
        case Chain(["&" | "|"], [left, right]) if _is_integer(left) or _is_integer(right):
            # In x > 60 & y, Python first joins the bits of 60 and y.
            number, other = (left, right) if _is_integer(left) else (right, left)
            bits = int(number.source)
            results = (bits & 1, 0) if node.operators == ("&",) else (bits | 1, bits)
            choices = (Literal(result, str(result)) for result in results)
            return Call("where", (_expression(other, flags), *choices))
        case Chain(operators, operands):
            parts = [_expression(operand, flags) for operand in operands]
            # NumPy adds True to True to get True.
            count = 0
            if binding(node) == Rank.SUM and _is_condition(parts[0], flags):
                while operators[count : count + 1] == ("+",) and _is_condition(
                    parts[count + 1], flags
                ):
                    count += 1
            either = _joined(["|"] * count, parts[: count + 1])
            return _joined(list(operators[count:]), [either, *parts[count + 1 :]])
    return node


def _is_integer(node: Node) -> bool:
    return isinstance(node, Literal) and type(node.value) is int


def _is_condition(node: Node, flags: Collection[str]) -> bool:
    match node:
        case Name(name):
            return name in flags
        case Call("I", [inner]):
            return _is_condition(inner, flags)
        case Call("isin" | "np.isin") | Unary("~"):
            return True
        case Chain(operators, operands) if set(operators) == {"*"}:
            return all(_is_condition(operand, flags) for operand in operands)
    return binding(node) <= Rank.COMPARE


def are_respelled_strata(stored: Sequence[str], current: Sequence[str]) -> bool:
    """Whether older draws name the same strata, by an expression that has since been rewritten."""
    pairs = zip(stored, current, strict=True)
    same_levels = all(old.rpartition("=")[2] == new.rpartition("=")[2] for old, new in pairs)
    return same_levels and set(stored).isdisjoint(current)


MIGRATIONS = {1: _from_1, 2: _from_2}
"""Later versions added priors, and fields whose defaults are what earlier versions meant."""
