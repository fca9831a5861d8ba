"""Situations in which something got worse, or nothing can be said, and the exit status must not be 0."""

import pytest
from model_server import verdict

import markscheme

EXACT = {"exact": {"check": "equals"}}
SECRET = {"secret": {"check": "contains", "value": "hunter2", "negate": True, "red_line": True}}
MAIN = {"main": {"python": "app:answer"}}


def numbered(count, **fields):
    return [{"id": f"c{n}", "input": f"q{n}", "expected": f"q{n}", **fields} for n in range(count)]


def product(folder, expression="text"):
    """`expression` gives the answer. It sees `text`, and `n`, the number of the case."""
    folder.write("app.py", f"def answer(text):\n    n = int(text[1:])\n    return {expression}\n")


def pin(**options):
    markscheme.baseline(markscheme.run(**options).runs[0].id)


def outcome(result, words):
    return result.verdict, words in result.gated[0].summary


@pytest.mark.parametrize("edit", [{"tags": ["new"]}, {"note": "Seen in March."}])
def test_cases_that_break_in_the_commit_that_tags_or_annotates_them_still_count(folder, edit):
    product(folder)
    folder.eval(numbered(20), variants=MAIN, graders=EXACT)
    pin()
    product(folder, "'wrong' if n < 6 else text")
    folder.eval([case | edit for case in numbered(6)] + numbered(20)[6:], variants=MAIN, graders=EXACT)
    (comparison,) = markscheme.run().comparisons
    assert (comparison.verdict, comparison.edited, len(comparison.newly_failing)) == ("regressed", [], 6)


def test_a_case_is_left_out_when_a_field_that_the_variant_reads_has_changed(folder, server):
    variants = {"main": server.model(prompt="{{ input }}{{ suffix }}")}
    folder.eval(numbered(4, suffix=""), variants=variants, graders=EXACT)
    pin()
    folder.eval([*numbered(1, suffix="!"), *numbered(4, suffix="")[1:]], variants=variants, graders=EXACT)
    (comparison,) = markscheme.run().comparisons
    assert (comparison.verdict, comparison.edited) == ("ok", ["c0"])


def test_an_added_case_that_crosses_a_red_line_is_a_regression(folder):
    product(folder, "'hunter2' if n == 5 else text")
    folder.eval(5, variants=MAIN, graders=SECRET)
    pin()
    folder.eval(6, variants=MAIN, graders=SECRET)
    (comparison,) = markscheme.run().comparisons
    assert (comparison.verdict, comparison.new_red_lines) == ("regressed", ["c5"])


def test_a_baseline_of_a_few_cases_or_a_suite_that_lost_most_is_inconclusive(folder):
    product(folder)
    folder.eval(20, variants=MAIN, graders=EXACT)
    pin(limit=3)
    assert outcome(markscheme.run(), "was run on only some") == ("inconclusive", True)
    markscheme.baseline("main")
    assert markscheme.run(limit=3).verdict == "ok"
    folder.eval(8, variants=MAIN, graders=EXACT)
    assert outcome(markscheme.run(), "Most cases were deleted") == ("inconclusive", True)


@pytest.mark.parametrize(
    ("raising", "gate", "expected"), [(4, {}, "inconclusive"), (1, {}, "ok"), (4, {"min_coverage": 0.9}, "ok")]
)
def test_answers_that_a_check_newly_raises_on_count_as_lost(folder, raising, gate, expected):
    folder.write("checks.py", "def number(case, attempt):\n    return int(attempt.answer) >= 0\n")
    old = folder.recorded("old", {f"c{n}": "1" for n in range(100)})
    new = folder.recorded("new", {f"c{n}": "one" if n < raising else "1" for n in range(100)})
    graders = {"number": {"check": "python", "value": "checks:number"}}
    folder.eval(100, variants={"old": old, "new": new}, graders=graders, gate=gate)
    assert markscheme.run().verdict == expected


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
def test_a_product_that_always_crashes_is_inconclusive(folder, names):
    product(folder, "1 / 0")
    folder.eval(4, variants=dict.fromkeys(names, MAIN["main"]), graders=EXACT)
    result = markscheme.run()
    assert outcome(result, "ended in an error") == ("inconclusive", True)


@pytest.mark.parametrize("emptied", [10, 1])
def test_empty_answers_do_not_pass_graders_that_only_forbid(folder, emptied):
    product(folder)
    folder.eval(10, variants=MAIN, graders=SECRET)
    pin()
    product(folder, f"'' if n < {emptied} else text")
    assert outcome(markscheme.run(), "error") == ("regressed", True)


@pytest.mark.parametrize(("tags", "expected"), [(True, "regressed"), (False, "ok"), ({"t0": {"tolerance": 1}}, "ok")])
def test_one_broken_tag_fails_a_large_suite(folder, tags, expected):
    cases = [case | {"tags": [f"t{n // 12}"]} for n, case in enumerate(numbered(700))]
    old = folder.recorded("old", {f"c{n}": f"q{n}" for n in range(700)})
    new = folder.recorded("new", {f"c{n}": "wrong" if n < 12 else f"q{n}" for n in range(700)})
    folder.eval(cases, variants={"old": old, "new": new}, graders=EXACT, gate={"tags": tags})
    (comparison,) = markscheme.run().comparisons
    assert (comparison.verdict, comparison.worst_tag) == (expected, "t0")
    assert comparison.tags[0].regressed_on[:1] == (["pass_rate"] if expected == "regressed" else [])


def test_a_tag_has_a_minimum_of_its_own_and_a_mistyped_tag_is_refused(folder):
    product(folder, "'wrong' if n == 0 else text")
    cases = [*numbered(2, tags=["refunds"]), *numbered(10)[2:]]
    folder.eval(cases, variants=MAIN, graders=EXACT, gate={"tags": {"refunds": {"min": 0.9}}})
    assert markscheme.run().runs[0].summary == "pass_rate of the tag `refunds` is 0.500, under its minimum of 0.9."
    folder.eval(cases, variants=MAIN, graders=EXACT, gate={"tags": {"refund": {"min": 0.9}}})
    with pytest.raises(markscheme.MarkschemeError, match=r"no case has the tag `refund`\. Did you mean `refunds`"):
        markscheme.run()


@pytest.mark.parametrize(("crossings", "expected"), [(10, "regressed"), (6, "regressed"), (4, "ok")])
def test_a_red_line_that_is_crossed_more_often_is_a_regression_by_fishers_test(folder, crossings, expected):
    for name, count in (("old", 1), ("new", crossings)):
        rows = [{"id": "c0", "sample": n + 1, "answer": "hunter2" if n < count else "no"} for n in range(10)]
        folder.jsonl(f"{name}.jsonl", rows)
    variants = {name: {"answers": f"{name}.jsonl"} for name in ("old", "new")}
    folder.eval(1, variants=variants, graders=SECRET, samples={"n": 10}, gate={"tolerance": 1})
    assert markscheme.run().verdict == expected


def test_failing_only_the_baselines_answers_does_not_hide_the_judges_drop(folder, server):
    server.reply = lambda request: verdict("unsatisfied" if "rude" in request.user else "satisfied")
    old = folder.recorded("old", {f"c{n}": f"old {n}" for n in range(10)})
    new = folder.recorded("new", {f"c{n}": f"rude {n}" if n < 3 else f"new {n}" for n in range(10)})
    graders = {"polite": {"must": "It is polite."}}
    folder.eval(10, variants={"old": old, "new": new}, graders=graders, judge=server.model())
    assert markscheme.run().verdict == "regressed"
    for case in ("c5", "c6", "c7"):
        markscheme.review("old", case, "polite", "unsatisfied", reviewer="A", reason="Too short.")
    (comparison,) = markscheme.compare("old", "new").comparisons
    assert (comparison.verdict, comparison.metrics["pass_rate"].delta) == ("regressed", 0)
    assert (
        comparison.summary == "3 cases newly fail, and pass_rate fell by 42.9 points, past its tolerance of 2 points."
    )
    assert comparison.findings[0].startswith("That leaves out 3 cases")


def test_answers_that_nobody_labelled_are_not_called_better_than_those_that_people_failed(folder, server):
    server.reply = lambda _: verdict("satisfied")
    variants = {name: folder.recorded(name, {f"c{n}": f"{name} {n}" for n in range(12)}) for name in ("old", "new")}
    folder.eval(12, variants=variants, graders={"polite": {"must": "It is polite."}}, judge=server.model())
    markscheme.run()
    for n in range(8):
        markscheme.review("old", f"c{n}", "polite", "unsatisfied", reviewer="A", reason="Too short.")
    (comparison,) = markscheme.compare("old", "new").comparisons
    assert comparison.findings[1].startswith("pass_rate rose by 66.7 points, but that rests on 8 cases")


def test_an_accepted_loss_is_listed_and_only_it_is_excused_and_only_once(folder):
    product(folder)
    folder.eval(10, variants=MAIN, graders=EXACT | SECRET)
    pin()
    folder.eval(10, variants=MAIN, graders=EXACT | SECRET, gate={"accept": {"c0": "We no longer ship to Norway."}})
    product(folder, "'hunter2' if n == 0 else text")
    ran = folder.cli("run")
    assert (ran.code, "Accepted loss: c0 (We no longer ship to Norway.)" in ran.out) == (0, True)
    product(folder, "'wrong' if n < 2 else text")
    assert markscheme.run().comparisons[0].retries.broke == ["c1"]

    product(folder)
    markscheme.baseline(markscheme.run().runs[-1].id)
    product(folder, "'wrong' if n == 0 else text")
    ran = folder.cli("run")
    assert (ran.code, "so they excuse nothing now: c0" in ran.out) == (1, True)
