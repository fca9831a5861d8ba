"""The commands under `import`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from markscheme.cli.common import Json, print_json, screen

Folder = Annotated[Path, typer.Option("--out", metavar="FOLDER", help="Where to write the eval.")]


def promptfoo(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="promptfooconfig.yaml, or its folder.")],
    out: Folder,
    as_json: Json = False,
) -> None:
    """Write an eval from a promptfoo suite. None of its code is run."""
    from markscheme.api.evals.import_promptfoo import import_promptfoo
    from markscheme.core.text import counted, listed

    result = import_promptfoo(file, out)
    if as_json:
        print_json(result)
        return
    places: dict[str, list[str]] = {}
    for remark in result.not_converted:
        places.setdefault(remark.message, []).append(remark.where)
    made = f"Made {counted(len(result.variants), 'variant')} and {counted(result.cases, 'case')}."
    lines = [f"{made} Converted {result.converted:,} of {counted(result.assertions, 'assertion')}."]
    lines += [f"- {listed(where)}: {message}" for message, where in places.items()]
    lines.append(f"Wrote {listed([str(out / path.relative_to(out.absolute())) for path in result.files], 10)}.")
    if result.needs_javascript:
        lines.append('Its JavaScript needs an extra. In markscheme\'s folder: pip install ".[javascript]"')
    screen().line("\n".join([*lines, f"Now try: markscheme run {shlex.quote(str(out))} --dry-run"]))


def logs(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Chat logs, a data set or spans, as JSON or JSONL.")],
    out: Folder,
    sample: Annotated[int | None, typer.Option(metavar="N", help="Keep this many cases, drawn at random.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed draws the same sample.")] = 0,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The file's text encoding.")] = "utf-8",
    as_json: Json = False,
) -> None:
    """Write an eval from a log, with its answers as the variant `logged`."""
    from markscheme.api.evals.import_logs import describe_skipped, import_logs
    from markscheme.core.text import counted

    result = import_logs(file, out, sample=sample, seed=seed, encoding=encoding)
    if as_json:
        print_json(result)
        return
    lines = [f"Read {counted(result.records, 'record')} and made {counted(result.cases, 'case')}."]
    if result.duplicates:
        lines.append(f"Removed {counted(result.duplicates, 'duplicate')}. The first answer to each question was kept.")
    if result.not_sampled:
        lines.append(f"Left {counted(result.not_sampled, 'case')} out of the sample (seed {seed}).")
    lines += map(describe_skipped, result.skipped)
    if result.answered_with_expected:
        cases = counted(result.answered_with_expected, "case")
        lines.append(f"{cases} had no answer in the file, so `logged` gives the expected answer there.")
    lines.append(f"Wrote {', '.join(str(out / path.name) for path in result.files)}.")
    screen().line("\n".join([*lines, f"Now try: markscheme run {shlex.quote(str(out))}"]))
