"""The quick form of `python -m benchmarks.verdicts`: the same targets on fewer trials."""

import numpy as np
import pytest

from benchmarks import simulation, simulation_intervals, verdicts


@pytest.mark.slow
@pytest.mark.parametrize("part", verdicts.PARTS, ids=lambda part: part.__name__)
def test_every_target_holds(part):
    rows = list(part(np.random.default_rng(1), 200))
    assert any(row.least or row.most for row in rows)
    assert [str(row) for row in rows if row.missed] == []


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
