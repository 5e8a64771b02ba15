"""Names and levels that are nearly the same, and so are probably meant to be."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable

from .notices import shortened, some

# A space between digits tells "1 11" from "11 1". Signs such as + and < tell levels apart too.
_NOISE = re.compile(
    r"""(?<!\d)\s|\s(?!\d)|[\x00-\x08\x0e-\x1b\x7f-\x9f\xad\u200b-\u200f\u2060\ufeff]"""
)


def _essence(text: str) -> str:
    bare = _NOISE.sub("", unicodedata.normalize("NFKC", text)).casefold()
    return bare.rstrip(".,;:'\"").lstrip("'\"")


def refuse_near_twins(name: str, levels: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for level in levels:
        key = _essence(level)
        if key and key in seen:
            raise ValueError(
                f"Column {name!r} has the values {seen[key]!r} and {level!r}, which differ only in "
                "spaces, case, punctuation or unseen characters. Make them equal, or name them "
                "clearly apart."
            )
        seen[key] = level


def twins_of(name: str, names: Iterable[str]) -> list[str]:
    """The names that differ from this one only in case, spaces, dots or underscores."""

    def key(text: str) -> str:
        return re.sub(r"[._\s]", "", _essence(text))

    wanted = key(name)
    return [other for other in names if key(other) == wanted]


def not_a_column(name: str, names: Collection[str]) -> str:
    """The end of a message on a column that is absent."""
    near = twins_of(name, names) or difflib.get_close_matches(
        name[:100], [other for other in names if len(other) < 100][:2000], 1, 0.75
    )
    advice = (
        f"Did you mean {near[0]!r}?" if near else f"The columns are {some(map(repr, names), 30)}."
    )
    return (
        f"{shortened(name)!r}, which is not a column. {advice} "
        "In a formula, put a name with spaces or signs in `backticks`."
    )
