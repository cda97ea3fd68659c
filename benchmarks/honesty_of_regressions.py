"""Scenarios for `regress` without group terms. The peer is statsmodels' default interval."""

from functools import cache, partial

import numpy as np
import pandas as pd
from honesty_scenario import Scenario
from scipy import special, stats

import bothways as bw

SLOPE = 0.5


def ask(formula, data, seed, **options):
    """The posterior of counts is left out, for speed. Where it would be recommended, that is a miss."""
    approaches = "frequentist" if options.keys() & {"family", "cluster"} else None
    return bw.regress(formula, data, approaches=approaches, chains=1, draws=100, seed=seed, **options)


def by_the_model(formula, term, data, **options):
    found = bw.regress(formula, data, approaches="frequentist", errors="model", **options)[term].frequentist
    return (np.nan, np.nan) if found.low is None else (found.low, found.high)


def by_statsmodels(formula, term, data, family="gaussian", trials=None, exposure=None, cluster=None):
    import statsmodels.api as sm
    from statsmodels.formula.api import glm, negativebinomial, ols

    frame, errors = pd.DataFrame(data), {}
    if cluster is not None:
        errors = {"cov_type": "cluster", "cov_kwds": {"groups": frame[cluster]}}
    if family == "gaussian":
        fit = ols(formula, frame).fit(**errors)
        if term == "sigma":
            return np.sqrt(fit.ssr / stats.chi2.ppf([0.975, 0.025], fit.df_resid))
    elif family == "negative_binomial":
        fit = negativebinomial(formula, frame).fit(disp=False)
        if term == "dispersion":
            return 1 / np.maximum(fit.conf_int().loc["alpha"].to_numpy()[::-1], 1e-300)
    elif family == "poisson":
        fit = glm(formula, frame, family=sm.families.Poisson(), exposure=exposure and frame[exposure]).fit(
            **errors
        )
    else:
        frame["failures"] = (frame[trials] if trials else 1) - frame["y"]
        fit = glm(formula.replace("y ~", "y + failures ~"), frame, family=sm.families.Binomial()).fit(
            **errors
        )
    return tuple(fit.conf_int().loc[term])


def scenario(
    name, draw, truth=SLOPE, term="x", formula="y ~ x + z", clean=False, wild=False, in_ci=0, **options
):
    return Scenario(
        name,
        draw,
        partial(ask, formula, **options),
        truth,
        term,
        peer=partial(by_statsmodels, formula, term, **options),
        model=partial(by_the_model, formula, term, **options) if clean else None,
        wild=wild,
        studies=1000,
        in_ci=in_ci,
    )


def normal(rng, x):
    return rng.normal(size=len(x))


def exponential(rng, x):
    return rng.exponential(size=len(x)) - 1


def lognormal(rng, x, sd=1.0):
    """With a mean of 0 and an SD of 1."""
    return (rng.lognormal(-(sd**2) / 2, sd, len(x)) - 1) / np.sqrt(np.expm1(sd**2))


def ratings(rng, x):
    return rng.choice(5, len(x), p=[0.05, 0.05, 0.05, 0.1, 0.75])


def outliers(rng, x):
    return rng.normal(size=len(x)) * np.where(rng.random(len(x)) < 0.05, 8, 1)


def continuous(rng, rows):
    return rng.normal(size=rows)


def arm(share):
    return lambda rng, rows: (np.arange(rows) < share * rows).astype(float)


def measurements(rows, errors=normal, predictor=continuous, spread=np.ones_like):
    def draw(rng):
        x, z = predictor(rng, rows), rng.normal(size=rows)
        return {"x": x, "z": z, "y": 1 + SLOPE * x + z + spread(x) * errors(rng, x)}

    return draw


def counts(rows, mean, dispersion=None, zeros=0.0, predictor=continuous, exposed=False):
    def draw(rng):
        x, z, time = predictor(rng, rows), rng.normal(size=rows), rng.lognormal(0, exposed * 1.0, rows)
        rates = mean * time * np.exp(SLOPE * x + 0.2 * z) * (rng.random(rows) >= zeros)
        frailty = rng.gamma(dispersion, 1 / dispersion, rows) if dispersion else 1
        return {"x": x, "z": z, "time": time, "y": rng.poisson(rates * frailty)}

    return draw


def successes(rows, trials=(1, 1), correlation=0.0, log_odds=-0.5):
    def draw(rng):
        x, z, n = rng.normal(size=rows), rng.normal(size=rows), rng.integers(*trials, rows, endpoint=True)
        chance = special.expit(log_odds + SLOPE * x + 0.2 * z)
        if correlation:
            chance = rng.beta(*np.array([chance, 1 - chance]) * (1 / correlation - 1))
        return {"x": x, "z": z, "n": n, "y": rng.binomial(n, chance)}

    return draw


def clustered(sizes, treated):
    """The first `treated` clusters get the treatment."""

    def draw(rng):
        g = np.repeat(np.arange(len(sizes)), sizes)
        x, z = (g < treated).astype(float), rng.normal(size=len(g))
        y = SLOPE * x + z + rng.normal(0, 0.5, len(sizes))[g] + rng.normal(size=len(g))
        return {"x": x, "z": z, "g": g, "y": y}

    return draw


@cache
def table(name):
    import statsmodels.api as sm

    return getattr(sm.datasets, name).load_pandas().data


def real(name, source, rows, formula, term, **options):
    """Rows drawn from a table that statsmodels ships, whose fit to all rows is the truth."""

    def draw(rng):
        return table(source).iloc[rng.integers(len(table(source)), size=rows)].reset_index(drop=True)

    def truth():
        return ask(formula, table(source), 0, family=options.get("family", "gaussian"))[
            term
        ].frequentist.value

    return scenario(name, draw, truth, term, formula, **options)


def thrice(x):
    return 1 + 2 * x


POISSON, BINOMIAL, NEGATIVE = ({"family": name} for name in ("poisson", "binomial", "negative_binomial"))
SIGMA = {"truth": 1, "term": "sigma"}
UNEQUAL = [5, 60, 8, 12, 100, 20, 6, 40, 10, 15, 30, 7]

SCENARIOS = [
    scenario("Slope, clean, 30 rows", measurements(30), clean=True, in_ci=200),
    scenario("Slope, clean, 200 rows", measurements(200), clean=True),
    scenario(
        "Arm of 10 in 100 with three times the SD", measurements(100, normal, arm(0.1), thrice), in_ci=300
    ),
    scenario("Arm of 90 in 100 with three times the SD", measurements(100, normal, arm(0.9), thrice)),
    scenario("Slope, spread grows with x, 40 rows", measurements(40, spread=lambda x: np.exp(x / 2))),
    scenario("Slope, spread grows as exp(x), 200 rows", measurements(200, spread=np.exp), in_ci=300),
    scenario(
        "Slope, lognormal x, spread as x, 100 rows",
        measurements(100, normal, lambda rng, rows: rng.lognormal(size=rows), np.abs),
    ),
    scenario("Slope, exponential errors, 50 rows", measurements(50, exponential)),
    scenario("Slope, 5% outliers, 60 rows", measurements(60, outliers)),
    scenario(
        "Arm of 60 in 300, exponential errors, thrice the SD",
        measurements(300, exponential, arm(0.2), thrice),
    ),
    scenario(
        "Arm of 20 in 200, lognormal errors, thrice the SD",
        measurements(200, lognormal, arm(0.1), thrice),
        wild=True,
    ),
    scenario("Arm of 15 in 300, exponential errors", measurements(300, exponential, arm(0.05))),
    scenario("Arm of 12 in 300, ratings mostly at the top", measurements(300, ratings, arm(0.04))),
    scenario(
        "Arm of 40 in 400, 6% ones", measurements(400, lambda rng, x: rng.random(len(x)) < 0.06, arm(0.1))
    ),
    scenario("sigma, clean, 30 rows", measurements(30), **SIGMA, clean=True),
    scenario("sigma, exponential errors, 50 rows", measurements(50, exponential), **SIGMA, in_ci=300),
    scenario(
        "sigma, lognormal(0.5) errors, 200 rows", measurements(200, partial(lognormal, sd=0.5)), **SIGMA
    ),
    scenario(
        "sigma, t(8) errors, 400 rows",
        measurements(400, lambda rng, x: rng.standard_t(8, len(x)) * 0.75**0.5),
        **SIGMA,
    ),
    scenario("sigma, 5% outliers, 60 rows", measurements(60, outliers), (0.95 + 0.05 * 64) ** 0.5, "sigma"),
    scenario("sigma, lognormal errors, 100 rows", measurements(100, lognormal), **SIGMA, wild=True),
    scenario("Poisson, clean, 40 rows", counts(40, 4), **POISSON, clean=True),
    scenario("Poisson, clean and sparse, 100 rows", counts(100, 0.2), **POISSON, clean=True),
    scenario("Poisson, a little overdispersed, 40 rows", counts(40, 4, 6), **POISSON, in_ci=300),
    scenario("Poisson, much overdispersed, 200 rows", counts(200, 10, 1), **POISSON),
    scenario("Poisson, 40% extra zeros, 100 rows", counts(100, 5, zeros=0.4), **POISSON),
    scenario("Poisson, overdispersed, arm of 15 in 100", counts(100, 5, 2, predictor=arm(0.15)), **POISSON),
    scenario(
        "Poisson, overdispersed, unequal exposure, 80 rows",
        counts(80, 3, 3, exposed=True),
        **POISSON,
        exposure="time",
    ),
    scenario("Negative binomial, clean, 60 rows", counts(60, 5, 2), **NEGATIVE, clean=True),
    scenario("Negative binomial, 40% extra zeros, 100 rows", counts(100, 5, 4, 0.4), **NEGATIVE),
    scenario("dispersion, clean, 60 rows", counts(60, 5, 2), 2, "dispersion", **NEGATIVE, clean=True),
    scenario("Logistic, clean, 80 rows", successes(80), **BINOMIAL, clean=True),
    scenario("Logistic, rare events, 300 rows", successes(300, log_odds=-3), **BINOMIAL, clean=True),
    scenario("Logistic, often separated, 30 rows", successes(30, log_odds=-2.5), **BINOMIAL, wild=True),
    scenario("Binomial rows, clean, 30 rows", successes(30, (10, 60)), **BINOMIAL, trials="n", clean=True),
    scenario(
        "Binomial rows, overdispersed, 30 rows",
        successes(30, (10, 60), 0.03),
        **BINOMIAL,
        trials="n",
        in_ci=300,
    ),
    scenario("12 unequal clusters, 6 treated", clustered(UNEQUAL, 6), cluster="g"),
    scenario("20 clusters, 3 treated", clustered([10] * 20, 3), cluster="g"),
    real("Engel's food budgets, 100 rows", "engel", 100, "foodexp ~ income", "income"),
    real(
        "RAND doctors' visits, Gaussian, 500 rows", "randhie", 500, "mdvis ~ disea + physlm + idp", "physlm"
    ),
    real(
        "RAND doctors' visits, Poisson, 500 rows",
        "randhie",
        500,
        "mdvis ~ disea + physlm + idp",
        "disea",
        **POISSON,
    ),
    real("Fair's affairs, 1,000 rows", "fair", 1000, "affairs ~ rate_marriage + age", "rate_marriage"),
]
