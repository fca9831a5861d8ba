"""The GitHub Action's main step: fetch the base, run the gate, and publish this run's result."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from comment import update_comment

_REPORTS = {"summary.md": "summary", "report.html": "html", "junit.xml": "junit"}


def main() -> int:
    token = os.environ.pop("INPUT_TOKEN", "")  # the code under test is not given it
    step_summary = os.environ.pop("GITHUB_STEP_SUMMARY", None)  # or `run` would write the summary too
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_text("utf-8"))
    reports = Path(tempfile.mkdtemp(prefix="markscheme-", dir=os.environ.get("RUNNER_TEMP")))
    status = run_gate(event, reports)
    summary = reports / "summary.md"
    text = (
        summary.read_text("utf-8") if summary.exists() else "### The eval did not run\n\nThe job's log has the error.\n"
    )
    append(step_summary, text)
    append(os.environ.get("GITHUB_OUTPUT"), f"status={status}\nreports={reports}\n")
    if "pull_request" in event and given("COMMENT") != "false":
        try:
            update_comment(token, event["pull_request"]["number"], given("NAME") or "evals", text + footer(event))
        except (OSError, ValueError) as error:
            print(
                f"::warning::The comment was not written ({error}). It needs `pull-requests: write`, "
                "which a pull request from a fork does not get. The job's summary has the result."
            )
    return status


def given(name: str) -> str:
    return os.environ.get(f"INPUT_{name}", "").strip()


def run_gate(event: dict[str, Any], reports: Path) -> int:
    project = ["--eval", given("EVAL") or "."]
    try:
        flags = ["--baseline", given("BASELINE_FILE") or f"git:{fetch_base(event)}", *shlex.split(given("ARGS"))]
    except subprocess.CalledProcessError:
        print("::error::The base could not be fetched. Check `base`, and that actions/checkout keeps its credentials.")
        return 2
    except ValueError as error:
        print(f"::error::`args` cannot be read: {error}.")
        return 2
    status = subprocess.run(["markscheme", "run", *project, *flags], check=False).returncode
    for name, format in _REPORTS.items() if status in (0, 1, 3) else ():
        subprocess.run(["markscheme", "report", *project, "--format", format, "--out", reports / name], check=False)
    return status


def fetch_base(event: dict[str, Any]) -> str:
    """The revision to compare with. A branch stands for its merge base with HEAD, which needs the history."""
    before = event.get("before", "") if "pull_request" not in event else ""
    if revision := given("BASE") or event.get("merge_group", {}).get("base_sha") or (before.strip("0") and before):
        git("fetch", "--no-tags", "--", "origin", revision)
        return git("rev-parse", "FETCH_HEAD^{commit}")
    branch = event["pull_request"]["base"]["ref"] if "pull_request" in event else event["repository"]["default_branch"]
    deepen = ["--unshallow"] if git("rev-parse", "--is-shallow-repository") == "true" else []
    git("fetch", "--no-tags", *deepen, "origin", f"+refs/heads/{branch}:refs/remotes/origin/{branch}")
    return f"origin/{branch}..."


def git(*args: str) -> str:
    folder = Path(given("EVAL") or ".")
    cwd = folder if folder.is_dir() else folder.parent
    return subprocess.run(["git", *args], cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def footer(event: dict[str, Any]) -> str:
    server, repository, run = (os.environ.get(f"GITHUB_{name}") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID"))
    commit = event["pull_request"].get("head", {}).get("sha", "the latest push")
    return f"\nFor {commit}. [The job and its reports]({server}/{repository}/actions/runs/{run})\n"


def append(path: str | None, text: str) -> None:
    if path:
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)


if __name__ == "__main__":
    sys.exit(main())
