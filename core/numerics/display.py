"""Results that show as their table, in a terminal and in a notebook."""

from typing import Any


class ShownAsTable:
    def __repr__(self: Any) -> str:
        return repr(self.table)

    def _repr_html_(self: Any) -> str:
        return self.table._repr_html_()
