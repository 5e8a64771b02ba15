"""From the text of a formula to its tree. The grammar is R's, with Python's spellings beside it."""

import codecs
import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NoReturn

from ...numerics.messages import listing, shortened
from ..spelling import not_a_column
from .tree import BINDING, Call, Chain, Literal, Name, Node, Rank, Unary, columns_in, quoted

LONGEST_FORMULA = 100_000
DEEPEST_NESTING = 100

_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)(?:[eE][+-]?[0-9]+)?L?)
    |(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |`(?P<quoted>[^`]*)`
    |(?:(?:survival|splines|stats|base)::)?(?P<name>(?:[^\W\d]|\.)[\w.]*)
    |(?P<sign>%in%|%%|%/%|\*\*|//|[<>=!]=|\S))""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"""\\(?:[\\'"abfnrtv]|[0-3]?[0-7]{1,2}|x\w{2}|u\w{4}|U\w{8})""", re.ASCII)
_CONSTANTS = {
    **dict.fromkeys(("True", "TRUE"), True),
    **dict.fromkeys(("False", "FALSE"), False),
    **dict.fromkeys(("None", "NULL"), None),
    **dict.fromkeys(("Inf", "np.inf"), math.inf),
    **dict.fromkeys(("NA", "np.nan"), math.nan),
}
_CONTRASTS = ("contr.treatment", "contr.SAS", "contr.sum", "contr.helmert", "Treatment")
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_HINTS = {
    **dict.fromkeys(("and", "or", "not", "&", "|"), "Join conditions with &, | and !."),
    "in": "Write x %in% c(1, 2).",
    "=": "Compare with ==.",
    "$": "Name the column alone, without its frame.",
    "#": "Write an interaction as a:b, or as a * b with its main effects.",
}


@dataclass(frozen=True)
class Syntax:
    """A formula's two sides."""

    outcome: Node
    terms: Node

    @property
    def columns(self) -> list[str]:
        return columns_in(self.outcome, self.terms)

    @property
    def source(self) -> str:
        return f"{self.outcome.source} ~ {self.terms.source}"


def parse(formula: str, columns: Collection[str], binding: Mapping[str, int] = BINDING) -> Syntax:
    """Read a formula whose names must be among `columns`."""
    if not isinstance(formula, str) or len(formula) > LONGEST_FORMULA:
        raise ValueError(
            f"The formula must be text of at most {LONGEST_FORMULA:,} characters, "
            'such as "Surv(time, event) ~ arm".'
        )
    return _Parser(formula, columns, binding).formula()


class _Parser:
    def __init__(self, text: str, columns: Collection[str], binding: Mapping[str, int]) -> None:
        self.text, self.columns, self.binding = text, dict.fromkeys(columns), binding
        self.tokens = [*_tokens(text), ("end", ""), ("end", "")]
        self.at = self.depth = 0
        self.outcome: Node | None = None

    def formula(self) -> Syntax:
        self.outcome = self._expression()
        has_terms = self._accept("~") and self.tokens[self.at][0] != "end"
        terms = self._expression() if has_terms else Literal(1, "1")
        if self.tokens[self.at][0] != "end":
            self._refuse_token()
        level = [self.outcome, terms]
        for _ in range(DEEPEST_NESTING):
            level = [child for node in level for child in node.children]
        if level:
            self._refuse_depth()
        return Syntax(self.outcome, terms)

    def _sign(self, ahead: int = 0) -> str:
        kind, text = self.tokens[self.at + ahead]
        return text if kind == "sign" else ""

    def _accept(self, sign: str) -> bool:
        found = self._sign() == sign
        self.at += found
        return found

    def _expression(self, least: int = Rank.OR) -> Node:
        self.depth += 1
        if self.depth > DEEPEST_NESTING:
            self._refuse_depth()
        left = self._operand()
        while (level := self.binding.get(self._sign(), -1)) >= least:
            operators, operands = [], [left]
            while self.binding.get(operator := self._sign()) == level:
                self.at += 1
                operators.append(operator)
                operands.append(self._expression(level + (level != Rank.POWER)))
            left = Chain(tuple(operators), tuple(operands))
        self.depth -= 1
        return left

    def _operand(self) -> Node:
        kind, text = self.tokens[self.at]
        if kind == "end" or (kind == "sign" and text not in ("+", "-", "~", "!", *_CLOSING)):
            self._refuse_token()
        self.at += 1
        if kind == "number":
            return self._number(text)
        if kind == "text":
            return self._text(text)
        if kind == "name" and self._accept("("):
            return self._call(text, ")")
        if kind != "sign":
            return self._name(text)
        if text not in _CLOSING:
            return Unary(text, self._expression(Rank.NOT if text == "!" else Rank.SIGN))
        call = self._call(text + _CLOSING[text], _CLOSING[text])
        if len(call.args) != 1 or self._sign(-2) == ",":
            return call
        only_groups = text == "(" or (text == "{" and isinstance(call.args[0], Name | Call))
        return call.args[0] if only_groups else call

    def _call(self, function: str, closing: str) -> Call:
        args, keywords = [], []
        while not self._accept(closing):
            kind, text = self.tokens[self.at]
            if kind == "name" and self._sign(1) == "=" and function[0] not in _CLOSING:
                self.at += 2
                keywords.append((text, self._expression()))
            else:
                args.append(self._expression())
            if self._sign() != closing and not self._accept(","):
                self._refuse_token()
        if len(dict(keywords)) < len(keywords):
            self._refuse(f"{function} is given one argument twice.")
        return Call(function, tuple(args), tuple(keywords))

    def _name(self, name: str) -> Node:
        if name in self.columns:
            return Name(name)
        if name in _CONSTANTS:
            return Literal(_CONSTANTS[name], name)
        # Anywhere but as an option, these are more likely a column's name, mistyped.
        if name in ("T", "F") and self._sign(-2) == "=":
            return Literal(name == "T", name)
        if name in _CONTRASTS:
            return Call(name, bare=True)
        if name == "." and self.outcome:
            others = self.columns.keys() - set(columns_in(self.outcome))
            listed = listing((quoted(name) for name in self.columns if name in others), 30)
            raise ValueError(
                "List the covariates by name, joined by +. A formula does not take a dot for all "
                f"other columns, which are {listed}."
            )
        if name in _HINTS or self._sign() == "$":
            self.at -= name in _HINTS
            self._refuse_token()
        if name[:2] in ("i.", "c.") and name[2:] in self.columns:
            ours = f"C({name[2:]})" if name[0] == "i" else name[2:]
            self._refuse(f"for Stata's {name}, write {ours}.")
        raise ValueError(f"The formula names {not_a_column(name, self.columns)}")

    def _number(self, text: str) -> Literal:
        digits = text.rstrip("L").replace("_", "")
        value = int(digits) if digits.isdigit() and len(digits) < 100 else float(digits)
        if value == math.inf:
            self._refuse(f"{shortened(text)} is too large a number.")
        return Literal(value, repr(value))

    def _text(self, text: str) -> Literal:
        try:
            value = _ESCAPE.sub(lambda found: codecs.decode(found[0], "unicode_escape"), text[1:-1])
        except UnicodeError:
            self._refuse(f"{shortened(text)} has a broken escape. Write a backslash as two.")
        return Literal(value, repr(value))

    def _refuse_token(self) -> NoReturn:
        kind, text = self.tokens[self.at]
        if kind == "end":
            self._refuse("it ends too soon. Is a term or a closing bracket missing?")
        before = "".join(text for _, text in self.tokens[max(self.at - 1, 0) : self.at])
        where = f"after {shortened(before)!r}" if before else "at the start"
        hint = _HINTS.get(text, "Put a name with spaces or signs in `backticks`.")
        self._refuse(f"{shortened(text)!r} is not allowed {where}. {hint}")

    def _refuse_depth(self) -> NoReturn:
        self._refuse(f"it is nested more than {DEEPEST_NESTING} deep.")

    def _refuse(self, reason: str) -> NoReturn:
        raise ValueError(f"Cannot read {shortened(self.text)!r}: {reason}")


def _tokens(text: str) -> Iterator[tuple[str, str]]:
    for found in _TOKEN.finditer(text.rstrip()):
        kind = str(found.lastgroup)
        yield kind, found[kind]
        # The parser stops at an open quote, and looking for each one's end takes quadratic time.
        if kind == "sign" and found[kind] in "'\"`":
            return
