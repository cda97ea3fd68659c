"""Comparisons that are not of plain numbers: those of labels, of dates and of long identifiers."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from bothways.arrays import Booleans
from bothways.data.cells import Text
from bothways.data.columns import LARGEST_COUNT, Column
from bothways.data.expressions import OPERATORS, Expression
from bothways.data.labels import find_labels, meaning
from bothways.errors import suggestion

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MIRRORED: dict[type, type] = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}


@dataclass(frozen=True)
class LabelComparison:
    """A comparison inside `expression`, on some rows.

    Attributes
    ----------
    learnt
        Gains each label that is named and found, with those that these rows show to be `unlike` it though
        they are spelled nearly the same. Later rows need not have such a label.
    """

    expression: Expression
    columns: Mapping[str, Column]
    learnt: dict[str, dict[str, Any]]

    def of(self, left: ast.expr, operator: type, right: ast.expr) -> Booleans | None:
        """None if the two sides are to be compared as numbers."""
        if not isinstance(left, ast.Name):
            left, operator, right = right, _MIRRORED.get(operator, operator), left
        if (name := self.expression.word(left)) is None:
            return None
        column, constant = self.columns[name], right.value if isinstance(right, ast.Constant) else None
        if isinstance(constant, str) and _ISO_DATE.match(constant) and isinstance(column.cells, Text):
            return self._dated(column, operator, constant)
        if operator not in (ast.Eq, ast.NotEq):
            if isinstance(constant, str):
                raise self.expression.error(
                    'puts text in order, which only dates such as "2024-01-31" have. Write a number without '
                    'quotes, or list the labels, as in size in ["M", "L"].'
                )
            return None
        if (other := self.expression.word(right)) is not None:
            same = _alike(column, self.columns[other])
        else:
            same = self._is(column, constant)
        return same if same is None or operator is ast.Eq else ~same

    def _is(self, column: Column, constant: object) -> Booleans | None:
        is_long = isinstance(constant, int) and abs(constant) >= LARGEST_COUNT
        if constant is None or not (isinstance(constant, str) or is_long or not column.is_numeric()):
            return None
        label, labels = str(constant), column.labels()
        [index] = find_labels([label], labels.names)
        if label not in self.learnt and isinstance(constant, str):
            # In the first rows, its absence means a slip of the pen.
            if index < 0:
                raise self.expression.error(
                    f"names a label that no row has. {suggestion(label, labels.names)}"
                )
            meant, found = meaning(label), labels.names[index]
            unlike = [name for name in labels.names if name != found and meaning(name) == meant]
            self.learnt[label] = {"unlike": unlike}
        if index < 0 and not isinstance(constant, str) and not is_long:
            return None
        if index >= 0 and labels.names[index] in self.learnt.get(label, {}).get("unlike", ()):
            index = -1
        return np.asarray(labels.codes == index)

    def _dated(self, column: Column, operator: type, text: str) -> Booleans:
        if (limit := _moment(text)) is None:
            raise self.expression.error('has a date that cannot be read. Write it as "2024-01-31 18:00".')
        labels = column.labels()
        moments = list(map(_moment, labels.names))
        known = np.array([each is not None and (each.tzinfo or not limit.tzinfo) for each in moments], bool)
        zone = " with a time zone" if limit.tzinfo else ""
        column.require(known[labels.codes], f'is not a date such as "2024-01-31"{zone}. Correct it.')
        # A limit without a time zone is in each cell's own.
        gaps = [
            (each - limit.replace(tzinfo=limit.tzinfo or each.tzinfo)).total_seconds()
            for each in moments
            if each
        ]
        return np.asarray(OPERATORS[operator](np.array(gaps), 0)[labels.codes])


def _moment(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text) if _ISO_DATE.match(text) else None
    except ValueError:
        return None


def _alike(first: Column, second: Column) -> Booleans | None:
    if first.is_numeric() and second.is_numeric():
        return None
    # As one column, the two follow the rules for labels that differ only in case.
    codes = first.labels().joined(second.labels()).codes
    return np.asarray(codes[: len(first)] == codes[len(first) :])
