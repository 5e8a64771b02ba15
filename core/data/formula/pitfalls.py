"""Fresh formulas that have a meaning, but hardly the one that was intended."""

from collections.abc import Iterator, Mapping

from ...numerics.messages import listing, shortened
from ..columns import Column, is_text
from .parser import Syntax
from .terms import Terms, factor_argument, joins_terms
from .tree import Call, Chain, Literal, Name, Node, Rank, binding, columns_in, walk

_HIGHEST_CROSSING = 10


def refuse_misleading_terms(syntax: Syntax, terms: Terms) -> None:
    """Between terms, x^2, x * x and x - y are all plain x."""
    for node in terms.idle:
        text = shortened(node.source)
        raise ValueError(
            f"Between terms, - removes a term, and {text!r} is not one of them. For a difference, "
            f"write I(… - {text})."
        )
    for node in walk(*terms.factors):
        match node:
            case Call("contr.treatment", [Literal() as count], []) if type(count.value) is int:
                raise ValueError(
                    f"In R, {node.text} is for {count.text} levels; in Python that value is the "
                    "reference. Write contr.treatment alone, or Treatment(level)."
                )
    for node in _joints(syntax.terms):
        first, *rest = node.operands
        if binding(node) == Rank.SUM:
            continue
        if binding(node) == Rank.POWER and joins_terms(first) and binding(first) == Rank.SUM:
            if isinstance(rest[0], Literal) and float(rest[0].value or 0) > _HIGHEST_CROSSING:
                raise ValueError(
                    f"{shortened(node.text)!r} crosses terms, up to the power {_HIGHEST_CROSSING}."
                )
            continue
        is_repeated = len({operand.source for operand in node.operands}) < len(node.operands)
        if is_repeated or any(isinstance(operand, Literal) for operand in node.operands):
            text = shortened(node.source.replace(":", " * "))
            raise ValueError(
                f"{shortened(node.text)!r} would not do what it seems to: between terms, "
                f"{node.operators[0]} makes interactions. For arithmetic, write I({text})."
            )


def _joints(node: Node) -> Iterator[Chain]:
    if joins_terms(node):
        if isinstance(node, Chain):
            yield node
        for child in node.children:
            yield from _joints(child)


def refuse_doubtful_comparisons(
    syntax: Syntax, terms: Terms, columns: Mapping[str, Column]
) -> None:
    """Comparisons that would quietly pick the wrong rows."""
    for part in walk(syntax.outcome, *terms.expressions):
        match part:
            case Chain([operator], [left, right]) if (
                binding(part) == Rank.COMPARE or operator == "%in%"
            ):
                pass
            case Call("isin" | "np.isin", _, _) if len(part.children) > 1:
                operator, (left, right) = "%in%", part.children[:2]
            case _:
                continue
        if operator == "%in%" and columns_in(right):
            raise ValueError(
                f"{shortened(part.text)!r} would make each row depend on the others. Give a list "
                "of values written out, or compute the condition as a column."
            )
        for side, other in ((left, right), (right, left)):
            side = factor_argument(side) or side
            if isinstance(side, Name) and is_text(columns[side.name]):
                levels = columns[side.name].categories.tolist()
                if problem := _problem(side.source, levels, operator, other):
                    raise ValueError(f"In {shortened(part.text)!r}, {problem}.")


def _problem(name: str, levels: list[str], operator: str, other: Node) -> str:
    if operator not in ("==", "!=", "%in%"):
        return (
            "text would be compared by the alphabet, whatever the order of its levels. "
            f"List the levels that you mean, as in isin({name}, {levels[-2:]})"
        )
    is_list = isinstance(other, Call) and other.function in ("c", "[]", "()")
    items, known = other.children if is_list else [other], set(levels)
    absent = [i.value for i in items if isinstance(i, Literal) and i.value not in known]
    # A group in which everybody is censored has no row with the event's code.
    if not absent or (len(levels) == 1 and operator != "!="):
        return ""
    return (
        f"no row matches: {name!r} holds values like {listing(map(repr, levels), 30)}, not "
        f"{listing(map(repr, absent))}. Correct the value, or compute the condition as a column"
    )
