"""Names and levels that are nearly the same, and so are probably meant to be."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable

from ..numerics.messages import listing, shortened

# A space between digits tells "1 11" from "11 1". Signs such as + and < tell levels apart too.
_NOISE = re.compile(
    r"""(?<!\d)\s|\s(?!\d)|[\x00-\x08\x0e-\x1b\x7f-\x9f\xad\u200b-\u200f\u2060\ufeff]"""
)
_MARKUP = re.compile(r"\x1b\[[0-9;]*m|</?[a-z]+>|&nbsp;")
_BREAK = re.compile(r"[\0\t\r\n]")


def _essence(text: str) -> str:
    bare = _NOISE.sub("", unicodedata.normalize("NFKC", _MARKUP.sub("", text))).casefold()
    # At one end alone, as in the grade A*, these signs can mean something.
    bare = bare.strip("*_`") if bare[:1] == bare[-1:] else bare
    return bare.rstrip(".,;:'\"").lstrip("'\"")


def refuse_near_twins(name: str, levels: Iterable[str]) -> None:
    seen: dict[str, str] = {}

    def refuse_if_seen(key: str, level: str) -> None:
        if key and seen.get(key, level) != level:
            raise ValueError(
                f"Column {name!r} has the values {seen[key]!r} and {level!r}, which differ only in "
                "spaces, case, punctuation or stray characters. Make them equal, or name them "
                "clearly apart."
            )

    for level in levels:
        refuse_if_seen(key := _essence(level), level)
        seen[key] = level
    for level in filter(_BREAK.search, seen.values()):  # as where a cell ran into the next
        refuse_if_seen(_essence(_BREAK.split(level)[0]), level)


def twins_of(name: str, names: Iterable[str]) -> list[str]:
    """The names that differ from this one only in case, spaces, dots or underscores."""

    def key(text: str) -> str:
        return re.sub(r"[._\s]", "", _essence(text))

    wanted = key(name)
    return [other for other in names if key(other) == wanted]


def not_a_column(name: str, names: Collection[str]) -> str:
    """The end of a message on a column that is absent."""
    candidates = [other for other in names if len(other) < 100][:2000]
    near = twins_of(name, names) or difflib.get_close_matches(name[:100], candidates, 1, 0.75)
    known = f"The columns are {listing(map(repr, names), 30)}."
    advice = f"Did you mean {near[0]!r}?" if near else known
    return (
        f"{shortened(name)!r}, which is not a column. {advice} "
        "In a formula, put a name with spaces or signs in `backticks`."
    )
