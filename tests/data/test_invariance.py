"""One table gives one result, in any container, order of rows or format, and beside any unused column."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import bothways as bw

LABELS = ["north", "Süd", "week 2", "week 10", "a, b", 'the "best"', "x;y", None]
# With two decimals, so that no spelling could have a separator of thousands.
NUMBERS = st.one_of(
    st.none(), st.integers(-(10**7), 10**7).map(lambda cents: cents / 100 + 0.005).map(lambda x: round(x, 2))
)
ROWS = st.lists(st.tuples(st.sampled_from(LABELS), NUMBERS, st.integers(0, 5)), max_size=12)
# These keep every column filled, and the question answerable.
ALWAYS = [("north", 1.25, 3), ("north", 2.5, 4), ("Süd", -7.75, 5)]
SETTINGS = settings(max_examples=8, deadline=None, derandomize=True)


def on_disk(name, write):
    def stored(frame, folder):
        write(frame, folder / name)
        return folder / name

    return stored


def as_csv(**options):
    return on_disk("a.csv", lambda frame, path: frame.to_csv(path, index=False, **options))


FORMS = {
    "pandas": lambda frame, _: frame,
    "dict": lambda frame, _: frame.to_dict("list"),
    "Polars": lambda frame, _: pl.from_pandas(frame),
    "lazy Polars": lambda frame, _: pl.from_pandas(frame).lazy(),
    "Arrow": lambda frame, _: pa.table(frame),
    "DuckDB": lambda frame, _: duckdb.from_df(frame),
    "CSV": as_csv(),
    "German CSV": as_csv(sep=";", decimal=",", encoding="cp1252"),
    "UTF-16 with tabs": as_csv(sep="\t", encoding="utf-16"),
    "zip": on_disk("a.csv.zip", pd.DataFrame.to_csv),
    "JSON Lines": on_disk("a.jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
    "Parquet": on_disk("a.parquet", pd.DataFrame.to_parquet),
    "folder": on_disk("parts", lambda frame, path: frame.to_parquet(path, partition_cols=["k"])),
    "Feather": on_disk("a.feather", pd.DataFrame.to_feather),
    "xlsx": on_disk("a.xlsx", pd.DataFrame.to_excel),
    "Stata": on_disk("a.dta", lambda frame, path: frame.fillna({"g": ""}).to_stata(path, version=118)),
}


def frame_of(rows):
    return pd.DataFrame(rows, columns=["g", "x", "k"]).astype({"x": float})


def means(data, **options):
    result = bw.mean("x", by="g", data=data, where="k > 1", approaches="frequentist", **options)
    return {term: result[term].frequentist.value for term in result.terms}


@pytest.mark.parametrize("form", FORMS)
@SETTINGS
@given(rows=ROWS.flatmap(lambda rows: st.permutations(rows + ALWAYS)))
def test_any_container_and_order_gives_the_means_of_pandas(form, rows, tmp_path_factory):
    frame = frame_of(rows)
    found = means(FORMS[form](frame, tmp_path_factory.mktemp("table")), totals="keep")
    assert found == approx(frame.query("k > 1").dropna().groupby("g").x.mean().to_dict())
    assert list(found) == list(means(frame.sort_values("x"), totals="keep"))


JUNK = ["", "1,2", "8.30", "1.234", "1,234", "NA", "#REF!", "mg", "12%", "Total", "ÄÖÜß", "2024-01-05", "(x)"]


@pytest.mark.parametrize("separator", ",;\t")
@settings(SETTINGS, max_examples=40)
@given(
    cells=st.lists(
        st.sampled_from(["1.234", "1,234", "2.500", "7", "0.5", "0,5", "950"]), min_size=1, max_size=2
    ),
    junk=st.lists(st.sampled_from(JUNK), min_size=4, max_size=4),
    first=st.booleans(),
)
def test_an_unused_column_may_cast_doubt_but_changes_no_number(
    separator, cells, junk, first, tmp_path_factory
):
    def read(frame):
        frame.to_csv(path := tmp_path_factory.mktemp("table") / "a.csv", sep=separator, index=False)
        try:
            result = bw.mean("x", data=path, approaches="frequentist")
        except bw.InputError:
            return None
        return result.n, result.frequentist.value

    frame = pd.DataFrame({"g": list("abcd"), "x": np.resize(cells, 4)})
    plain = read(frame)
    frame.insert(0 if first else 2, "unused", junk)
    assert read(frame) in (plain, None)
