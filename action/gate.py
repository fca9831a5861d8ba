"""The GitHub Action's steps: say which folders to cache, then run the gate and publish this run's result."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from comment import update_comment
from revisions import BaseNotFound, Clone

_REPORTS = {"report.html": "html", "junit.xml": "junit"}
_NO_SECRET = "markscheme-no-secret"  # markscheme sends no request that has this for its key


def given(name: str) -> str:
    return os.environ.get(f"INPUT_{name}", "").strip()


def evals() -> list[Path]:
    return [Path(line.strip()) for line in given("EVAL").splitlines() if line.strip()] or [Path()]


def folder_of(eval: Path) -> Path:
    return (eval if eval.is_dir() else eval.parent).absolute()


def name_stores() -> int:
    """The paths are Python's, since actions/cache cannot read those of Git Bash on Windows."""
    stores = []
    for eval in evals():
        stores.append(folder_of(eval) / ".markscheme")
        if eval.is_dir() and not any(eval.glob("markscheme.y*ml")):
            stores.append(folder_of(eval) / "**" / ".markscheme")
    paths = "\n".join(dict.fromkeys(map(str, stores)))
    append(os.environ["GITHUB_OUTPUT"], f"store<<END\n{paths}\nEND\n" if "\n" in paths else f"store={paths}\n")
    return 0


def main() -> int:
    token = os.environ.pop("INPUT_TOKEN", "")  # the code under test is not given it
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_text("utf-8"))
    reports = Path(tempfile.mkdtemp(prefix="markscheme-", dir=os.environ.get("RUNNER_TEMP")))
    summary = reports / "summary.md"
    step_summary = os.environ.get("GITHUB_STEP_SUMMARY")
    os.environ["GITHUB_STEP_SUMMARY"] = str(summary)  # `run` writes it
    if has_no_secrets(event):
        use_stored_replies()
    status = run_gate(event, token, reports)
    text = "### The eval did not run\n\nThe job's log has the error.\n"
    if summary.exists():
        text = summary.read_text("utf-8")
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


def has_no_secrets(event: dict[str, Any]) -> bool:
    pull_request = event.get("pull_request", {})
    ours = os.environ.get("GITHUB_REPOSITORY")
    head = pull_request.get("head", {}).get("repo") or {}
    is_fork = head["full_name"] != ours if "full_name" in head else bool(head.get("fork"))
    actors = (os.environ.get("GITHUB_ACTOR"), pull_request.get("user", {}).get("login"))
    return is_fork or "dependabot[bot]" in actors


def use_stored_replies() -> None:
    """GitHub gives such a job an empty text for each secret, with which an SDK's client cannot even be made."""
    os.environ["MARKSCHEME_NO_SECRETS"] = "1"
    for name, value in os.environ.items():
        if not value and re.search(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET)($|_)", name.upper()):
            os.environ[name] = _NO_SECRET


def run_gate(event: dict[str, Any], token: str, reports: Path) -> int:
    try:
        words = shlex.split(given("ARGS").replace("\\", "\\\\") if os.name == "nt" else given("ARGS"))
        flags = [*baseline_flags(event, token), *words]
    except BaseNotFound as error:
        print(f"::error::The base `{error}` is not in the clone, and cannot be fetched. Check `base` and `token`.")
        return 2
    except ValueError as error:
        print(f"::error::`args` cannot be read: {error}.")
        return 2
    status = subprocess.run(["markscheme", "run", *flags, "--", *evals()], check=False).returncode
    named = [word for eval in evals() for word in ("--eval", str(eval))]
    for name, format in _REPORTS.items() if status in (0, 1, 3) else ():
        subprocess.run(["markscheme", "report", *named, "--format", format, "--out", reports / name], check=False)
    return status


def baseline_flags(event: dict[str, Any], token: str) -> list[str]:
    if given("BASELINE_FILE"):
        return ["--baseline", given("BASELINE_FILE")]
    is_scheduled = os.environ.get("GITHUB_EVENT_NAME") == "schedule" or "schedule" in event
    if is_scheduled and not given("BASE"):
        # Both sides of a git baseline would call today's model, so a change in the model could not show.
        folder = folder_of(evals()[0]) / ".markscheme" / "scheduled"
        folder.mkdir(parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            print("::warning::The cache has no earlier scheduled run. This one is saved as the next one's baseline.")
        return ["--baseline", str(folder), "--save-baseline", str(folder), "--fresh"]
    return ["--baseline", f"git:{Clone(folder_of(evals()[0]), token).base(event, given('BASE'))}"]


def footer(event: dict[str, Any]) -> str:
    server, repository, run = (os.environ.get(f"GITHUB_{name}") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID"))
    commit = event["pull_request"].get("head", {}).get("sha", "the latest push")
    return f"\nFor {commit}. [The job and its reports]({server}/{repository}/actions/runs/{run})\n"


def append(path: str | None, text: str) -> None:
    if path:
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)


if __name__ == "__main__":
    sys.exit(name_stores() if sys.argv[1:] == ["stores"] else main())
