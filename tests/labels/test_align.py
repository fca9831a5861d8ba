"""`align`. In these evals people fail an answer that is rude or curt, and the judge knows only what its rule says."""

import json
import re

import pytest
from model_server import score, verdict

import markscheme
from benchmarks.alignment import labelled, recommended_share
from markscheme.labels.judge_change import is_held_out, judge_change, p_needed
from markscheme.spec.yaml_file import read_yaml

BETTER = "It is polite: 不粗鲁, and not {{ brief }}."
KINDS = ("kind", "rude", "curt")


def is_proposal(request):
    return "disagreements" in request.body["messages"][0]["content"]


@pytest.fixture
def team(folder, server):
    """Writes the eval, and returns the proposal that the model will make, to be edited."""
    proposal = {"reason": "People fail curt answers.", "wording": BETTER, "decision": "reword"}

    def reply(request):
        if is_proposal(request):
            return json.dumps(proposal)
        kind = re.search(r"(\w+) answer #", request.user)[1]
        good = kind == "kind" or (kind == "curt" and "brief" not in request.user)
        if "rule_text" in request.user:
            return verdict("satisfied" if good else "unsatisfied")
        stars = 5 if good else 1
        return json.dumps({"tone": stars, "facts": 3}) if '"facts"' in request.user else score(stars)

    def write(grader="must: It is polite.", count=60, labels=("pass", "fail"), name="polite"):
        server.reply = reply
        folder.jsonl("cases.jsonl", [{"id": f"c{n}", "input": f"question #{n}."} for n in range(count)])
        rows = [
            {"case": f"c{n}", "grader": name, "label": labels[n % 3 > 0], "answer": f"{KINDS[n % 3]} answer #{n}."}
            | {"reviewer": "model", "reason": f"reason #{n}."}
            for n in range(count)
        ]
        folder.jsonl("labels.jsonl", rows)
        head = f"cases: cases.jsonl\nlabels: labels.jsonl  # keep this\njudge: {json.dumps(server.model())}\n"
        folder.write("markscheme.yaml", f"{head}graders:\n  polite:\n    {grader}\n")
        return proposal

    return write


def files(folder):
    return {path.name: path.read_bytes() for path in folder.path.iterdir() if path.is_file()}


def saved(folder):
    return read_yaml(folder.path / "markscheme.yaml").value["graders"]["polite"]


def test_a_better_rule_is_recommended_and_saved_only_with_apply(folder, server, team):
    team()
    before, held_out = files(folder), [n for n in range(60) if is_held_out(f"case c{n}")]
    result = markscheme.align("polite")
    assert (result.recommended, result.applied, files(folder)) == (True, False, before)
    assert (result.change.labels, result.change.after) == (len(held_out), 1)
    assert result.change.delta == pytest.approx(sum(n % 3 == 2 for n in held_out) / len(held_out))
    assert result.change.p == pytest.approx(0.5 ** sum(n % 3 == 2 for n in held_out))

    (asked,) = filter(is_proposal, server.received)
    shown = {int(n) for n in re.findall(r"#(\d+)\.", asked.raw.decode())}
    assert (shown.isdisjoint(held_out), "reason #" in asked.user, "question #" in asked.user) == (True, True, False)
    packets = [json.loads(request.user) for request in server.received if not is_proposal(request)]
    assert {(*packet, *packet["criterion"]) for packet in packets} == {
        ("answer", "criterion", "rule_type", "rule_text")
    }

    server.received.clear()
    ran = folder.cli("align", "polite", "--apply")
    assert (ran.code, "try 1" in ran.out, "- It is polite." in ran.out, server.received) == (0, True, True, [])
    assert (saved(folder), b"# keep this" in files(folder)["markscheme.yaml"]) == ({"must": BETTER}, True)
    assert markscheme.calibrate()[0].statistics["kappa"].value == 1
    assert markscheme.align("polite").after is None


def test_each_new_proposal_or_new_set_of_labels_is_a_try_and_a_useless_one_is_not_saved(folder, team):
    proposal = team()
    before = files(folder)
    proposal["wording"] = "It is very polite."
    assert (folder.cli("align", "polite", "--apply").code, files(folder)) == (3, before)
    proposal["decision"] = "keep"
    assert markscheme.align("polite", again=True).after is None
    proposal |= {"decision": "reword", "wording": BETTER}
    results = [markscheme.align("polite", again=True), markscheme.align("polite")]
    assert [(item.tries, item.change.p_needed) for item in results] == [(2, pytest.approx(0.05 / 6))] * 2
    team(count=66)
    assert markscheme.align("polite").tries == 3


EXAMPLES = {"good_examples": ["Glad to help."], "bad_examples": ["No."]}
SCORES = [{"name": "facts", "instruction": "True."}, {"name": "tone", "instruction": "Polite."}]


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("polite", {"rubric": "Polite."}, {"spec": {"definition": BETTER, **EXAMPLES}, "scale": "five_star"}),
        ("polite", {"rubric": "Polite.", "steps": ["Read."]}, {"rubric": BETTER, "steps": ["Read."]}),
        (
            "polite",
            {"spec": {"definition": "Polite.", "bad_examples": "Go."}, "scale": "five_star"},
            {"spec": {"definition": BETTER, **EXAMPLES, "bad_examples": ["Go.", "No."]}, "scale": "five_star"},
        ),
        ("polite.tone", {"scores": SCORES}, {"scores": [SCORES[0], {"name": "tone", "instruction": BETTER}]}),
    ],
)
def test_a_rubric_keeps_its_scale_and_its_other_settings(folder, team, name, before, after):
    team(json.dumps(before), labels=(5, 1), name=name).update(good_example="Glad to help.", bad_example="No.")
    result = markscheme.align(name, apply=True)
    assert (result.change.metric, result.change.after, result.applied, saved(folder)) == ("mae", 0, True, after)


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        ({"count": 38}, "needs at least 50. Label 12 more"),
        ({"labels": ("pass", "pass")}, "are the same"),
        ({"grader": "check: equals"}, "not a criterion or a rubric"),
        ({"grader": "judge_prompt: '{{ answer }}'"}, "its own `judge_prompt`"),
    ],
)
def test_what_cannot_be_aligned_is_refused_before_any_call(folder, server, team, setup, cause):
    team(**setup)
    ran = folder.cli("align", "polite")
    assert (ran.code, cause in ran.err, server.received) == (2, True, []), ran


def test_a_proposal_that_cannot_be_read_is_an_error(folder, team):
    team()["wording"] = None
    assert "gave no proposal" in folder.cli("align", "polite").err


def test_passing_everything_or_leaving_hard_answers_unscored_is_no_gain():
    cases = [(f"c{n}", n >= 10) for n in range(200)]
    old = [labelled(case, good, right=n % 5 > 0) for n, (case, good) in enumerate(cases)]
    lenient = judge_change(
        [(c, row, labelled(c, good, good)) for (c, good), row in zip(cases, old, strict=True)], None, 1
    )
    assert (lenient.before, lenient.after, lenient.p < 0.001, lenient.recommended) == (0.8, 0.95, True, False)
    silent = judge_change([(row.case, row, None if row.gap else row) for row in old], None, 1)
    assert (silent.delta, silent.unscored, silent.recommended) == (0, 40, False)


def test_many_labels_of_one_case_are_not_independent_evidence():
    rows = [(f"c{n % 3}", labelled("c", n < 30, n % 2 > 0), labelled("c", n < 30, True)) for n in range(60)]
    assert judge_change(rows, None, 1).p == 1 / 8


def test_the_levels_of_any_number_of_tries_add_up_to_less_than_five_percent():
    assert 0.049 < sum(map(p_needed, range(1, 10_000))) < 0.05


@pytest.mark.slow
def test_in_simulation_it_rarely_recommends_no_gain_and_usually_finds_ten_points():
    assert recommended_share(0.8, 0.8, tries=5, trials=400) <= 0.05
    assert recommended_share(0.8, 0.9, tries=1, trials=1000) >= 0.8


@pytest.mark.parametrize("command", [["calibrate"], ["align", "polite", "--apply"]])
def test_a_budget_stops_the_command_with_nothing_saved_and_no_call_is_paid_twice(folder, server, team, command):
    team()
    path = folder.path / "markscheme.yaml"
    model = server.model()["model"]
    assert "`prices:" in folder.cli(*command, "--budget", "1").err
    assert server.received == []

    path.write_text(path.read_text() + f"prices: {{'{model}': {{input: 1000, output: 0}}}}\n")  # $0.10 a call
    before = files(folder)
    stopped = folder.cli(*command, "--budget", "1", "--concurrency", "1")
    assert (stopped.code, "budget" in stopped.err, files(folder)) == (2, True, before)
    assert 0 < len(server.received) <= 11

    assert folder.cli(*command).code == 0
    with_a_stop = len(server.received)
    path.write_bytes(before["markscheme.yaml"])
    assert folder.cli(*command, "--db", "other.db").code == 0
    assert len(server.received) == 2 * with_a_stop
