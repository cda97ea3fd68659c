import numpy as np
import pytest

import bothways as bw


def drawn(exact):
    """Evenly spaced quantiles, so that what error remains is the estimate's own."""
    return bw.Draws(exact.ppf((np.arange(4000) + 0.5) / 4000), exact.support())


def test_summaries_are_those_of_the_draws():
    values = np.random.default_rng(1).normal(size=(4, 250))
    ours = bw.Draws(values)
    assert (ours.mean(), ours.std(), ours.sf(1)) == pytest.approx(
        (values.mean(), values.std(ddof=1), (values > 1).mean())
    )
    assert ours.interval(0.9) == pytest.approx(np.quantile(values, [0.05, 0.95]))
    assert set(ours.rvs(50, seed=1)) <= set(values.flat)
    assert bw.Draws([1, 2, 3, np.inf, np.inf]).ppf([0.5, 0.6, 0.9]).tolist() == [3, np.inf, np.inf]


@pytest.mark.parametrize(
    "exact", [bw.Normal(3, 2), bw.HalfNormal(2), bw.Beta(1, 1), bw.Beta(4, 12), bw.LogNormal(0, 2)], ids=str
)
def test_the_density_is_right_up_to_the_bounds(exact):
    ours, x = drawn(exact), exact.ppf([0.02, 0.1, 0.5, 0.9, 0.98])
    assert ours.pdf(x) == pytest.approx(exact.pdf(x), rel=0.08)
    assert bw.Quadrature.of(ours.logpdf, ours.support()).log_normaliser == pytest.approx(0, abs=1e-4)


def test_the_density_rules_out_nothing():
    assert np.isfinite(drawn(bw.Beta(300, 700)).logpdf([0.01, 0.99])).all()


@pytest.mark.parametrize(
    "exact",
    [bw.Gamma(3, 1), bw.Exponential(1), bw.Mixture([bw.Normal(-8, 1), bw.Normal(8, 1)], [1, 2])],
    ids=str,
)
def test_highest_density_region_and_mode(exact):
    ours = drawn(exact)
    assert np.ravel(ours.hdi(0.9)) == pytest.approx(np.ravel(exact.hdi(0.9)), abs=0.05 * exact.std())
    assert ours.mode() == pytest.approx(exact.mode(), abs=0.2 * exact.std())


def test_noise_does_not_split_a_region():
    assert {len(bw.Draws(bw.StudentT(3).rvs(1000, seed)).hdi()) for seed in range(20)} == {1}


def test_draws_that_are_all_the_same():
    ours = bw.Draws([2, 2, 2])
    assert (ours.mode(), ours.hdi(), ours.std()) == (2, [(2, 2)], 0)
    with pytest.raises(bw.InputError, match="no density"):
        ours.pdf(2)


@pytest.mark.parametrize("values", [[], [0.5, np.nan], [0.5, 2]])
def test_bad_values(values):
    with pytest.raises(bw.InputError, match="from 0 to 1"):
        bw.Draws(values, (0, 1))


def test_the_highest_density_region_of_a_u_leaves_out_its_trough():
    rng = np.random.default_rng(0)
    expected = [0, *np.sin(np.pi / 2 * np.array([0.475, 0.525])) ** 2, 1]
    assert np.ravel(bw.Draws(rng.beta(0.5, 0.5, 20_000), (0, 1)).hdi(0.95)) == pytest.approx(
        expected, abs=0.08
    )
    assert all(np.size(bw.Draws(rng.random(4000), (0, 1)).hdi(0.95)) == 2 for _ in range(20))
