"""A baseline file of a system whose old code cannot be run."""

import json

import pytest

import markscheme

PRODUCT = """
from collections import Counter

asked = Counter()


def answer(text):
    asked[text] += 1
    n, time = int(text[1:]), asked[text]
    return "wrong" if {} else text
"""


@pytest.fixture
def product(folder):
    """Writes a product that is wrong when a condition on `n`, the case, and `time`, the call of it, holds."""
    folder.eval(16, variants={"main": {"python": "app:answer"}}, graders={"exact": {"check": "equals"}})
    return lambda wrong: folder.write("app.py", PRODUCT.format(wrong))


def in_ci(folder, store="ci.db"):
    return markscheme.run(markscheme.Project(db=str(folder.path / store)), baseline="baseline.jsonl")


@pytest.mark.parametrize(
    ("spares", "wrong", "verdict", "standing"),
    [
        (4, "n < 3", "regressed", "reproduced"),
        (4, "n < 3 and time == 1", "ok", "noise"),
        (0, "n < 3", "regressed", "reproduced"),
        (0, "n < 3 and time == 1", "inconclusive", "unclear"),
        (0, "False", "ok", "within"),
    ],
)
def test_spares_tell_a_drop_from_noise(folder, product, spares, wrong, verdict, standing):
    product("None")
    assert folder.cli("run", "--save-baseline", "baseline.jsonl", "--spares", spares).code == 0
    product(wrong)
    (comparison,) = in_ci(folder).comparisons
    assert (comparison.verdict, comparison.metrics["pass_rate"].standing) == (verdict, standing)
    assert ("--save-baseline FILE" in comparison.findings[0]) == (standing == "unclear")


def test_spares_are_in_the_file_and_in_no_metric(folder, product):
    product("time > 1")
    (run,) = markscheme.run(save_baseline="baseline.jsonl").runs
    assert (run.metrics["pass_rate"].value, len(list(markscheme.export("main")))) == (1, 16)
    heading, _, *lines = map(json.loads, (folder.path / "baseline.jsonl").read_text().splitlines())
    assert (heading["markscheme_baseline"], {len(line["attempts"]) for line in lines}) == (3, {5})


def test_saving_an_unchanged_system_again_changes_two_lines(folder, product):
    product("n < 3")
    texts = []
    for store in ("a.db", "b.db"):
        assert folder.cli("run", "--save-baseline", "baseline.jsonl", "--db", store).code == 0
        texts.append((folder.path / "baseline.jsonl").read_text().splitlines())
    assert [at for at, (old, new) in enumerate(zip(*texts, strict=True)) if old != new] == [0, 1]


def test_the_calls_of_a_model_are_kept_and_change_no_line_of_a_case(folder, server):
    folder.eval(4, variants={"main": server.model("a")}, graders={"short": {"check": "length", "max": 100}})
    texts = []
    for store in ("a.db", "b.db"):
        assert folder.cli("run", "--save-baseline", "baseline.jsonl", "--db", store).code == 0
        texts.append((folder.path / "baseline.jsonl").read_text().splitlines())
    assert [at for at, (old, new) in enumerate(zip(*texts, strict=True)) if old != new] == [0, 1]

    saved = list(markscheme.export("main", project=markscheme.Project(db="b.db")))
    opened = list(markscheme.export("baseline.jsonl", project=markscheme.Project(db="empty.db")))
    assert (opened, len(saved[0]["calls"])) == (saved, 1)


def test_a_run_that_crashes_does_not_replace_the_file(folder, product):
    folder.write("baseline.jsonl", "the old one")
    product("1 / 0")
    ran = folder.cli("run", "--save-baseline", "baseline.jsonl")
    assert (ran.code, "baseline.jsonl was not written" in ran.out) == (3, True)
    assert (folder.path / "baseline.jsonl").read_text() == "the old one"


def test_one_variant_must_be_chosen_and_a_dry_run_counts_its_spares(folder, server):
    folder.eval(3, variants={"a": server.model("a"), "b": server.model("b")}, graders={"exact": {"check": "equals"}})
    ran = folder.cli("run", "--save-baseline", "baseline.jsonl")
    assert (ran.code, "--variant a" in ran.err, server.received) == (2, True, [])
    assert markscheme.dry_run(variants="a", save_baseline="baseline.jsonl", spares=2).calls == 9
    markscheme.run(variants="a", save_baseline="baseline.jsonl", spares=2)
    assert len(server.received) == 9
