"""The models of `own_models.py` in PyMC, for nutpie. Each is called inside a `pm.Model`."""

import numpy as np
import pymc as pm
import pytensor
from own_models import LAGS, RATES, START, STEPS_A_YEAR, runge_kutta
from pytensor import tensor as pt


def _latent(name, mean, sd, size, centred):
    if centred:
        return pm.Normal(name, mean, sd, shape=size)
    return pm.Deterministic(name, mean + sd * pm.Normal(f"_{name}", shape=size))


def _ordered_pair(name, sd):
    return pm.Normal(name, 0, sd, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])


def _scan(step, starts, sequence=None, constants=(), steps=None):
    starts = [pt.as_tensor(each, dtype="float64") for each in starts]
    return pytensor.scan(step, sequence, starts, list(constants), steps, strict=True, return_updates=False)


def schools(d, centred):
    theta = _latent("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), 8, centred)
    pm.Normal("y", theta, d["se"], observed=d["y"])


def intercepts(d, centred):
    a = _latent("a", pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 1), 85, centred)
    pm.Normal("y", a[d["group"]] + pm.Normal("b", 0, 10) * d["x"], pm.HalfNormal("sigma", 1), observed=d["y"])


def slopes(d, centred):
    mu, tau = pm.Normal("mu", 0, 5, shape=2), pm.HalfNormal("tau", 2, shape=2)
    # For two effects this is LKJ(2), without any matrix to factorise.
    rho = 2 * pm.Beta("_rho", 2, 2) - 1
    pm.Deterministic("correlation", np.eye(2) + rho * (1 - np.eye(2)))
    first = _latent("_first", mu[0], tau[0], 30, centred)
    given = mu[1] + rho * tau[1] / tau[0] * (first - mu[0])
    second = _latent("_second", given, tau[1] * pt.sqrt(1 - rho**2), 30, centred)
    pm.Deterministic("effects", pt.stack([first, second], axis=1))
    pm.Normal(
        "y", first[d["group"]] + second[d["group"]] * d["x"], pm.HalfNormal("sigma", 2), observed=d["y"]
    )


def counts(d, centred):
    a = _latent("a", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 1), 500, centred)
    pm.Potential("y", d["y"] * a[d["group"]] - pt.exp(a)[d["group"]])


def items(d, centred):
    b = _latent("b", 0, pm.HalfNormal("tau", 2), 20, centred)
    linear = pm.LogNormal("a", 0, 0.5, shape=20) * (pm.Normal("ability", shape=100)[:, None] - b)
    pm.Bernoulli("y", logit_p=linear, observed=d["y"])


def logistic(d, _):
    linear = pm.Normal("alpha", 0, 5) + np.asfortranarray(d["x"]) @ pm.Normal("beta", 0, 2, shape=10)
    pm.Bernoulli("y", logit_p=linear, observed=d["y"])


def autoregression(d, _):
    lagged = np.column_stack([d["y"][LAGS - 1 - k : -1 - k] for k in range(LAGS)])
    mean = pm.Normal("alpha", 0, 10) + lagged @ pm.Normal("beta", 0, 10, shape=LAGS)
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=d["y"][LAGS:])


def garch(d, _):
    mu, alpha = pm.Normal("mu", 0, 10), pm.Uniform("alpha")
    beta = pm.Deterministic("beta", (1 - alpha) * pm.Uniform("_beta"))
    pushes = pm.HalfNormal("omega", 5) + alpha * (d["y"][:-1] - mu) ** 2
    later = _scan(lambda push, variance, beta: push + beta * variance, [1.0], pushes, [beta])
    pm.Normal("y", mu, pt.sqrt(pt.concatenate([np.ones(1), later])), observed=d["y"])


def volatility(d, _):
    pushes = pm.HalfNormal("sigma", 1) * pm.Normal("z", shape=200)
    levels = _scan(lambda push, previous, phi: phi * previous + push, [0.0], pushes, [pm.Beta("phi", 10, 2)])
    pm.Normal("y", 0, pt.exp((pm.Normal("mu", 0, 5) + levels) / 2), observed=d["y"])


def markov(d, _):
    stay, mu, sigma = pm.Beta("stay", 2, 2, shape=2), _ordered_pair("mu", 5), pm.HalfNormal("sigma", 2)
    emissions = [pm.logp(pm.Normal.dist(mu[k], sigma), d["y"]) for k in range(2)]

    # Loops over scalars are PyTensor's fastest.
    def step(low, high, first, second, stay_0, stay_1, leave_0, leave_1):
        return pt.logaddexp(first + stay_0, second + leave_1) + low, pt.logaddexp(
            first + leave_0, second + stay_1
        ) + high

    moves = [*(pt.log(stay[k]) for k in range(2)), *(pt.log1p(-stay[k]) for k in range(2))]
    first, second = _scan(step, np.log([0.5, 0.5]), emissions, moves)
    pm.Potential("y", pt.logaddexp(first[-1], second[-1]))


def mixture(d, _):
    mu, sigma = _ordered_pair("mu", 2), pm.HalfNormal("sigma", 2, shape=2)
    share = pm.Dirichlet("share", np.full(2, 5.0))
    parts = (pt.log(share[k]) + pm.logp(pm.Normal.dist(mu[k], sigma[k]), d["y"]) for k in range(2))
    pm.Potential("y", pt.logaddexp(*parts))


def process(d, _):
    rho, alpha = pm.Gamma("rho", 5, 3), pm.HalfNormal("alpha", 2)
    kernel = alpha**2 * pt.exp(-0.5 * (d["x"][:, None] - d["x"]) ** 2 / rho**2)
    pm.MvNormal("y", np.zeros(40), kernel + pm.HalfNormal("sigma", 1) ** 2 * np.eye(40), observed=d["y"])


def predators(d, _):
    rates, start = pm.LogNormal("rates", np.log(RATES), 0.2), pm.LogNormal("start", np.log(START), 0.3)
    starts, constants = [start[0], start[1]], [rates[k] for k in range(4)]
    path = _scan(lambda u, v, *rates: runge_kutta(rates, u, v), starts, None, constants, 20 * STEPS_A_YEAR)
    mean = pt.log(pt.stack(path, axis=1)[STEPS_A_YEAR - 1 :: STEPS_A_YEAR])
    pm.Normal("y", mean, pm.LogNormal("sigma", -1, 0.5), observed=d["y"])
