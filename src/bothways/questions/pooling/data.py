"""What `pool` takes from a grouped result, or from estimates and their standard errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bothways.arrays import Booleans, Floats, Integers
from bothways.data.dropped import READING_NOTES
from bothways.data.rows import select
from bothways.errors import InputError, quoted
from bothways.frequentist.dispersion import ROBUST, Dispersion
from bothways.models.pooling.group_likelihoods import BinomialGroups, Groups, NormalGroups, PoissonGroups
from bothways.models.pooling.population import Evidence
from bothways.models.sufficient import BinomialCounts, Moments
from bothways.questions.conjugate import Conjugate
from bothways.questions.counts import OfCounts
from bothways.questions.mean import LARGEST_VALUE
from bothways.records import Note
from bothways.results.absent import Absent
from bothways.results.result import Result
from bothways.roots import find_root

MOST_GROUPS = 200_000
# An error that is a smaller share of its estimate is lost in rounding.
FINEST_ERROR = 1e-12
# Below this, a dispersion costs a 95% interval about a point, and the exact likelihood is worth keeping.
LEAST_SHARED_RATIO = 1.1
INHERITED_NOTES = READING_NOTES | {"overdispersion"}


@dataclass(frozen=True, eq=False)
class Pooled:
    """The groups to pool.

    Attributes
    ----------
    groups, places
        The distinct data, and where among them each label's are.
    raw
        Each label's own estimate; NaN without data.
    exact
        Whether `groups` has the likelihood of the data, with nothing estimated beforehand.
    widening
        For each of `groups`, by what factor its interval grows because its standard error is estimated.
    """

    title: str
    labels: Sequence[str]
    groups: Groups
    places: Integers
    raw: Floats
    n: int | None
    notes: Sequence[Note]
    exact: bool = True
    widening: Floats | None = None

    def __post_init__(self) -> None:
        count = int(np.isfinite(self.raw).sum())
        if count < 2:
            raise InputError(f"pool needs two or more groups with data, not {count}. Make them with by=.")
        if count > MOST_GROUPS:
            raise InputError(f"pool takes up to {MOST_GROUPS:,} groups, not {count:,}. Pool them in parts.")

    @property
    def quantity(self) -> str:
        return {"logit": "proportion", "log": "rate", "identity": "estimate"}[self.groups.link]

    @cached_property
    def evidence(self) -> Evidence:
        seen: Booleans = np.isfinite(self.groups.rough[1])
        return Evidence(self.groups.take(seen), np.bincount(self.places)[seen].astype(float))


@np.errstate(all="ignore")
def of_result(result: Result) -> Pooled:
    question = result.question
    if isinstance(question, Absent):
        raise InputError(question.reason)
    if not isinstance(question, Conjugate):
        raise InputError(
            f"pool takes a result of proportion, rate or mean, not of {question.name}. "
            "For anything else, give the groups' estimates and their standard errors."
        )
    _require_nested_clusters(question)
    title, totals = f"Pooled {result.findings.title.lower()}", question.independent.sample.totals
    notes = [note for note in result.notes if note.code in INHERITED_NOTES and note.approach is None]
    raw = totals.estimate()[0]
    if isinstance(question, OfCounts):
        dispersion = _shared_dispersion(question)
        distinct, places = dispersion.effective(totals).distinct()
        family = BinomialGroups if isinstance(totals, BinomialCounts) else PoissonGroups
        groups, widened = family(distinct.events, distinct.exposure), (dispersion.ratio > 1).any()
        exact, title = question.sample.cluster is None and not widened, title + ROBUST * bool(widened)
        return Pooled(title, question.terms, groups, places, raw, result.n, notes, exact)
    errors, degrees = _moderated_errors(totals)
    means, widening = NormalGroups(raw, errors), special.stdtrit(degrees, 0.975) / special.ndtri(0.975)
    return Pooled(title, question.terms, means, np.arange(len(raw)), raw, result.n, notes, False, widening)


def of_estimates(estimates: object, standard_errors: object, by: object, data: object) -> Pooled:
    if estimates is None or standard_errors is None:
        raise InputError(
            "Give pool a result made with by=, such as proportion(..., by=...), "
            "or estimates and their standard_errors."
        )
    rows = select(data, estimates=estimates, standard_errors=standard_errors, by=by)
    values, errors = rows["estimates"].numbers(), rows["standard_errors"].numbers()
    rows["standard_errors"].require(errors > 0, "is not above 0. Give each estimate's standard error.")
    rows["estimates"].require(np.abs(values) <= LARGEST_VALUE, "is too large. Use larger units.")
    rows["standard_errors"].require(
        (errors > np.maximum(FINEST_ERROR * np.abs(values), 1 / LARGEST_VALUE)) & (errors < LARGEST_VALUE),
        "is too extreme to compute with. Change the units, or subtract a constant from the estimates.",
    )
    if by is None:
        labels, places = [str(row) for row in np.flatnonzero(rows.kept).tolist()], np.arange(len(rows))
    else:
        named = rows["by"].labels()
        if len(named.names) < len(rows):
            twice = named.names[int(np.bincount(named.codes).argmax())]
            raise InputError(f"by: {quoted(twice)} labels more than one estimate. Give each its own label.")
        labels, places = list(named.names), np.argsort(named.codes)
    title, groups = f"Pooled estimates: {len(rows):,} groups", NormalGroups(values, errors)
    return Pooled(title, labels, groups, places, values[places], len(rows), rows.notes)


def _shared_dispersion(question: OfCounts[Any]) -> Dispersion:
    """The groups learn their rows' variance together, but one whose rows refute the model keeps its own."""
    own = question.dispersion
    if not question.can_vary or not question.robust:
        return own
    ratio = question.scatter.common_ratio(question.sample.totals, ~question.refuted)
    shared = np.where(question.scatter.rows > 1, ratio if ratio > LEAST_SHARED_RATIO else 1, 1)
    return replace(
        own,
        ratio=np.where(question.refuted, own.ratio, shared),
        degrees_of_freedom=np.where(question.refuted, own.degrees_of_freedom, np.inf),
    )


def _require_nested_clusters(question: Conjugate[Any]) -> None:
    sample = question.sample
    if sample.cluster is not None:
        group_of = np.zeros(len(sample.cluster.names), dtype=np.int64)
        group_of[sample.cluster.codes] = sample.codes
        if (shared := group_of[sample.cluster.codes] != sample.codes).any():
            raise InputError(
                f"The cluster {quoted(sample.cluster.names[sample.cluster.codes[shared.argmax()]])} has rows "
                "in several groups, and pool needs independent ones. Use regress with a group term for each."
            )


def _moderated_errors(totals: Moments) -> tuple[Floats, Floats]:
    """The means' standard errors and degrees of freedom, with variances that borrow from each other.

    The groups share one variance, unless theirs clearly differ. Then each is moderated as by Smyth (2004),
    "Linear models and empirical Bayes methods for assessing differential expression", section 6.2.
    """
    degrees, unit = totals.count - 1, totals.root_squares.max()
    if not unit > 0:
        raise InputError(
            "No group has values that differ, so their errors are unknown. "
            "Give pool the means with standard errors, or use mean without by=."
        )
    squares, seen = (totals.root_squares / unit) ** 2, totals.root_squares > 0
    half = degrees[seen] / 2
    logs = np.log(squares[seen] / 2) - special.digamma(half)
    weights = 1 / special.polygamma(1, half)
    # Cochran's test of the log variances, and the moment estimate of their own variance.
    misfit, others = weights @ (logs - weights @ logs / weights.sum()) ** 2, len(logs) - 1
    if not misfit > special.chdtri(others, 0.01):
        errors = np.sqrt(squares.sum() / degrees.sum() / totals.count)
        return unit * errors, np.full(len(degrees), degrees.sum())
    excess = (misfit - others) / (weights.sum() - weights @ weights / weights.sum())
    prior = 2 * find_root(lambda x: excess - special.polygamma(1, x), 1e-8, 1e16)
    typical = np.exp(np.average(logs, weights=1 / (1 / weights + excess)) + special.digamma(prior / 2))
    variances = (2 * typical + squares) / (prior + degrees)
    return unit * np.sqrt(variances / totals.count), np.clip(prior + degrees, 1, degrees.sum())
