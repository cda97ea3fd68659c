"""Scenarios for proportions, rates, shares, diagnostic tests and pooled groups.

Where the bootstrap and the posterior are never recommended, they are left out.
"""

from functools import partial

import numpy as np
from honesty_of_samples import OPTIONS, student, table
from honesty_scenario import Scenario
from scipy import special, stats

import bothways as bw

CLASSICAL = {"approaches": "frequentist"}
# The exposures of 40 rows: quantiles of a lognormal, the largest 90 times the least.
UNEQUAL = np.exp(special.ndtri((np.arange(40) + 0.5) / 40))
TRIALS = np.ceil(30 * UNEQUAL)
FEW_UNEQUAL = np.repeat(np.arange(8), [4, 6, 10, 16, 24, 40, 60, 100])


def events(rng, exposure, rate, shape=np.inf):
    """Each row has its own rate, from a gamma with this `shape`."""
    rates = rate if shape == np.inf else rng.gamma(shape, rate / shape, len(exposure))
    return rng.poisson(rates * exposure), exposure


def successes(rng, trials, chance, correlation=0):
    size = 1 / correlation - 1 if correlation else None
    chances = rng.beta(chance * size, (1 - chance) * size, len(trials)) if size else chance
    return rng.binomial(trials.astype(int), chances), trials


def totals(rows):
    return [np.sum(column) for column in rows]


def exact_rate(rows):
    from statsmodels.stats.rates import confint_poisson

    return confint_poisson(*totals(rows), method="exact-c")


def binomial_test(rows, method="exact"):
    return stats.binomtest(*map(int, totals(rows))).proportion_ci(method=method)


def rate(name, draw, truth, clean=False, **rest):
    return Scenario(
        f"rate: {name}",
        draw,
        lambda rows, _: bw.rate(*rows, **CLASSICAL),
        truth,
        peer=exact_rate,
        model=exact_rate if clean else None,
        **rest,
    )


def proportion(name, trials, chance, correlation, **rest):
    return Scenario(
        f"proportion: {name}",
        lambda rng: successes(rng, trials, chance, correlation),
        lambda rows, _: bw.proportion(*rows, **CLASSICAL),
        chance,
        peer=binomial_test,
        model=None if correlation else partial(binomial_test, method="wilson"),
        **rest,
    )


def two_rates(name, a, b, truth, clean=False, **rest):
    def peer(sides):
        from statsmodels.stats.rates import confint_poisson_2indep

        return confint_poisson_2indep(*totals(sides[0]), *totals(sides[1]), method="score")

    return Scenario(
        f"ratio of rates: {name}",
        lambda rng: (a(rng), b(rng)),
        lambda sides, _: bw.compare(*(bw.rate(*side, **CLASSICAL) for side in sides)),
        truth,
        "ratio",
        peer=peer,
        model=peer if clean else None,
        studies=1000,
        **rest,
    )


def two_proportions(name, a, b, truth, **rest):
    def peer(sides):
        from statsmodels.stats.proportion import confint_proportions_2indep

        return confint_proportions_2indep(*totals(sides[0]), *totals(sides[1]))

    return Scenario(
        f"difference of proportions: {name}",
        lambda rng: (a(rng), b(rng)),
        lambda sides, _: bw.compare(*(bw.proportion(*side, **CLASSICAL) for side in sides)),
        truth,
        "difference",
        peer=peer,
        **rest,
    )


def outcomes(rng, labels, chance, correlation):
    size = 1 / correlation - 1
    return rng.random(len(labels)) < rng.beta(chance * size, (1 - chance) * size, labels.max() + 1)[labels]


def robust_mean(labels, values, *predictors):
    from statsmodels.api import OLS

    design = np.column_stack([np.ones(len(values)), *predictors])
    return OLS(values * 1.0, design).fit(cov_type="cluster", cov_kwds={"groups": labels}).conf_int()[-1]


def clustered(name, labels, ask, term=None, chance=0.3, correlation=0.1):
    return Scenario(
        name,
        lambda rng: outcomes(rng, labels, chance, correlation),
        lambda hits, seed: ask(hits, cluster=labels, seed=seed, **OPTIONS),
        chance,
        term,
        peer=partial(robust_mean, labels),
    )


def two_clustered(rng):
    return np.concatenate([outcomes(rng, FEW_UNEQUAL, chance, 0.1) for chance in (0.3, 0.4)])


ARMS, BOTH_ARMS = np.repeat([0, 1], len(FEW_UNEQUAL)), np.append(FEW_UNEQUAL, FEW_UNEQUAL + 8)


def schools(rng):
    """Pupils above and below the median in mathematics, of districts drawn from California's."""
    districts = table("star98").iloc[rng.integers(303, size=60)]
    return districts.NABOVE.to_numpy(), (districts.NABOVE + districts.NBELOW).to_numpy()


def survey(rng):
    """Thirty villages of 40 people, whose prevalences differ; and the counts that validated the test."""
    truly = rng.beta(4, 16, 30)
    return rng.binomial(40, 0.9 * truly + 0.02 * (1 - truly)), rng.binomial([200, 400], [0.9, 0.98])


def meta_analysis(name, errors, effects, term="overall", truth=0, **rest):
    def peer(estimates):
        from statsmodels.stats.meta_analysis import combine_effects

        return combine_effects(estimates, errors**2).conf_int()[1]

    return Scenario(
        f"pool, {term}: {name}",
        lambda rng: effects(rng, len(errors)) + errors * rng.normal(size=len(errors)),
        lambda estimates, _: bw.pool(estimates, errors),
        truth,
        term,
        peer=peer if term == "overall" else None,
        studies=500,
        **rest,
    )


def wards(rng):
    """Ten wards of twelve months each, whose counts vary three times as much as Poisson ones."""
    return rng.negative_binomial(np.repeat(rng.lognormal(np.log(10), 0.15, 10), 12) / 2, 1 / 3)


def pooled_rows(name, draw, ask, truth, shape, **rest):
    """The groups are the lines of what `draw` gives, and the peer is Student's t on their means."""
    return Scenario(
        f"pool, overall: {name}, {shape[0]} groups of {shape[1]}",
        lambda rng: draw(rng, shape),
        lambda rows, _: bw.pool(
            ask(rows.ravel(), by=np.arange(rows.size) // shape[1], **CLASSICAL),
            approaches=("frequentist", "bayesian"),
        ),
        truth,
        "overall",
        peer=lambda rows: student(rows.mean(axis=1)),
        studies=400,
        **rest,
    )


SCENARIOS = [
    rate("Poisson, 30 rows", lambda rng: events(rng, np.ones(30), 5), 5, clean=True),
    rate("Poisson, 40 unequal exposures", lambda rng: events(rng, UNEQUAL, 3), 3, clean=True, in_ci=300),
    rate("1.5 times the variance, 40 rows", lambda rng: events(rng, np.ones(40), 4, 8), 4, in_ci=600),
    rate("rates that differ, 40 unequal exposures", lambda rng: events(rng, UNEQUAL, 10, 3), 10),
    rate(
        "half the rows always 0, 40 rows",
        lambda rng: (rng.poisson(3 * rng.integers(2, size=40)), np.ones(40)),
        1.5,
    ),
    rate("8 times the variance, 6 rows", lambda rng: events(rng, np.ones(6), 35, 5), 35, wild=True),
    rate(
        "RAND's visits to a doctor, 300 rows",
        lambda rng: (rng.choice(table("randhie").mdvis.to_numpy(), 300), np.ones(300)),
        lambda: table("randhie").mdvis.mean(),
    ),
    rate(
        "one of 40 rows has half the exposure", lambda rng: events(rng, np.append(np.ones(39), 45), 5, 10), 5
    ),
    proportion("binomial, 30 rows of 50", np.full(30, 50), 0.2, 0),
    proportion("1.5 times the variance, 30 rows of 50", np.full(30, 50), 0.2, 0.01, in_ci=600),
    proportion("chances that differ, 40 rows of 4 to 283", TRIALS, 0.1, 0.05),
    Scenario(
        "proportion: pupils of 60 Californian districts",
        schools,
        lambda rows, _: bw.proportion(*rows, **CLASSICAL),
        lambda: table("star98").NABOVE.sum() / table("star98")[["NABOVE", "NBELOW"]].to_numpy().sum(),
        peer=binomial_test,
        wild=True,
    ),
    clustered("proportion: 8 clusters of 4 to 100", FEW_UNEQUAL, bw.proportion),
    clustered(
        "proportion: a rare outcome, 15 clusters of 30", np.arange(450) // 30, bw.proportion, None, 0.05, 0.2
    ),
    clustered("proportion: 6 clusters of 20", np.arange(120) // 20, bw.proportion),
    clustered(
        "shares: 40 clusters of 1 to 40",
        np.repeat(np.arange(40), np.arange(1, 41)),
        lambda hits, **rest: bw.shares(np.where(hits, "yes", "no"), **rest),
        "yes",
    ),
    two_rates(
        "Poisson, 30 rows each",
        partial(events, exposure=np.ones(30), rate=6),
        partial(events, exposure=np.ones(30), rate=4),
        1.5,
        clean=True,
    ),
    two_rates(
        "1.5 times the variance, 15 and 60 rows",
        partial(events, exposure=np.ones(15), rate=6, shape=12),
        partial(events, exposure=np.ones(60), rate=4, shape=8),
        1.5,
    ),
    two_rates(
        "rates that differ, 40 unequal exposures each",
        partial(events, exposure=UNEQUAL, rate=6, shape=2),
        partial(events, exposure=UNEQUAL, rate=4, shape=2),
        1.5,
    ),
    two_proportions(
        "1.5 times the variance, 20 rows of 50 each",
        partial(successes, trials=np.full(20, 50), chance=0.25, correlation=0.01),
        partial(successes, trials=np.full(20, 50), chance=0.2, correlation=0.01),
        0.05,
        in_ci=300,
    ),
    Scenario(
        "difference of proportions: 8 clusters of 4 to 100 each",
        two_clustered,
        lambda hits, seed: bw.compare(
            bw.proportion(hits, by=ARMS, cluster=BOTH_ARMS, **CLASSICAL), baseline=0, seed=seed, **OPTIONS
        ),
        0.1,
        "1: difference",
        peer=lambda hits: robust_mean(BOTH_ARMS, hits, ARMS),
        studies=1000,
    ),
    Scenario(
        "prevalence: 30 villages that differ",
        survey,
        lambda found, _: bw.prevalence(
            found[0], 40, sensitivity=(found[1][0], 200), specificity=(found[1][1], 400), **CLASSICAL
        ),
        0.2,
    ),
    Scenario(
        "diagnostic: the PPV of a rare condition, from 50 cases and 300 controls",
        lambda rng: rng.binomial([50, 300], [0.9, 0.97]),
        lambda right, _: bw.diagnostic((right[0], 50), (right[1], 300), 0.02, **CLASSICAL),
        0.018 / (0.018 + 0.03 * 0.98),
        "ppv",
    ),
    pooled_rows(
        "exponential values",
        lambda rng, shape: rng.exponential(size=shape) * rng.lognormal(-0.045, 0.3, (shape[0], 1)),
        bw.mean,
        1,
        (30, 8),
        in_ci=60,
    ),
    pooled_rows(
        "overdispersed counts", lambda rng, shape: rng.negative_binomial(1, 1 / 6, shape), bw.rate, 5, (30, 6)
    ),
    meta_analysis(
        "5 unequal studies", np.geomspace(0.1, 1, 5), lambda rng, n: rng.normal(0, 0.5, n), wild=True
    ),
    meta_analysis(
        "40 studies, skewed effects", np.geomspace(0.1, 1, 40), lambda rng, n: rng.exponential(size=n) - 1
    ),
    meta_analysis(
        "30 studies, outlying effects", np.geomspace(0.1, 1, 30), lambda rng, n: 0.3 * rng.standard_t(3, n)
    ),
    meta_analysis(
        "30 studies, Normal effects",
        np.geomspace(0.1, 1, 30),
        lambda rng, n: rng.normal(0, 0.5, n),
        "spread",
        0.5,
    ),
    meta_analysis(
        "40 studies, skewed effects",
        np.geomspace(0.1, 1, 40),
        lambda rng, n: rng.exponential(size=n),
        "spread",
        1,
    ),
    Scenario(
        "pool, spread: 10 wards of 12 overdispersed months",
        wards,
        lambda counts, _: bw.pool(
            bw.rate(counts, by=np.arange(120) // 12, **CLASSICAL), approaches=("frequentist", "bayesian")
        ),
        0.15,
        "spread",
        studies=300,
    ),
]
