"""The right side of a formula, sorted into covariates, strata, offsets and a shared frailty."""

import ast
from typing import Any

from formulaic import Formula
from formulaic.errors import FormulaicError

from .syntax import Syntax


class Terms:
    """The terms of a formula, sorted by their job. Without regression, all of them are strata."""

    def __init__(self, syntax: Syntax, regression: bool) -> None:
        self.syntax = syntax
        self.special: dict[str, list[ast.expr]] = {"strata": [], "offset": [], "frailty": []}
        self.plain_groups: list[ast.expr] = []
        self.factors: list[ast.expr] = []
        self.covariates: list[Any] = []
        try:
            parsed = Formula(syntax.terms, _ordering="none")
            terms = [term for term in parsed if term.degree]
        except (FormulaicError, SyntaxError, AttributeError) as error:
            reason = syntax.readable(str(error).splitlines()[0])
            raise ValueError(f"Cannot read {syntax.readable(syntax.terms)!r}: {reason}") from None
        for term in terms:
            self._sort(term, regression)
        self.covariates.sort(key=lambda term: term.degree)
        if len(self.special["frailty"]) > 1:
            raise ValueError(
                "A formula takes one frailty(cluster). For more, write the linear predictor "
                "yourself and pass it to bs.models.proportional_hazards."
            )

    def _sort(self, term: Any, regression: bool) -> None:
        nodes = [self.syntax.tree(factor.expr) for factor in term.factors]
        for node in nodes:
            if isinstance(node, ast.Call) and ast.unparse(node.func) in self.special:
                if len(nodes) > 1 or node.keywords or not node.args:
                    raise ValueError(
                        f"{self.syntax.readable(node)!r} must be a term of its own, with columns "
                        "as its arguments. For an effect that differs by stratum, write "
                        "x:g + strata(g)."
                    )
                self.special[ast.unparse(node.func)] += node.args
                return
            self.syntax.check(node)
        if regression:
            self.covariates.append(term)
            self.factors += nodes
            return
        for node in nodes:
            wrapped = factor_argument(node)
            if wrapped is None:
                self.plain_groups.append(node)
            self.special["strata"].append(wrapped or node)

    def columns(self, *jobs: str) -> list[str]:
        """The columns that the named jobs read; "covariates" or a special term's name."""
        nodes = [node for job in jobs for node in self.special.get(job, self.factors)]
        return list(dict.fromkeys(name for node in nodes for name in self.syntax.columns_in(node)))


def factor_argument(node: ast.expr) -> ast.expr | None:
    """The x of C(x, …)."""
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "C" and node.args:
        return node.args[0]
    return None
