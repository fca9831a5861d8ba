"""The commands that take people's labels, and those that make something from them."""

import getpass
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import markscheme
from markscheme.cli.common import Concurrency, Db, Encoding, Eval, Json, Runs, print_json, screen, users_code
from markscheme.core.errors import MarkschemeError, NeedsReason
from markscheme.core.pairs import OUTCOMES

if TYPE_CHECKING:
    from markscheme.labels.discover import Discovery
    from markscheme.labels.generate import Generated
    from markscheme.labels.review import ReviewQueue

Grader = Annotated[str | None, typer.Option(metavar="NAME", help="The grader.")]
Writer = Annotated[str | None, typer.Option("--model", metavar="MODEL", help="The default is the eval's judge.")]
Budget = Annotated[float | None, typer.Option(metavar="USD", help="Stop before spending more than this.")]
Labels = Annotated[Path | None, typer.Option(metavar="FILE", help="A file of {case, variant, grader, label} rows.")]


def review(
    runs: Runs = None,
    case: Annotated[str | None, typer.Option(metavar="ID", help="The case to label.")] = None,
    grader: Annotated[
        str | None, typer.Option(metavar="NAME", help="Without it, a label is for the whole answer.")
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(
            metavar="WORD", help="pass, fail, a verdict's word, a score, or withdrawn. For a pair: win, tie or loss."
        ),
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN", help="The other side of a pair. The default is the run's baseline.")
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. Needed to overrule a verdict.")] = "",
    reviewer: Annotated[str | None, typer.Option(metavar="NAME", help="The default is your login name.")] = None,
    sample: Annotated[int, typer.Option(metavar="N", help="Which of the case's answers.")] = 1,
    labels: Labels = None,
    encoding: Encoding = "utf-8",
    draw: Annotated[int | None, typer.Option(metavar="N", help="Draw N cases at random, to label blind.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Makes a draw repeatable.")] = None,
    blind: Annotated[bool, typer.Option("--blind", help="List what is left of the latest draw.")] = False,
    save_labels: Annotated[
        bool, typer.Option("--save-labels", help="Add the store's reviews to the eval's labels file.")
    ] = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=10**6, help="How many to list.")] = 10,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """List what waits for a person, add a person's judgment, or draw a blind sample."""
    project = markscheme.Project(eval, db)
    names = runs or []
    if sum((case is not None or label is not None, labels is not None, draw is not None, blind, save_labels)) > 1:
        raise MarkschemeError(
            "Do one thing at a time: --case with --label, --labels, --draw, --blind or --save-labels."
        )
    if save_labels:
        if names or grader:
            raise MarkschemeError("--save-labels saves all of the eval's reviews. Give it no run and no --grader.")
        count = markscheme.save_labels(project)
        return print_json({"added": count}) if as_json else screen().line(f"Labels added to the file: {count:,}.")
    if case is not None or label is not None:
        if len(names) != 1 or case is None or label is None:
            raise MarkschemeError(
                "A review needs all of these: markscheme review RUN --case ID --label WORD [--grader NAME]"
            )
        try:
            judgment = markscheme.review(
                names[0],
                case,
                grader,
                label,
                reviewer=_name(reviewer),
                reason=reason,
                sample=sample,
                baseline=baseline,
                project=project,
            )
        except NeedsReason as error:
            raise NeedsReason(f"{error} Add --reason TEXT") from None
        if as_json:
            return print_json(judgment)
        if judgment.verdict in OUTCOMES:  # it is about a pair, and no single answer
            return screen().line(f"{grader} of {case} is a {judgment.verdict} for {names[0]}, by {judgment.reviewer}.")
        return _show_decision(names[0], case, grader, sample, project)
    if labels is not None:
        count = markscheme.review_file(labels, names, reviewer=_name(reviewer), encoding=encoding, project=project)
        return print_json({"added": count}) if as_json else screen().line(f"Reviews added: {count:,}.")
    if draw is not None:
        markscheme.draw_sample(draw, names, grader=grader, seed=seed, project=project)
    blind = blind or draw is not None
    if blind:
        queue = markscheme.blind_queue(limit=limit, reviewer=reviewer, project=project)
    else:
        queue = markscheme.review_queue(names, limit=limit, project=project)
    return print_json(queue) if as_json else _show_queue(queue, blind, reviewer)


def _name(reviewer: str | None) -> str:
    try:
        return getpass.getuser() if reviewer is None else reviewer
    except (KeyError, OSError):
        raise MarkschemeError("Say who you are: --reviewer NAME") from None


def _show_decision(run: str, case: str, grader: str | None, sample: int, project: "markscheme.Project") -> None:
    from markscheme.api.labelling import people_on

    decided = people_on(run, case, grader, sample, project)
    grader = grader or "The answer"
    if decided is None:
        screen().line(f"Withdrawn. {grader} of {case} now has no label.")
    elif decided.outcome == "pending":
        advice = "To decide it, give a label again with --reason TEXT."
        screen().line(f"{grader} of {case} is now disputed: {decided.reviewer} disagree. {advice}")
    else:
        screen().line(f"{grader} of {case} is now {decided.verdict or f'{decided.score:g}'}, by {decided.reviewer}.")


def _show_queue(queue: "ReviewQueue", blind: bool, reviewer: str | None) -> None:
    from markscheme.core.text import counted, shorten
    from markscheme.reports.terminal import text

    shown = screen()
    if blind:
        advice = "Go in order: only the leading labels count." if queue.waiting else "`compare` shows the correction."
        shown.line(text(f"{queue.done:,} of {counted(queue.done + queue.waiting, 'label')} given. {advice}", "bold"))
    else:
        waiting = f"{counted(queue.waiting, 'case')} waiting" if queue.waiting else "Nothing waits"
        shown.line(text(f"{waiting} for a person.", "bold"))
    for item in queue.items:
        shown.line()
        shown.line(text(f"{item.case}  {item.grader}", "bold"), text(f"  {item.variant or ''}".rstrip(), "dim"))
        parts = [("rule", item.question), ("input", item.input), ("answer", item.answer), ("judge", item.judge_reason)]
        parts += [*item.also_judged.items(), ("people", item.dispute)]
        for title, content in [*parts, *((f"[{piece['id']}]", piece["text"]) for piece in item.evidence[:10])]:
            if content is not None:
                shown.line(text(f"{title:8}", "dim"), shorten(content, 1000), indent=2)
        which = ["--sample", str(item.sample)] if item.sample > 1 else []
        which += ["--reviewer", reviewer] if reviewer else []
        which += ["--reason", "TEXT"] if item.dispute else []
        command = shlex.join(["markscheme", "review", item.run, "--case", item.case, "--grader", item.grader, *which])
        shown.line(text(f"{command} --label  # one of: {', '.join(item.labels)}", "cyan"), indent=2, whole=True)
    if queue.items:
        shown.line("\n", text("`markscheme serve` has this queue with a key for each label.", "dim"))


def calibrate(
    runs: Runs = None,
    labels: Labels = None,
    grader: Grader = None,
    judge: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL", help="Another judge to ask: a model, or a YAML mapping. Repeatable."),
    ] = None,
    min_kappa: Annotated[
        float | None, typer.Option(metavar="X", help="Exit with 1 if a judge's kappa is below this.")
    ] = None,
    encoding: Encoding = "utf-8",
    budget: Budget = None,
    concurrency: Concurrency = 8,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Measure judges against people's labels: the eval's labels file, the runs' reviews, or a file."""
    from markscheme.core.results import EXIT_CODES
    from markscheme.reports.listings import show_agreements
    from markscheme.reports.progress_line import watching

    with users_code(), watching() as watcher:
        agreements = markscheme.calibrate(
            runs or (),
            labels=labels,
            grader=grader,
            judges=[_model(item, "--judge") for item in judge or ()],
            min_kappa=min_kappa,
            encoding=encoding,
            budget=budget,
            concurrency=concurrency,
            project=markscheme.Project(eval, db),
            progress=watcher,
        )
    print_json(agreements) if as_json else show_agreements(screen(), agreements)
    codes = {EXIT_CODES[item.gate.verdict] for item in agreements if item.gate}
    raise typer.Exit(min(codes - {0}, default=0))  # `regressed` comes before `inconclusive`


def align(
    grader: Annotated[str, typer.Argument(metavar="GRADER", help="A criterion or a rubric of the eval file.")],
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="Writes the proposal. The default is the judge.")
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Ask for another proposal. It counts as a try.")] = False,
    apply: Annotated[bool, typer.Option("--apply", help="Save the proposal, if it is recommended.")] = False,
    budget: Budget = None,
    concurrency: Concurrency = 8,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Propose a clearer rule from people's labels, and measure it on labels that it did not see."""
    from markscheme.core.results import EXIT_CODES
    from markscheme.reports.listings import show_alignment
    from markscheme.reports.progress_line import watching

    with users_code(), watching() as watcher:
        result = markscheme.align(
            grader,
            model=None if model is None else _model(model, "--model"),
            again=again,
            apply=apply,
            budget=budget,
            concurrency=concurrency,
            project=markscheme.Project(eval, db),
            progress=watcher,
        )
    if as_json:
        print_json(result)
    else:
        shown = screen()
        show_alignment(shown, result)
        if result.applied:
            shown.line("Saved in the eval file. To grade a stored run with it: markscheme rejudge RUN")
        elif result.recommended:
            command = shlex.join(["markscheme", *(word for word in sys.argv[1:] if word != "--again"), "--apply"])
            shown.line(f"Nothing was saved. To save it: {command}", whole=True)
        else:
            shown.line("Nothing was saved.")
    raise typer.Exit(EXIT_CODES["inconclusive" if apply and not result.applied else "ok"])


def discover(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help="Only this run's failures.")] = None,
    model: Writer = None,
    apply: Annotated[bool, typer.Option("--apply", help="Add the criteria, and tag and label their cases.")] = False,
    budget: Budget = None,
    concurrency: Concurrency = 8,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Group the reasons why answers failed into failure modes, and draft a criterion for each."""
    from markscheme.core.results import EXIT_CODES
    from markscheme.reports.progress_line import watching

    with users_code(), watching() as watcher:
        found = markscheme.discover(
            run,
            model=None if model is None else _model(model, "--model"),
            apply=apply,
            budget=budget,
            concurrency=concurrency,
            project=markscheme.Project(eval, db),
            progress=watcher,
        )
    print_json(found) if as_json else _show_modes(found)
    raise typer.Exit(EXIT_CODES["ok" if found.complete else "inconclusive"])


def _show_modes(found: "Discovery") -> None:
    from markscheme.core.text import counted, listed, shorten
    from markscheme.reports.terminal import text

    shown = screen()
    for mode in found.modes:
        shown.line(text(mode.name, "bold"), f": {counted(mode.count, 'case')} ({listed(mode.cases)})")
        for example in mode.examples[:3]:
            shown.line(text(f"{example.case}: “{shorten(example.quote, 200)}”", "dim"), indent=2)
        if mode.criterion:
            shown.line(f"must: {mode.criterion}", indent=2)
        shown.line()
    if found.ungrouped:
        shown.line(text("In no mode", "bold"), f": {counted(len(found.ungrouped), 'note')}. `--json` lists them all.")
        for example in found.ungrouped[:10]:
            shown.line(text(f"{example.case}: “{shorten(example.quote, 200)}”", "dim"), indent=2)
        shown.line()
    if found.without_reason:
        shown.line(f"Left out: {counted(found.without_reason, 'failed answer')} with no reason.")
    for note in found.notes:
        shown.line(note)
    if found.model is None:
        shown.line("Grouped by shared words. For names and criteria, add a `judge` to the eval file, or give --model.")
    elif found.applied:
        shown.line(f"The eval file now has {listed([mode.grader or '' for mode in found.modes], 40)}.")
        shown.line("To measure their judge, run the eval and label some good answers too: markscheme review --draw 50")
    elif not found.complete:
        shown.line("The result is not complete, so nothing was saved. Run the command again, or give another --model.")
    elif found.modes:
        shown.line(f"Nothing was saved. To save it: {shlex.join(['markscheme', *sys.argv[1:], '--apply'])}", whole=True)


def generate(
    more: Annotated[
        list[str] | None, typer.Argument(metavar="VALUE", help="More values of the option before them.")
    ] = None,
    n: Annotated[int, typer.Option("--n", metavar="N", help="How many cases to draft.")] = 20,
    documents: Annotated[
        list[str] | None, typer.Option("--from", metavar="FILE…", help="Documents, or folders of them, to ask about.")
    ] = None,
    like: Annotated[list[str] | None, typer.Option(metavar="CASE…", help="Write harder neighbours of these.")] = None,
    about: Annotated[str | None, typer.Option(metavar="TEXT", help="An instruction that they are to test.")] = None,
    accept: Annotated[
        list[str] | None, typer.Option(metavar="ID…", help="Move these drafts, or `all`, to the eval's cases.")
    ] = None,
    drop: Annotated[list[str] | None, typer.Option(metavar="ID…", help="Delete these drafts, or `all`.")] = None,
    model: Writer = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed gives other drafts.")] = 0,
    budget: Budget = None,
    concurrency: Concurrency = 8,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Have a model draft cases, which count once you accept them."""
    from markscheme.core.text import counted
    from markscheme.reports.progress_line import watching

    given = [values for values in (documents, like, accept, drop) if values]
    if len(given) > 1 or (more and not given):
        raise MarkschemeError("Give one of --from, --like, --accept and --drop, followed by its values.")
    for values in given:  # an option takes one value, so the further ones arrive as arguments
        values.extend(more or [])
    project = markscheme.Project(eval, db)
    if accept or drop:
        with users_code():
            cases = markscheme.accept_drafts(accept or (), drop=drop or (), project=project)
        said = f"Added {counted(len(cases), 'case')} to the eval." if accept else "The drafts were deleted."
        if cases and _first_variant_is_recorded(project):
            said += " The first variant has no answers to them, so pin a run of another: markscheme baseline RUN"
        return print_json({"accepted": [case.id for case in cases]}) if as_json else screen().line(said)
    with users_code(), watching() as watcher:
        made = markscheme.generate(
            n,
            documents=documents or (),
            like=like or (),
            about=about,
            model=None if model is None else _model(model, "--model"),
            seed=seed,
            budget=budget,
            concurrency=concurrency,
            project=project,
            progress=watcher,
        )
    return print_json(made) if as_json else _show_drafts(made, n, eval)


def _first_variant_is_recorded(project: "markscheme.Project") -> bool:
    from markscheme.api.project import open_project

    with users_code():
        variants = list(open_project(project).config().variants.values())
    return bool(variants) and variants[0].answers_file is not None


def _show_drafts(made: "Generated", wanted: int, eval: Path | None) -> None:
    from markscheme.core.jsontext import as_text
    from markscheme.core.text import counted, shorten
    from markscheme.reports.terminal import text
    from markscheme.spec.files import shown_path

    shown = screen()
    for name, values in made.dimensions.items():
        shown.line(text(f"{name}: ", "bold"), ", ".join(values))
    shown.line()
    for draft in made.drafts[:20]:
        last = draft["input"][-1]["content"] if isinstance(draft["input"], list) else draft["input"]
        shown.line(text(f"{draft['id']}  ", "dim"), shorten(as_text(last), 200))
    shown.line()
    for reason, count in made.dropped.items():
        shown.line(f"Dropped {counted(count, 'case')}: {reason}.")
    for note in made.notes:
        shown.line(note)
    shown.line(
        f"Wrote {len(made.drafts):,} of {counted(wanted, 'draft')} to {shown_path(made.file)}. No run reads them."
    )
    command = shlex.join(["markscheme", "generate", *(["--eval", str(eval)] if eval else []), "--accept", "all"])
    shown.line(f"Read them, and edit or delete lines. Then: {command}", whole=True)


def _model(setting: str, flag: str) -> Any:
    """A model's name, or its settings as a YAML mapping."""
    from markscheme.spec.yaml_file import parse_yaml

    return parse_yaml(setting, flag).value if setting.startswith("{") else setting
