"""An ordinary mistake loses nothing, passes nothing silently, and is told its cure."""

from xml.etree import ElementTree

import pytest

import markscheme

EXACT = {"exact": {"check": "equals"}}


@pytest.fixture
def three(folder):
    """The second of three variants is the one that regresses."""
    folder.write("task.md", "Echo.")
    variants = {
        name: folder.recorded(name, {"c0": text, "c1": "q1"})
        for name, text in {"a": "q0", "b": "no", "c": "q0"}.items()
    }
    folder.eval(2, task={"file": "task.md"}, variants=variants, graders=EXACT)
    return markscheme.run()


@pytest.mark.parametrize("name", ["cases.jsonl", "b.jsonl", "task.md", "markscheme.yaml", ".markscheme/store.db"])
def test_out_never_replaces_a_file_of_the_eval(folder, three, name):
    start = (folder.path / name).read_bytes()[:15]
    for command in (["baseline", "a"], ["export", "a"], ["report"], ["schema"]):
        ran = folder.cli(*command, "--out", name)
        assert (ran.code, "not overwritten" in ran.err, (folder.path / name).read_bytes()[:15]) == (2, True, start)
    assert [folder.cli("report", "--out", "report.md").code for _ in range(2)] == [0, 0]


def test_a_report_after_a_red_gate_is_red_whichever_variant_regressed(three):
    assert markscheme.report(format="summary").startswith("### ❌")
    gate = ElementTree.fromstring(markscheme.report(format="junit"))[0]
    assert {test.get("name"): [part.tag for part in test] for test in gate} == {"b": ["failure"], "c": ["system-out"]}
    assert "regressed</title>" in markscheme.report(format="html")
    assert markscheme.report("c", format="summary").startswith("### ✅")


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["run", "b"], "--variant b"),
        (["report", "html"], "--format html"),
        (["calibrate", "a.jsonl"], "--labels"),
        (["export", "a", "--out", "a.xlsx"], ".csv"),
    ],
)
def test_a_misplaced_argument_is_told_where_it_goes(folder, three, args, said):
    ran = folder.cli(*args)
    assert (ran.code, said in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("graders: {X: {must_not: 回答嘲笑顾客, 或者骂人}}", "needs quotes"),
        ("graders: {X: {must_not：回答嘲笑顾客}}", "full-width"),
        ("judge: {model: 'openai:m', temperature: 0}", "params: {temperature: 0}"),
        ("samples: 2", "{n: ...}"),
        ("variants: {a: {model: 'openai:m', system: task.md}}", "{file: task.md}"),
    ],
)
def test_a_slip_in_the_eval_file_is_told_its_cure(folder, setting, said):
    folder.write("task.md", "Echo.")
    folder.write("markscheme.yaml", f"cases: cases.jsonl\n{setting}\n")
    ran = folder.cli("run")
    assert (ran.code, "markscheme.yaml:2" in ran.err, said in ran.err) == (2, True, True)


def test_text_that_will_not_be_filled_in_is_pointed_out_and_so_is_a_metric_that_cannot_fall(folder, server):
    variants = {"a": server.model(prompt="问题：{input}"), "b": server.model()}
    graders = {"fact": {"check": "contains", "value": "{{ expected }}"}}
    folder.eval(2, variants=variants, graders=graders)
    out = folder.cli("run").out
    for said in ("with two braces", "value_from: expected", "Every case has the worst pass_rate, fact", "✗ c0"):
        assert said in out
    assert [finding.rule for finding in markscheme.lint()] == ["not-filled-in"] * 2


def test_a_run_says_when_it_had_no_baseline_or_only_some_cases(folder, three):
    markscheme.baseline("a")
    folder.eval(2, name="renamed", variants={"b": {"answers": "b.jsonl"}}, graders=EXACT)
    out = folder.cli("run", "--limit", 1).out
    for said in ("Nothing was compared", "of the eval `markscheme`", "Only 1 of the suite's 2 cases"):
        assert said in out
    assert "Only 1 of the suite's 2 cases" in folder.cli("baseline", "b").out


def test_an_outdated_baseline_file_needs_no_command_to_fix_it(folder, three):
    markscheme.baseline("a", out="baseline.jsonl")
    folder.eval(2, variants={"c": {"answers": "c.jsonl"}}, graders={"exact": {"check": "contains"}})
    assert folder.cli("run", "--baseline", "baseline.jsonl").code == 0
