"""Empirical Bayes that carries the uncertainty of the spread between groups.

The estimates of the centre and the spread are those of restricted maximum likelihood. Intervals are averaged
over the spread, weighted by that likelihood on the scale of log(spread² + typical error²). For Normal groups
of equal size this is the spread's exact confidence distribution, cut at 0, so that a large spread gives
Student's interval from the groups' estimates.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bothways.arrays import Floats
from bothways.distributions.flat import Flat
from bothways.distributions.parameters import Numbers
from bothways.distributions.tabulated import LINKS, Tabulated
from bothways.models.pooling.population import Evidence, Population
from bothways.records import Estimates
from bothways.roots import find_root

METHOD = "empirical Bayes"
# On the logit or log scale, where fewer than two groups bound the spread.
LARGEST_SPREAD = 10.0
_PATH_POINTS = 128


@dataclass(frozen=True)
class _LogTotalVariance:
    error: float
    largest: float

    def logpdf(self, x: ArrayLike) -> Numbers:
        return np.log(x) - 2 * np.log(np.hypot(x, self.error))

    def support(self) -> tuple[float, float]:
        return 0.0, self.largest


def restricted(evidence: Evidence) -> Population:
    bounded = evidence.repeats @ evidence.groups.bounded >= 2
    largest = np.inf if bounded else LARGEST_SPREAD
    return Population(evidence, Flat(), _LogTotalVariance(evidence.typical_error, largest))


def estimates(population: Population, tail: float) -> Estimates:
    """Of the centre, the spread and a new group."""
    position, spread = _spread(population, tail)
    link = population.evidence.groups.link
    centre = LINKS[link].inverse(population.centres_at(position).modes()[0])
    new_group = population.populations.new_group(link)
    return Estimates.joined(
        [
            _around(centre, population.overall(), tail, "REML, interval averaged over the spread"),
            spread,
            _around(centre, new_group, tail, "prediction interval, averaged over the spread"),
        ]
    )


def _around(value: Floats, confidence: Tabulated, tail: float, method: str) -> Estimates:
    # With few groups the distribution has no variance, so the error is read from its middle 68%.
    low, below, above, high = confidence.ppf([tail, special.ndtr(-1), special.ndtr(1), 1 - tail])
    return Estimates.of(method, value, (above - below) / 2, np.minimum(low, value), np.maximum(high, value))


def _spread(population: Population, tail: float) -> tuple[Floats, Estimates]:
    """The position of the estimate, and the interval from the restricted likelihood ratio."""
    windows = population.spreads
    (start, end), (position, top) = windows.region[0], windows.peak(windows.log_likelihood)

    def fall(t: Floats) -> Floats:
        return np.asarray(top - windows.log_likelihood(windows.rows, t[None])[0])

    # The weights vanish at a spread of 0, so the region may stop just short of it.
    start = windows.ends[0, 0]
    if start == 0 and fall(np.zeros(1))[0] < 2e-3:
        position = np.zeros(1)
    falls, ends = np.repeat([special.ndtri(tail) ** 2 / 2, 0.5], 2), np.tile([start, end], 2)
    # The likelihood may have a second peak, so each search starts from the last point that is high enough.
    paths = np.linspace(np.full(4, position), ends, _PATH_POINTS, axis=1)
    high_enough = fall(paths.ravel()).reshape(paths.shape) <= falls[:, None]
    farthest = paths[np.arange(4), (high_enough * np.arange(_PATH_POINTS)).argmax(axis=1)]
    found = find_root(lambda t: fall(t) - falls, farthest, ends, tolerance=1e-7)
    low, high, below, above = np.where(fall(ends) > falls, population.spread_at(found), [0, np.inf] * 2)
    value = population.spread_at(position) if position[0] < end else np.inf
    if position[0] >= end and low == 0:
        # A likelihood that rules out neither end, as with one trial in each group, has no peak to speak of.
        return position, Estimates.of("not estimable", np.nan)
    se = (above - below) / 2 if position[0] > 0 and np.isfinite(above) else np.nan
    return position, Estimates.of("REML, likelihood ratio interval", value, se, low, high)
