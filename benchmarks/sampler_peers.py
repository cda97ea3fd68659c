"""NumPyro and nutpie on a regression, each compiled and at its best.

Each function compiles the peer, and returns a function from a seed to the draws by chain, draw and term.
That function includes warm-up and runs its chains one after another.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

CHAINS, DRAWS = 4, 1000

Sampler = Callable[[int], np.ndarray]


@dataclass(frozen=True)
class Problem:
    """`matrix` has its column of ones. The coefficients' priors are Normal, and sigma's is half-Normal."""

    family: str
    matrix: np.ndarray
    outcomes: np.ndarray
    prior_means: np.ndarray
    prior_sds: np.ndarray
    sigma_scale: float | None


def numpyro_sampler(problem: Problem, *, dense: bool = False, warm_up: int = 500) -> Sampler:
    """NumPyro's NUTS in its default single precision. `dense` adapts a full mass matrix."""
    import jax
    import numpyro
    from numpyro import distributions

    def model(x, y):
        linear = x @ numpyro.sample(
            "coefficients", distributions.Normal(problem.prior_means, problem.prior_sds)
        )
        if problem.family == "gaussian":
            sigma = numpyro.sample("sigma", distributions.HalfNormal(problem.sigma_scale))
            numpyro.sample("y", distributions.Normal(linear, sigma), obs=y)
        elif problem.family == "poisson":
            numpyro.factor("y", y * linear - jax.numpy.exp(linear))
        else:
            numpyro.sample("y", distributions.Bernoulli(logits=linear), obs=y)

    return numpyro_chains(model, (problem.matrix, problem.outcomes), dense=dense, warm_up=warm_up)


def numpyro_chains(model, arrays, *, dense: bool = False, warm_up: int = 500, names=None) -> Sampler:
    """Of any model that takes `arrays`. The draws are of `names`, or of all sites that start with no "_"."""
    import jax
    from numpyro.infer import MCMC, NUTS

    def chain(key, *arrays):
        mcmc = MCMC(NUTS(model, dense_mass=dense), num_warmup=warm_up, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key, *arrays)
        found = mcmc.get_samples()
        kept = names or [name for name in found if name[0] != "_"]
        return jax.numpy.hstack([found[name].reshape(DRAWS, -1) for name in kept])

    # MCMC.run traces and compiles anew on every call, unless the whole of it is compiled.
    arrays = [jax.numpy.asarray(each, dtype=float) for each in arrays]
    compiled = jax.jit(chain).lower(jax.random.key(0), *arrays).compile()
    jax.random.split(jax.random.key(0), CHAINS)[0].block_until_ready()

    def sample(seed: int) -> np.ndarray:
        return np.array([compiled(key, *arrays) for key in jax.random.split(jax.random.key(seed), CHAINS)])

    return sample


def nutpie_sampler(problem: Problem, *, low_rank: bool = False) -> Sampler:
    """A PyMC model compiled by Numba and sampled by nutpie, with its own length of warm-up."""
    import pymc as pm

    with pm.Model() as model:
        linear = np.asfortranarray(problem.matrix) @ pm.Normal(
            "coefficients", problem.prior_means, problem.prior_sds
        )
        if problem.family == "gaussian":
            pm.Normal("y", linear, pm.HalfNormal("sigma", problem.sigma_scale), observed=problem.outcomes)
        elif problem.family == "poisson":
            pm.Potential("y", problem.outcomes * linear - pm.math.exp(linear))
        else:
            pm.Bernoulli("y", logit_p=linear, observed=problem.outcomes.astype(int))
    return nutpie_chains(model, low_rank=low_rank)


def nutpie_chains(model, *, low_rank: bool = False, names=None) -> Sampler:
    """Of any PyMC model. The draws are of `names`, or of all free variables that start with no "_"."""
    import nutpie

    compiled = nutpie.compile_pymc_model(model)
    names = names or [each.name for each in model.free_RVs if each.name[0] != "_"]
    options = {
        "cores": 1,
        "adaptation": "low_rank" if low_rank else "diag",
        "save_warmup": False,
        "progress_bar": False,
    }
    nutpie.sample(compiled, chains=1, draws=10, tune=50, seed=0, **options)

    def sample(seed: int) -> np.ndarray:
        trace = nutpie.sample(compiled, chains=CHAINS, draws=DRAWS, seed=seed, **options)
        return np.dstack([np.asarray(trace.posterior[name]).reshape(CHAINS, DRAWS, -1) for name in names])

    return sample
