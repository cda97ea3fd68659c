"""What `proportion` and `rate` share: the bootstrap of counts, and what to do if their rows vary too much."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self, TypeVar

import numpy as np

from bothways.arrays import Booleans, Floats, Integers
from bothways.bayesian.posteriors import Posteriors
from bothways.errors import InputError, one_of
from bothways.frequentist.dispersion import FEWEST_REFUTING_ROWS, LEAST_RATIO, Dispersion, Scatter
from bothways.models.sufficient import BinomialCounts, Counts
from bothways.questions.conjugate import FEWEST_PROMISED_ROWS, Conjugate, Resampled
from bothways.questions.count_notes import count_notes, coverage_notes
from bothways.questions.heavy_tails import heavy_tail_notes
from bothways.questions.repeat.counts import one_count
from bothways.records import (
    CLASSICAL_FIRST,
    INDEPENDENT_CLUSTERS,
    INDEPENDENT_ROWS,
    ROWS_FIRST,
    Approach,
    Estimates,
    Findings,
    Note,
    notes_where,
    notes_with_figures,
)
from bothways.resampling import counts as bootstrap
from bothways.results.repetition import Repetition, Scenario
from bothways.settings import Settings

SomeCounts = TypeVar("SomeCounts", bound=Counts)

# Fewer rows say too little of their own spread to be resampled.
FEWEST_RESAMPLED_ROWS = 10
WITHOUT_BOOTSTRAP: tuple[Approach, ...] = ("frequentist", "bayesian")

_DEGENERATE = "Nearly every resample gives the same value, so the bootstrap has no interval."
_ALLOWED_FOR = (
    "The frequentist interval allows for that, but the posterior is the model's and too narrow. "
    "For all approaches, pass cluster= with a label for each row."
)
_TOO_NARROW = (
    "Intervals from the totals are too narrow. Compare the rows with by=, or leave out method and errors "
    f"for an interval that allows for it, given {FEWEST_REFUTING_ROWS} rows or more."
)


@dataclass(frozen=True, eq=False)
class OfCounts(Conjugate[SomeCounts]):
    """A question whose rows are binomial or Poisson, unless they vary too much for that.

    Attributes
    ----------
    robust
        Whether the frequentist interval allows for the rows' own variance.
    """

    robust: bool = field(default=True, kw_only=True)

    @abstractmethod
    def interval(self, totals: SomeCounts, tail: Floats | float) -> Estimates:
        """The frequentist one, for counts that follow the model."""

    @cached_property
    def scatter(self) -> Scatter:
        sample = self.sample
        within = Scatter.of_single_rows(sample.rows)
        if (kept := sample.scatter) is not None:
            within = Scatter(*np.where(np.isnan(kept.T), within, kept.T))
        return within.pooled(sample.rows, sample.codes, sample.totals, sample.repeats)

    @cached_property
    def can_vary(self) -> bool:
        """Whether there are rows of counts. How clusters vary is in the `independent` totals instead."""
        sample, rows = self.sample, self.sample.rows
        if sample.cluster is not None or sample.scatter is not None:
            return sample.cluster is None
        if len(rows) <= sample.groups and sample.repeats is None:
            return False
        most = 1 if sample.merged is None else sample.merged
        return not (isinstance(rows, BinomialCounts) and (rows.exposure <= most).all())

    @cached_property
    def dispersion(self) -> Dispersion:
        """Of each group's total."""
        if not self.can_vary:
            return Dispersion.none(self.sample.groups)
        found = Dispersion.of(self.scatter, self.sample.totals)
        return found if self.robust else found.ignored()

    @property
    def refuted(self) -> Booleans:
        """Where a group's rows clearly vary more than the model allows."""
        return ~np.isnan(self.dispersion.refuting)

    @property
    def strays_from_model(self) -> bool:
        """Whether studies that follow the model would be unlike this one, of a single group."""
        return bool(
            self.refuted[0] or (self.dispersion.ratio[0] > LEAST_RATIO and self.sample.merged is None)
        )

    def summed(self) -> Self:
        summed = self.sample.summed()
        if summed.merged is not None and self.can_vary:
            summed = replace(summed, scatter=np.column_stack(self.scatter))
        return replace(self, sample=summed)

    def analyse(self, settings: Settings) -> Findings:
        findings = super().analyse(settings)
        if self.sample.cluster is not None:
            return findings
        promised = "frequentist" in settings.approaches and self.promised
        return replace(findings, preference=self.preference, promised=promised, assumptions=self.assumptions)

    @property
    def can_resample_rows(self) -> Booleans:
        return (self.sample.sizes >= FEWEST_RESAMPLED_ROWS) & (self.sample.merged is None)

    @property
    def preference(self) -> Sequence[Approach]:
        """A bootstrap of totals that the rows refute has no place in it."""
        if not self.refuted.any():
            return CLASSICAL_FIRST
        if not self.can_resample_rows[self.refuted].all():
            return WITHOUT_BOOTSTRAP
        return CLASSICAL_FIRST if self.robust else ROWS_FIRST

    @property
    def promised(self) -> Booleans | bool:
        """Where the coverage study backs the frequentist interval."""
        return not self.refuted.any() or ~self.refuted | (self.sample.sizes >= FEWEST_PROMISED_ROWS)

    @property
    def assumptions(self) -> Sequence[str]:
        """Where the rows cannot show their own variance, the model's is taken on trust."""
        sample, binomial = self.sample, isinstance(self.sample.rows, BinomialCounts)
        if sample.cluster is not None:
            return (INDEPENDENT_CLUSTERS,)
        if not self.can_vary:
            learned = binomial and sample.n > sample.groups
        else:
            learned = self.robust and bool((self.scatter.can_teach | (self.dispersion.ratio > 1)).all())
        return (INDEPENDENT_ROWS if learned else "independent trials" if binomial else "independent events",)

    def frequentist(self, totals: SomeCounts, settings: Settings) -> Estimates:
        return self.interval(totals, settings.tail)

    def frequentist_by_group(self, settings: Settings) -> Estimates:
        if not (varied := self.dispersion.ratio > 1).any():
            return super().frequentist_by_group(settings)
        dispersion, totals = self.dispersion.take(varied), self.sample.totals
        robust = dispersion.studentized(
            partial(self.interval, dispersion.effective(totals.take(varied))), settings.tail
        )
        robust = replace(robust, value=totals.estimate()[0][varied])
        return robust if varied.all() else _with(super().frequentist_by_group(settings), varied, robust)

    def resampled(self, settings: Settings) -> Resampled:
        """The bootstrap of the totals, but that of the rows in a group where they refute the model."""
        totals, refuted = exact_bootstrap(*self.distinct, self.terms, self.null, settings), self.refuted
        if not refuted.any():
            return totals
        if not (refuted := refuted & self.can_resample_rows).any():
            return totals
        by_rows = replace(self, sample=self.sample.only(refuted)).as_bootstrap()
        rows = Resampled.of(by_rows.analyse(replace(settings, approaches=("bootstrap",))))
        rows_terms = {self.terms[index] for index in np.flatnonzero(refuted).tolist()}
        return Resampled(
            _with(totals.estimates, refuted, of_rows(rows.estimates)),
            [
                *(note for note in totals.notes if note.term not in rows_terms),
                *(replace(note, among=None) for note in rows.notes),
            ],
            partial(_either_replicates, totals, rows, refuted),
        )

    def of_totals(self, totals: SomeCounts, settings: Settings) -> dict[Approach, Estimates]:
        """What this question would answer for each of some other counts."""
        prior, name = self.prior_in_force, self.default_prior_name if self.prior is None else None
        methods = {
            "frequentist": lambda: self.frequentist(totals, settings),
            "bootstrap": lambda: bootstrap.percentiles(totals, settings.tail, self.null),
            "bayesian": lambda: Posteriors.of(prior, totals, settings, name, alone=False).estimates,
        }
        return {approach: methods[approach]() for approach in settings.approaches}

    def repetition(self, scenario: Scenario) -> Repetition:
        """Exact, unless the rows depend on each other, refute the model, or come from a population."""
        group = self.group(scenario.index)
        strays = scenario.truth is None and group.strays_from_model
        if group.sample.cluster is not None or scenario.populations or strays:
            return super().repetition(scenario)
        return one_count(group, scenario.truth)

    def worth_text(self) -> str:
        """What to add to `data_text` where the `independent` totals stand in for clusters."""
        size = self.independent.sample.totals.exposure.sum()
        return "" if self.sample.cluster is None else f" (effective size {size:,.4g})"

    def data_notes(self, settings: Settings) -> list[Note]:
        sample, totals = self.sample, self.sample.totals
        notes = count_notes(totals, self.terms, settings) + self.overdispersion_notes(self.terms)
        if sample.merged is not None or not self.refuted.any():
            return notes
        residuals = sample.rows.events - sample.rows.exposure * totals.estimate()[0][sample.codes]
        shares = residuals**2 * (self.refuted / self.scatter.squares)[sample.codes]
        return notes + heavy_tail_notes(shares, sample.codes, sample.sizes, sample.repeats, self.terms)

    def overdispersion_notes(self, terms: Sequence[str]) -> list[Note]:
        if not self.refuted.any():
            return []
        ratios, unmet = self.dispersion.refuting, self.dispersion.is_unmet

        def notes(where: Booleans, advice: str, against: Approach | None) -> list[Note]:
            return notes_with_figures(
                where,
                terms,
                "overdispersion",
                f"The rows vary more than chance allows. {advice}",
                lambda i: f"The rows' variance is {ratios[i]:,.1f} times what chance allows. {advice}",
                against,
            )

        return notes(self.refuted & ~unmet, _ALLOWED_FOR, "bayesian") + notes(unmet, _TOO_NARROW, None)


def is_robust(errors: object, cluster: object, method: object = None) -> bool:
    """From the keyword `errors`. Naming a `method` implies the model's, unless there are clusters."""
    if errors is None:
        return method is None or cluster is not None
    if (chosen := one_of("errors", errors, ("robust", "model"))) == "model" and cluster is not None:
        raise InputError('errors: with cluster= they are always robust. Leave errors="model" out.')
    return chosen == "robust"


def _with(estimates: Estimates, where: Booleans, others: Estimates) -> Estimates:
    """The `others` take the places that are marked."""
    places = np.where(where, len(where) + np.cumsum(where) - 1, np.arange(len(where)))
    return Estimates.joined([estimates, others]).take(places)


def of_rows(estimates: Estimates) -> Estimates:
    """Named as a bootstrap of the rows, where that of the totals would be expected."""
    return replace(estimates, method=estimates.method + ", of rows")


def exact_bootstrap(
    distinct: Counts, places: Integers, terms: Sequence[str], null: Floats | float | None, settings: Settings
) -> Resampled:
    """The bootstrap of each term, whose counts are those of `distinct` at its place."""
    estimates = bootstrap.percentiles(distinct, settings.tail, null).take(places)
    degenerate = np.isnan(estimates.low) & ~np.isnan(estimates.value)
    notes = notes_where(degenerate, terms, "bootstrap-degenerate", _DEGENERATE, "bootstrap")
    percentiles = partial(bootstrap.percentiles, tail=settings.tail)
    notes += coverage_notes(percentiles, "bootstrap", distinct, places, terms, settings.tail)
    return Resampled(estimates, notes, partial(_replicates, distinct, places, settings))


def _replicates(distinct: Counts, places: Integers, settings: Settings, index: int) -> Floats | None:
    entry, generator = distinct.take(places[index : index + 1]), settings.substream(index).generator()
    return bootstrap.replicates(entry, settings.resamples, generator) if entry.exposure[0] else None


def _either_replicates(totals: Resampled, rows: Resampled, refuted: Booleans, index: int) -> Floats | None:
    return rows.replicates(int(refuted[:index].sum())) if refuted[index] else totals.replicates(index)
