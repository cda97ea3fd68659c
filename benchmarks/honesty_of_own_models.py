"""Scenarios for `infer`: models that are right, and whose maximum likelihood is not to be trusted."""

import numpy as np
from honesty_scenario import Scenario
from scipy.special import expit

import bothways as bw

PEOPLE, GROUPS = 40, 6


def asking(model, priors, **options):
    return lambda data, seed: bw.infer(
        model, priors, data, chains=2, draws=500, seed=seed, threads=1, **options
    )


def pairs(rng):
    who = np.arange(PEOPLE).repeat(2)
    return {"who": who, "y": rng.normal(rng.normal(0, 3, PEOPLE)[who])}


def by_person(p, d):
    return bw.Normal(p["person"][d["who"]], p["sigma"]).observe(d["y"])


def few_groups(rng):
    group = np.arange(GROUPS).repeat([2, 3, 5, 5, 10, 25])
    return {"group": group, "y": rng.poisson(np.exp(rng.normal(1, 0.4, GROUPS)[group]))}


def counts(p, d):
    return bw.Poisson(log_mean=p["a"][d["group"]]).observe(d["y"])


def rare(rng):
    return {"y": rng.binomial(1, 0.03, 40)}


def doses(rng):
    dose = np.linspace(0, 4, 120)
    return {"dose": dose, "y": rng.binomial(1, expit(1.5 * dose - 3))}


def response(p, d):
    return bw.Bernoulli(logit=p["a"] + p["b"] * d["dose"]).observe(d["y"])


HIERARCHY = {"mu": bw.Normal(0, 5), "tau": bw.HalfNormal(1), "a": bw.Normal("mu", "tau", size=GROUPS)}
SCENARIOS = [
    Scenario(
        "Own model: the SD, with a parameter for each of 40 people",
        pairs,
        asking(by_person, {"sigma": bw.HalfNormal(5), "person": bw.Normal(0, 3, size=PEOPLE)}),
        1.0,
        "sigma",
        studies=300,
        in_ci=15,
    ),
    Scenario(
        "Own model: the mean of 6 unequal groups of counts",
        few_groups,
        asking(counts, HIERARCHY),
        1.0,
        "mu",
        studies=300,
    ),
    Scenario(
        "Own model: a rare event, often never seen in 40 rows",
        rare,
        asking(lambda p, d: bw.Bernoulli(p["q"]).observe(d["y"]), {"q": bw.Beta(1, 1)}),
        0.03,
        studies=400,
    ),
    Scenario(
        "Own model: the dose that cures half, 120 rows",
        doses,
        asking(
            response,
            dict.fromkeys("ab", bw.Normal(0, 10)),
            derived={"ed50": lambda p: -p["a"] / p["b"]},
            approaches="frequentist",
        ),
        2.0,
        "ed50",
        studies=1000,
    ),
]
