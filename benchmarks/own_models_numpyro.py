"""The models of `own_models.py` in NumPyro. A hierarchy is `centred` or not, whichever samples faster."""

import jax
import numpy as np
from jax import numpy as jnp
from numpyro import deterministic, factor, sample
from numpyro import distributions as dist
from own_models import LAGS, RATES, START, STEPS_A_YEAR, runge_kutta


def _latent(name, mean, sd, size, centred):
    if centred:
        return sample(name, dist.Normal(mean, sd).expand([size]))
    return deterministic(name, mean + sd * sample(f"_{name}", dist.Normal().expand([size])))


def _ordered_pair(name, sd):
    pair = sample(name, dist.ImproperUniform(dist.constraints.ordered_vector, (), (2,)))
    factor(f"_{name}", dist.Normal(0, sd).log_prob(pair).sum())
    return pair


def schools(d, centred):
    theta = _latent("theta", sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5)), 8, centred)
    sample("y", dist.Normal(theta, d["se"]), obs=d["y"])


def intercepts(d, centred):
    a = _latent("a", sample("mu", dist.Normal(0, 10)), sample("tau", dist.HalfNormal(1)), 85, centred)
    mean = a[d["group"]] + sample("b", dist.Normal(0, 10)) * d["x"]
    sample("y", dist.Normal(mean, sample("sigma", dist.HalfNormal(1))), obs=d["y"])


def slopes(d, centred):
    mu, tau = sample("mu", dist.Normal(0, 5).expand([2])), sample("tau", dist.HalfNormal(2).expand([2]))
    # For two effects this is LKJ(2), without any matrix to factorise.
    rho = 2 * sample("_rho", dist.Beta(2, 2)) - 1
    deterministic("correlation", jnp.eye(2) + rho * (1 - jnp.eye(2)))
    first = _latent("_first", mu[0], tau[0], 30, centred)
    given = mu[1] + rho * tau[1] / tau[0] * (first - mu[0])
    second = _latent("_second", given, tau[1] * jnp.sqrt(1 - rho**2), 30, centred)
    deterministic("effects", jnp.stack([first, second], axis=1))
    mean = first[d["group"]] + second[d["group"]] * d["x"]
    sample("y", dist.Normal(mean, sample("sigma", dist.HalfNormal(2))), obs=d["y"])


def counts(d, centred):
    a = _latent("a", sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfNormal(1)), 500, centred)
    factor("y", d["y"] * a[d["group"]] - jnp.exp(a)[d["group"]])


def items(d, centred):
    b = _latent("b", 0, sample("tau", dist.HalfNormal(2)), 20, centred)
    a, ability = (
        sample("a", dist.LogNormal(0, 0.5).expand([20])),
        sample("ability", dist.Normal().expand([100])),
    )
    sample("y", dist.Bernoulli(logits=a * (ability[:, None] - b)), obs=d["y"])


def logistic(d, _):
    linear = sample("alpha", dist.Normal(0, 5)) + d["x"] @ sample("beta", dist.Normal(0, 2).expand([10]))
    sample("y", dist.Bernoulli(logits=linear), obs=d["y"])


def autoregression(d, _):
    lagged = np.column_stack([d["y"][LAGS - 1 - k : -1 - k] for k in range(LAGS)])
    mean = sample("alpha", dist.Normal(0, 10)) + lagged @ sample("beta", dist.Normal(0, 10).expand([LAGS]))
    sample("y", dist.Normal(mean, sample("sigma", dist.HalfCauchy(2.5))), obs=d["y"][LAGS:])


def garch(d, _):
    mu, omega = sample("mu", dist.Normal(0, 10)), sample("omega", dist.HalfNormal(5))
    alpha = sample("alpha", dist.Uniform())
    beta = deterministic("beta", (1 - alpha) * sample("_beta", dist.Uniform()))
    pushes = omega + alpha * (d["y"] - mu) ** 2
    variances = jax.lax.scan(lambda variance, push: (push + beta * variance, variance), 1.0, pushes)[1]
    sample("y", dist.Normal(mu, jnp.sqrt(variances)), obs=d["y"])


def volatility(d, _):
    phi, shocks = sample("phi", dist.Beta(10, 2)), sample("z", dist.Normal().expand([200]))
    pushes = sample("sigma", dist.HalfNormal(1)) * shocks
    levels = jax.lax.scan(lambda previous, push: (phi * previous + push,) * 2, 0.0, pushes)[1]
    sample("y", dist.Normal(0, jnp.exp((sample("mu", dist.Normal(0, 5)) + levels) / 2)), obs=d["y"])


def markov(d, _):
    stay = sample("stay", dist.Beta(2, 2).expand([2]))[:, None]
    log_moves = jnp.log(jnp.eye(2) * stay + (1 - jnp.eye(2)) * (1 - stay))
    emissions = dist.Normal(_ordered_pair("mu", 5), sample("sigma", dist.HalfNormal(2))).log_prob(
        d["y"][:, None]
    )

    def step(forward, emitted):
        return jnp.logaddexp(forward[0] + log_moves[0], forward[1] + log_moves[1]) + emitted, None

    factor("y", jax.nn.logsumexp(jax.lax.scan(step, jnp.log(jnp.full(2, 0.5)), emissions)[0]))


def mixture(d, _):
    mu, sigma = _ordered_pair("mu", 2), sample("sigma", dist.HalfNormal(2).expand([2]))
    share = sample("share", dist.Dirichlet(jnp.full(2, 5.0)))
    parts = (jnp.log(share[k]) + dist.Normal(mu[k], sigma[k]).log_prob(d["y"]) for k in range(2))
    factor("y", jnp.logaddexp(*parts))


def process(d, _):
    rho, alpha = sample("rho", dist.Gamma(5, 3)), sample("alpha", dist.HalfNormal(2))
    kernel = alpha**2 * jnp.exp(-0.5 * (d["x"][:, None] - d["x"]) ** 2 / rho**2)
    covariance = kernel + sample("sigma", dist.HalfNormal(1)) ** 2 * jnp.eye(40)
    sample("y", dist.MultivariateNormal(jnp.zeros(40), covariance), obs=d["y"])


def predators(d, _):
    rates = sample("rates", dist.LogNormal(np.log(RATES), 0.2))
    start = sample("start", dist.LogNormal(np.log(START), 0.3))

    def step(state, _):
        return (runge_kutta(rates, *state),) * 2

    path = jnp.stack(jax.lax.scan(step, tuple(start), length=20 * STEPS_A_YEAR)[1], axis=1)
    mean = jnp.log(path[STEPS_A_YEAR - 1 :: STEPS_A_YEAR])
    sample("y", dist.Normal(mean, sample("sigma", dist.LogNormal(-1, 0.5))), obs=d["y"])
