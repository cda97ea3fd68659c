"""The rows of a table that count: those that `where` keeps, of which none may sum up the others."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bothways.arrays import Booleans
from bothways.data.columns import Column, common_length
from bothways.data.dropped import Dropped
from bothways.data.large import Blocks, Large, Outcome, Task, merged_tallies, one_tally
from bothways.data.tables import Source, Table, find_columns
from bothways.data.totals import LEADING_COLUMNS, has_suspects, refuse_totals
from bothways.errors import InputError, quoted

if TYPE_CHECKING:
    from bothways.data.conditions import Condition

# A condition's column with more values than this is judged block by block, rather than counted.
_MOST_VALUES = 1000
# Parts of a data set that a program has split hold no totals, and are too many to search.
_MOST_SOURCES_SEARCHED = 50


class Selection(Table):
    """`table`, as every question sees it."""

    def __init__(self, table: Table, condition: Condition | None = None, keeps_totals: bool = False) -> None:
        self.table, self._condition, self._keeps_totals = table, condition, keeps_totals
        self.names, self.stored_index = table.names, table.stored_index
        self._tested = list(condition.columns) if condition else []

    @property
    def sources(self) -> Sequence[Source]:
        return self.table.sources

    def read(self, wanted: Sequence[str]) -> list[Column]:
        columns, chosen = self.read_all(wanted)
        return columns if chosen is None else _taken(columns, chosen)

    def read_all(self, wanted: Sequence[str]) -> tuple[list[Column], Booleans | None]:
        """The columns with all their rows, and which of those count; None if all do."""
        read = self.table.read([*wanted, *self._tested])
        columns, chosen = read[: len(wanted)], None
        if self._condition is not None:
            columns, chosen = _judged(self._condition, columns, read[len(wanted) :])
        if not self._keeps_totals:
            self._search(wanted)
            if len(set(map(len, columns))) == 1:
                refuse_totals(list(dict.fromkeys(columns if chosen is None else _taken(columns, chosen))))
        return columns, chosen

    def large(self, wanted: Sequence[str]) -> Sequence[Large]:
        names = [*wanted, *self._tested]
        indices = find_columns(names, self.names, self.sources[0].source)
        distinct = list(dict.fromkeys(indices))
        parts = self.table.large([names[indices.index(index)] for index in distinct])
        if parts and not self._keeps_totals:
            self._search(wanted)
        places = [distinct.index(index) for index in indices[len(wanted) :]]
        whole = self._condition if len(parts) == 1 else None
        for_parts = cache(self._for_parts)
        return [_Chosen(part, whole, for_parts, len(wanted), places, self._keeps_totals) for part in parts]

    def _for_parts(self) -> Condition:
        """The condition, once it is known that each label it names is somewhere in the table."""
        assert self._condition is not None
        condition, equalities = self._condition, (ast.Eq, ast.NotEq, ast.In, ast.NotIn)
        for node in ast.walk(condition.expression.tree):
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], equalities):
                part = replace(condition, expression=replace(condition.expression, tree=node))
                if part.expression.texts and len(part.columns) == 1:
                    tallies = (each.tally(False) for each in self.table.large(part.columns))
                    part.judge({part.columns[0]: merged_tallies(tallies, False)[0]})
        return condition.for_parts()

    def _search(self, wanted: Sequence[str]) -> None:
        """Look for totals with the help of the first columns, which label them though they may go unused."""
        sources = self.sources
        for source in sources if len(sources) <= _MOST_SOURCES_SEARCHED else ():
            if any(map(has_suspects, source.glance())):
                self._search_in(source, wanted)

    def _search_in(self, source: Source, wanted: Sequence[str]) -> None:
        tested = source.indices(self._tested)
        leading = range(min(len(source.names), LEADING_COLUMNS))
        indices = list(dict.fromkeys([*leading, *source.indices(wanted)[: 4 * LEADING_COLUMNS], *tested]))
        columns, whole = source.excerpt(indices)
        if self._condition is not None and columns:
            # What some rows alone cannot settle, such as a decimal mark, leaves all of them in.
            with suppress(InputError):
                named = {
                    name: columns[indices.index(i)] for name, i in zip(self._tested, tested, strict=True)
                }
                columns = _taken(columns, self._condition.for_parts().judge(named)[0])
        refuse_totals(columns, whole)


def _judged(
    condition: Condition, columns: Sequence[Column], tested: Sequence[Column]
) -> tuple[list[Column], Booleans]:
    """The `columns` with a record of the rows that do not meet the condition, and the rows that do."""
    common_length([*columns, *tested])
    holds, unknown = condition.judge(dict(zip(condition.columns, tested, strict=True)))
    gaps = {each: gap for each in tested if (gap := each.cells.missing & unknown).any()}
    dropped = Dropped(
        tested[0].rows_in(unknown),
        {each.name: each.rows_in(gap) for each, gap in gaps.items()},
        tuple(sorted({marker for each in gaps for marker in each.cells.markers})),
        {f"by where={quoted(condition.expression.name, 200)}": tested[0].rows_in(~holds & ~unknown)},
        next(filter(None, (each.dropped.code_page for each in tested)), None),
    )
    recorded = {each: replace(each, dropped=each.dropped + dropped) for each in columns}
    return [recorded[each] for each in columns], holds


def _taken(columns: Sequence[Column], rows: Booleans) -> list[Column]:
    taken = {each: each.take(rows) for each in columns}
    return [taken[each] for each in columns]


def _meeting(condition: Condition, width: int, places: Sequence[int], read: Sequence[Column]) -> list[Column]:
    return _taken(*_judged(condition, read[:width], [read[place] for place in places]))


@dataclass(frozen=True)
class _Chosen(Large):
    """The first `width` columns of `part`, in the rows that meet a condition on the columns at `places`.

    Attributes
    ----------
    whole
        The condition, if this part is the whole table.
    for_parts
        Gives the condition for some of the rows, which takes a pass over its labels.
    """

    part: Large
    whole: Condition | None
    for_parts: Callable[[], Condition]
    width: int
    places: Sequence[int]
    keeps_totals: bool

    def varieties(self) -> list[int]:
        return self.part.varieties()[: self.width]

    def are_numbers(self) -> list[bool]:
        return self.part.are_numbers()[: self.width]

    def tally(self, placing: bool) -> list[Column]:
        if not self.places:
            columns = self.part.tally(placing)
        elif np.prod(self.part.varieties()[self.width :], dtype=float) <= _MOST_VALUES:
            met = _meeting(self.whole or self.for_parts(), self.width, self.places, self.part.tally(placing))
            columns = one_tally(placing, [met])
        else:
            blocks = self.blocks([False] * self.width, placing)
            columns = merged_tallies(blocks.map(_tally, [placing] * blocks.count), placing)
        if not self.keeps_totals:
            refuse_totals(columns)
        return columns

    def blocks(self, measured: Sequence[bool], placing: bool) -> Blocks:
        if not self.places:
            return self.part.blocks(measured, placing)
        blocks = self.part.blocks([*measured, *self.part.are_numbers()[self.width :]], placing)
        return _ChosenBlocks(
            blocks, partial(_meeting, self.for_parts(), self.width, self.places), blocks.count
        )


def _tally(columns: list[Column], placing: bool) -> list[Column]:
    return one_tally(placing, [columns])


@dataclass(frozen=True)
class _ChosenBlocks:
    blocks: Blocks
    choose: Callable[[list[Column]], list[Column]]
    count: int

    def map(
        self, function: Callable[[list[Column], Task], Outcome], tasks: Sequence[Task]
    ) -> Iterable[Outcome]:
        return self.blocks.map(partial(_on_chosen, self.choose, function), tasks)


def _on_chosen(choose: Callable[..., Any], function: Callable[..., Outcome], rows: Any, task: Any) -> Outcome:
    return function(choose(rows), task)
