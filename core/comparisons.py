"""Comparisons of text that would quietly pick the wrong rows."""

import ast
from collections.abc import Iterable, Mapping

from .columns import Column, is_text
from .notices import some
from .syntax import Syntax


def refuse_doubtful_comparisons(
    syntax: Syntax, nodes: Iterable[ast.expr], columns: Mapping[str, Column]
) -> None:
    for part in (part for node in nodes for part in ast.walk(node)):
        match part:
            case ast.Compare(left, [operator], [right]):
                sides = (left, right)
            case ast.Call(function, [left, right]) if ast.unparse(function).endswith("isin"):
                operator, sides = ast.In(), (left, right)
            case _:
                continue
        for side, other in (sides, sides[::-1]):
            name = syntax.readable(side)
            if isinstance(side, ast.Name) and name in columns and is_text(columns[name]):
                levels = columns[name].categories.tolist()
                if problem := _problem(name, levels, operator, other):
                    raise ValueError(f"In {syntax.readable(part)!r}, {problem}.")


def _problem(name: str, levels: list[str], operator: ast.cmpop, other: ast.expr) -> str:
    if not isinstance(operator, ast.Eq | ast.NotEq | ast.In):
        return (
            "text would be compared by the alphabet, whatever the order of its levels. "
            f"List the levels that you mean, as in isin({name}, {levels[-2:]})"
        )
    items = other.elts if isinstance(other, ast.List | ast.Tuple) else [other]
    absent = [i.value for i in items if isinstance(i, ast.Constant) and i.value not in levels]
    # A group in which everybody is censored has no row with the event's code.
    if not absent or (len(levels) == 1 and not isinstance(operator, ast.NotEq)):
        return ""
    return (
        f"no row matches: {name!r} holds values like {some(map(repr, levels), 30)}, not "
        f"{some(map(repr, absent))}. Correct the value, or compute the condition as a column"
    )
