"""Has the judge compare the baseline's and the candidate's answers, and brings in people's labels of them."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from markscheme.core.pairs import PairJudgment
from markscheme.core.plan import Run
from markscheme.execution.scheduler import Scheduler
from markscheme.execution.variant_run import VariantRun
from markscheme.gate.preferences import JudgedPair
from markscheme.graders import NamedGrader
from markscheme.jobs.judged_pairs import judged_pairs
from markscheme.jobs.results import load_comparer
from markscheme.spec.labels import labels_path, read_label_rows
from markscheme.store.database import Database
from markscheme.store.pairs import peoples_pair_judgments, save_pair_judgments

_SAVE_EVERY = 200


async def judge_pairs(scheduler: Scheduler, baseline: Run, candidate: VariantRun) -> None:
    config = scheduler.suite.config
    load_pair_labels(scheduler.db, candidate.run, labels_path(config.path, config.document))
    for name in candidate.run.plan.preferences:
        comparer = load_comparer(scheduler.db, baseline, candidate.run)
        scheduler.begin(f"Comparing answers on {name}", len(comparer.pairing.rows) * comparer.plan.samples.n)
        pairs = judged_pairs(scheduler.db, comparer, name)
        await _judge(scheduler, config.graders[name], pairs, candidate)


async def _judge(scheduler: Scheduler, grader: NamedGrader, pairs: Iterator[JudgedPair], candidate: VariantRun) -> None:
    services, unsaved = scheduler.context(candidate), list[PairJudgment]()

    async def judge(item: JudgedPair) -> None:
        known = item.judgment
        if item.needs_judge and (known is None or known.problem or scheduler.engine.options.fresh):
            judgment = await grader.grader.grade_pair(grader.scope, item.attempts.pair, item.subject, services)
            unsaved.append(dataclasses.replace(judgment, author=item.judge))
            if len(unsaved) >= _SAVE_EVERY:
                save_pair_judgments(scheduler.db, unsaved)
                unsaved.clear()

    try:
        await scheduler.each(pairs, judge)
    finally:
        save_pair_judgments(scheduler.db, unsaved)


def load_pair_labels(db: Database, run: Run, path: Path | None) -> None:
    """Bring the store up to date with the labels file. A label that was deleted from the file is withdrawn."""
    if not path or not run.plan.preferences:
        return
    stored = peoples_pair_judgments(db, run.eval)
    rows = read_label_rows(path, pairs=True)
    given = [item for item in stored if not item.detail["in_file"]]
    given += [row.pair_judgment(run.eval, run.plan.graders.get(row.grader, ""), in_file=True) for row in rows]
    given.sort(key=lambda item: item.detail["row"].get("at", ""))
    current, wanted = ({(item.subject, item.author): item for item in items} for items in (stored, given))
    wanted = {key: dataclasses.replace(item, winner=None) for key, item in current.items()} | wanted
    changed = (item for key, item in wanted.items() if key not in current or current[key].winner != item.winner)
    save_pair_judgments(db, changed)
