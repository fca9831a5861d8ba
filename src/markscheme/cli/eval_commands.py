"""The commands for writing an eval."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import markscheme
from markscheme.cli.common import Db, Eval, Json, Out, checked, print_json, screen, users_code, write

Rules = Annotated[list[str] | None, typer.Option(metavar="RULE", help="A criterion of this case. Repeatable.")]


def init(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write it.")] = Path(),
    agent: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="Your function that takes an input and answers it.")
    ] = None,
) -> None:
    """Write an eval of your own agent, or a small example that runs at once."""
    from markscheme.importers.agents import find_agents

    found = [] if agent or not folder.is_dir() else find_agents(folder)
    can_ask = sys.stdin.isatty() and sys.stdout.isatty()
    if found and can_ask:
        agent = _chosen_agent(found)
    names = ", ".join(str(folder / path.name) for path in markscheme.init(folder, agent=agent))
    where = "" if folder == Path() else f" {shlex.quote(str(folder))}"

    shown = screen()
    shown.line(f"Wrote {names}.")
    if agent:
        shown.line(f"Put your own cases in {folder / 'cases.jsonl'}, and commit. After each edit of your agent, run:")
        shown.line(f"markscheme run{where} --baseline git:HEAD", indent=2, whole=True)
        return
    shown.line(f"Now try: markscheme run{where}")
    if found and not can_ask:
        shown.line(
            f"To test your own agent instead, delete those files and run: markscheme init{where} --agent {found[0]}"
        )


def _chosen_agent(found: list[str]) -> str | None:
    shown = screen()
    shown.line("Which function is your agent?")
    for number, name in enumerate(found, 1):
        shown.line(f"{number}  {name}", indent=2)
    shown.line("0  None of these: write a small example", indent=2)
    choices = {str(number): name for number, name in enumerate([None, *found])}
    answer = typer.prompt("A number, or MODULE:FUNCTION", default="1").strip()
    return choices.get(answer, answer)


def lint(
    file: Annotated[Path | None, typer.Argument(metavar="EVAL", help="The eval file, or its folder.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if there is any finding.")] = False,
    as_json: Json = False,
    eval: Eval = None,
) -> None:
    """Check the eval file, and how its criteria are written. No model is called."""
    from markscheme.core.text import counted
    from markscheme.reports.terminal import text

    with users_code():
        findings = markscheme.lint(file or eval)
    if as_json:
        print_json(findings)
    else:
        shown = screen()
        for item in findings:
            about = " ".join(filter(None, (item.case, item.grader)))
            shown.line(
                text(f"{item.where}: ", "bold"),
                f"{about}: " if about else "",
                item.message,
                text(f" [{item.rule}]", "dim"),
            )
            shown.line(text("Fix: ", "green"), item.fix, indent=2)
        shown.line(f"\n{counted(len(findings), 'finding')}." if findings else "No findings.")
    raise typer.Exit(1 if strict and findings else 0)


def judge_prompt(
    grader: Annotated[str, typer.Argument(metavar="GRADER", help="A rubric, or another judged grader.")],
    case: Annotated[str | None, typer.Option(metavar="ID", help="Print the exact messages for this case.")] = None,
    test: Annotated[bool, typer.Option("--test", help="Judge that case's answer. Nothing is saved.")] = False,
    run: Annotated[str | None, typer.Option(metavar="RUN", help="Whose answer. The default is the latest.")] = None,
    answer: Annotated[str | None, typer.Option(metavar="TEXT", help="An answer in place of a stored one.")] = None,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Show a judge's prompt, or try it on one answer."""
    from markscheme.reports.terminal import inert, text

    with users_code():
        project = markscheme.Project(eval, db)
        found = markscheme.judge_prompt(grader, case=case, run=run, answer=answer, test=test, project=project)
    if as_json:
        print_json(found)
    elif case is None:
        write([inert(found.judge_prompt or found.system_prompt + "\n")], None)
    else:
        for message in (message for request in found.requests for message in request):
            write([f"--- {message['role']} ---\n", inert(message["content"]), "\n\n"], None)
        for item in found.judgments:
            parts = [item.verdict, None if item.score is None else f"score {item.score:.4g}", item.method]
            said = f"pending ({item.problem})" if item.outcome == "pending" else ", ".join(filter(None, parts))
            screen().line(text(f"{item.grader}: {said}", "bold"), f"\n{item.reason}")
        for note in found.notes:
            screen().line(f"Note: {note}")
    raise typer.Exit(3 if any(item.outcome == "pending" for item in found.judgments) else 0)


def add(
    text: Annotated[str | None, typer.Argument(metavar="INPUT", help="The case's input; the same as --input.")] = None,
    input: Annotated[str | None, typer.Option(metavar="TEXT", help="The case's input.")] = None,
    id: Annotated[str | None, typer.Option("--id", metavar="ID", help="Its id. One is made up if need be.")] = None,
    expected: Annotated[str | None, typer.Option(metavar="TEXT", help="Text, or a JSON object or list.")] = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A tag. Repeatable.")] = None,
    must: Rules = None,
    must_not: Rules = None,
    states: Rules = None,
    log: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="Start from the row with this --id in a log."),
    ] = None,
    keep_personal_data: Annotated[bool, typer.Option("--keep-personal-data", help="Mask nothing of the log.")] = False,
    eval: Eval = None,
) -> None:
    """Append a case to the suite, typed or taken from a logged answer."""
    if (text is None) == (input is None) and (text is not None or log is None):
        raise markscheme.MarkschemeError('Give the input once: markscheme add --input "..."')
    given = {"id": id, "input": input if text is None else text, "expected": _structured(expected), "tags": tag}
    given |= {"must": must, "must_not": must_not, "states": states}
    with users_code():
        case = markscheme.add(
            {key: value for key, value in given.items() if value is not None},
            log=log,
            keep_personal_data=keep_personal_data,
            project=eval,
        )
    screen().line(f"Added the case {case.id}.")


def _structured(text: str | None) -> Any:
    from markscheme.core.jsontext import loads

    try:
        return loads(text) if text and text.lstrip().startswith(("{", "[")) else text
    except ValueError:
        return text


def schema(out: Out = None) -> None:
    """Print the eval file's JSON Schema, for completion in an editor."""
    from markscheme.spec.eval_schema import eval_schema

    write([json.dumps(eval_schema(), indent=1, ensure_ascii=False), "\n"], checked(out, markscheme.Project()))
