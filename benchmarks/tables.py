"""Markdown tables, as the manual has them."""


def _cell(value):
    if value is None:
        return ""
    if isinstance(value, str | bool):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def show(title, table, by_column=False):
    """Print a dict of rows, each a dict by column; or a dict of columns."""
    inner = list(dict.fromkeys(key for row in table.values() for key in row))
    if by_column:
        table, inner = (
            {key: {name: part[key] for name, part in table.items()} for key in inner},
            list(table),
        )
    lines = [["", *inner], ["---"] * (len(inner) + 1)]
    lines += [[name, *(_cell(row.get(key)) for key in inner)] for name, row in table.items()]
    print(
        f"### {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n",
        flush=True,
    )
