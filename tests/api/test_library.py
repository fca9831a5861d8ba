"""The Python API, the pytest helper, and starting out."""

import asyncio
import subprocess
import sys

import pytest

import markscheme
from markscheme.testing import assert_no_regression


@pytest.fixture
def started(folder):
    assert folder.cli("init").code == 0
    return folder


def test_init_writes_an_eval_that_runs_at_once_and_never_overwrites(started):
    ran = started.cli("run")
    assert (ran.code, "Newly passing (1): postage." in ran.out) == (0, True)
    assert started.cli("lint").out == "No findings.\n"
    mine = started.write("cases.jsonl", "mine")
    assert (started.cli("init").code, mine.read_text()) == (2, "mine")


def test_a_folder_with_no_eval_file_says_how_to_start_and_is_left_empty(folder):
    for command in ("run", "runs", "review", "report", "lint"):
        ran = folder.cli(command)
        assert (ran.code, "markscheme init" in ran.err) == (2, True)
    assert list(folder.path.iterdir()) == []


def test_run_works_from_plain_code_from_async_code_and_inside_a_running_loop(started):
    async def notebook():
        return markscheme.run(), await markscheme.run_async(started.path / "markscheme.yaml")

    results = [markscheme.run(markscheme.Project(started.path)), *asyncio.run(notebook())]
    assert [result.runs[1].metrics["pass_rate"].value for result in results] == [1, 1, 1]
    assert [run.variant for run in markscheme.runs(limit=3)] == ["candidate", "current", "candidate"]


def test_an_error_reaches_the_caller_inside_a_running_loop(started):
    async def notebook():
        markscheme.run(variants="none")

    with pytest.raises(markscheme.NotFound, match="no variant `none`"):
        asyncio.run(notebook())


def test_a_long_lived_project_sees_edits_to_the_users_code(started):
    project, code = markscheme.Project(), started.path / "helpdesk.py"
    assert markscheme.run(project).verdict == "ok"
    code.write_text(code.read_text("utf-8") + "\n\ndef candidate(question):\n    return 'No.'\n", "utf-8")
    assert markscheme.run(project).verdict == "regressed"


def test_what_the_users_code_prints_stays_out_of_the_json(folder):
    folder.write("noisy.py", "print('loading')\n\ndef answer(text):\n    print('working')\n    return text\n")
    folder.eval(2, variants={"noisy": {"python": "noisy:answer"}}, graders={"exact": {"check": "equals"}})
    ran = folder.cli("run", "--json")
    assert (ran.json["verdict"], "working" in ran.err) == ("ok", True)


def test_the_pytest_helper_fails_with_the_comparisons_table(started):
    assert assert_no_regression().verdict == "ok"
    started.eval(
        variants={"old": {"python": "helpdesk:candidate"}, "new": {"python": "helpdesk:current"}},
        graders={"fact": {"check": "contains"}},
    )
    with pytest.raises(AssertionError, match=r"(?s)regressed: 1 case broke.*pass_rate +1\.000 +0\.833 +-0\.167"):
        assert_no_regression("markscheme.yaml")


def test_add_appends_a_typed_or_a_logged_case(started):
    before = (started.path / "cases.jsonl").read_bytes()
    started.jsonl("log.jsonl", [{"id": 7, "input": "有现货吗？", "answer": "不知道", "latency_ms": 3}])
    assert started.cli("add", "--input", "Open on Sunday?", "--expected", "9:00", "--tag", "incident").code == 0
    assert started.cli("add", "--from", "log.jsonl", "--id", "7", "--expected", "有", "--tag", "incident").code == 0
    assert (started.path / "cases.jsonl").read_bytes().startswith(before)
    markscheme.run(tags="incident")
    added = [(line["input"], line["expected"]) for line in started.lines("current").values()]
    assert added == [("Open on Sunday?", "9:00"), ("有现货吗？", "有")]
    assert started.cli("add", "--from", "log.jsonl", "--id", "7").code == 2
    assert "no row with the id `8`" in started.cli("add", "--from", "log.jsonl", "--id", "8").err


@pytest.mark.parametrize("args", [["run"], ["run", "--json"]])
def test_a_reader_that_closes_the_pipe_does_not_change_the_exit_status(started, args):
    with started.spawn(*args) as process:
        process.stdout.close()
        assert ("Traceback" in process.stderr.read(), process.wait()) == (False, 0)


def test_every_public_name_can_be_imported():
    assert [name for name in markscheme.__all__ if getattr(markscheme, name).__name__ != name] == []


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "markscheme", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in imports}
    assert "typer" in loaded
    assert not loaded & {"numpy", "pydantic", "sqlalchemy", "openai", "jinja2", "fastapi"}
