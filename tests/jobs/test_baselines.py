import json

import pytest

import markscheme


@pytest.fixture
def answering(folder):
    def write(*wrong):
        answers = {f"c{n}": "wrong" if n in wrong else f"q{n}" for n in range(6)}
        graders = {"exact": {"check": "equals"}, "kind": {"must": "It is kind.", "by": "human"}}
        folder.eval(6, variants={"main": folder.recorded("main", answers)}, graders=graders, gate={"min_coverage": 0})

    write()
    return write


def test_a_pinned_run_is_the_baseline_until_it_is_cleared(folder, answering):
    first = markscheme.run().runs[0].id
    assert folder.cli("baseline", "main").code == 0
    answering(2)
    result = markscheme.run()
    assert (result.verdict, result.comparisons[0].baseline_run) == ("regressed", first)
    assert "baseline" in next(line for line in folder.cli("runs").out.splitlines() if first in line)
    folder.cli("baseline", "--clear")
    assert markscheme.run().comparisons == []


def test_a_baseline_file_gates_an_empty_store_and_holds_the_whole_run(folder, answering):
    markscheme.run()
    markscheme.review("main", "c0", "kind", "pass", reviewer="model")
    written = markscheme.baseline("main", out="ci/baseline.jsonl")
    answering(2)
    for _ in range(2):
        ran = folder.cli("run", "--baseline", "ci/baseline.jsonl", "--db", "ci.db", "--json")
        assert (ran.code, ran.json["comparisons"][0]["metrics"]["exact"]["candidate"]) == (1, 5 / 6)
    elsewhere = markscheme.Project(db="ci.db")
    assert list(markscheme.export(written.id, project=elsewhere)) == list(markscheme.export(written.id))
    assert markscheme.runs(elsewhere)[-1] == written


def test_a_baseline_of_some_cases_leaves_the_suite_whole_for_later_runs(folder, answering):
    markscheme.run(limit=2)
    markscheme.baseline("main", out="baseline.jsonl")
    result = markscheme.run(markscheme.Project(db="ci.db"), baseline="baseline.jsonl")
    assert (result.comparisons[0].paired, result.comparisons[0].added) == (2, ["c2", "c3", "c4", "c5"])


def test_reviews_added_to_a_baseline_file_reach_a_store_that_has_read_it_before(answering):
    markscheme.run()
    run, teammate = markscheme.baseline("main", out="baseline.jsonl").id, markscheme.Project(db="other.db")
    assert markscheme.baseline("baseline.jsonl", project=teammate).cases["pass"] == 0
    markscheme.review(run, "c0", "kind", "pass", reviewer="model")
    markscheme.baseline(out="baseline.jsonl")
    assert markscheme.baseline("baseline.jsonl", project=teammate).cases["pass"] == 1


def test_a_baseline_file_survives_a_checkout_on_windows(folder, answering):
    markscheme.run()
    written = markscheme.baseline("main", out="baseline.jsonl")
    file = folder.path / "baseline.jsonl"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert markscheme.baseline("baseline.jsonl", project=markscheme.Project(db="ci.db")) == written


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda lines: lines[:-1], "damaged"),
        (lambda lines: [*lines[:2], "<<<<<<< HEAD", *lines[2:]], "line 3"),
        (lambda lines: [*lines[:2], lines[2].replace("q0", "q9"), *lines[3:]], "edited"),
        (lambda lines: [*lines[:2], lines[2].replace('"outcome":"pass"', '"outcome":"great"'), *lines[3:]], "line 3"),
        (lambda lines: [json.dumps(json.loads(lines[0]) | {"markscheme_baseline": 99}), *lines[1:]], "newer"),
        (lambda lines: [], "not a baseline file"),
    ],
)
def test_a_damaged_baseline_file_is_refused_and_nothing_of_it_is_stored(folder, answering, damage, said):
    markscheme.run()
    markscheme.baseline("main", out="baseline.jsonl")
    folder.write("baseline.jsonl", "\n".join(damage((folder.path / "baseline.jsonl").read_text().splitlines())))
    ran = folder.cli("run", "--baseline", "baseline.jsonl", "--db", "ci.db")
    assert (ran.code, said in ran.err) == (2, True)
    assert markscheme.runs(markscheme.Project(db="ci.db")) == []


def test_a_variant_named_as_the_baseline_is_run_if_it_never_was(folder):
    variants = {name: folder.recorded(name, {"c0": "q0"}) for name in ("a", "b", "c")}
    folder.eval(1, variants=variants, graders={"exact": {"check": "equals"}})

    def pairs(**options):
        return [(item.baseline, item.candidate) for item in markscheme.run(**options).comparisons]

    assert pairs(variants="c", baseline="b") == [("b", "c")]
    assert pairs() == [("a", "b"), ("a", "c")]
    assert pairs(baseline="c") == [("c", "a"), ("c", "b")]
    assert pairs(variants=["c", "b"]) == [("b", "c")]
