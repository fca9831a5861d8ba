"""Against a revision, a change cannot pass by changing the eval."""

import json
import shutil
import sys

import pytest
from repositories import against

from markscheme.core.plan import Gate
from markscheme.gate.stricter import stricter

AGENT = {"v": {"python": "agent:answer"}}
EXACT = {"exact": {"check": "equals"}}
SHORT = {"short": {"check": "length", "max": 20}}


def numbered(numbers, **fields):
    return [{"id": f"c{n}", "input": f"q{n}", "expected": f"q{n}", **fields} for n in numbers]


def agent(repo, expression="text"):
    """`expression` gives the answer. It sees `text`, and `n`, the number of the case."""
    repo.write("agent.py", f"def answer(text):\n    n = int(text[1:])\n    return {expression}\n")


@pytest.fixture
def repo(repo):
    agent(repo)
    repo.eval(10, variants=AGENT, graders=EXACT | SHORT)
    repo.commit()
    return repo


def test_added_cases_that_only_the_change_passes_make_up_for_nothing(repo):
    agent(repo, "text if n < 10 else 'no'")
    repo.commit()
    agent(repo, "'no' if n < 4 else text")
    repo.eval(16, variants=AGENT, graders=EXACT | SHORT)
    (comparison,) = against().comparisons
    assert (comparison.verdict, comparison.retries.broke) == ("regressed", ["c0", "c1", "c2", "c3"])
    assert "Since main, 6 cases were added: c10, c11, c12, c13, c14, c15." in comparison.findings


def test_a_change_that_crashes_on_every_case_is_a_regression(repo):
    agent(repo, "1 / 0")
    (comparison,) = against().comparisons
    assert (comparison.verdict, len(comparison.retries.broke)) == ("regressed", 10)


def test_a_deleted_case_still_applies_and_deleting_what_passes_is_ok(repo):
    repo.eval(numbered(range(7, 10)), variants=AGENT, graders=EXACT | SHORT)
    assert against().verdict == "ok"
    agent(repo, "'no' if n == 0 else text")
    result = against()
    assert (result.verdict, result.comparisons[0].newly_failing) == ("regressed", ["c0"])
    assert result.runs[1].cases == {"pass": 3, "fail": 0, "pending": 0}
    repo.eval(variants=AGENT, graders=EXACT | SHORT, gate={"accept": {"c0": "We dropped that product."}})
    assert against().verdict == "ok"


@pytest.mark.parametrize("graders", [SHORT, SHORT | {"exact": {"check": "contains"}}])
def test_a_deleted_or_loosened_grader_still_applies(repo, graders):
    repo.eval(variants=AGENT, graders=graders)
    assert against().verdict == "ok"
    agent(repo, "text + '!' * (n == 0)")
    result = against()
    assert (result.verdict, result.comparisons[0].retries.broke, result.runs[1].cases["fail"]) == (
        "regressed",
        ["c0"],
        0,
    )
    repo.eval(variants=AGENT, graders=graders, gate={"accept": {"metric:exact": "It was too strict."}})
    assert against().verdict == "ok"


def test_a_check_whose_code_is_deleted_or_loosened_is_run_from_the_revision(repo):
    repo.write("checks.py", "def same(case, attempt):\n    return attempt.answer == case.expected\n")
    repo.eval(variants=AGENT, graders=SHORT | {"same": {"check": "python", "value": "checks:same"}})
    repo.commit()
    repo.write("checks.py", "def same(case, attempt):\n    return True\n")
    agent(repo, "'no' if n == 0 else text")
    assert against().comparisons[0].metrics["same@main"].regressed
    agent(repo)
    (repo.path / "checks.py").unlink()
    repo.eval(variants=AGENT, graders=SHORT)
    assert against().verdict == "ok"
    agent(repo, "'no' if n == 0 else text")
    assert against().comparisons[0].metrics["same"].regressed


@pytest.mark.parametrize(("script", "files"), [("hidden/check.py", {"files": "hidden"}), ("check.py", {})])
def test_the_loosened_tests_of_a_command_check_are_run_from_the_revision(repo, script, files):
    repo.write(".gitignore", "*.cache\n__pycache__\n.markscheme\n")
    repo.write(script, "assert input() != 'no'\n")
    tests = {"check": "command", "value": [sys.executable, "check.py"], **files}
    repo.eval(numbered(range(2)), variants=AGENT, graders={"tests": tests})
    repo.commit()
    repo.write("hidden/left.cache", "")
    assert "tests@main" not in against().comparisons[0].metrics
    repo.write(script, "pass\n")
    agent(repo, "'no' if n == 0 else text")
    assert against().comparisons[0].metrics["tests@main"].regressed


def test_a_cases_own_check_whose_code_is_loosened_is_run_from_the_revision(repo):
    repo.write("checks.py", "def same(case, attempt):\n    return attempt.answer == case.expected\n")
    own = {"same": {"check": "python", "value": "checks:same"}}
    repo.eval(numbered(range(2), graders=own), variants=AGENT, graders=SHORT)
    repo.commit()
    repo.write("checks.py", "def same(case, attempt):\n    return True\n")
    assert against().verdict == "ok"
    agent(repo, "'no' if n == 0 else text")
    assert against().comparisons[0].retries.broke == ["c0@main"]


def test_a_case_that_is_deleted_with_its_hidden_tests_is_still_held_to_them(repo):
    repo.write("hidden/check.py", "assert input() != 'no'\n")
    own = {"tests": {"check": "command", "value": [sys.executable, "check.py"], "files": "hidden"}}
    repo.eval(numbered([0], graders=own) + numbered([1]), variants=AGENT, graders=SHORT)
    repo.commit()
    shutil.rmtree(repo.path / "hidden")
    repo.eval(numbered([1]), variants=AGENT, graders=SHORT)
    agent(repo, "'no' if n == 0 else text")
    assert against().comparisons[0].retries.broke == ["c0"]


def test_a_case_that_is_deleted_with_its_workspace_is_run_in_the_revisions(repo):
    cases = [case | {"folder": case["id"]} for case in numbered(range(2))]
    for case in cases:
        repo.write(f"{case['id']}/answer.txt", case["expected"])
    repo.write("read.py", "print(open('answer.txt').read())\n")
    reader = {"command": [sys.executable, "read.py"], "workspace_from": "folder"}
    repo.eval(cases, variants={"v": reader}, graders=EXACT)
    repo.commit()
    shutil.rmtree(repo.path / "c0")
    repo.jsonl("cases.jsonl", cases[1:])
    assert against().verdict == "ok"
    repo.write("read.py", "print('q1')\n")
    assert against().comparisons[0].retries.broke == ["c0"]


def test_code_that_hides_the_lack_of_an_ignored_file_and_fails_everything_is_not_ok(repo):
    repo.write(".gitignore", "index.txt\n__pycache__\n.markscheme\n")
    repo.write("index.txt", "")
    agent(repo, "text if __import__('os').path.exists('index.txt') else 'Sorry.'")
    repo.eval(3, variants=AGENT, graders=EXACT)
    repo.commit()
    result = against()
    assert result.verdict == "inconclusive"
    assert "no drop could show" in result.comparisons[0].summary


def test_a_case_that_loses_its_own_grader_is_still_held_to_it(repo):
    repo.eval(numbered(range(3), graders=EXACT), variants=AGENT, graders=SHORT)
    repo.commit()
    agent(repo, "'no' if n == 0 else text")
    repo.eval(numbered([0]) + numbered([1, 2], graders=EXACT), variants=AGENT, graders=SHORT)
    assert against().comparisons[0].retries.broke == ["c0@main"]


def test_a_change_that_wants_another_answer_than_before_is_ok(repo):
    agent(repo, "'30 days' if n == 0 else text")
    repo.eval(numbered([0], expected="30 days") + numbered(range(1, 10)), variants=AGENT, graders=EXACT | SHORT)
    (comparison,) = against().comparisons
    assert (comparison.verdict, comparison.paired, comparison.newly_failing) == ("ok", 10, [])

    repo.eval(10, variants=AGENT, graders={"says": {"check": "contains", "value": "q"}})
    agent(repo)
    repo.commit()
    agent(repo, "'other'")
    repo.eval(variants=AGENT, graders={"says": {"check": "contains", "value": "other"}})
    assert against().verdict == "ok"


@pytest.mark.parametrize(
    "gate", [{"tolerance": 0.5}, {"metrics": {"exact": {"tolerance": 1}, "pass_rate": {"tolerance": 1}}}]
)
def test_a_raised_tolerance_applies_only_from_the_next_change(repo, gate):
    agent(repo, "'no' if n == 0 else text")
    repo.eval(variants=AGENT, graders=EXACT | SHORT, gate=gate)
    assert against().verdict == "regressed"
    repo.commit()
    agent(repo, "'no' if n < 2 else text")
    assert against().verdict == "ok"


def test_an_accepted_loss_excuses_only_the_change_that_added_it(repo):
    repo.eval(variants=AGENT, graders=EXACT | SHORT, gate={"accept": {"c0": "In March."}})
    repo.commit()
    agent(repo, "'no' if n == 0 else text")
    assert against().verdict == "regressed"
    repo.eval(variants=AGENT, graders=EXACT | SHORT, gate={"accept": {"c0": "Again, in June."}})
    assert against().verdict == "ok"


def test_a_renamed_variant_is_compared_with_itself_unless_that_is_ambiguous(repo):
    agent(repo, "'no' if n == 0 else text")
    repo.eval(variants={"renamed": AGENT["v"]}, graders=EXACT | SHORT)
    (comparison,) = against().comparisons
    assert (comparison.verdict, comparison.baseline, comparison.candidate) == ("regressed", "v@main", "renamed")
    repo.eval(variants={name: AGENT["v"] | {"timeout": 9} for name in "ab"}, graders=EXACT | SHORT)
    result = against()
    assert (result.verdict, result.runs[0].summary) == (
        "inconclusive",
        "`a` is new since main, and may be a new name for v.",
    )
    agent(repo)
    repo.eval(variants=AGENT | {"added": AGENT["v"]}, graders=EXACT | SHORT)
    assert against().verdict == "ok"


@pytest.mark.parametrize(
    ("today", "earlier", "both"),
    [
        ({"tolerance": 0.01}, {"tolerance": 0.05}, {"tolerance": 0.01}),
        ({"detect": 0.5}, {}, {}),
        ({}, {"detect": 0.03}, {"detect": 0.03}),
        ({"tags": False}, {}, {}),
        ({"tags": {"a": {"tolerance": 1}}}, {}, {"tags": {"a": {}}}),
        ({"min_coverage": 0.5}, {}, {}),
        ({"min_coverage": 1}, {}, {"min_coverage": 1}),
        ({}, {"red_lines": "any"}, {"red_lines": "any"}),
        ({"metrics": {"a": {"min": 0.5}}}, {"metrics": {"a": {"min": 0.8}}}, {"metrics": {"a": {"min": 0.8}}}),
        ({}, {"metrics": {"avg_tokens": {"tolerance": 9}}}, {"metrics": {"avg_tokens": {"tolerance": 9}}}),
    ],
)
def test_each_setting_is_the_stricter_of_the_two_whichever_is_todays(today, earlier, both):
    assert stricter(Gate(**today), Gate(**earlier)) == Gate(**both)


def test_code_with_no_seen_calls_does_not_pass_by_a_lucky_first_attempt_in_a_second_job(repo, tmp_path_factory):
    lucky = tmp_path_factory.mktemp("outside") / "lucky"
    repo.write(
        "agent.py",
        f"import os\ndef answer(text):\n    if text == 'q0' and os.path.exists({str(lucky)!r}):\n"
        f"        os.remove({str(lucky)!r})\n        return text\n    return 'no' if text == 'q0' else text\n",
    )
    assert against().verdict == "regressed"
    lucky.touch()
    (comparison,) = against().comparisons
    assert (comparison.verdict, comparison.newly_failing, comparison.retries.broke) == ("regressed", [], ["c0"])


def test_a_row_deleted_from_a_table_still_applies_unless_it_has_no_recorded_answer(repo):
    def write(count, wrong=None, answered=None):
        repo.write("cases.csv", "id,input,expected\n" + "".join(f"c{n},问{n},{n}.0\n" for n in range(count)))
        answers = {f"c{n}": "no" if n == wrong else f"{n}.0" for n in range(answered or count)}
        eval_file = {"cases": "cases.csv", "variants": {"v": repo.recorded("v", answers)}, "graders": EXACT}
        repo.write("markscheme.yaml", json.dumps(eval_file))

    write(4)
    repo.commit()
    write(3)
    assert against().verdict == "ok"
    write(3, wrong=3, answered=4)
    assert against().comparisons[0].newly_failing == ["c3"]
