"""The commands under `import`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from markscheme.cli.common import Json, print_json, screen

if TYPE_CHECKING:
    from markscheme.importers.logs.eval_files import LogImport

Folder = Annotated[Path, typer.Option("--out", metavar="FOLDER", help="Where to write the eval.")]


def promptfoo(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="promptfooconfig.yaml, or its folder.")],
    out: Folder,
    as_json: Json = False,
) -> None:
    """Write an eval from a promptfoo suite. None of its code is run."""
    from markscheme.api.importing import import_promptfoo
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
    diverse: Annotated[bool, typer.Option("--diverse", help="Make the sample cover rare topics too.")] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed draws the same sample.")] = 0,
    append: Annotated[bool, typer.Option("--append", help="Add the records that the eval in --out lacks.")] = False,
    keep_personal_data: Annotated[bool, typer.Option("--keep-personal-data", help="Mask nothing.")] = False,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The file's text encoding.")] = "utf-8",
    as_json: Json = False,
) -> None:
    """Write an eval from a log, with its answers as the variant `logged` and its feedback as labels."""
    from markscheme.api.importing import import_logs

    result = import_logs(
        file,
        out,
        sample=sample,
        diverse=diverse,
        seed=seed,
        append=append,
        keep_personal_data=keep_personal_data,
        encoding=encoding,
    )
    if as_json:
        print_json(result)
        return
    written = ", ".join(str(out / path.name) for path in result.files) or "nothing"
    lines = [*_log_summary(result, seed, keep_personal_data), f"Wrote {written}."]
    screen().line("\n".join([*lines, f"Now try: markscheme run {shlex.quote(str(out))}"]))


def _log_summary(result: "LogImport", seed: int, keep_personal_data: bool) -> Iterator[str]:
    from markscheme.core.text import counted, listed

    def with_counts(counts: dict[str, int]) -> str:
        return listed([f"{name} ({count:,})" for name, count in counts.items()], 20)

    yield f"Read {counted(result.records, 'record')} and made {counted(result.cases, 'case')}."
    if result.duplicates:
        kept = "first answer with feedback" if result.chosen_by_feedback else "first answer"
        yield f"Removed {counted(result.duplicates, 'duplicate')}. The {kept} to each question was kept."
    if result.already_there:
        yield f"Left alone {counted(result.already_there, 'question')} that the eval had."
    if result.not_sampled:
        yield f"Left {counted(result.not_sampled, 'case')} out of the sample (seed {seed})."
    yield from map(str, result.skipped)
    if result.answered_with_expected:
        cases = counted(result.answered_with_expected, "case")
        yield f"{cases} had no answer in the file, so `logged` gives the expected answer there."
    if result.labels:
        yield f"Kept feedback as labels: {result.labels.get('fail', 0):,} fail, {result.labels.get('pass', 0):,} pass."
    yield from result.scales
    if result.kept:
        yield f"Also kept, with the number of cases: {with_counts(result.kept)}."
    if result.dropped:
        yield f"Dropped, with the number of records: {with_counts(result.dropped)}."
    if keep_personal_data:
        yield "Personal data was kept as it is."
    else:
        masked = ", ".join(
            counted(n, kind, kind + "es" if kind.endswith("s") else None) for kind, n in result.masked.items()
        )
        yield f"Masked {masked or 'nothing'}. Names and street addresses are not found, so they stay."
