"""`where` and `by` of several columns, against the table filtered and labelled beforehand."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bothways as bw
from bothways.cli.main import main

PLAIN = {"approaches": "frequentist"}
_RANDOM = np.random.default_rng(3)
USERS = pd.DataFrame(
    {
        "platform": _RANDOM.choice(["ios", "web"], 80),
        "arm": pd.Categorical(_RANDOM.choice(["old", "new"], 80), ["old", "new"]),
        "age": _RANDOM.integers(15, 60, 80),
        "bought": _RANDOM.integers(2, size=80),
        "spend": _RANDOM.gamma(2, size=80),
    }
)
WHERE = "platform == 'ios' and age >= 18"
MEETS = (USERS.platform == "ios") & (USERS.age >= 18)
QUESTIONS = {
    "mean": lambda **given: bw.mean("spend", by="arm", **given),
    "proportion": lambda **given: bw.proportion("bought", **given),
    "rate": lambda **given: bw.rate("bought", "spend", **given),
    "shares": lambda **given: bw.shares("arm", **given),
    "median": lambda **given: bw.bootstrap("median", "spend", **given),
    "prevalence": lambda **given: bw.prevalence("bought", sensitivity=0.9, specificity=0.9, **given),
    "pool": lambda **given: bw.pool("age", "spend", **given),
    "regress": lambda data, **given: bw.regress("spend ~ scale(age) + arm", data, **given),
}


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours.table(), theirs.table())


@pytest.mark.parametrize("name", QUESTIONS)
def test_where_is_the_table_of_those_rows(name):
    ask = QUESTIONS[name]
    result = ask(data=USERS, where=WHERE, seed=1, **PLAIN)
    expected = ask(data=USERS[MEETS], seed=1, **PLAIN)
    assert result.table().value.to_numpy() == approx(expected.table().value.to_numpy(), nan_ok=True)
    [note] = (note for note in result.notes if note.code == "rows-left-out")
    assert note.message == f'{(~MEETS).sum()} rows were left out by where="{WHERE}".'
    assert f"where={WHERE!r}" in result.call.text


def test_arrays_beside_the_table_lose_the_same_rows():
    expected = bw.mean("spend", by="arm", data=USERS[MEETS], **PLAIN)
    assert_same(bw.mean("spend", by=USERS.arm.array, data=USERS, where=WHERE, **PLAIN), expected)
    own = bw.bootstrap(
        lambda x, _: x.mean(), USERS.spend.to_numpy(), "age", data=USERS, where=WHERE, resamples=20
    )
    assert own.bootstrap.value == approx(USERS.spend[MEETS].mean())
    with pytest.raises(bw.InputError, match="one each per row"):
        bw.mean("spend", by=USERS.arm[MEETS].array, data=USERS, where=WHERE)


def test_rows_that_are_left_out_may_hold_anything():
    data = {"status": ["done", "open", "done", None, "done"], "x": ["1", "pending", "3", "7", None]}
    result = bw.mean("x", data=data, where="status == 'done'", **PLAIN)
    assert result.frequentist.value == 2
    assert result.notes[0].message == '2 rows were dropped for missing values: 1 in "status", 1 in "x".'
    with pytest.raises(bw.InputError, match='position 1: "pending"'):
        bw.mean("x", data=data, where="status == 'open'")


def test_an_update_keeps_the_condition_even_after_saving(tmp_path):
    first, rest = USERS[:50], USERS[50:]
    bw.mean("spend", data=first, where=WHERE, **PLAIN).save(tmp_path / "mean.bw")
    earlier = bw.load(tmp_path / "mean.bw")
    assert_same(earlier.update("spend", data=rest), bw.mean("spend", data=USERS, where=WHERE, **PLAIN))
    assert earlier.update("spend", data=rest[rest.platform == "web"]).n == earlier.n
    assert earlier.update("spend", data=rest, where="").n == earlier.n + len(rest)
    assert earlier.update([1, 2]).update("spend", data=rest).n == MEETS.sum() + 2
    fit = bw.regress("spend ~ age", first, where=WHERE, **PLAIN).update(rest)
    assert_same(fit, bw.regress("spend ~ age", USERS[MEETS], **PLAIN))
    assert len(fit.predict(rest)) == len(rest)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: bw.mean([1, 2], where="x > 1"), "has data="),
        (lambda: bw.compare((1, 5), (2, 5), where="x > 1"), "has data="),
        (lambda: bw.mean("spend", data=USERS, where="platform == 'iso'"), "no row has"),
        (lambda: bw.mean("spend", data=USERS, where="aeg > 1"), 'no column "aeg"'),
        (lambda: bw.mean("spend", data=USERS, where="age > 99"), "no rows.*80 rows were left out"),
        (lambda: bw.mean("spend", data=USERS, where=USERS.age > 18), "must be text"),
        (lambda: bw.mean("spend", data=USERS, by=["platform", "armm"]), 'Did you mean "arm"'),
        (
            lambda: bw.mean(
                "x", by=["a", "b"], data={"a": ["u: v", "u", "u"], "b": ["w", "v: w", "w"], "x": [1, 2, 4]}
            ),
            "one name",
        ),
    ],
)
def test_mistakes_are_named(ask, message):
    with pytest.raises(bw.InputError, match=message):
        ask()


def test_groups_of_several_columns_keep_the_order_of_each():
    result = bw.mean("spend", by=["platform", "ARM"], data=USERS, **PLAIN)
    expected = USERS.groupby(["platform", "arm"], observed=True).spend.mean()
    assert result.terms == ("ios: old", "ios: new", "web: old", "web: new")
    assert [result[term].frequentist.value for term in result.terms] == approx(expected.tolist())
    assert "by=['platform', 'ARM']" in result.call.text
    assert "web: new: difference" in bw.compare(result, baseline="ios: old")


def test_a_list_of_the_rows_labels_is_neither_columns_nor_recorded():
    result = bw.mean("x", by=["x", "Ann", "Ann"], data={"x": [1, 2, 4]}, **PLAIN)
    assert (result.terms, "Ann" in result.call.text) == (("Ann", "x"), False)


@pytest.mark.parametrize("by", [["--by", "platform", "--by", "arm"], ["--by", "platform,arm"]])
def test_the_shell(by, tmp_path, capsys):
    (path := tmp_path / "users.csv").write_text("Users\n" + USERS.to_csv(index=False, sep=":"))
    options = [
        "--where",
        "age >= 18",
        "--header",
        "2",
        "--skip",
        "3,5-6",
        "--separator",
        ":",
        "--totals",
        "keep",
    ]
    main(["mean", "spend", "--data", str(path), *by, *options, "--approaches", "frequentist", "--json"])
    expected = (
        USERS.drop([0, 2, 3])
        .query("age >= 18")
        .astype({"arm": str})
        .groupby(["platform", "arm"])
        .spend.mean()
    )
    assert [row["value"] for row in json.loads(capsys.readouterr().out)["rows"]] == approx(expected.tolist())
