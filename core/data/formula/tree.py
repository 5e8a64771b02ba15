"""The syntax tree of a formula, and how it is written out."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property


class Rank(IntEnum):
    OR, AND, NOT, COMPARE, SUM, PRODUCT, SPECIAL, COLON, SIGN, POWER, ATOM = range(0, 110, 10)


BINDING: dict[str, int] = {
    "|": Rank.OR,
    "&": Rank.AND,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), Rank.COMPARE),
    **dict.fromkeys(("+", "-"), Rank.SUM),
    **dict.fromkeys(("*", "/", "//", "%"), Rank.PRODUCT),
    **dict.fromkeys(("%in%", "%%", "%/%"), Rank.SPECIAL),
    ":": Rank.COLON,
    **dict.fromkeys(("^", "**"), Rank.POWER),
}
"""How tightly each operator binds. The order is R's."""


@dataclass(frozen=True, eq=False)
class Node:
    @property
    def children(self) -> tuple["Node", ...]:
        return ()

    @cached_property
    def text(self) -> str:
        """For labels and messages."""
        return _write(self, quote=False)

    @cached_property
    def source(self) -> str:
        """Text that parses to this tree, and so identifies it."""
        return _write(self, quote=True)


@dataclass(frozen=True, eq=False)
class Name(Node):
    """A column."""

    name: str


@dataclass(frozen=True, eq=False)
class Literal(Node):
    value: float | str | None
    spelling: str


@dataclass(frozen=True, eq=False)
class Call(Node):
    """A function's call. `[a, b]`, `(a, b)` and `{a}` are calls of "[]", "()" and "{}".

    A contrast such as `contr.sum` may stand `bare`, without parentheses.
    """

    function: str
    args: tuple[Node, ...] = ()
    keywords: tuple[tuple[str, Node], ...] = ()
    bare: bool = False

    @property
    def children(self) -> tuple[Node, ...]:
        return (*self.args, *(value for _, value in self.keywords))


@dataclass(frozen=True, eq=False)
class Unary(Node):
    operator: str
    operand: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)


@dataclass(frozen=True, eq=False)
class Chain(Node):
    """Operators of one strength, applied from the left. A long sum thus makes no deep tree."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands


def binding(node: Node) -> int:
    if isinstance(node, Unary):
        return Rank.NOT if node.operator == "!" else Rank.SIGN
    return BINDING[node.operators[0]] if isinstance(node, Chain) else Rank.ATOM


def walk(*nodes: Node) -> Iterator[Node]:
    """Each node, and then its descendants from the left."""
    waiting = list(reversed(nodes))
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.children)


def columns_in(*nodes: Node) -> list[str]:
    return list(dict.fromkeys(node.name for node in walk(*nodes) if isinstance(node, Name)))


def distinct(nodes: Iterable[Node]) -> list[Node]:
    return list({node.source: node for node in nodes}.values())


def quoted(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def _write(node: Node, quote: bool) -> str:
    def part(child: Node, least: int = Rank.OR) -> str:
        text = child.source if quote else child.text
        return text if binding(child) >= least else f"({text})"

    match node:
        case Name(name):
            return quoted(name) if quote else name
        case Literal(_, spelling):
            return spelling
        case Unary(operator, operand):
            return operator + part(operand, Rank.SIGN)
        case Call(function, bare=True):
            return function
        case Call("{}", [inner]) if not quote:
            return part(inner)
        case Call(function, args, keywords):
            items = ", ".join([*map(part, args), *(f"{k}={part(v)}" for k, v in keywords)])
            if function in ("[]", "()", "{}"):
                comma = "," * ((function, len(args)) == ("()", 1))
                return function[0] + items + comma + function[1]
            return f"{function}({items})"
    assert isinstance(node, Chain)
    level, (first, *rest) = binding(node), node.operands

    def side(child: Node, stays_bare: bool) -> str:
        # Comparisons keep their parentheses beside & and |, where R and Python disagree.
        return part(
            child, Rank.ATOM if binding(child) == Rank.COMPARE else level + (not stays_bare)
        )

    parts = [side(first, level != Rank.POWER)]
    for operator, child in zip(node.operators, rest, strict=True):
        parts += [operator if operator in ("^", ":") else f" {operator} "]
        parts += [side(child, level == Rank.POWER)]
    return "".join(parts)
