"""Several evals in one command."""

import json
import re
from xml.etree import ElementTree

import pytest

CASES = [{"id": f"c{n}", "input": f"q{n}", "expected": f"q{n}"} for n in range(4)]


@pytest.fixture
def write(folder, server):
    server.reply = lambda request: "no" if request.model == "wrong" else request.user

    def write(path, model, **more):
        variants = {"v": server.model(model, price={"input": 10_000, "output": 0})}
        settings = {"cases": CASES, "variants": variants, "graders": {"same": {"check": "equals"}}}
        folder.write(path, json.dumps(settings | {"gate": {"metrics": {"pass_rate": {"min": 0.5}}}} | more, indent=1))

    write("evals/billing/markscheme.yaml", "right")
    write("evals/search/markscheme.yaml", "wrong")
    folder.write("evals/search/prompts.yaml", "cases: not an eval")
    return write


def verdicts(ran):
    return ran.code, {item["path"]: item["verdict"] for item in ran.json["evals"]}


def test_a_folder_of_evals_has_one_summary_and_the_worst_status(folder, write, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    ran = folder.cli("run", "evals")
    summary = (folder.path / "summary.md").read_text("utf-8")
    assert (ran.code, "2 evals: regressed" in ran.out, summary.count("2 evals: regressed")) == (1, True, 1)
    assert "| evals/billing/markscheme.yaml | ok |" in summary
    junit = ElementTree.fromstring(folder.cli("report", "--eval", "evals", "--format", "junit").out)
    assert (junit.get("tests"), junit.get("failures")) == ("10", "5")
    assert folder.cli("run", "evals", "--dry-run", "--json").json["attempts"] == 8


def test_an_eval_that_cannot_be_read_is_an_error_and_the_others_run(folder, write):
    folder.write("evals/broken.yaml", "cases: [\nvariants: {}")
    assert verdicts(folder.cli("run", "evals/broken.yaml", "evals/billing", "--json")) == (
        2,
        {"evals/broken.yaml": "error", "evals/billing/markscheme.yaml": "ok"},
    )
    assert len(folder.cli("run", "evals", "--json").json["evals"]) == 3


def test_one_budget_covers_them_all(folder, write, server):
    write("evals/search/markscheme.yaml", "other")
    ran = folder.cli("run", "evals", "--budget", 6.5, "--concurrency", 1, "--json")  # a call costs $1
    assert (ran.code, list(verdicts(ran)[1].values())) == (3, ["ok", "inconclusive"])
    assert 4 < len(server.received) <= 6


def test_an_eval_without_the_chosen_tag_is_left_out(folder, write):
    write("evals/billing/markscheme.yaml", "right", cases=[CASES[0] | {"tags": ["smoke"]}])
    assert verdicts(folder.cli("run", "evals", "--tag", "smoke", "--json")) == (
        0,
        {"evals/billing/markscheme.yaml": "ok"},
    )
    assert folder.cli("run", "evals", "--tag", "smokey").code == 2


def test_evals_of_one_name_cannot_share_a_store(folder, write):
    ran = folder.cli("run", "evals", "--db", "all.db")
    assert (ran.code, "Give each a `name`" in ran.err) == (2, True)


def test_a_folder_has_a_baseline_file_for_each_eval_and_variant(folder, write, server):
    write("evals/search/markscheme.yaml", "x", variants={name: server.model(name) for name in ("a", "b/c")}, gate={})
    (folder.path / "kept").mkdir()
    assert folder.cli("run", "evals", "--baseline", "kept").code == 2
    assert folder.cli("run", "evals", "--save-baseline", "kept").code == 0
    assert len(list((folder.path / "kept").iterdir())) == 3
    server.reply = lambda request: "no" if request.model == "b/c" else request.user
    ran = folder.cli("run", "evals", "--baseline", "kept", "--fresh", "--json")
    compared = [
        (item["baseline"], item["candidate"], item["verdict"]) for item in ran.json["evals"][1]["result"]["comparisons"]
    ]
    assert (ran.code, compared) == (1, [("a", "a", "ok"), ("b/c", "b/c", "regressed")])
    assert 'tests="2" failures="1"' in folder.cli("report", "--eval", "evals/search", "--format", "junit").out
    again = folder.cli("report", "--eval", "evals/search", "--format", "summary").out
    assert re.findall(r"^\W*(\S+) \S* ?→ ", again, re.MULTILINE) == ["a", "b/c"], again
