"""`tv(x)` and `tv(x, cuts=[…])`: terms whose effect changes with time."""

import numpy as np

from ...numerics.messages import shortened
from .interpreter import Interpreter, check_functions
from .tree import Call, Chain, Node, Rank, Unary, binding, columns_in
from .values import listed

type Cuts = tuple[float, ...]

MOST_CUTS = 30


def without_tv(term: tuple[Node, ...]) -> tuple[tuple[Node, ...], Cuts | None]:
    """The factors out of any tv(), and its cuts. In an interaction the whole term varies."""
    factors, found = [], set()
    for node in term:
        if not (isinstance(node, Call) and node.function == "tv"):
            factors.append(node)
            continue
        options = [*node.args[1:], *(value for key, value in node.keywords if key == "cuts")]
        is_plain = node.args and len(node.children) == 1 + len(options) <= 2
        if not is_plain or columns_in(*options) or not columns_in(node.args[0]):
            raise ValueError(f"{shortened(node.text)!r} must be tv(x) or tv(x, cuts=[90, 180]).")
        inner = node.args[0]
        is_arithmetic = isinstance(inner, Chain | Unary) and binding(inner) > Rank.COMPARE
        if is_arithmetic:
            raise ValueError(
                f"{shortened(node.text)!r} must hold one covariate. Write tv(a) + tv(b), tv(a):b "
                "or, for arithmetic, tv(I(…))."
            )
        factors.append(inner)
        found.add(_cuts(node, options[0]) if options else ())
    if len(found) > 1:
        raise ValueError("The tv() in one interaction must have the same cuts.")
    return tuple(factors), found.pop() if found else None


def _cuts(call: Node, node: Node) -> Cuts:
    check_functions(node)
    try:
        cuts = np.array(listed("cuts", Interpreter()(node, {})), float)
    except (TypeError, ValueError):
        cuts = np.zeros(0)
    if not (0 < len(cuts) <= MOST_CUTS and (np.diff([0, *cuts, np.inf]) > 0).all()):
        raise ValueError(
            f"The cuts of {shortened(call.text)!r} must be up to {MOST_CUTS} positive times, in "
            "increasing order."
        )
    return tuple(cuts.tolist())
