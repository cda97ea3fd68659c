import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bothways as bw

RNG = np.random.default_rng(0)
SKEWED, NORMAL = RNG.lognormal(size=20), RNG.normal(size=400)
FANNING = NORMAL**2 * RNG.normal(size=400)


@pytest.mark.parametrize(
    ("ask", "cause", "recommended"),
    [
        (lambda: bw.proportion(9, 10), "bootstrap interval covers only about 65%", "frequentist"),
        (lambda: bw.proportion(1, 500, method="wald"), "covers only about 63%", "bayesian"),
        (
            lambda: bw.proportion(5, 10, prior=bw.Beta(30, 970)),
            "worth 1,000 trials beside the data's 10, moved the estimate from 0.5000 to 0.0347",
            "frequentist",
        ),
        (
            lambda: bw.proportion(5, 150, prior=bw.historical(3, 100, robust=0.2)),
            "the prior, worth",
            "frequentist",
        ),
        (lambda: bw.proportion(0, 100), "Report the exact limit", "frequentist"),
        (lambda: bw.mean(SKEWED, seed=1), "skewed", "bootstrap"),
        (lambda: bw.bootstrap("mean", NORMAL, resamples=99, seed=3), "Monte Carlo error", "bootstrap"),
        (
            lambda: bw.bootstrap("slope", NORMAL, FANNING, seed=1),
            "times the classical formula's",
            "bootstrap",
        ),
        (lambda: bw.rate([0, 30, 2, 55] * 5, seed=1), "vary more than the model allows", "frequentist"),
        (lambda: bw.rate([0, 30, 2, 55], errors="model"), "see the note on overdispersion", None),
        (lambda: bw.bootstrap(np.max, SKEWED, seed=1), "no interval to report", None),
        (lambda: bw.proportion(34, 40, approaches="bayesian"), "with 95% probability", "bayesian"),
    ],
)
def test_the_verdict_names_the_cause(ask, cause, recommended):
    result = ask()
    assert cause in result.verdict
    assert result.recommended == recommended


def logistic(outcomes):
    return bw.regress("y ~ x", {"x": np.arange(len(outcomes)), "y": outcomes}, family="binomial", seed=1)


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda: bw.pool([28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]), "end of its range"),
        (lambda: bw.compare((0, 20), (5, 20)), "end of its range"),
        (lambda: bw.regress("y ~ x", {"x": range(6), "y": [0, 2, 1, 5, 3, 6]}, seed=1), "skewed"),
        (lambda: logistic([0] * 10 + [1] * 10), "no maximum likelihood fit exists"),
        (lambda: logistic([0] * 10 + [1, 0, 1, 0] + [1] * 10), "the prior"),
    ],
)
def test_the_prior_is_blamed_only_for_what_it_did(ask, cause):
    assert cause in ask().verdict


def test_a_note_on_many_terms_counts_only_against_those():
    result = bw.proportion([1] * 8 + [50], [100] * 9, by=list("abcdefghi"), method="wald")
    assert [result[term].recommended for term in "ahi"] == ["bayesian", "bayesian", "frequentist"]
    assert "frequentist interval for i and the Bayesian for 8 terms" in result.verdict


@pytest.mark.parametrize("counts", [(34, 40), (20, 40), (5, 1000), (5000, 10_000)])
def test_ordinary_counts_raise_no_notes(counts):
    assert not bw.proportion(*counts).notes
    assert not bw.proportion(*counts, prior=bw.Beta(1, 1)).notes


@given(
    st.integers(0, 60),
    st.integers(0, 60),
    st.sampled_from([None, bw.Beta(3, 97), bw.Normal(0.5, 0.1), bw.historical(3, 100, robust=0.5)]),
    st.sampled_from([0.5, 0.95, 0.9999]),
)
def test_any_verdict_is_short_and_has_real_figures(successes, failures, prior, level):
    one = bw.proportion(successes, successes + failures, prior=prior, level=level, seed=1)
    for verdict in (one.verdict, bw.compare(one, (failures, 70)).verdict):
        assert 0 < len(verdict) < 420
        assert verdict.count(". ") <= 2
        assert not {"nan", "nan%", "None", "–", "inf%"} & set(verdict.replace(",", " ").split())


@pytest.mark.parametrize(("engine", "method"), [("exact", "wald"), ("laplace", "profile")])
def test_monte_carlo_error_is_not_blamed_where_there_is_none(engine, method):
    cells = {"x": [0, 1], "y": [1, 8], "n": [20, 20]}
    result = bw.regress("y ~ x", cells, family="binomial", trials="n", method=method, engine=engine, draws=10)
    assert "differ" in result.verdict
    assert "Monte Carlo" not in result.verdict


def test_one_look_is_assumed_of_all_that_follows_from_an_update(tmp_path):
    bw.proportion(19, 40).update(15, 40).save(tmp_path / "a.bw")
    updated, whole = bw.load(tmp_path / "a.bw"), bw.proportion(34, 80)
    assert ["one look" in bw.compare((9, 60), side).verdict for side in (updated, whole)] == [True, False]


def test_agreement_is_not_mentioned_where_nothing_can_be_trusted():
    assert bw.proportion([10, 60], 100, errors="model").verdict.startswith("No interval here")
