import numpy as np
import pytest
from scipy import stats

import bothways as bw


def test_rows_that_fit_one_rate_are_as_good_as_their_totals():
    whole = bw.rate(14, 10)
    assert whole.posterior == bw.Gamma(14.5, 10)
    assert whole.likelihood(2) == pytest.approx(stats.poisson.pmf(14, 20))
    assert (whole.log_evidence, whole.notes) == (None, ())
    assert whole.predictive(exposure=5, approach="frequentist") == bw.Poisson(7)
    for same in (bw.rate([3, 5, 2, 4], 2.5), bw.rate(5, 4).update(9, 6)):
        assert same.table().equals(whole.table())


@pytest.mark.parametrize("extreme", [1e-200, 1e200])
def test_units_change_nothing_else(extreme):
    plain, scaled = (bw.rate(12, 3 * unit, null=2 / unit).table() for unit in (1, extreme))
    for column in ("value", "se", "low", "high"):
        assert scaled[column].to_numpy() * extreme == pytest.approx(plain[column].to_numpy())
    assert scaled.p_value.to_numpy() == pytest.approx(plain.p_value.to_numpy(), nan_ok=True)


def test_only_overdispersed_groups_have_their_rows_resampled():
    rng = np.random.default_rng(0)
    calm, wild = rng.poisson(5, 200), rng.negative_binomial(2, 0.2, 200)
    result = bw.rate(np.append(calm, wild), by=["calm"] * 200 + ["wild"] * 200, seed=1)
    assert [(note.code, note.term) for note in result.notes] == [("overdispersion", "wild")]
    assert result["calm"].bootstrap == bw.rate(calm.sum(), 200).bootstrap
    for spread in (result["wild"].bootstrap.se, result["wild"].replicates.std()):
        assert spread == pytest.approx(wild.std() / 200**0.5, rel=4 / (2 * 9999) ** 0.5)
    assert result["wild"].recommended == "frequentist"


def test_no_events_and_no_exposure():
    result = bw.rate([0, 0, 2], [100, 0, 1], by=["a", "b", "c"])
    boundary = next(note for note in result.notes if note.code == "boundary")
    assert f"at most {-np.log(0.025) / 100:.3g}" in boundary.message
    assert (result["b"].bayesian.value, result["b"].posterior) == (None, None)
    assert result["c"].bayesian.value == 2.5


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((3, -1), {}, "negative"),
        ((3, 0), {}, "there are events"),
        ((3, 1e-320), {}, "other units"),
        ((2.5,), {}, "not a count"),
        ((3,), {"null": 0}, "above 0"),
        ((3,), {"prior": "normal(0, 1)"}, "a rate is positive"),
    ],
)
def test_bad_input_is_explained(arguments, keywords, message):
    with pytest.raises(bw.InputError, match=message):
        bw.rate(*arguments, **keywords)


def test_a_few_rows_are_promised_no_level():
    promised = ["about 95%" in bw.rate(([4, 6] * 20)[:rows]).verdict for rows in (1, 6, 40)]
    assert promised == [True, False, True]
