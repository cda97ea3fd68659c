"""A model for the shell: bothways infer examples/dose_model.py --data examples/trial.csv."""

import bothways as bw

priors = {"placebo": bw.Normal(0, 2), "dose": bw.Normal(0, 0.1), "decade": bw.Normal(0, 1)}
# The dose at which half of the 50-year-olds recover.
derived = {"ed50": lambda p: -p["placebo"] / p["dose"]}


def model(p, d):
    log_odds = p["placebo"] + p["dose"] * d["dose"] + p["decade"] * (d["age"] - 50) / 10
    return bw.Bernoulli(logit=log_odds).observe(d["recovered"] == "yes")
