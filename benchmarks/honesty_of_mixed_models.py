"""Scenarios for `regress` with group terms. The peer is statsmodels' MixedLM, which has no counts."""

from functools import partial

import numpy as np
import pandas as pd
from honesty_of_regressions import SLOPE, by_the_model
from honesty_scenario import Scenario
from scipy import special

import bothways as bw


def ask(formula, data, seed, **options):
    """The posterior takes long, so it is only computed where no frequentist interval is recommended."""
    result = bw.regress(formula, data, approaches="frequentist", **options)
    if all(result[term].recommended for term in result):
        return result
    return bw.regress(formula, data, chains=2, seed=seed, threads=1, **options)


def by_statsmodels(term, data):
    from statsmodels.formula.api import mixedlm

    return tuple(mixedlm("y ~ x", pd.DataFrame(data), groups="g").fit().conf_int().loc[term])


def scenario(name, draw, truth=SLOPE, term="x", formula="y ~ x + (1|g)", clean=False, in_ci=0, **options):
    has_peer = not options and term == "x" and formula == "y ~ x + (1|g)"
    return Scenario(
        name,
        draw,
        partial(ask, formula, **options),
        truth,
        term,
        peer=partial(by_statsmodels, term) if has_peer else None,
        model=partial(by_the_model, formula, term, **options) if clean else None,
        studies=600,
        in_ci=in_ci,
    )


def gaussian(rng, linear, x):
    return linear + rng.normal(size=len(x))


def poisson(rng, linear, x):
    return rng.poisson(np.exp(1 + linear))


def overdispersed(rng, linear, x):
    return rng.poisson(np.exp(1 + linear) * rng.gamma(3, 1 / 3, len(x)))


def binary(rng, linear, x):
    return rng.binomial(1, special.expit(linear))


def grouped(sizes, outcome=gaussian, intercepts=0.7, slopes=0.0, between=False, far=None):
    """With `between`, every other group is treated. Else x varies within groups, and one row may be `far`."""

    def draw(rng):
        g = np.repeat(np.arange(len(sizes)), sizes)
        x = (g % 2).astype(float) if between else rng.normal(size=len(g))
        own = rng.normal([0, SLOPE], [intercepts, slopes], (len(sizes), 2))[g]
        y = outcome(rng, own[:, 0] + own[:, 1] * x, x)
        x[0] = x[0] if far is None else far
        return {"x": x, "g": g, "y": y}

    return draw


UNEQUAL, FEW = [5, 60, 8, 12, 100, 20, 6, 40, 10, 15, 30, 7], [3, 80, 5, 12, 150, 30]
POISSON, BINOMIAL = {"family": "poisson"}, {"family": "binomial"}

SCENARIOS = [
    scenario("Mixed, clean, 12 groups of 6", grouped([6] * 12), clean=True),
    scenario("Mixed, clean, 6 groups of 8, treated by group", grouped([8] * 6, between=True), clean=True),
    scenario("Mixed, forgotten slopes, 20 groups of 10", grouped([10] * 20, slopes=0.6), in_ci=100),
    scenario("Mixed, forgotten slopes, 12 unequal groups", grouped(UNEQUAL, slopes=0.5)),
    scenario("Mixed, 12 unequal groups, treated by group", grouped(UNEQUAL, intercepts=0.3, between=True)),
    scenario("Mixed, 6 unequal groups, treated by group", grouped(FEW, intercepts=0.3, between=True)),
    scenario(
        "Mixed, spread grows with x, 30 groups of 5",
        grouped([5] * 30, lambda rng, linear, x: linear + np.exp(x / 2) * rng.normal(size=len(x))),
    ),
    scenario(
        "Mixed sigma, exponential errors, 30 groups of 5",
        grouped([5] * 30, lambda rng, linear, x: linear + rng.exponential(size=len(x))),
        1,
        "sigma",
    ),
    scenario("Mixed sigma, clean, 12 groups of 6", grouped([6] * 12), 1, "sigma", clean=True),
    scenario(
        "Mixed sigma, groups differ in spread, 30 groups of 10",
        grouped(
            [10] * 30, lambda rng, linear, x: rng.normal(linear, rng.lognormal(-0.09, 0.3, 30).repeat(10))
        ),
        1,
        "sigma",
    ),
    scenario("Mixed Poisson, clean, 20 groups of 5", grouped([5] * 20, poisson, 0.5), **POISSON, clean=True),
    scenario(
        "Mixed Poisson, overdispersed, 20 groups of 8", grouped([8] * 20, overdispersed, 0.5), **POISSON
    ),
    scenario(
        "Mixed Poisson, forgotten slopes, 20 groups of 8", grouped([8] * 20, poisson, 0.5, 0.2), **POISSON
    ),
    scenario(
        "Mixed Poisson, 6 unequal groups, treated by group",
        grouped(FEW, poisson, 0.2, between=True),
        **POISSON,
    ),
    scenario(
        "Mixed Poisson, 4 unequal groups, intercept",
        grouped([2, 200, 4, 10], poisson, 0.2),
        1,
        "Intercept",
        **POISSON,
    ),
    scenario("Mixed logistic, clean, 60 groups of 3", grouped([3] * 60, binary, 1.5), **BINOMIAL, clean=True),
    scenario(
        "Mixed logistic, 6 unequal groups, treated by group",
        grouped(FEW, binary, 0.5, between=True),
        **BINOMIAL,
    ),
    scenario(
        "Mixed logistic, 12 unequal groups, treated by group",
        grouped(UNEQUAL, binary, 0.5, between=True),
        **BINOMIAL,
    ),
    scenario("Mixed SD, clean, 12 groups of 6", grouped([6] * 12), 0.7, "sd(Intercept|g)"),
    scenario(
        "Mixed logistic, a random slope with x = 999 in one row",
        grouped([15] * 20, binary, 0.5, 0.3, far=999),
        formula="y ~ x + (x|g)",
        **BINOMIAL,
    ),
]
