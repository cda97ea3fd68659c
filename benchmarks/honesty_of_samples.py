"""Scenarios for means and other statistics of rows, and for comparisons of two.

The bootstrap takes 999 resamples, and the posterior, which is never recommended here, is left out.
"""

from functools import cache, partial

import numpy as np
from honesty_scenario import Scenario
from scipy import stats

import bothways as bw

OPTIONS = {"approaches": ("frequentist", "bootstrap"), "resamples": 999, "threads": 1}
PEERS = {
    "sd": partial(np.std, ddof=1),
    "variance": partial(np.var, ddof=1),
    "skewness": stats.skew,
    "median": np.median,
    "trimmed_mean": partial(stats.trim_mean, proportiontocut=0.1),
    "rmse": lambda truth, prediction, axis: np.sqrt(np.mean((truth - prediction) ** 2, axis)),
    "ratio": lambda top, bottom, axis: top.sum(axis) / bottom.sum(axis),
}


class Population:
    """A way to draw `n` values, and their mean."""

    def __init__(self, draw, mean):
        self.draw, self.mean = draw, mean


def normal(mean=10, sd=1):
    return Population(lambda rng, n: rng.normal(mean, sd, n), lambda: mean)


def lognormal(sigma, times=1):
    return Population(lambda rng, n: times * rng.lognormal(0, sigma, n), lambda: times * np.exp(sigma**2 / 2))


def exponential(mean=1):
    return Population(lambda rng, n: rng.exponential(mean, n), lambda: mean)


def with_zeros(share, of):
    return Population(
        lambda rng, n: (rng.random(n) >= share) * of.draw(rng, n), lambda: (1 - share) * of.mean()
    )


def with_outliers(mean=10):
    """One value in twenty has ten times the SD."""
    return Population(lambda rng, n: rng.normal(mean, np.where(rng.random(n) < 0.05, 10, 1)), lambda: mean)


def revenue(zeros=0.95, times=1):
    return with_zeros(zeros, lognormal(1.5, 20 * times))


@cache
def table(name):
    from statsmodels import datasets

    return getattr(datasets, name).load_pandas().data


def real(name, column):
    return Population(
        lambda rng, n: rng.choice(table(name)[column].to_numpy(), n), lambda: table(name)[column].mean()
    )


def student(values):
    return stats.ttest_1samp(values, 0).confidence_interval()


def welch(sides):
    return stats.ttest_ind(*sides, equal_var=False).confidence_interval()


def bca(statistic, columns, paired=True):
    found = stats.bootstrap(columns, statistic, paired=paired, n_resamples=999, rng=np.random.default_rng(0))
    return found.confidence_interval


def mean(name, population, n, clean=False, **rest):
    return Scenario(
        f"mean: {name}, {n:,} rows",
        lambda rng: population.draw(rng, n),
        lambda values, seed: bw.mean(values, seed=seed, **OPTIONS),
        population.mean,
        peer=student,
        model=student if clean else None,
        **rest,
    )


def statistic(which, name, draw, truth, peer=None, **rest):
    """`draw` gives a tuple of columns."""
    return Scenario(
        f"{which}: {name}",
        draw,
        lambda columns, seed: bw.bootstrap(which, *columns, seed=seed, **OPTIONS),
        truth,
        peer=peer or partial(bca, PEERS[which]),
        **rest,
    )


def of_one(which, name, population, n, truth, **rest):
    return statistic(which, f"{name}, {n:,} rows", lambda rng: (population.draw(rng, n),), truth, **rest)


def compared(sides, seed, paired=False):
    a, b = (bw.mean(side, approaches="frequentist") for side in sides)
    return bw.compare(a, b, paired=paired, seed=seed, **OPTIONS)


def two_means(name, a, b, sizes, term="difference", clean=False, **rest):
    ratio = term == "ratio"
    return Scenario(
        f"{term} of means: {name}, {sizes[0]:,} and {sizes[1]:,} rows",
        lambda rng: (a.draw(rng, sizes[0]), b.draw(rng, sizes[1])),
        compared,
        lambda: a.mean() / b.mean() if ratio else a.mean() - b.mean(),
        term,
        peer=partial(bca, lambda a, b, axis: a.mean(axis) / b.mean(axis), paired=False) if ratio else welch,
        model=(lambda sides: stats.ttest_ind(*sides).confidence_interval()) if clean else None,
        **rest,
    )


def clustered_mean(name, sizes, effects, **rest):
    """Half of the variance lies between the clusters."""
    labels = np.repeat(np.arange(len(sizes)), sizes)

    def peer(values):
        from statsmodels.api import OLS

        fit = OLS(values, np.ones(len(values))).fit(cov_type="cluster", cov_kwds={"groups": labels})
        return fit.conf_int()[0]

    return Scenario(
        f"mean: {name}",
        lambda rng: effects.draw(rng, len(sizes))[labels] + rng.normal(size=len(labels)),
        lambda values, seed: bw.mean(values, cluster=labels, seed=seed, **OPTIONS),
        effects.mean,
        peer=peer,
        **rest,
    )


def chi_squared(columns):
    degrees = len(columns[0]) - 1
    return columns[0].std(ddof=1) * np.sqrt(degrees / stats.chi2.isf([0.025, 0.975], degrees))


def fanning(rng, n):
    """The spread grows with x. The slope is 1, and the correlation 1 / √2."""
    x = rng.normal(size=n)
    return x, x + x * rng.normal(size=n)


def least_squares(columns):
    fit = stats.linregress(*columns)
    return fit.slope + fit.stderr * stats.t.ppf([0.025, 0.975], len(columns[0]) - 2)


def orders(rng):
    counts = 1 + rng.negative_binomial(1, 0.4, 100)
    return rng.gamma(2 * counts, 10) * rng.lognormal(-0.125, 0.5, 100), counts


def before_and_after(rng):
    before = rng.lognormal(size=40)
    return before + 1 + rng.standard_t(3, 40), before


_W, _GROWING = np.exp(0.25), np.repeat(np.arange(30), np.arange(1, 31))
SCENARIOS = [
    mean("Normal", normal(), 30, clean=True, in_ci=200),
    mean("exponential", exponential(), 40),
    mean("lognormal", lognormal(1), 400),
    mean("70% zeros", with_zeros(0.7, exponential()), 200),
    mean("outliers on both sides", with_outliers(), 40, in_ci=400),
    mean("RAND's visits to a doctor", real("randhie", "mdvis"), 300),
    mean("lognormal", lognormal(1.5), 50, wild=True),
    clustered_mean("6 clusters of 10", [10] * 6, normal()),
    clustered_mean("8 clusters of 2 to 60", [2, 3, 5, 8, 12, 20, 35, 60], normal()),
    clustered_mean("20 clusters, one with half the rows", [5] * 19 + [95], normal()),
    clustered_mean("40 skewed clusters of 1 to 40", np.arange(1, 41), exponential()),
    Scenario(
        "p90: 30 clusters of 1 to 30",
        lambda rng: rng.normal(size=30)[_GROWING] + rng.normal(size=len(_GROWING)),
        lambda values, _: bw.bootstrap("p90", values, cluster=_GROWING, approaches="frequentist"),
        2**0.5 * stats.norm.ppf(0.9),
        peer=lambda values: stats.quantile_test(values, p=0.9).confidence_interval(),
        in_ci=500,
    ),
    of_one("sd", "Normal", normal(), 30, 1, model=chi_squared),
    of_one("sd", "exponential", exponential(), 40, 1),
    of_one("sd", "outliers on both sides", with_outliers(), 100, 5.95**0.5),
    of_one("variance", "lognormal", lognormal(0.5), 100, _W * (_W - 1)),
    of_one("sd", "Engel's incomes", real("engel", "income"), 100, lambda: table("engel").income.std(ddof=0)),
    statistic(
        "rmse",
        "exponential errors, 40 rows",
        lambda rng: (np.ones(40), rng.exponential(size=40)),
        1,
        in_ci=400,
    ),
    of_one("skewness", "Normal", normal(), 100, 0),
    of_one("skewness", "exponential", exponential(), 100, 2, in_ci=300),
    of_one("skewness", "lognormal", lognormal(0.5), 100, (_W + 2) * np.sqrt(_W - 1)),
    of_one("median", "lognormal", lognormal(1), 40, 1, wild=True),
    of_one("trimmed_mean", "outliers on both sides", with_outliers(), 30, 10),
    statistic("ratio", "spending for each order, 100 rows", orders, 20),
    statistic("slope", "a spread that grows with x, 50 rows", partial(fanning, n=50), 1, least_squares),
    statistic(
        "correlation",
        "a spread that grows with x, 30 rows",
        partial(fanning, n=30),
        0.5**0.5,
        lambda columns: stats.pearsonr(*columns).confidence_interval(),
    ),
    statistic(
        "spearman",
        "a spread that grows with x, 50 rows",
        partial(fanning, n=50),
        lambda: stats.spearmanr(*fanning(np.random.default_rng(0), 4_000_000)).statistic,
        lambda columns: stats.pearsonr(*stats.rankdata(columns, axis=1)).confidence_interval(),
    ),
    Scenario(
        "difference of medians: ratings from 1 to 5, 100 and 100 rows",
        lambda rng: rng.choice([1.0, 2, 3, 4, 5], (2, 100), p=[0.1, 0.15, 0.27, 0.33, 0.15]),
        lambda sides, _: bw.compare(
            *(bw.bootstrap("median", side, approaches="frequentist") for side in sides)
        ),
        0,
        "difference",
        peer=lambda sides: bca(
            lambda a, b, axis: np.median(a, axis) - np.median(b, axis), tuple(sides), paired=False
        ),
        studies=500,
        in_ci=100,
    ),
    two_means("Normal", normal(), normal(), (15, 15), clean=True),
    two_means("Normal, far apart", normal(20), normal(), (30, 300), clean=True),
    two_means("three times the SD in the small arm", normal(11, 3), normal(), (15, 100)),
    two_means("outliers on both sides", with_outliers(), with_outliers(11), (40, 40), in_ci=200),
    two_means("a skewed arm and a Normal one", exponential(), normal(1, 0.2), (40, 300)),
    two_means("exponential", exponential(2), exponential(), (40, 40), "ratio"),
    two_means("RAND's visits, A/A", real("randhie", "mdvis"), real("randhie", "mdvis"), (300, 3000)),
    two_means("revenue, A/A", revenue(), revenue(), (2000, 2000), wild=True),
    two_means("revenue, A/A", revenue(), revenue(), (60, 2000), wild=True),
    two_means("revenue, A/A", revenue(), revenue(), (1000, 9000), wild=True),
    two_means("revenue, twice the spending", revenue(times=2), revenue(), (2000, 2000), wild=True),
    two_means("revenue, twice the spending", revenue(times=2), revenue(), (1000, 9000), wild=True, in_ci=150),
    two_means("revenue, twice the buyers", revenue(0.9), revenue(), (2000, 2000), wild=True),
    two_means(
        "revenue, 1.5 times the spending",
        revenue(times=1.5),
        revenue(),
        (2000, 2000),
        "ratio",
        wild=True,
        studies=500,
    ),
    Scenario(
        "difference of means: pairs with heavy tails, 40 rows",
        before_and_after,
        partial(compared, paired=True),
        1,
        "difference",
        peer=lambda sides: stats.ttest_rel(*sides).confidence_interval(),
    ),
]
