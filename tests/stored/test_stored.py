"""What an earlier release stored opens whole. Each numbered folder was written by one version: never rewrite it."""

import json
import shutil
import sqlite3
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


def test_the_stores_calls_and_reviews_are_still_reused_and_its_baseline_is_still_comparable(expected):
    result = markscheme.run(markscheme.Project(db="store.db"), variants="full", limit=2)
    assert (result.verdict, result.comparisons[0].paired) == ("ok", 2)
    # Each run calls a variant's `python:` model again. Every call of the judge is reused.
    assert (result.runs[1].usage.calls, result.runs[1].metrics["语气"].value) == (2, 3)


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
