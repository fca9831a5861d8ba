"""A store that is used every day: pruned, cached between CI jobs, read-only, or damaged."""

import base64
import os
import shutil
import subprocess
import sys

import pytest
import sqlalchemy as sa
from dialects import CRITERION, EQUALS, echo_and_approve
from folders import REPO

import markscheme as ms
from markscheme.store.database import Database, parse_url


def scalar(db_url, query):
    return Database(parse_url(db_url)).scalar(sa.text(query))


def prompted(folder, server, word, **settings):
    variants = {"v": server.model(system=word)}
    folder.eval(3, **{"variants": variants, "judge": server.model("judge"), "graders": CRITERION} | settings)


def test_prune_keeps_pins_labels_baselines_and_the_calls_that_kept_runs_reused(folder, server, db_url):
    server.reply, project, ids = echo_and_approve, ms.Project(db=db_url), []
    for word in ("a", "labelled", "pinned", "b", "baseline", "a"):
        prompted(folder, server, word)
        ids.append(ms.run(project, baseline=ids[4] if len(ids) == 5 else None).runs[-1].id)
    ms.review(ids[1], "c0", "R1", "unsatisfied", reviewer="A", reason="No.", project=project)
    ms.baseline(ids[2], project=project)
    assert ms.prune(project).runs == []  # none is 30 days old

    before = scalar(db_url, "SELECT count(*) FROM calls")
    dry = folder.cli("prune", "--keep", 1, "--dry-run", "--db", db_url)
    assert (dry.out, len(ms.runs(project))) == ("Would remove 2 runs and 3 stored calls, and keep 4 runs.\n", 6)
    pruned = folder.cli("prune", "--keep", 1, "--json", "--db", db_url).json
    assert (pruned["runs"], pruned["calls"]) == ([ids[3], ids[0]], 3)  # the first run's calls serve the last
    assert scalar(db_url, "SELECT count(*) FROM calls") == before - 3
    assert scalar(db_url, "SELECT count(DISTINCT run) FROM judgments") == 4
    assert next(iter(ms.export(ids[1], project=project)))["judgments"]["R1"]["source"] == "human"
    server.received.clear()
    assert (ms.run(project).verdict, server.received) == ("ok", [])


def test_prune_keeps_every_turn_of_a_reused_conversation(folder, server):
    server.reply = lambda request: request.user
    cases = [{"id": "c", "input": "a", "more": ["b", "c"], "expected": "c"}]
    folder.eval(cases, variants={"v": server.model()}, graders=EQUALS, conversation={"turns_from": "more"})
    for _ in range(3):
        ms.run()
        assert ms.prune(older_than=0).calls == 0
    assert (len(server.received), len(ms.runs())) == (3, 1)


def test_prune_frees_the_cases_and_images_of_removed_runs(folder, db_url):
    project = ms.Project(db=db_url)
    for letter in "ab":
        urls = ("data:image/png;base64," + base64.b64encode(text.encode() * 99).decode() for text in (letter, "z"))
        images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        cases = [{"id": "c", "input": images, "expected": "x"}, {"id": "same", "input": "q", "expected": "x"}]
        folder.eval(cases, variants={"v": folder.recorded("v", {"c": "x", "same": "x"})}, graders=EQUALS)
        ms.run(project)
    ms.prune(project, keep=1)
    counts = [
        scalar(db_url, f"SELECT count(*) FROM revisions WHERE kind = '{kind}'") for kind in ("suite", "case", "media")
    ]
    assert (counts, next(iter(ms.export("v", project=project)))["input"]) == ([1, 2, 2], images)


def test_prune_leaves_the_runs_of_other_evals(folder, db_url):
    project = ms.Project(db=db_url)
    for name in ("other", "other", "ours", "ours"):
        folder.eval(1, name=name, variants={"v": folder.recorded("v", {"c0": "q0"})}, graders=EQUALS)
        ms.run(project)
    assert (len(ms.prune(project, keep=1).runs), scalar(db_url, "SELECT count(*) FROM runs")) == (1, 3)


@pytest.mark.parametrize("flags", [(), ("--db", "elsewhere/s.db")])
@pytest.mark.parametrize("mistake", ["cases: [", "cases: missing.jsonl"])
def test_after_a_run_that_exits_2_there_is_no_report_of_an_earlier_one(folder, mistake, flags):
    folder.eval(1, name="e", variants={"v": folder.recorded("v", {"c0": "q0"})}, graders=EQUALS)
    good = (folder.path / "markscheme.yaml").read_text()
    folder.cli("run", *flags)
    if flags:  # a job that keeps only the store
        shutil.rmtree(folder.path / ".markscheme")
    folder.write("markscheme.yaml", f"name: e\n{mistake}")
    assert folder.cli("run", *flags).code == 2
    folder.write("markscheme.yaml", good)
    ran = folder.cli("report", "--out", "r.html", *flags)
    assert (ran.code, "it has no report" in ran.err, (folder.path / "r.html").exists()) == (2, True, False)
    assert folder.cli("report", "v", *flags).code == 0
    folder.cli("run", *flags)
    assert folder.cli("report", *flags).code == 0


def test_in_a_shared_store_a_job_reports_its_own_run(folder, db_url):
    ids = []
    for job in ("ours", "theirs"):
        folder.write(f"{job}/markscheme.yaml", "{name: e, cases: c.jsonl, variants: {v: {python: 'builtins:str'}}}")
        folder.jsonl(f"{job}/c.jsonl", [{"id": "c", "input": "q", "graders": {"g": {"check": "length", "max": 5}}}])
        ids.append(ms.run(ms.Project(job, db_url)).runs[0].id)
    report = ms.report(project=ms.Project("ours", db_url))
    assert [id in report for id in ids] == [True, False]


def test_a_store_emptied_to_0_bytes_is_refused(folder):
    folder.eval(1, variants={"v": folder.recorded("v", {"c0": "q0"})}, graders=EQUALS)
    file = folder.write(".markscheme/store.db", "")
    for command in ("run", "runs", "baseline"):
        ran = folder.cli(command)
        assert (ran.code, "0 bytes" in ran.err, file.stat().st_size) == (2, True, 0)
    file.unlink()
    assert folder.cli("run").code == 0


def without_write_access(folder, *args):
    """Root may write anywhere, unless it gives up that right."""
    drop = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if drop and not shutil.which("setpriv"):
        pytest.skip("as root, this needs the program setpriv")
    command = [*drop, sys.executable, "-m", "markscheme", *args]
    return subprocess.run(command, cwd=folder.path, capture_output=True, text=True)


@pytest.mark.parametrize("release", [None, "1"])
def test_a_store_in_a_read_only_folder_can_be_read_and_is_not_run_into(folder, release):
    store = folder.path / "kept" / "store.db"
    if release:
        shutil.copytree(REPO / "tests" / "stored" / release, store.parent)
    else:
        folder.write("kept/markscheme.yaml", "{cases: c.jsonl, variants: {v: {python: 'builtins:str'}}}")
        folder.jsonl("kept/c.jsonl", [{"id": "c", "input": "q", "graders": {"g": {"check": "length", "max": 5}}}])
        ms.run(project := ms.Project("kept", str(store)))  # while it is open, its newest commits are in the log
        assert project and store.with_name("store.db-wal").stat().st_size
    store.parent.chmod(0o555)
    before, flags = store.read_bytes(), ("--eval", "kept", "--db", str(store))
    reported, ran = (without_write_access(folder, command, *flags) for command in ("report", "run"))
    store.parent.chmod(0o755)
    assert (reported.returncode, "pass_rate" in reported.stdout.replace("\\", "")) == (0, True), reported.stderr
    assert (ran.returncode, "is read-only" in ran.stderr, store.read_bytes() == before) == (2, True, True), ran.stderr
