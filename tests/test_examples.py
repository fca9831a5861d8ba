import shutil
import subprocess

import pytest
from folders import REPO

import markscheme


def copy(folder, name):
    shutil.copytree(REPO / "examples" / name, folder.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))


def test_the_essay_example_regresses_with_its_known_table(folder):
    copy(folder, "essay-feedback")
    ran = folder.cli("run")
    assert (ran.code, "scripted stand-in" in ran.err) == (1, True)
    lines = ran.out.splitlines()
    # A metric that fell on the same cases as an earlier one says so, and does not repeat the verdict.
    assert [line.split()[0] for line in lines if line.endswith("  regressed")] == ["pass_rate", "judge_score"]
    rows = {line.split()[0]: line.split()[1:3] for line in lines if " 16/16" in line and " cases" in line}
    assert rows == {
        "pass_rate": ["1.000", "0.812"],
        "exact_match": ["1.000", "0.812"],
        "set_f1": ["1.000", "0.875"],
        "schema_pass_rate": ["1.000", "0.938"],
        "refusal_rate": ["0.000", "0.062"],
        "judge_score": ["3.938", "3.188"],
    }
    (comparison,) = markscheme.compare("strict", "lenient").comparisons
    assert {name for name, change in comparison.metrics.items() if change.regressed} == set(rows)
    assert comparison.worst_tag == "mixed"
    assert [(tag.tag, tag.cases, tag.delta) for tag in comparison.tags[:2]] == [("mixed", 2, -1), ("short", 1, -1)]


def test_the_essay_examples_one_switch_changes_the_variants_and_the_judge(folder, server):
    copy(folder, "essay-feedback")
    file = folder.path / "markscheme.yaml"
    file.write_text(file.read_text().replace('"python:stand_in:model"', f'"openai:real"\n  base_url: {server.url}'))
    ran = folder.cli("run", "--limit", 1, "--json")
    assert {model for run in ran.json["runs"] for model in (run["answered_by"], *run["judged_by"])} == {"openai:real"}
    assert "stand-in" not in ran.err


@pytest.mark.local
def test_the_docs_example_traces_each_loss_to_one_criterion(folder):
    copy(folder, "docs-qa")
    result = markscheme.run()
    assert result.comparisons[0].metrics["criteria_met"].regressed
    old, new = (folder.lines(variant)["broken-tool"]["judgments"] for variant in ("thorough", "terse"))
    assert (old["whole"]["verdict"], new["whole"]["verdict"]) == ("fail", "fail")
    assert (old["owns_up"]["verdict"], new["owns_up"]["verdict"]) == ("satisfied", "unsatisfied")
    assert result.comparisons[0].newly_failing == ["price", "renewing"]
    assert markscheme.lint() == []


def test_the_support_example_regresses_where_the_agent_does_not_look_the_order_up(folder):
    copy(folder, "support-agent")
    result = markscheme.run()
    assert (result.verdict, [run.cases["pass"] for run in result.runs]) == ("regressed", [6, 3])
    assert {excerpt.case: excerpt.first_difference for excerpt in result.excerpts}["chair"] == (
        "step 1: called `refund(id=31, amount=80)`; the baseline called `get_order(id=31)`"
    )


def test_the_coding_example_regresses_where_only_the_tasks_example_is_fixed(folder):
    copy(folder, "coding-task")
    result = markscheme.run()
    assert (result.verdict, sorted(result.comparisons[0].newly_failing)) == ("regressed", ["median", "slug"])
    assert "+    return sorted(numbers)[len(numbers) // 2]" in folder.lines("hasty")["median"]["diff"]


@pytest.mark.sdks
def test_the_node_example_regresses_with_no_key_and_its_calls_are_seen_when_they_leave_it(folder, monkeypatch):
    copy(folder, "node-agent")
    result = markscheme.run()
    assert (result.verdict, [run.cases["pass"] for run in result.runs]) == ("regressed", [5, 1])

    with subprocess.Popen(["node", "stand-in.mjs", "0"], stdout=subprocess.PIPE, text=True) as model:
        try:
            monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{model.stdout.readline().split()[-1][:-1]}/v1")
            monkeypatch.setenv("OPENAI_API_KEY", "none")
            markscheme.run(variants="careful")
            (run,) = markscheme.run(variants="careful").runs
        finally:
            model.kill()
    assert (run.usage.calls, run.usage.reused, run.cases["pass"]) == (0, 9, 5)
    assert folder.lines("careful")["delayed"]["trace"][1]["tool_calls"][0]["function"]["name"] == "look_up"
