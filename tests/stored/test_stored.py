"""What an earlier release stored opens whole. Each numbered folder was written by one version: never rewrite it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import markscheme


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name)
def expected(request, folder):
    shutil.copytree(request.param, folder.path, dirs_exist_ok=True)
    return json.loads((folder.path / "expected.json").read_text("utf-8"))


def holds(found, wanted):
    """A later release may add fields."""
    if isinstance(wanted, dict):
        return all(key in found and holds(found[key], value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(holds, found, wanted))
    return found == (pytest.approx(wanted) if isinstance(wanted, float) else wanted)


def read(run, project):
    metrics = {name: metric.value for name, metric in run.metrics.items()}
    lines = list(markscheme.export(run.id, project=project))
    return {"variant": run.variant, "cases": run.cases, "metrics": metrics, "export": lines}


def share_the_label(expected):
    """Both sides gave one answer to `refund`. Before 0.3.0, its label counted only in the run where it was given."""
    labelled, other = (expected["runs"][id] for id in expected["compared"])
    assert labelled["export"][1]["answer"] == other["export"][1]["answer"]
    if other["export"][1]["verdict"] == "pass":
        return
    other["export"][1]["judgments"]["kind"] = labelled["export"][1]["judgments"]["kind"]
    other["export"][1]["verdict"] = "pass"
    other["cases"] = {"pass": 1, "fail": 1, "pending": 1}
    other["metrics"]["pass_rate"] = 0.5


def test_the_store_has_every_run_review_pin_retry_and_draw(expected):
    project = markscheme.Project(db="store.db")
    share_the_label(expected)
    assert holds({run.id: read(run, project) for run in markscheme.runs(project)}, expected["runs"])
    assert markscheme.baseline(project=project).id == expected["pinned"]
    (compared,) = markscheme.compare(*expected["compared"], project=project).comparisons
    assert compared.retries.broke == ["007"]
    assert holds(compared.model_dump()["preferences"], expected.get("preferences", {}))
    queue = markscheme.blind_queue(project=project)
    assert queue.done + queue.waiting == 4


def count_calls():
    with closing(sqlite3.connect("store.db")) as db:
        return db.execute("SELECT count(*) FROM calls").fetchone()[0]


def test_the_stores_calls_are_kept_its_reviews_still_count_and_its_baseline_is_still_comparable(expected):
    project = markscheme.Project(db="store.db")
    stored_calls = count_calls()
    markscheme.runs(project)  # opens the store, and so migrates it
    assert count_calls() == stored_calls
    result = markscheme.run(project, variants="full", limit=2)
    assert (result.verdict, result.comparisons[0].paired) == ("ok", 2)
    assert result.runs[1].metrics["语气"].value == 3  # the judge gives 4, and a review gave one answer 2


def test_the_baseline_file_opens_whole_in_an_empty_store(expected):
    project = markscheme.Project(db="empty.db")
    assert holds(
        read(markscheme.baseline("baseline.jsonl", project=project), project), expected["runs"][expected["pinned"]]
    )


def test_the_baseline_files_spares_are_still_used(expected):
    project = markscheme.Project(db="empty.db")
    result = markscheme.run(project, variants="curt", baseline="baseline.jsonl")
    with sqlite3.connect("empty.db") as db:
        ((samples,),) = db.execute("SELECT max(sample) FROM attempts WHERE run = ?", [result.runs[0].id])
    assert (result.verdict, samples) == ("regressed", 1 + expected.get("spares", 0))


@pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("*/labels.jsonl")), ids=lambda p: p.parent.name)
def test_the_labels_file_opens_whole_in_an_empty_store(release, folder):
    shutil.copytree(release.parent, folder.path, dirs_exist_ok=True)
    eval_text = (folder.path / "markscheme.yaml").read_text("utf-8")
    if "labels:" not in eval_text:
        folder.write("markscheme.yaml", eval_text + "labels: labels.jsonl\n")
    project = markscheme.Project(db="empty.db")

    (run,) = markscheme.run(project, variants="full").runs
    first, second, _ = markscheme.export(run.id, project=project)
    assert (first["judgments"]["语气"]["score"], second["judgments"]["kind"]["score"]) == (2, 1)
    measured = {item.grader: item.labels for item in markscheme.calibrate(project=project)}
    assert (measured["语气"], measured["fuller"]) == (1, 1)

    assert (folder.path / "labels.jsonl").read_bytes() == release.read_bytes()
    with closing(sqlite3.connect("empty.db")) as db:
        assert db.execute("SELECT count(*) FROM labels").fetchone()[0] == len(release.read_bytes().splitlines())
