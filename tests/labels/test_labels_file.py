"""The eval's labels file: what is written to it, and what a clone with only that file can do."""

import json
import shutil
import subprocess

import pytest
from folders import REPO, Folder
from model_server import verdict

import markscheme


def lenient(request):
    return verdict("unsatisfied" if json.loads(request.user)["answer"].startswith("bad") else "satisfied")


def write_eval(folder, server, rule="It is polite.", count=8, **settings):
    """Odd cases have bad answers."""
    server.reply = lenient
    answers = {f"c{n}": f"{'bad' if n % 2 else 'good'} 答案 {n}" for n in range(count)}
    settings = {"variants": {"main": folder.recorded("main", answers)}, "labels": "labels.jsonl", **settings}
    folder.eval(count, judge=server.model(), graders={"polite": {"must": rule}}, **settings)


def label(case, word, reviewer="a", run="main", project=None):
    return markscheme.review(run, case, "polite", word, reviewer=reviewer, reason="Read twice.", project=project)


def rows(folder):
    return [json.loads(line) for line in (folder.path / "labels.jsonl").read_text("utf-8").splitlines()]


def forget_store(folder):
    shutil.rmtree(folder.path / ".markscheme")


def git(where, *words):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *who, *map(str, words)], cwd=where, check=True, capture_output=True)


def test_two_clones_merge_their_labels_and_a_third_calibrates_on_all_of_them(folder, server):
    origin, one, two, three = (folder.path / name for name in ("origin", "one", "two", "three"))
    write_eval(Folder(origin), server)
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Add the eval"]):
        git(origin, *words)
    for clone, labels in ((one, {"c0": "pass", "c1": "fail"}), (two, {"c2": "fail", "c3": "fail", "c4": "pass"})):
        git(folder.path, "clone", origin, clone)
        markscheme.run(clone)
        for case, word in labels.items():
            label(case, word, clone.name, project=clone)
        git(clone, "add", ".")
        git(clone, "commit", "-m", "Add labels")
    git(one, "pull", "--no-rebase", "--no-edit", two, "main")
    git(folder.path, "clone", one, three)
    (three / "main.jsonl").unlink()
    (found,) = markscheme.calibrate(project=three)
    assert (found.labels, found.statistics["accuracy"].value) == (5, 0.8)
    assert [row.case for row in found.disagreements] == ["c2"]


def test_after_a_rewording_labels_measure_the_judge_and_no_longer_overrule_it(folder, server):
    write_eval(folder, server)
    markscheme.run()
    label("c0", "fail")
    label("c1", "fail")
    forget_store(folder)
    assert markscheme.run().runs[0].metrics["polite"].value == 3 / 8
    write_eval(folder, server, "It is very polite.")
    assert markscheme.run().runs[0].metrics["polite"].value == 4 / 8
    for found in (*markscheme.calibrate(), *markscheme.calibrate("main")):
        assert (found.labels, found.older_wording, found.disagreements[0].older_wording) == (2, 2, True)
    assert "older wording of the rule: 2 labels" in folder.cli("calibrate").out


def test_one_command_moves_the_stores_reviews_into_the_file_once(folder, server):
    write_eval(folder, server, labels=None)
    markscheme.run()
    for case, word in (("c0", "pass"), ("c0", "fail"), ("c1", "fail")):
        label(case, word)
    markscheme.run()
    assert "labels: labels.jsonl" in folder.cli("review", "--save-labels").err
    write_eval(folder, server)
    assert [folder.cli("review", "--save-labels", "--json").json["added"] for _ in range(2)] == [2, 0]
    assert [(row["answer"], row["label"]) for row in rows(folder)] == [
        ("good 答案 0", "unsatisfied"),
        ("bad 答案 1", "unsatisfied"),
    ]


def test_the_reviews_of_release_0_1_move_into_the_file_and_count_in_an_empty_store(folder):
    shutil.copytree(REPO / "tests/stored/1", folder.path, dirs_exist_ok=True)
    with (folder.path / "markscheme.yaml").open("a", encoding="utf-8") as file:
        file.write("labels: labels.jsonl\n")
    assert markscheme.save_labels(markscheme.Project(db="store.db")) == len(rows(folder)) > 0
    assert markscheme.run(variants="full", limit=2).runs[0].metrics["语气"].value == 3


def test_pulled_labels_count_in_a_comparison_of_stored_runs(folder, server):
    write_eval(folder, server)
    first, second = (markscheme.run().runs[0].id for _ in range(2))
    folder.jsonl("labels.jsonl", [{"case": "c0", "grader": "polite", "label": "fail", "answer": "good 答案 0"}])
    assert [run.metrics["polite"].value for run in markscheme.compare(first, second).runs] == [3 / 8, 3 / 8]


@pytest.mark.parametrize("words", [["fail"], ["fail", "pass"]])
def test_labels_in_the_file_on_the_baselines_answers_alone_do_not_hide_a_drop(folder, server, words):
    old = folder.recorded("old", {f"c{n}": f"old {n}" for n in range(60)})
    new = folder.recorded("new", {f"c{n}": f"bad {n}" if n < 3 else f"new {n}" for n in range(60)})
    write_eval(folder, server, count=60, variants={"old": old, "new": new}, gate={"confirm": False})
    assert markscheme.run().verdict == "regressed"
    for n in range(3):
        for reviewer, word in zip("ab", words, strict=False):
            label(f"c{n}", word, reviewer, "old")
    assert "hides the judge's drop" in markscheme.compare("old", "new").comparisons[0].summary
    forget_store(folder)
    assert markscheme.run().verdict == "inconclusive"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("<<<<<<< HEAD", "labels.jsonl:1"),
        ('{"case": "c0", "graders": "polite", "label": "pass", "answer": "x"}', "`grader` is missing"),
        ('{"case": "c0", "grader": "polite", "label": "pass"}', "does not hold the `answer`"),
        ('{"case": "c0", "grader": "polite", "label": "maybe", "answer": "x"}', "labels.jsonl:1: `maybe` is not"),
    ],
)
def test_a_row_that_cannot_be_read_stops_the_command_before_any_call(folder, server, line, cause):
    write_eval(folder, server)
    folder.write("labels.jsonl", line + "\n")
    for command in ("run", "calibrate"):
        ran = folder.cli(command)
        assert (ran.code, cause in ran.err, server.received) == (2, True, []), ran
    assert markscheme.runs() == []


def test_min_kappa_passes_only_a_kappa_that_was_measured_and_is_high_enough(folder, server):
    write_eval(folder, server)
    answers = [(n, f"{'bad' if n % 2 else 'good'} {n}") for n in range(8)]
    given = [{"case": f"c{n}", "grader": "polite", "label": n in (0, 2, 4), "answer": text} for n, text in answers]
    folder.jsonl("labels.jsonl", given)  # 7 of 8 agree, and half would by chance: kappa is 0.75
    assert [folder.cli("calibrate", "--min-kappa", x).code for x in (0.75, 0.76, 60, "nan")] == [0, 1, 2, 2]
    assert "Kappa is 0.750, below the minimum of 0.8" in folder.cli("calibrate", "--min-kappa", 0.8).out
    folder.jsonl("labels.jsonl", given[1::2])
    assert folder.cli("calibrate", "--min-kappa", 0).code == 3
    folder.jsonl("labels.jsonl", given)
    forget_store(folder)
    server.reply = lambda request: verdict("unknown") if "good 6" in request.user else lenient(request)
    assert folder.cli("calibrate", "--min-kappa", 0.9).code == 3
