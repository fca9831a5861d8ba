import socket
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from dialects import CRITERION, EQUALS, echo_and_approve, error, in_turn, judged_answer
from model_server import verdict
from processes import ended, started

import markscheme
from markscheme.store import schema
from markscheme.store.database import Database, StoreError, parse_url, upgrade


def execute(db_url, statement):
    with Database(parse_url(db_url)).begin() as connection:
        connection.exec_driver_sql(statement)


def migrated(db_url):
    """Builds the store with the migrations, as an upgrade does. A new store is made without them."""
    if "://" not in db_url:
        Path(db_url).parent.mkdir()
    with sa.create_engine(parse_url(db_url), poolclass=sa.NullPool).begin() as connection:
        upgrade(connection)


each_origin = pytest.mark.parametrize("origin", [str, migrated], ids=["new", "migrated"])


@each_origin
def test_a_new_store_and_a_migrated_one_have_the_schema(db_url, origin):
    origin(db_url)
    with Database(parse_url(db_url)).begin() as connection:
        differences = compare_metadata(MigrationContext.configure(connection), schema.metadata)
        assert differences == []
        built = sa.inspect(connection)
        for table in schema.metadata.tables.values():  # Alembic does not compare primary keys
            assert built.get_pk_constraint(table.name)["constrained_columns"] == table.primary_key.columns.keys()
    config = Config()
    config.set_main_option("script_location", "markscheme.store:migrations")
    assert ScriptDirectory.from_config(config).get_current_head() == schema.HEAD


@each_origin
@pytest.mark.parametrize("pruned", [False, True])
def test_the_database_itself_refuses_to_change_what_is_immutable(folder, server, db_url, origin, pruned):
    origin(db_url)
    folder.eval(1, variants={"v": server.model()}, graders=EQUALS)
    markscheme.run(markscheme.Project(db=db_url))
    if pruned:
        markscheme.prune(markscheme.Project(db=db_url))
    for table, column in {
        "revisions": "body",
        "suite_cases": "revision",
        "judgments": "reason",
        "calls": "reply",
    }.items():
        changes = [f"UPDATE {table} SET {column} = ''", f"DELETE FROM {table}"]
        for change in changes + [f"TRUNCATE {table} CASCADE"] * db_url.startswith("postgres"):
            with pytest.raises(StoreError, match=f"{table} is immutable"):
                execute(db_url, change)


@pytest.mark.parametrize(
    ("version", "said"),
    [("9999", "newer markscheme"), ("ae1027a6acf", "another program"), ("0000aa", "another program")],
)
def test_a_newer_store_or_another_programs_database_is_refused(folder, db_url, version, said):
    execute(db_url, f"UPDATE alembic_version SET version_num = '{version}'")
    ran = folder.cli("runs", "--db", db_url)
    assert (ran.code, said in ran.err) == (2, True)


def test_a_teams_whole_round_works_on_one_store(folder, server, db_url):
    def reply(request):
        if request.model == "judge":
            return verdict("unsatisfied" if "no" in judged_answer(request) else "satisfied", "理由\x00")
        return f"no\x00 {request.user}" if request.model == "new" and request.user < "q8" else request.user

    server.reply = reply
    settings = {"variants": {name: server.model(name) for name in ("old", "new")}, "judge": server.model("judge")}
    folder.eval(10, graders=CRITERION, **settings)
    project = markscheme.Project(db=db_url)

    first = markscheme.run(project)
    assert (first.verdict, [run.cases["pass"] for run in first.runs]) == ("regressed", [10, 2])
    server.received.clear()
    assert (markscheme.run(project).verdict, server.received) == ("regressed", [])
    compared = markscheme.compare(first.runs[0].id[:6], "new", project=project)
    assert compared.comparisons[0].metrics["pass_rate"].delta == pytest.approx(-0.8)

    markscheme.review("new", "c0", "R1", "satisfied", reviewer="Reviewer", reason="好", project=project)
    line = next(iter(markscheme.export("new", project=project)))
    assert (line["answer"], line["verdict"], line["judgments"]["R1"]["source"]) == ("no\x00 q0", "pass", "human")

    markscheme.baseline("old", project=project)
    folder.eval(10, graders=CRITERION | EQUALS, **settings)
    assert "graded again, as the grader `same` was added" in markscheme.run(project, variants="new").runs[0].notes[-1]
    assert server.received == []  # the resamples of the first job serve again
    server.received.clear()
    (rejudged,) = markscheme.rejudge("old", project=project).runs
    assert markscheme.baseline(out="baseline.jsonl", project=project).id == rejudged.id
    assert (rejudged.metrics["same"].value, server.received) == (1, [])
    assert markscheme.run(project, variants="new").comparisons[0].baseline_run == rejudged.id

    # The file carries a run out of this store and another into it.
    elsewhere = markscheme.Project(db=str(folder.path / "elsewhere.db"))
    assert markscheme.run(elsewhere, variants="new", baseline="baseline.jsonl").verdict == "regressed"
    markscheme.baseline("new", out="other.jsonl", project=elsewhere)
    assert markscheme.compare("other.jsonl", "old", project=project).comparisons[0].metrics[
        "same"
    ].delta == pytest.approx(0.8)

    for command in (
        ["runs"],
        ["history", "R1"],
        ["export", "new", "--format", "csv"],
        ["report", "old", "new"],
        ["run", "--dry-run"],
    ):
        ran = folder.cli(*command, "--db", db_url)
        assert (ran.code, bool(ran.out)) == (0, True), ran.err
    assert not (folder.path / ".markscheme" / "store.db").exists()


def test_a_stopped_run_resumes_and_its_hint_shows_no_password(folder, server, db_url):
    server.reply = in_turn("q0", error(400), error(401))
    folder.eval(4, variants={"v": server.model()}, graders=EQUALS)
    ran = folder.cli("run", "--db", db_url, "--concurrency", 1)
    assert (ran.code, "--resume" in ran.err) == (3, True)
    assert (parse_url(db_url).password or "no password") not in ran.out + ran.err

    server.reply = echo_and_approve
    (run,) = markscheme.run(markscheme.Project(db=db_url), resume=True).runs
    assert (run.cases["pass"], run.usage.calls, run.usage.failed) == (4, 4, 2)


def test_processes_that_start_on_an_empty_store_at_once_both_succeed(folder, db_url):
    # A variant is imported just before the store is opened, so each process waits there for the other.
    code = """
import glob, os, time
open(f"ready-{os.getpid()}", "w").close()
while len(glob.glob("ready-*")) < 2:
    time.sleep(0.001)
def answer(text): return text
"""
    folder.write("agent.py", code)
    folder.eval(50, variants={"v": {"python": "agent:answer"}, "w": {"python": "agent:answer"}}, graders=EQUALS)
    command = ("run", "--db", db_url, "--baseline", "v")  # with a baseline named, no pin is looked for first
    with started(folder, *command) as one, started(folder, *command) as other:
        assert [ended(process).code for process in (one, other)] == [0, 0]
    assert [run.cases["pass"] for run in markscheme.runs(markscheme.Project(db=db_url))] == [50] * 4


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("mysql://me@127.0.0.1/x", "SQLite file or a PostgreSQL"),
        ("cases.jsonl", "not a database"),
        ("cases.jsonl/x", "cannot be made"),
    ],
)
def test_what_is_no_store_is_refused(folder, url, said):
    folder.eval(50, variants={"v": folder.recorded("v", {"c0": "q0"})}, graders=EQUALS)
    ran = folder.cli("run", "--db", url)
    assert (ran.code, said in ran.err) == (2, True)


@pytest.mark.postgres
def test_a_server_that_cannot_be_reached_is_named_without_the_password(folder):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        ran = folder.cli("runs", "--db", f"postgresql://me:opensesame@127.0.0.1:{unheard.getsockname()[1]}/evals")
    assert (ran.code, "127.0.0.1/evals" in ran.err, "opensesame" in ran.err) == (2, True, False)


@pytest.mark.parametrize("db_url", [pytest.param("postgres", marks=pytest.mark.postgres)], indirect=True)
def test_a_connection_that_the_server_dropped_does_not_stop_the_run(folder, server, db_url):
    def reply(request):
        if request.user == "q3":
            others = "datname = current_database() AND pid <> pg_backend_pid()"
            execute(db_url, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")
        return request.user

    server.reply = reply
    folder.eval(6, variants={"v": server.model()}, graders=EQUALS)
    result = markscheme.run(markscheme.Project(db=db_url), concurrency=1)
    assert (result.stopped, result.runs[0].cases["pass"], result.runs[0].usage.calls) == (None, 6, 6)


@pytest.mark.parametrize("db_url", [pytest.param("postgres", marks=pytest.mark.postgres)], indirect=True)
def test_two_evals_with_no_name_cannot_share_a_teams_store(folder, db_url):
    def run(case, **settings):
        variants = {"v": folder.recorded("log", {case: "a"})}
        folder.eval([{"id": case, "input": "q", "expected": "a"}], variants=variants, graders=EQUALS, **settings)
        return folder.cli("run", "--db", db_url)

    assert (run("one").code, run("one").code, run("other", name="other").code) == (0, 0, 0)
    refused = run("other")
    assert refused.code == 2 and "a `name` of its own" in refused.err
