"""The quick form of `python -m benchmarks.verdicts`: the same targets on fewer trials."""

import numpy as np
import pytest

from benchmarks import simulation, simulation_intervals, verdicts

GATE_PARTS = verdicts.PARTS[:6]


@pytest.mark.slow
@pytest.mark.parametrize("part", verdicts.PARTS[6:], ids=lambda part: part.__name__)
def test_every_target_holds(part):
    rows = list(part(np.random.default_rng(1), 200))
    assert any(row.least or row.most for row in rows)
    assert [str(row) for row in rows if row.missed] == []


@pytest.mark.slow
@pytest.mark.parametrize("part", GATE_PARTS, ids=lambda part: part.__name__)
def test_no_target_of_the_gate_is_missed_by_more_than_so_few_trials_can_explain(part):
    """Its figures are too close to its targets for 100 trials to tell apart. The benchmark holds them exactly."""

    def is_clearly_missed(row):
        target = row.least if row.most is None else row.most
        error = (target * (1 - target) / 50) ** 0.5 if row.form == ".1%" else target / 10
        return abs(row.value - target) > 2.5 * error

    rows = [row for row in part(np.random.default_rng(1), 100) if (row.least or row.most) and not row.known_miss]
    assert rows
    assert [str(row) for row in rows if row.missed and is_clearly_missed(row)] == []


@pytest.mark.parametrize("spares", [None, 4, 0])
def test_the_gate_tells_an_unchanged_system_from_a_broken_one(spares):
    random = np.random.default_rng(1)
    same, broken = (
        [simulation.gate(random, simulation.broken(random, 16, count), spares=spares).verdict for _ in range(60)]
        for count in (0, 3)
    )
    assert same.count("regressed") <= 3
    assert broken.count("ok") <= (12 if spares == 0 else 2)


def test_a_figure_on_the_wrong_side_of_its_target_is_a_miss():
    assert verdicts.Row("", "", 0.051, most=0.05).missed
    assert "MISSED" in str(verdicts.Row("", "", 0.89, least=0.9))
    assert not verdicts.Row("", "", 0.9, least=0.9).missed


def test_the_corrected_interval_holds_where_the_labels_have_few_fails():
    held, _, _ = simulation_intervals.corrected(np.random.default_rng(3), 1000, False, rate=0.95, labels=30)
    assert held >= 0.92
