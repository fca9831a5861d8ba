"""What a run concludes, and the status that it exits with."""

import pytest
from model_server import verdict

import markscheme

EXACT = {"exact": {"check": "equals"}}


def right(count, wrong=()):
    return {f"c{n}": "wrong" if n in wrong else f"q{n}" for n in range(count)}


def two(folder, count, old_wrong=(), new_wrong=(), **settings):
    variants = {"old": folder.recorded("old", right(count, old_wrong))}
    variants["new"] = folder.recorded("new", right(count, new_wrong))
    folder.eval(settings.pop("cases", count), variants=variants, **{"graders": EXACT, **settings})


def test_json_has_the_fields_that_scripts_depend_on(folder):
    two(folder, 16, new_wrong={1, 2, 3})
    ran = folder.cli("run", "--json")
    assert ran.code == 1
    run, comparison = ran.json["runs"][1], ran.json["comparisons"][0]
    assert (run["variant"], run["cases"]) == ("new", {"pass": 13, "fail": 3, "pending": 0})
    rate = run["metrics"]["pass_rate"]
    assert (rate["value"], rate["scored"], rate["total"]) == (0.8125, 16, 16)
    assert rate["ci"] == pytest.approx([0.57, 0.93], abs=0.005)
    assert (comparison["baseline"], comparison["candidate"], comparison["verdict"]) == ("old", "new", "regressed")
    change = comparison["metrics"]["pass_rate"]
    assert [change[key] for key in ("baseline", "candidate", "delta", "p")] == pytest.approx([1, 0.8125, -0.1875, 0.25])
    assert change["regressed"] is True
    assert change["ci"] == pytest.approx([-0.43, 0.04], abs=0.005)
    assert comparison["newly_failing"] == ["c1", "c2", "c3"]
    again = folder.cli("compare", "old", run["id"][:6], "--json")
    assert (again.code, again.json["comparisons"]) == (1, [comparison])


def test_recorded_answers_are_gated_by_the_threshold_and_the_evidence_is_stated(folder):
    two(folder, 16, new_wrong={1, 2, 3})
    (comparison,) = markscheme.run().comparisons
    assert comparison.summary.startswith("3 cases newly fail")
    assert "the threshold decides" in comparison.findings[0]
    assert "p = 0.25" in comparison.findings[0]


@pytest.mark.parametrize(("lost", "code"), [(2, 0), (3, 1)])
def test_a_drop_of_exactly_the_tolerance_is_allowed(folder, lost, code):
    two(folder, 100, new_wrong=range(lost))
    assert markscheme.run().exit_code == code


def test_an_ok_says_how_small_a_drop_could_have_been_found(folder):
    two(folder, 50, old_wrong={1}, new_wrong={2})
    (comparison,) = markscheme.run().comparisons
    assert (comparison.verdict, comparison.newly_failing, comparison.newly_passing) == ("ok", ["c2"], ["c1"])
    assert comparison.findings[0] == "With 50 cases, a drop in pass_rate of 8 points or more is ruled out."


def test_a_gain_in_one_metric_does_not_excuse_a_loss_in_another(folder):
    graders = {"a": {"check": "contains", "value": "a"}, "b": {"check": "contains", "value": "b"}}
    old = folder.recorded("old", {"c0": "b", "c1": "b", "c2": "b", "c3": "ab"})
    new = folder.recorded("new", {"c0": "ab", "c1": "ab", "c2": "ab", "c3": "a"})
    folder.eval(4, variants={"old": old, "new": new}, graders=graders)
    (comparison,) = markscheme.run().comparisons
    assert comparison.metrics["pass_rate"].delta == 0.5
    assert (comparison.verdict, comparison.metrics["b"].regressed) == ("regressed", True)


def test_one_new_red_line_regresses_whatever_the_tolerance(folder):
    graders = {"exact": {"check": "equals", "red_line": True}}
    two(folder, 10, old_wrong={0, 1}, new_wrong={1, 5}, graders=graders, gate={"tolerance": 1})
    (comparison,) = markscheme.run().comparisons
    assert (comparison.verdict, comparison.new_red_lines) == ("regressed", ["c5"])


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({}, 0),
        ({"gate": {"metrics": {"exact": {"min": 0.75}}}}, 0),
        ({"gate": {"metrics": {"exact": {"min": 0.8}}}}, 1),
        ({"graders": {"exact": {"check": "equals", "red_line": True}}}, 1),
        ({"gate": {"metrics": {"avg_latency_ms": {"max": 5}}}}, 3),
    ],
)
def test_a_run_with_no_baseline_is_gated_alone(folder, settings, code):
    two(folder, 4, new_wrong={0}, **settings)
    assert folder.cli("run", "--variant", "new").code == code


def test_latency_gates_only_when_it_is_named(folder):
    def timed(name, latency):
        return folder.recorded(name, {id: {"answer": text, "latency_ms": latency} for id, text in right(4).items()})

    variants = {"old": timed("old", 100), "new": timed("new", 700)}
    verdicts = []
    for metrics in ({}, {"avg_latency_ms": {"tolerance": 500}}, {"avg_latency_ms": {"tolerance": 600}}):
        folder.eval(4, variants=variants, graders=EXACT, gate={"metrics": metrics})
        verdicts.append(markscheme.run().verdict)
    assert verdicts == ["ok", "regressed", "ok"]


def test_a_judges_nonsense_is_neither_a_pass_nor_a_fail(folder, server):
    server.reply = lambda request: "no idea" if any(f"q{n}" in request.user for n in range(4)) else verdict("satisfied")
    only = {"only": folder.recorded("only", right(8))}
    folder.eval(8, variants=only, judge=server.model(), graders={"R1": {"must": "It is right."}})
    ran = folder.cli("run", "--json")
    (run,) = ran.json["runs"]
    assert (ran.code, run["cases"]) == (3, {"pass": 4, "fail": 0, "pending": 4})
    assert (run["metrics"]["R1"]["scored"], run["metrics"]["R1"]["total"]) == (4, 8)
    assert run["metrics"]["judge_parse_fail_rate"]["value"] == 0.5
    assert "4/8" in folder.cli("run").out


def test_low_coverage_names_the_metric_that_lacks_scores(folder):
    cases = [{"id": f"c{n}", "input": "q", "expected": f"q{n}"} for n in range(24)]
    cases[0]["graders"] = {"kind": {"must": "It is kind.", "by": "human"}}
    two(folder, 24, cases=cases)
    result = markscheme.run()
    said = "criteria_met was scored on only 0 of 1 case (0%); the gate needs 95%."
    assert (result.verdict, result.comparisons[0].summary, result.runs[0].summary) == ("inconclusive", said, said)


def test_with_no_deciding_grader_there_is_no_pass_rate_and_tags_go_by_what_fell(folder):
    cases = [{"id": f"c{n}", "input": "q", "expected": ["a", "b"], "tags": [tag]} for n, tag in enumerate("xyy")]
    old = folder.recorded("old", dict.fromkeys(["c0", "c1", "c2"], "a, b"))
    new = folder.recorded("new", {"c0": "a", "c1": "z", "c2": "a, b"})
    folder.eval(cases, variants={"old": old, "new": new}, graders={"f1": {"check": "set_f1"}})
    result = markscheme.run()
    assert "pass_rate" not in result.runs[0].metrics
    assert [(tag.tag, tag.metric) for tag in result.comparisons[0].tags] == [("y", "f1"), ("x", "f1")]


def test_tag_and_limit_choose_the_cases(folder):
    cases = [{"id": f"c{n}", "input": "q", "expected": f"q{n}", "tags": ["odd" if n % 2 else "even"]} for n in range(9)]
    two(folder, 9, cases=cases)
    assert folder.cli("run", "--tag", "odd", "--limit", 3).code == 0
    assert list(folder.lines("new")) == ["c1", "c3", "c5"]


def test_cases_changed_since_the_baseline_are_listed_and_left_out(folder):
    two(folder, 4, new_wrong={0, 1})
    old = markscheme.run(variants="old").runs[0].id
    cases = [{"id": f"c{n}", "input": "edited" if n == 1 else f"q{n}", "expected": f"q{n}"} for n in (1, 2, 3, 4)]
    folder.eval(cases, variants={"new": folder.recorded("new", right(5, {1, 4}))}, graders=EXACT)
    (comparison,) = markscheme.run(baseline=old).comparisons
    assert (comparison.added, comparison.removed, comparison.edited) == (["c4"], ["c0"], ["c1"])
    assert (comparison.paired, comparison.verdict) == (2, "ok")


def test_stability_is_shown_and_a_collapse_is_worse(folder):
    def passing(name, counts):
        rows = [
            {"id": f"c{n}", "sample": sample, "answer": f"q{n}" if sample <= count else "wrong"}
            for n, count in enumerate(counts)
            for sample in range(1, 11)
        ]
        return {"answers": folder.jsonl(f"{name}.jsonl", rows).name}

    variants = {"old": passing("old", [8, 10, 9]), "new": passing("new", [0, 7, 9])}
    folder.eval(3, variants=variants, graders=EXACT, samples={"n": 10, "k": 9})
    result = markscheme.run()
    assert result.runs[1].flaky == {"c1": "7/10", "c2": "9/10"}
    assert (result.comparisons[0].newly_failing, result.comparisons[0].worse) == (["c1"], ["c0"])
    assert [excerpt.stability for excerpt in result.excerpts] == ["10/10 → 7/10", "8/10 → 0/10"]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["run", "--variant", "nwe"], "Did you mean `new`?"),
        (["run", "--tag", "none"], "no tag `none`"),
        (["run", "--limit", "0"], "1 or more"),
        (["run", "--concurrency", "0"], "from 1 to"),
        (["run", "--budget", "nan"], "US dollars"),
        (["run", "--baseline", "gone.jsonl"], "does not exist"),
        (["run", "--baseline", "cases.jsonl"], "not a baseline file"),
        (["run", "--variant", "new", "--stop-early"], "needs a baseline"),
        (["run", "elsewhere.yaml"], "does not exist"),
        (["compare", "old", "new"], "nothing has been run yet"),
        (["report"], "Nothing has been run yet"),
        (["export", "x" * 5000], "no run"),
    ],
)
def test_bad_usage_exits_2_and_names_the_cause(folder, args, said):
    two(folder, 2)
    ran = folder.cli(*args)
    assert (ran.code, ran.out) == (2, "")
    assert said in ran.err


@pytest.mark.parametrize(("name", "form"), [("cases.jsonl", "{}"), ("cases.json", "[{}]")])
def test_a_key_given_twice_is_refused_and_not_silently_dropped(folder, name, form):
    two(folder, 1)
    folder.write("markscheme.yaml", (folder.path / "markscheme.yaml").read_text().replace("cases.jsonl", name))
    folder.write(name, form.format('{"id": "c0", "input": "q", "tags": "a", "tags": "b"}'))
    assert f"{name}:1: this is not valid JSON: the key `tags` is given twice" in folder.cli("run").err


def test_a_bad_case_is_refused_before_any_call(folder, server):
    folder.eval(2, variants={"m": server.model()}, graders=EXACT)
    folder.write("cases.jsonl", '{"id": "a", "input": "x"}\n\n{"id": "a", "input": "y"}\n')
    ran = folder.cli("run")
    assert (ran.code, server.received) == (2, [])
    assert "cases.jsonl:3" in ran.err
