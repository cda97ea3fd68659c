import pickle

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import bothways as bw


def test_agrees_with_scipy():
    ours = bw.Mixture([bw.Normal(-2, 0.5), bw.Normal(3, 2)], [1, 3])
    theirs = stats.Mixture(
        [stats.Normal(mu=-2, sigma=0.5), stats.Normal(mu=3, sigma=2)], weights=[0.25, 0.75]
    )
    x, q = np.array([-30.0, -2, 0, 40]), np.array([1e-12, 0.2, 0.9])
    assert ours.logpdf(x) == pytest.approx(theirs.logpdf(x))
    assert ours.sf(x) == pytest.approx(theirs.ccdf(x), abs=0)
    assert ours.ppf(q) == pytest.approx(theirs.icdf(q))
    assert ours.isf(q) == pytest.approx(theirs.iccdf(q))
    assert (ours.mean(), ours.var()) == pytest.approx((float(theirs.mean()), float(theirs.variance())))
    assert stats.kstest(ours.rvs(2000, seed=1), theirs.cdf).pvalue > 0.001


def test_a_mixture_of_mixtures_is_flattened():
    nested = bw.Mixture([bw.historical(3, 100, robust=0.5), bw.Beta(2, 2)])
    assert nested == bw.Mixture([bw.Beta(4, 98), bw.Beta(1, 1), bw.Beta(2, 2)], [1, 1, 2])


def test_a_mixture_of_counts():
    ours = bw.Mixture([bw.Binomial(2, 0.5), bw.Binomial(1, 1)])
    assert ours.pmf([0, 1, 2, 0.5]) == pytest.approx([1 / 8, 3 / 4, 1 / 8, 0])
    assert ours.ppf([1 / 8, 0.2, 7 / 8, 0.9]).tolist() == [0, 1, 1, 2]
    assert pickle.loads(pickle.dumps(ours)) == ours
    assert repr(ours).startswith("Mixture([Binomial(2, 0.5)")


def test_effective_sample_size_is_the_expected_information_ratio():
    def elir(density, unit_information, cuts):
        return float(
            mp.quad(
                lambda x: -mp.diff(lambda y: mp.log(density(y)), x, 2) * density(x) / unit_information(x),
                cuts,
                method="gauss-legendre",
                maxdegree=4,
            )
        )

    expected = elir(
        lambda x: 0.2 + 0.8 * 110 * x**9 * (1 - x), lambda x: 1 / (x * (1 - x)), [0, 0.5, 0.9, 0.99, 1]
    )
    assert bw.Mixture([bw.Beta(1, 1), bw.Beta(10, 2)], [0.2, 0.8]).effective_sample_size() == pytest.approx(
        expected
    )
    expected = elir(
        lambda x: (x * mp.exp(-x) + 4**5 / 24 * x**4 * mp.exp(-4 * x)) / 2, lambda x: 1 / x, [0, 1, 4, 10, 40]
    )
    assert bw.Mixture([bw.Gamma(2, 1), bw.Gamma(5, 4)]).effective_sample_size() == pytest.approx(expected)
    assert bw.Mixture([bw.Beta(1, 21)] * 2).effective_sample_size() == pytest.approx(22)


@pytest.mark.parametrize(
    ("informed", "vague"), [((4, 98), (1, 1)), ((4, 98), (0.5, 0.5)), ((1, 101), (1, 1))]
)
def test_a_vague_component_lowers_the_effective_sample_size(informed, vague):
    sizes = [
        bw.Mixture([bw.Beta(*informed), bw.Beta(*vague)], [1 - w, w]).effective_sample_size()
        for w in (0, 0.01, 0.2, 0.5)
    ]
    assert sizes[0] == pytest.approx(102)
    assert sizes[0] > sizes[1] > sizes[2] > sizes[3] > 0
    assert sizes[1] > 90


def test_where_the_information_ratio_diverges_moments_give_the_size():
    # The mean is 1/2, and the variance the average of 1/8 and 1/12.
    assert bw.Mixture([bw.Beta(0.5, 0.5), bw.Beta(1, 1)]).effective_sample_size() == pytest.approx(1.4)


@pytest.mark.parametrize(
    ("components", "weights"),
    [
        ([], []),
        ([bw.Flat()], [1]),
        ([bw.Normal(), 3], None),
        ([bw.Normal(), bw.Poisson(1)], None),
        ([bw.Normal()], [1, 1]),
        ([bw.Normal()], [0]),
        ([bw.Normal(), bw.Normal()], [2, -1]),
    ],
)
def test_bad_input(components, weights):
    with pytest.raises(bw.InputError, match="Mixture"):
        bw.Mixture(components, weights)
