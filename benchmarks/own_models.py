"""Thirteen models with simulated data, as a user of `infer` would write them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp

import bothways as bw

MODELS = {}
LAGS, STEP, STEPS_A_YEAR = 5, 0.25, 4


@dataclass(frozen=True)
class Model:
    title: str
    function: Callable
    priors: dict
    data: dict


def listed(title):
    """For a function from a generator to a model's function, priors and data."""

    def add(make):
        MODELS[make.__name__] = lambda: Model(title, *make(np.random.default_rng(1)))

    return add


@listed("Eight schools")
def schools(_):
    def model(p, d):
        return bw.Normal(p["theta"], d["se"]).observe(d["y"])

    # Rubin, "Estimation in parallel randomized experiments" (1981).
    y, se = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])
    priors = {"mu": bw.Normal(0, 5), "tau": bw.HalfCauchy(5), "theta": bw.Normal("mu", "tau", size=8)}
    return model, priors, {"y": y, "se": se}


@listed("Varying intercepts, 85 groups")
def intercepts(rng):
    def model(p, d):
        return bw.Normal(p["a"][d["group"]] + p["b"] * d["x"], p["sigma"]).observe(d["y"])

    group = np.r_[np.arange(85), rng.choice(85, 834, p=rng.dirichlet(np.ones(85)))]
    x = rng.binomial(1, 0.2, 919).astype(float)
    y = rng.normal(rng.normal(1.5, 0.3, 85)[group] - 0.7 * x, 0.75)
    priors = {
        "mu": bw.Normal(0, 10),
        "tau": bw.HalfNormal(1),
        "b": bw.Normal(0, 10),
        "sigma": bw.HalfNormal(1),
    }
    return model, priors | {"a": bw.Normal("mu", "tau", size=85)}, {"group": group, "x": x, "y": y}


@listed("Correlated slopes, 30 groups")
def slopes(rng):
    def model(p, d):
        effects = p["effects"][d["group"]]
        return bw.Normal(effects[:, 0] + effects[:, 1] * d["x"], p["sigma"]).observe(d["y"])

    def covariance(p):
        return p["correlation"] * p["tau"] * p["tau"][:, None]

    group, x = np.repeat(np.arange(30), 10), rng.normal(size=300)
    effects = rng.multivariate_normal([1, 0.5], [[1, 0.25], [0.25, 0.25]], 30)[group]
    priors = {
        "mu": bw.Normal(0, 5, size=2),
        "tau": bw.HalfNormal(2, size=2),
        "correlation": bw.LKJ(2, size=2),
        "sigma": bw.HalfNormal(2),
        "effects": bw.MultivariateNormal("mu", covariance, size=30),
    }
    return model, priors, {"group": group, "x": x, "y": rng.normal(effects[:, 0] + effects[:, 1] * x)}


@listed("Poisson hierarchy, 500 groups")
def counts(rng):
    def model(p, d):
        return bw.Poisson(log_mean=p["a"][d["group"]]).observe(d["y"])

    group = np.repeat(np.arange(500), 4)
    priors = {"mu": bw.Normal(0, 5), "tau": bw.HalfNormal(1), "a": bw.Normal("mu", "tau", size=500)}
    return model, priors, {"group": group, "y": rng.poisson(np.exp(rng.normal(1, 0.5, 500)[group]))}


@listed("Item response, 20 items by 100 people")
def items(rng):
    def model(p, d):
        return bw.Bernoulli(logit=p["a"] * (p["ability"][:, None] - p["b"])).observe(d["y"])

    chances = expit(rng.lognormal(0, 0.3, 20) * (rng.normal(size=(100, 1)) - rng.normal(size=20)))
    priors = {
        "tau": bw.HalfNormal(2),
        "a": bw.LogNormal(0, 0.5, size=20),
        "b": bw.Normal(0, "tau", size=20),
        "ability": bw.Normal(0, 1, size=100),
    }
    return model, priors, {"y": rng.binomial(1, chances)}


@listed("Logistic regression, 1,000 × 10")
def logistic(rng):
    def model(p, d):
        return bw.Bernoulli(logit=p["alpha"] + d["x"] @ p["beta"]).observe(d["y"])

    x = rng.normal(size=(1000, 10)) + 0.5 * rng.normal(size=(1000, 1))
    priors = {"alpha": bw.Normal(0, 5), "beta": bw.Normal(0, 2, size=10)}
    return model, priors, {"x": x, "y": rng.binomial(1, expit(x @ rng.normal(0, 0.5, 10) - 0.5))}


@listed("AR(5), 200 steps")
def autoregression(rng):
    def model(p, d):
        mean = p["alpha"] + sum(p["beta"][k] * d["y"][LAGS - 1 - k : -1 - k] for k in range(LAGS))
        return bw.Normal(mean, p["sigma"]).observe(d["y"][LAGS:])

    y = [0.0] * LAGS
    for noise in rng.normal(0, 0.2, 195):
        y.append(np.dot([0.7, 0.4, 0.1, -0.05, -0.3], y[: -LAGS - 1 : -1]) + noise)
    priors = {"alpha": bw.Normal(0, 10), "beta": bw.Normal(0, 10, size=LAGS), "sigma": bw.HalfCauchy(2.5)}
    return model, priors, {"y": np.array(y)}


@listed("GARCH, 500 steps")
def garch(rng):
    def model(p, d):
        def step(variance, y):
            return p["omega"] + p["alpha"] * (y - p["mu"]) ** 2 + p["beta"] * variance, variance

        return bw.Normal(p["mu"], np.sqrt(bw.scan(step, 1.0, d["y"])[1])).observe(d["y"])

    y, variance = [], 1.0
    for noise in rng.normal(size=500):
        y.append(1 + np.sqrt(variance) * noise)
        variance = 0.3 + 0.3 * (y[-1] - 1) ** 2 + 0.5 * variance
    priors = {"mu": bw.Normal(0, 10), "omega": bw.HalfNormal(5), "alpha": bw.Uniform(0, 1)}
    return model, priors | {"beta": bw.Uniform(0, lambda p: 1 - p["alpha"])}, {"y": np.array(y)}


@listed("Stochastic volatility, 200 steps")
def volatility(rng):
    def model(p, d):
        def step(previous, shock):
            level = p["phi"] * previous + p["sigma"] * shock
            return level, level

        return bw.Normal(0, np.exp((p["mu"] + bw.scan(step, 0.0, p["z"])[1]) / 2)).observe(d["y"])

    levels = bw.scan(lambda level, shock: (0.9 * level + 0.4 * shock,) * 2, 0.0, rng.normal(size=200))[1]
    priors = {"mu": bw.Normal(0, 5), "phi": bw.Beta(10, 2), "sigma": bw.HalfNormal(1)}
    return model, priors | {"z": bw.Normal(0, 1, size=200)}, {"y": rng.normal(0, np.exp((levels - 1) / 2))}


@listed("Hidden Markov, 2 states, 200 steps")
def markov(rng):
    def model(p, d):
        def step(forward, emitted):
            return logsumexp(forward[:, None] + log_moves, axis=0) + emitted, None

        stay = p["stay"]
        log_moves = np.log(np.eye(2) * stay[:, None] + (1 - np.eye(2)) * (1 - stay[:, None]))
        emissions = bw.Normal(p["mu"], p["sigma"]).logpdf(d["y"][:, None])
        return logsumexp(bw.scan(step, np.log([0.5, 0.5]), emissions)[0])

    states = np.cumsum(rng.random(200) < 0.15) % 2
    priors = {
        "stay": bw.Beta(2, 2, size=2),
        "mu": bw.Normal(0, 5, size=2).ordered(),
        "sigma": bw.HalfNormal(2),
    }
    return model, priors, {"y": rng.normal(3 * states - 1)}


@listed("Gaussian mixture, 1,000 rows")
def mixture(rng):
    def model(p, d):
        parts = [bw.Normal(p["mu"][k], p["sigma"][k]) for k in range(2)]
        return bw.Mixture(parts, p["share"]).observe(d["y"])

    priors = {"mu": bw.Normal(0, 2, size=2).ordered(), "sigma": bw.HalfNormal(2, size=2)}
    y = rng.normal(np.where(rng.random(1000) < 0.6, -2, 2))
    return model, priors | {"share": bw.Dirichlet([5, 5])}, {"y": y}


@listed("Gaussian process, 40 points")
def process(rng):
    def model(p, d):
        kernel = p["alpha"] ** 2 * np.exp(-0.5 * ((d["x"][:, None] - d["x"]) / p["rho"]) ** 2)
        return bw.MultivariateNormal(np.zeros(40), kernel + p["sigma"] ** 2 * np.eye(40)).observe(d["y"])

    x = np.linspace(0, 10, 40)
    priors = {"rho": bw.Gamma(5, 3), "alpha": bw.HalfNormal(2), "sigma": bw.HalfNormal(1)}
    return model, priors, {"x": x, "y": rng.normal(np.sin(x) + 0.5 * np.cos(2 * x), 0.3)}


def runge_kutta(rates, prey, predators):
    """One step of the Lotka-Volterra equations, in any library's numbers."""

    def slopes(u, v):
        return (rates[0] - rates[1] * v) * u, (rates[3] * u - rates[2]) * v

    a = slopes(prey, predators)
    b = slopes(prey + STEP / 2 * a[0], predators + STEP / 2 * a[1])
    c = slopes(prey + STEP / 2 * b[0], predators + STEP / 2 * b[1])
    d = slopes(prey + STEP * c[0], predators + STEP * c[1])
    return tuple(x + STEP / 6 * (a[i] + 2 * b[i] + 2 * c[i] + d[i]) for i, x in enumerate((prey, predators)))


RATES, START = np.array([0.55, 0.028, 0.8, 0.024]), np.array([30.0, 5.0])


@listed("Lotka-Volterra ODE, 80 steps")
def predators(rng):
    def yearly(rates, start):
        def step(state, _):
            return (runge_kutta(rates, *state),) * 2

        path = bw.scan(step, (start[0], start[1]), length=20 * STEPS_A_YEAR)[1]
        return np.log(np.stack(path, axis=1)[STEPS_A_YEAR - 1 :: STEPS_A_YEAR])

    def model(p, d):
        return bw.Normal(yearly(p["rates"], p["start"]), p["sigma"]).observe(d["y"])

    priors = {"rates": bw.LogNormal(np.log(RATES), 0.2), "start": bw.LogNormal(np.log(START), 0.3)}
    return model, priors | {"sigma": bw.LogNormal(-1, 0.5)}, {"y": rng.normal(yearly(RATES, START), 0.25)}
