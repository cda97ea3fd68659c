"""A small seeded part of `make honesty`."""

import math

import pytest
from honesty import scenarios
from honesty_scenario import LEAST_COVERAGE, Scenario, run

import bothways as bw


@pytest.mark.parametrize("scenario", [each for each in scenarios() if each.in_ci], ids=lambda each: each.name)
def test_the_recommended_interval_holds(scenario):
    found = run(scenario, scenario.in_ci, peers=scenario.wild)
    error = math.sqrt(LEAST_COVERAGE * (1 - LEAST_COVERAGE) / found.studies)
    assert found.meets_goal(scenario.wild, slack=2 * error), found


def test_the_study_catches_an_interval_that_does_not_hold():
    def ask(rows, seed):
        return bw.mean(rows.repeat(4), approaches="frequentist")

    found = run(Scenario("each row four times", lambda rng: rng.normal(size=30), ask, 0), 200)
    # The standard error is half of what it should be, and P(|Z| < 1.96 / 2) is 0.67.
    assert found.coverage == pytest.approx(0.67, abs=0.1)
    assert not found.meets_goal(wild=False)
