"""The text of a formula: which columns it names, and whether it is safe to evaluate.

Formulas are evaluated as Python and are read back from saved fits, so each expression must pass
an allow-list. Every allowed function works row by row or remembers what it learned from the
fitted data, which keeps the prediction for one row independent of the other rows.
"""

import ast
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

_ELEMENTWISE = (
    *("abs", "ceil", "clip", "cos", "exp", "floor", "isin", "log", "log10", "log1p", "log2"),
    *("maximum", "minimum", "round", "sin", "sqrt", "tanh", "where"),
)
FUNCTIONS: dict[str, Any] = {name: getattr(np, name) for name in _ELEMENTWISE} | {
    "np": np,
    "I": lambda values: values,
}
_TRANSFORMS = ("C", "bs", "cr", "cs", "cc", "center", "poly", "scale", "standardize")
_CONTRASTS = ("contr.treatment", "contr.sum", "contr.helmert", "Treatment")
_CALLABLE = {
    *_ELEMENTWISE,
    *(f"np.{name}" for name in _ELEMENTWISE),
    *_TRANSFORMS,
    *_CONTRASTS,
    "I",
}
_PLAIN = (
    *(ast.Constant, ast.List, ast.Tuple, ast.BinOp, ast.UnaryOp, ast.Compare, ast.keyword),
    *(ast.operator, ast.unaryop, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Load),
)
_TOKEN = re.compile(
    r"""(?P<text>"[^"]*"|'[^']*')|`(?P<quoted>[^`]*)`"""
    r"|(?<![\w.])(?P<name>[^\W\d][\w.]*)(?P<after>\s*(?:\(|=(?!=)))?"
)
_ALIAS = re.compile(r"_column(\d+)_")
_LONGEST_FORMULA = 100_000


@dataclass(frozen=True)
class Syntax:
    """A formula's two sides, with each column's name replaced by a plain Python identifier."""

    outcome: str
    terms: str
    columns: tuple[str, ...]

    @classmethod
    def parse(cls, formula: str, available: Collection[str]) -> "Syntax":
        if not isinstance(formula, str) or len(formula) > _LONGEST_FORMULA:
            raise ValueError(
                f"The formula must be text of at most {_LONGEST_FORMULA:,} characters, "
                'such as "Surv(time, event) ~ arm".'
            )
        used: dict[str, int] = {}

        def rename(token: re.Match[str]) -> str:
            name = token["quoted"] or token["name"]
            if not name or token["after"]:
                return token[0]
            if name in available:
                return alias(used.setdefault(name, len(used)))
            if name in ("True", "False", "None", "and", "or", "not", "in", *_CONTRASTS):
                return token[0]
            raise ValueError(
                f"The formula names {name!r}, which is not a column. The columns are "
                f"{list(available)[:30]}. Put a name with spaces or signs in `backticks`."
            )

        text = _TOKEN.sub(rename, " ".join(formula.splitlines()))
        # A tilde inside the outcome's parentheses is a negation.
        depths = accumulate((sign == "(") - (sign == ")") for sign in text)
        at = next((i for i, depth in enumerate(depths) if text[i] == "~" and not depth), None)
        outcome, terms = (text, "1") if at is None else (text[:at], text[at + 1 :])
        if terms.strip() == ".":
            raise ValueError("List the covariates by name; a formula does not take a dot for all.")
        terms = re.sub(r"\(\s*1\s*\|\s*(\w+)\s*\)", r"frailty(\1)", terms)
        return cls(outcome.strip(), terms.strip(), tuple(used))

    def readable(self, text: str | ast.AST) -> str:
        """Put the user's column names back."""
        source = text if isinstance(text, str) else ast.unparse(text)
        return _ALIAS.sub(lambda found: self.columns[int(found[1])], source)

    def columns_in(self, text: str | ast.AST) -> list[str]:
        source = text if isinstance(text, str) else ast.unparse(text)
        return list(dict.fromkeys(self.columns[int(index)] for index in _ALIAS.findall(source)))

    def tree(self, text: str) -> ast.expr:
        try:
            return ast.parse(text, mode="eval").body
        except SyntaxError as error:
            raise ValueError(f"Cannot read {self.readable(text)!r}: {error.msg}.") from None

    def check(self, node: ast.AST) -> None:
        """Refuse anything but arithmetic on columns and calls of the allowed functions."""
        children = list(ast.iter_child_nodes(node))
        if remedy := _pitfall(node):
            raise ValueError(f"{self.readable(node)!r} would not do what it seems to: {remedy}.")
        if isinstance(node, ast.Call):
            allowed = ast.unparse(node.func) in _CALLABLE and all(
                keyword.arg and not keyword.arg.startswith("_") and keyword.arg != "out"
                for keyword in node.keywords
            )
            children.remove(node.func)
        elif isinstance(node, ast.Name | ast.Attribute):
            name = ast.unparse(node)
            allowed, children = bool(_ALIAS.fullmatch(name)) or name in _CONTRASTS, []
        else:
            allowed = isinstance(node, _PLAIN) and not self._is_unbounded(node)
        if not allowed:
            raise ValueError(
                f"{self.readable(node) or type(node).__name__!r} is not allowed in a formula. "
                f"Formulas take arithmetic, comparisons (joined by & and |), and the functions "
                f"{', '.join((*_TRANSFORMS, 'I', *_ELEMENTWISE))}. "
                "Compute anything else as a column of the frame."
            )
        for child in children:
            self.check(child)

    def _is_unbounded(self, node: ast.AST) -> bool:
        """Arithmetic on literals, such as 9**9**9 or [0] * n, can take any time and memory."""
        if not isinstance(node, ast.BinOp):
            return False
        grows = isinstance(node.op, ast.Pow | ast.LShift) and not self.columns_in(node)
        return grows or any(
            isinstance(side, ast.List | ast.Tuple)
            or (isinstance(side, ast.Constant) and isinstance(side.value, str | bytes))
            for side in (node.left, node.right)
        )

    def evaluate(self, node: ast.expr, columns: Mapping[str, Any]) -> Any:
        """The value of an expression, given the columns by the user's names."""
        if isinstance(node, ast.Name) and _ALIAS.fullmatch(node.id):
            return columns[self.readable(node)]
        self.check(node)
        names = {
            alias(self.columns.index(name)): np.asarray(columns[name])
            for name in self.columns_in(node)
        }
        code = compile(ast.Expression(node), "<formula>", "eval")
        try:
            self._check_types(node, names)
            with np.errstate(all="ignore"):
                return eval(code, {"__builtins__": {}}, FUNCTIONS | names)
        except (TypeError, NameError) as error:
            raise ValueError(f"Cannot evaluate {self.readable(node)!r}: {error}.") from None

    def _check_types(self, node: ast.expr, names: Mapping[str, Any]) -> None:
        """Text never equals a number, and NumPy adds True to True to get True."""
        flags = {name for name, values in names.items() if values.dtype == bool}
        for part in ast.walk(node):
            match part:
                case ast.BinOp(left, ast.Add(), right) if all(
                    _is_logical(side) or ast.unparse(side) in flags for side in (left, right)
                ):
                    raise TypeError("to count conditions, make the first a number, as in 1 * a + b")
                case ast.Compare(left=ast.Name(id=name), comparators=[ast.Constant(value=value)]):
                    example = names[name][:1].tolist()[0]
                    if isinstance(example, str) != isinstance(value, str):
                        raise TypeError(f"the column holds values like {example!r}, not {value!r}")


def _is_logical(node: ast.AST) -> bool:
    joins = isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)
    return joins or isinstance(node, ast.Compare)


def _pitfall(node: ast.AST) -> str:
    """The remedy, where Python reads an expression otherwise than R does."""
    match node:
        case ast.BinOp(op=ast.BitXor()):
            return "write a power with **"
        case ast.BinOp(left, ast.Add() | ast.Sub(), right) if _is_logical(left) and _is_logical(
            right
        ):
            return "to count conditions, make the first a number, as in 1 * (a > 0) + (b > 0)"
        case ast.Compare(ops=[_, _, *_]):
            return "put each comparison in parentheses, as in (a == 1) & (b < 2)"
    return ""


def alias(index: int) -> str:
    return f"_column{index}_"
