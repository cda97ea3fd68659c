"""Profile likelihood intervals, and the likelihood-ratio p-values that they invert.

Venzon and Moolgavkar, "A method for computing profile-likelihood-based confidence intervals" (1988).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from bothways.arrays import Floats
from bothways.frequentist.likelihood import Fit
from bothways.models.optimiser import Summit, maximise, steering
from bothways.records import Estimates
from bothways.settings import Settings

MOST_ROUNDS = 100
_MOST_TANGENTS = 20
# Newton's method squares the error, so a correction this small, as a share, can be the last.
_LAST_CORRECTION = 1e-3
# What is left of the climb over the other terms is estimated and added, so it need not be tiny.
_TOLERANCE = 1e-5
# A profile that departs from the Normal one by this share is climbed again, with care.
_IRREGULAR = 0.1
# With more terms, a fresh information costs more than the steps that it saves.
_MANY_TERMS = 50
# Past this root of the deviance, a p-value is 0 in floating point.
_BEYOND_DOUBT = 39.0
# Threads pay only if a gradient takes longer than the Python around it.
_THREADED_SECONDS = 1e-4


class _LocalMaximumError(Exception):
    """The profile has led to a summit above the fit, which is its argument."""


@dataclass(frozen=True, eq=False)
class _Station:
    """The best fit with a term `distance` standard errors from its estimate.

    `root` is the root of the deviance there, and `slope` its derivative in the distance.
    """

    distance: float
    point: Floats
    root: float
    slope: float


@dataclass(frozen=True, eq=False)
class _Side:
    """One side of a term's profile. ``holding @ point`` is the term, in standard errors and facing out."""

    fit: Fit
    covariance: Floats
    holding: Floats
    scattered: int

    def limit(self, critical: float) -> _Station:
        """Where the root of the deviance reaches `critical`, by Newton's method inside a bracket."""
        station = _Station(0.0, self.fit.summit.point, 0.0, 1.0)
        inside, outside, distance = station, math.inf, critical
        for _ in range(MOST_ROUNDS):
            station = self.visit(distance, station if station.root < 2 * critical else inside)
            if station.root < critical:
                inside = station
            else:
                outside = distance
            correction = (critical - station.root) / station.slope if station.slope > 0 else math.inf
            if max(abs(correction) / distance, abs(station.root / critical - 1)) < _LAST_CORRECTION:
                return replace(station, distance=distance + correction)
            distance = min(distance + correction, 4 * distance)
            if not inside.distance < distance < outside:
                distance = (inside.distance + outside) / 2
            if outside - inside.distance < 1e-7 * distance:
                return replace(inside, distance=distance)
        return replace(inside, distance=math.inf)

    def visit(self, distance: float, near: _Station, tolerance: float = _TOLERANCE) -> _Station:
        objective, peak = self.fit.objective, self.fit.summit
        along = self.covariance @ self.holding
        goal = self.holding @ peak.point + distance

        def climb(start: Floats, covariance: Floats | None, tolerance: float) -> Summit:
            start = start + along * (goal - self.holding @ start)
            return maximise(
                objective, start, covariance=covariance, holding=self.holding, tolerance=tolerance
            )

        tolerance *= min(max(distance**2, 1e-5), 1.0)
        summit = climb(near.point, self.covariance, tolerance)
        if not abs(_root(peak, summit) - distance) < _IRREGULAR * distance:
            # The curvature at the peak is a poor guide here, and there may be several ridges.
            rivals = [] if objective.concave else [peak.point, np.zeros(len(along))]
            guide = self.covariance if len(along) > _MANY_TERMS else None
            summits = [climb(start, guide, 1e-3 * tolerance) for start in (summit.point, *rivals)]
            summit = max(summits, key=lambda each: each.value)
        if self.scattered:
            # The same under any seed, like the rest of the profile.
            offsets = np.random.default_rng(0).normal(size=(self.scattered, len(along))) @ self.fit.root.T
            starts = peak.point + max(distance, 2) * offsets
            summit = max(
                summit, *(climb(start, None, tolerance) for start in starts), key=lambda each: each.value
            )
        if not objective.concave and summit.value > peak.value + 1e-3:
            higher = maximise(objective, summit.point)
            if higher.value > peak.value + 1e-3:
                raise _LocalMaximumError(higher)
        root = _root(peak, summit)
        return _Station(distance, summit.point, root, -float(along @ summit.gradient) / root)

    def root_at(self, distance: float, limit: _Station) -> float:
        """The root of the deviance at `distance`."""
        if distance == 0:
            return 0.0
        # A distant point is reached in stages, each a good start for the next.
        station = limit if math.isfinite(limit.distance) else replace(limit, distance=distance)
        while distance > (stage := max(4 * station.distance, 1.25 * _BEYOND_DOUBT)):
            station = self.visit(stage, station, tolerance=1.0)
            if station.root > _BEYOND_DOUBT:
                return station.root
        return self.visit(distance, station, _TOLERANCE * max(1.0, distance**2)).root


def profile(
    fit: Fit, method: str, settings: Settings, contrasts: Floats | None = None, scattered: int = 0
) -> Estimates:
    """Intervals of all the values that a likelihood-ratio test accepts, and that test of no effect.

    They are of the terms, or of each row of `contrasts` times the first terms. Each climb also tries so
    many `scattered` starts.
    """
    to_terms = fit.objective.basis.to_terms
    to_terms = to_terms if contrasts is None else contrasts @ to_terms[: contrasts.shape[1]]
    while True:
        try:
            return _profile(fit, method, settings, to_terms, scattered)
        except _LocalMaximumError as error:
            fit = Fit.at(fit.objective, error.args[0])


def profile_of_function(fit: Fit, function: Callable[[Floats], Floats], critical: float) -> Floats:
    """Rows of values, standard errors, lower and upper limits, for a `function` from rows of points to rows.

    A limit is the extreme of the function where the root of the deviance is `critical`. It is found as that
    of the function's tangent, which is then taken again at the point found.
    """
    peak, covariance = fit.summit.point, steering(fit.information, fit.summit.point)
    steps = 1e-4 * np.vstack([np.zeros(len(peak)), np.eye(len(peak)), -np.eye(len(peak))])

    def tangents(point: Floats) -> tuple[Floats, Floats]:
        values, ahead, behind = np.split(function(point + steps), [1, 1 + len(peak)])
        return values[0], (ahead - behind).T / 2e-4

    def limit(index: int, side: int) -> float:
        reached, slope = side * values[index], side * slopes[index]
        for _ in range(_MOST_TANGENTS):
            holding = slope / math.sqrt(slope @ covariance @ slope)
            station = _Side(fit, covariance, holding, 0).limit(critical)
            if math.isinf(station.distance):
                return side * math.inf
            move = station.point - peak
            value, slope = (
                side * each[index] for each in tangents(peak + move * station.distance / (holding @ move))
            )
            gain, reached = value - reached, max(reached, value)
            # A tangent that has not turned would lead to the same point.
            if not gain > 1e-3 * errors[index] or not slope @ covariance @ holding < 0.9999 * math.sqrt(
                slope @ covariance @ slope
            ):
                break
        return float(side * reached)

    values, slopes = tangents(peak)
    errors = np.linalg.norm(slopes @ fit.root, axis=1)
    figures = np.array([values, *np.full((3, len(values)), math.nan)])
    for index in np.flatnonzero((errors > 0) & np.isfinite(errors)).tolist():
        with suppress(_LocalMaximumError):
            figures[1:, index] = errors[index], limit(index, -1), limit(index, 1)
    return figures


def _root(peak: Summit, summit: Summit) -> float:
    return math.sqrt(2 * max(peak.value - summit.value, 1e-300))


def _profile(fit: Fit, method: str, settings: Settings, to_terms: Floats, scattered: int) -> Estimates:
    covariance = steering(fit.information, fit.summit.point)
    values, errors = to_terms @ fit.summit.point, np.sqrt(np.vecdot(to_terms @ covariance, to_terms))
    execution = settings.execution
    if fit.objective.seconds < _THREADED_SECONDS:
        execution = replace(execution, threads=1, executor=None)
    one_term = partial(_term, fit, covariance, scattered, -float(ndtri(settings.tail)))
    terms = zip(to_terms / errors[:, None], (values / errors).tolist(), strict=True)
    below, above, roots = np.array(execution.map("Profiling", one_term, terms)).T
    return Estimates.of(
        method,
        values,
        np.linalg.norm(to_terms @ fit.root, axis=1),
        values - below * errors,
        values + above * errors,
        2 * ndtr(-roots),
    )


def _term(
    fit: Fit, covariance: Floats, scattered: int, critical: float, term: tuple[Floats, float]
) -> tuple[float, float, float]:
    """The distances to a term's two limits, and the root of the deviance at 0."""
    holding, wald_statistic = term
    sides = _Side(fit, covariance, -holding, scattered), _Side(fit, covariance, holding, scattered)
    limits = [side.limit(critical) for side in sides]
    towards_zero = int(wald_statistic < 0)
    root = sides[towards_zero].root_at(abs(wald_statistic), limits[towards_zero])
    return limits[0].distance, limits[1].distance, root
