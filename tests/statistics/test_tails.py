import numpy as np
import pytest

import bothways as bw
from bothways.statistics.tails import dominant_rows

CALM = np.random.default_rng(0).exponential(5, 5000)


def heavy(result):
    return [
        (note.term, note.message.partition(" of the variance")[0])
        for note in result.notes
        if note.code == "heavy-tail"
    ]


def test_the_fewest_rows_are_those_found_by_sorting_each_group():
    rng = np.random.default_rng(1)
    sizes = rng.integers(40, 1500, 60)
    codes = rng.permutation(np.arange(60).repeat(sizes))
    squares = rng.lognormal(0, 2.5, len(codes))
    shares = squares / np.bincount(codes, squares)[codes]
    needed = np.array(
        [np.searchsorted(np.sort(shares[codes == g])[::-1].cumsum(), 0.5) + 1 for g in range(60)]
    )
    expected = np.where(needed <= np.clip(sizes // 100, 1, 10), needed, 0)
    assert 10 < np.count_nonzero(expected) < 50
    assert dominant_rows(shares, codes, sizes * 1.0)[0].tolist() == expected.tolist()


@pytest.mark.parametrize("rows", [5, 10, 30])
def test_normal_rows_seldom_have_a_heavy_tail(rows):
    values = np.random.default_rng(rows).normal(size=5000 * rows)
    result = bw.mean(values, by=np.arange(len(values)) // rows, approaches="frequentist")
    assert sum(1 if note.among is None else note.among.sum() for note in result.notes) < 15


def test_the_note_says_how_few_and_how_much_and_takes_back_the_promise():
    values = np.append(CALM, [400, 400])
    share = 2 * (400 - values.mean()) ** 2 / (values.var() * 5002)
    for result in (bw.mean(values, resamples=999), bw.bootstrap("mean", values, approaches="frequentist")):
        assert heavy(result) == [("mean", f"2 rows of 5,002 make up {share:.0%}")]
        assert result.recommended
        assert "not assured" in result.verdict
    assert "about 95% of studies" in bw.mean(CALM, resamples=999).verdict


def test_clusters_comparisons_and_counts_have_the_note_too():
    values, fast = np.append(CALM, 1e5), {"approaches": "frequentist"}
    assert heavy(bw.mean(values, cluster=np.arange(5001) % 50, **fast))[0][1].startswith("1 cluster of 50")
    assert heavy(bw.rate(np.rint(values), **fast)) == [("rate", "1 row of 5,001 makes up over 99%")]
    assert heavy(bw.compare(bw.mean(CALM, **fast), bw.mean(values, **fast)))[0][1].startswith("In b, 1 row")
    assert not heavy(
        bw.compare(bw.mean(values + np.sin(values), **fast), bw.mean(values, **fast), paired=True)
    )
    counts = bw.compare(bw.rate(np.rint(values), **fast), bw.rate(np.rint(CALM), **fast))
    assert heavy(counts)[0][1].startswith("In a, 1 row")
    assert "not assured" in counts.verdict
