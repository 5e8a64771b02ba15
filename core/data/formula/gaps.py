"""Which missing values an expression needs. R drops a row only if the result is missing."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ...numerics.arrays import Array
from ..columns import Column
from .interpreter import Interpreter
from .tree import Call, Literal, Name, Node, columns_in
from .values import truth


def missing_in(node: Node, columns: Mapping[str, Column]) -> dict[str, Array]:
    """For each of its columns, the rows in which a missing value leaves the expression unknown."""
    if isinstance(node, Name):
        return {node.name: pd.isna(columns[node.name])}
    parts = [missing_in(child, columns) for child in node.children]
    if not any(mask.any() for part in parts for mask in part.values()):
        return union(parts)
    match node:
        case Call("ifelse" | "where" | "np.where", [test, _, _], []) if columns_in(test):
            chosen = truth(Interpreter().rows(test, columns))
            parts = [parts[0], _only(parts[1], chosen), _only(parts[2], ~chosen)]
        case Call(_, _, [("na.rm", Literal(True))]):
            unknown = (np.any([*part.values()], axis=0) for part in parts[:-1])
            everywhere = np.all(np.broadcast_arrays(*unknown), axis=0)
            parts = [_only(part, everywhere) for part in parts]
    return union(parts)


def union(parts: list[dict[str, Array]]) -> dict[str, Array]:
    masks: dict[str, Array] = {}
    for name, mask in (item for part in parts for item in part.items()):
        masks[name] = masks[name] | mask if name in masks else mask
    return masks


def _only(masks: dict[str, Array], rows: Array) -> dict[str, Array]:
    return {name: mask & rows for name, mask in masks.items()}
