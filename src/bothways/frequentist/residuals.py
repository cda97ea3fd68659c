"""The shape of a fit's residuals, and what it means for the interval of their SD."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from bothways.arrays import Booleans, Floats
from bothways.records import Estimates

# A sample that lacks its long tail understates both the SD and the kurtosis. So the upper limit allows for a
# kurtosis that is higher by this share of itself, over the root of the number of rows. It is the most that
# keeps the interval of 30 Normal errors within 1.2 times the width of the chi-squared one.
_UNSEEN_TAIL = 14.0
# The honesty study backs the level from these numbers on.
_FEWEST_ROWS, _FEWEST_ROWS_FOR_SD = 30, 300
_FEWEST_DEGREES, _FEWEST_DEGREES_IF_UNEQUAL, _USUAL_RATIO = 7, 30, 1.2


def power_sums(residuals: Floats, frequencies: Floats) -> Floats:
    """Of the powers 0, 2, 3 and 4."""
    squares = residuals * residuals
    weighted = frequencies * squares
    return np.array([frequencies.sum(), weighted.sum(), weighted @ residuals, weighted @ squares])


@dataclass(frozen=True)
class ResidualShape:
    """Of `count` residuals: their skewness and excess kurtosis, each corrected for a small sample."""

    count: float
    skewness: float
    kurtosis: float

    @classmethod
    def of(cls, sums: Floats) -> ResidualShape:
        """From the `power_sums`, by Fisher's k-statistics."""
        n, (second, third, fourth) = sums[0], sums[1:] / sums[0]
        skewness = third / second**1.5 * np.sqrt(n * (n - 1)) / (n - 2)
        kurtosis = ((n + 1) * (fourth / second**2 - 3) + 6) * (n - 1) / ((n - 2) * (n - 3))
        return cls(float(n), *np.nan_to_num([skewness, kurtosis], posinf=0, neginf=0).tolist())

    def suits_t(self, degrees: Floats, ratios: Floats, units: float) -> Booleans:
        """Whether t holds for estimates from so many independent `units`.

        Their `degrees` of freedom are worked out under the model, so more are needed where the robust errors'
        `ratios` to the model's show that a few units weigh more than it says.
        """
        fewest = np.where(ratios < _USUAL_RATIO, _FEWEST_DEGREES, _FEWEST_DEGREES_IF_UNEQUAL)
        # A sample understates a large skewness, so the margin is wide.
        rows = self.count * np.minimum(degrees / units, 1 / 4)
        return np.asarray((self.count >= _FEWEST_ROWS) & (degrees >= fewest) & (5 * self.skewness**2 < rows))

    @property
    def suits_sd(self) -> bool:
        return self.count >= _FEWEST_ROWS_FOR_SD and 10 * (self.kurtosis + 3) ** 2 < self.count

    def log_sd_error(self, degrees: float) -> float:
        """The standard error of the logarithm of an SD that has so many `degrees` of freedom."""
        return math.sqrt(max(2 / degrees + self.kurtosis / self.count, 1 / (degrees * self.count))) / 2

    def sd_estimate(self, method: str, sd: float, error: float, degrees: float, tail: float) -> Estimates:
        """By t on the log scale, where the SD has that `error`, known to so many `degrees` of freedom."""
        unseen = max(self.kurtosis, 2 * self.skewness**2) * _UNSEEN_TAIL / self.count**1.5
        critical = -special.stdtrit(degrees, tail)
        low, high = sd * np.exp(critical * np.array([-error, math.sqrt(error**2 + unseen / 4)]))
        return Estimates.of(method, sd, sd * error, low, high).withheld(not error > 0)
