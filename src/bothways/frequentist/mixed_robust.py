"""Cluster-robust errors of a mixed model whose groups nest. The outermost groups are the clusters.

With V = W⁻¹ + UU', generalised least squares is ordinary least squares on the rows' weighted residuals and
the group effects together (Bates and others, 2015). Each effect lies in one cluster, so CR2 applies to those.
"""

from __future__ import annotations

import numpy as np

from bothways.arrays import Floats
from bothways.data.groups import GroupTerm, is_nested
from bothways.frequentist.mixed_fit import MixedFit
from bothways.frequentist.residuals import ResidualShape, power_sums
from bothways.frequentist.sandwich import Sandwich
from bothways.models.mixed.layout import Projection
from bothways.models.mixed.model import MixedModel
from bothways.models.optimiser import inverse_root


def outermost(model: MixedModel) -> GroupTerm | None:
    """The group term in whose groups all the others nest, if there is one."""
    coarsest = min(model.groups, key=lambda group: group.count)
    return coarsest if all(is_nested(group, coarsest) for group in model.groups) else None


def mixed_sandwich(fit: MixedFit, clusters: GroupTerm) -> Sandwich:
    """Of the coefficients of the likelihood's own matrix."""
    layout, precision, matrix = fit.layout, fit.state.precision, fit.marginal.matrix
    effects, roots = Projection.of(precision, matrix).effects, np.sqrt(precision.weights)
    rows = np.vstack([(matrix - layout.times(precision.loads, effects)) * roots[:, None], effects])
    # With these residuals, each cluster's score is its part of the likelihood's own gradient.
    scores = fit.marginal.row_scores(fit.state)
    residuals = np.append(
        np.where(roots > 0, scores / roots, 0), layout.sums(precision.loads, scores[:, None])
    )
    of_effects = np.zeros(layout.count, dtype=np.int64)
    of_effects[layout.members] = clusters.codes[:, None]
    root = inverse_root(rows.T @ rows)
    colouring = root if fit.is_gaussian else root @ _calibration(fit, root)
    return Sandwich.of_clusters(colouring, rows @ root, residuals, np.append(clusters.codes, of_effects))


def residual_shape(fit: MixedFit) -> ResidualShape:
    """Of the rows' Pearson residuals, given their groups' effects."""
    weights, frequencies = fit.state.precision.weights, fit.model.outcomes.frequencies
    residuals = np.where(weights > 0, fit.marginal.row_scores(fit.state) / np.sqrt(weights * frequencies), 0)
    return ResidualShape.of(power_sums(residuals, frequencies))


def _calibration(fit: MixedFit, root: Floats) -> Floats:
    """From whitened scores to whitened errors, such that a right model gets back its own covariance.

    For counts, least squares is only near the likelihood, whose curvature is the scores' true covariance.
    """
    count, axes = fit.surface.variances, np.linalg.solve(root, fit.surface.axes)
    covariance = axes @ inverse_root(fit.information)[count:]
    given_spreads = axes @ inverse_root(fit.information[count:, count:])
    return _symmetric(covariance) @ _symmetric(given_spreads)


def _symmetric(root: Floats) -> Floats:
    """The symmetric square root of `root` times its transpose."""
    left, lengths, _ = np.linalg.svd(root, full_matrices=False)
    return np.asarray(left * lengths @ left.T)
