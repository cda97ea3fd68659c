"""Rows that sum up the others, and would count them twice.

"Total" is also a kind of knee replacement, and "Average" a rating, so a word alone is not enough: its place,
a gap beside it or the arithmetic must agree. Nothing here drops a row. A suspicion only leads to a refusal.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bothways.arrays import Booleans, Floats
from bothways.data.cells import Numeric
from bothways.data.columns import Column
from bothways.data.numerals import NumeralError, is_numeral, parse_numerals

# Totals belong to reports, which are short. Of a longer table, the ends and used columns are searched.
REPORT_ROWS, END_ROWS, LEADING_COLUMNS = 2000, 100, 8
_PROBLEM = (
    "marks a row that sums up the others, which would count them twice. Remove it, or leave it out with "
    'where= or skip=. If it is data, give totals="keep" (--totals keep on the command line).'
)
_TOTAL = (
    "(grand |sub-? ?)?totals?|sum|overall|summe|(zwischen|gesamt)summe|(ins)?gesamt(ergebnis)?|totaal"
    "|total[et]|total général|somme|suma|итого|合[计計]"
)
_MEAN = "mean|average|avg|mittelwert|durchschnitt|moyenne"
_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    rf"({_MEAN}|overall|all)\b.{{0,30}}": np.mean,
    "median": np.median,
    r"sd|std\.? ?(dev)?|standard deviation": lambda values: values.std(ddof=1),
    "sem?|standard error": lambda values: values.std(ddof=1) / math.sqrt(len(values)),
    "min(imum)?": np.min,
    "max(imum)?": np.max,
    "n|count": len,
}
_SUM = rf"({_TOTAL}|all|both)\b.{{0,30}}|.{{0,40}}\b({_TOTAL})|combined|world|ensemble|tous|alle|todos|_?t"
_ONLY_TOTAL, _TELLING, _ANY_SUM, _ANY_WORD = (
    re.compile(rf"\W*({words})\W*", re.IGNORECASE)
    for words in (
        _TOTAL,
        rf"({_MEAN}|median|all)\b.*|.*\b({_TOTAL})\b.*",
        _SUM,
        "|".join([_SUM, *_STATISTICS]),
    )
)
# Among fewer different numbers, or smaller ones, one may well be the sum of the others by chance.
_TELLING_VALUES, _TELLING_SUM = 8, 20


def has_suspects(columns: Sequence[Column]) -> bool:
    """Whether some labels are missing or are such as a row of totals has."""
    return any(each.cells.missing.any() or _marked(each, _ANY_WORD).any() for each in columns)


def refuse_totals(columns: Sequence[Column], whole: bool = True) -> None:
    """Raise if a row sums up others. `columns` have the `whole` of a table, its tally, or its ends."""
    if not columns or len(columns[0]) < 3:
        return
    suspects = [each for each in columns if has_suspects([each])]
    if not suspects and len(columns[0]) > REPORT_ROWS and columns[0].repeats is None:
        columns = list(filter(_may_end_in_sum, columns))
    numbers = {each: values for each in columns if (values := _numbers(each)) is not None}
    for column in suspects:
        others = [values for each, values in numbers.items() if each is not column]
        for row in _margins(column, others) if whole else ():
            raise _error(column, row, columns)
        for row in _summaries(column, others, columns, whole) if column.repeats is None else ():
            raise _error(column, row, columns)
    sums = {each: at for each, values in numbers.items() if (at := _own_sum(each, values)) is not None}
    for column, row in sums.items() if whole else ():
        rest = np.delete(numbers[column], row)
        telling = (
            len(np.unique(rest)) >= _TELLING_VALUES or column.rows_in(numbers[column] > 0) > _TELLING_SUM
        )
        if list(sums.values()).count(row) > 1 or (telling and numbers[column][row] > 2 * np.nanmax(rest)):
            raise column.error(row, _PROBLEM)


def is_sum_of_rest(value: float, total: float) -> bool:
    return _TELLING_SUM <= value < math.inf and math.isclose(total / 2, value, rel_tol=1e-8)


def _error(column: Column, row: int, columns: Sequence[Column]) -> Exception:
    return next(each for each in (column, *columns) if not each.cells.missing[row]).error(row, _PROBLEM)


def _marked(column: Column, words: re.Pattern[str]) -> Booleans:
    cells = column.cells
    if isinstance(cells, Numeric):
        return np.zeros(len(column), dtype=bool)
    many = len(cells.texts) > REPORT_ROWS
    codes = {*cells.codes[:END_ROWS], *cells.codes[-END_ROWS:]} - {-1} if many else range(len(cells.texts))
    texts = ((code, cells.texts[code]) for code in codes)
    found = [code for code, text in texts if (len(text) < 80 and text[-1:] > "9") or text[:1] > "9"]
    return np.isin(cells.codes, [code for code in found if words.fullmatch(cells.texts[code][:80])])


def _numbers(column: Column) -> Floats | None:
    """The column's numbers, with NaN for its other cells; None if it is not one of numbers."""
    cells = column.cells
    if isinstance(cells, Numeric):
        return np.where(cells.missing | np.isinf(cells.values), np.nan, cells.values)
    if cells.categorical or len(cells.texts) > 10 * REPORT_ROWS or not any(map(is_numeral, cells.texts[:9])):
        return None
    numerals = np.array([*map(is_numeral, cells.texts), False])
    values = np.full(len(numerals), np.nan)
    with suppress(NumeralError):
        texts = np.array([*cells.texts, ""], dtype=object)[numerals].tolist()
        values[numerals] = parse_numerals(texts, replace(cells.notation, percent="number"))
        return values[cells.codes]
    return None


def _may_end_in_sum(column: Column) -> bool:
    """A look at four cells, which spares a long column a pass."""
    if not isinstance(column.cells, Numeric):
        return False
    first, second, *_, before, last = np.nan_to_num(column.cells.values[[0, 1, -2, -1]].astype(float))
    return bool(max(first, last) > _TELLING_VALUES * max(second, before) and max(first, last) >= _TELLING_SUM)


def _sum(column: Column, values: Floats, rows: Booleans) -> float:
    return float(np.nansum((values if column.repeats is None else values * column.repeats)[rows]))


def _own_sum(column: Column, values: Floats) -> int | None:
    """The row whose value is the sum of three or more others, whatever its label."""
    values = np.nan_to_num(values)
    row, total = int(values.argmax()), values.sum() if column.repeats is None else values @ column.repeats
    return row if is_sum_of_rest(values[row], float(total)) and column.rows_in(values > 0) > 3 else None


def _margins(column: Column, numbers: Sequence[Floats]) -> Iterator[int]:
    """Totals, subtotals and margins, in any order, add up to the other rows' sum, once for each level."""
    worded = _marked(column, _ANY_SUM)
    for rows in (worded, worded | column.cells.missing):
        if not rows.any() or column.rows_in(~rows) < 2:
            continue
        # Published figures are rounded. A missing label says little, so with it the sum must be exact.
        slack, least = (2e-3, 0) if worded.any() else (1e-9, _TELLING_SUM)
        for values in numbers:
            if not rows[np.nan_to_num(abs(values)).argmax()] or np.count_nonzero(values[~rows] > 0) < 2:
                continue
            ours, theirs = _sum(column, values, rows), _sum(column, values, ~rows)
            levels = min(round(ours / theirs), 4, column.rows_in(rows)) if theirs > least else 0
            larger = 1.5 * column.rows_in(rows) <= levels * column.rows_in(~rows)
            if larger and math.isclose(ours, levels * theirs, rel_tol=slack):
                yield int(np.argmax(worded if worded.any() else rows))


def _summaries(
    column: Column, numbers: Sequence[Floats], columns: Sequence[Column], whole: bool
) -> Iterator[int]:
    """Rows that their word and their place give away."""
    marked, blank = _marked(column, _ANY_WORD), column.cells.missing
    ordinary = ~marked & ~blank
    if np.count_nonzero(ordinary) < 2:
        return
    first, last = np.flatnonzero(ordinary)[[0, -1]]
    rows = np.flatnonzero(marked | (blank & (np.count_nonzero(blank) == 1) & (column is columns[0])))
    full = [each.cells.missing for each in columns if not each.cells.missing[ordinary].any()]
    for row in {*rows[:3].tolist(), *rows[-10:].tolist()}:
        word = "" if blank[row] else str(column.cells.cell(row))
        alone = not word or np.count_nonzero(_marked(column, re.compile(re.escape(word)))) == 1
        at_an_end = alone and not first < row < last
        gap = bool(word) and any(missing[row] for missing in full)
        if _ONLY_TOTAL.fullmatch(word) and (at_an_end or (gap and (alone or not whole))):
            yield row
        if at_an_end and _TELLING.fullmatch(word) and (gap or column.take(ordinary).is_numeric()):
            yield row
        if at_an_end and any(_is_statistic(word, each[row], each[ordinary], whole) for each in numbers):
            yield row
    sums = np.flatnonzero(_marked(column, _ANY_SUM))[:END_ROWS]
    for values in numbers if len(sums) else ():
        # Each is the sum of the rows above it, back to the one before.
        runs = [run[~np.isnan(run)] for run in np.split(np.where(marked, np.nan, values), sums)[:-1]]
        fits = [
            np.count_nonzero(run) > 1 and math.isclose(run.sum(), x)
            for run, x in zip(runs, values[sums], strict=True)
        ]
        if 2 * sum(fits) > len(fits) and _TELLING.fullmatch(str(column.cells.cell(sums[0]))):
            yield int(sums[fits.index(True)])


def _is_statistic(word: str, value: float, others: Floats, whole: bool) -> bool:
    """Whether `value` is what `word` says of `others`, to the digits shown. No word says a sum."""
    others, is_sum = others[~np.isnan(others)], not word or bool(_ANY_SUM.fullmatch(word))
    if math.isnan(value) or np.count_nonzero(others) < 3 - bool(word):
        return False
    if is_sum and (math.isclose(value, others.sum()) if whole else 0 <= others.min() < others.sum() < value):
        return True
    if not whole:
        return bool(re.fullmatch(_MEAN, word, re.IGNORECASE))
    shown = next((digits for digits in range(9) if round(value, digits) == value), 9)
    return bool(np.ptp(others)) and any(
        abs(statistic(others) - value) <= 0.5 * 10.0**-shown * (shown > 0 or abs(value) >= _TELLING_SUM)
        for words, statistic in _STATISTICS.items()
        if re.fullmatch(rf"\W*({words})\W*", word, re.IGNORECASE)
    )
